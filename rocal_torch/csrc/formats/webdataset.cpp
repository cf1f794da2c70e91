// A member's key is its path up to the first dot of its base name, and its extension is the rest.
// Neighbours with one key are a sample.

#include <charconv>
#include <map>

#include "formats.h"
#include "tar.h"

namespace rt {
namespace {

bool ends_with(std::string_view text, std::string_view end) {
  return text.size() >= end.size() && text.substr(text.size() - end.size()) == end;
}

bool has_ending(const std::string& extension, const Keys& endings) {
  return std::any_of(endings.begin(), endings.end(), [&](const std::string& ending) {
    return ending[0] == '.' ? ends_with("." + extension, ending) : extension == ending;
  });
}

// Hidden files and folders, macOS's additions, and what WebDataset's writer adds as "__name__".
bool is_no_sample(std::string_view path) {
  for (size_t start = 0, end; start <= path.size(); start = end + 1) {
    end = std::min(path.find('/', start), path.size());
    const std::string_view name = path.substr(start, end - start);
    const bool hidden = name.substr(0, 1) == "." && name != "." && name != "..";
    const bool added = start == 0 && name.substr(0, 2) == "__" && ends_with(name, "__");
    if (hidden || added || name == "__MACOSX") return true;
  }
  return false;
}

class Samples {
 public:
  Samples(Scanner& scanner, const TarKeys& keys) : scanner_(scanner), keys_(keys) {}

  void add(const TarMember& member) {
    const std::string& path = member.path;
    const size_t base = path.rfind('/') + 1, dot = path.find('.', base);
    const bool belongs = dot != path.npos && !is_no_sample(path);
    if (!belongs && member.damage.empty()) return;
    std::string extension = belongs ? path.substr(dot + 1) : "";
    for (char& c : extension) c += c >= 'A' && c <= 'Z' ? 'a' - 'A' : 0;
    if (!belongs) return add_damage(member);
    if (path.compare(0, dot, key_) != 0 || members_.count(extension)) flush();

    if (members_.empty()) key_ = path.substr(0, dot), start_ = member.header;
    // Each is looked at now, while the scanner has its first bytes.
    Draft& draft = members_[extension];
    if (!member.damage.empty()) damage_ = member.damage;
    try {
      if (damage_.empty()) describe(member, has_ending(extension, keys_.labels), draft);
    } catch (const Problem& problem) {
      draft.problem = "has a member " + quoted("." + extension) + " that " + problem.why;
    }
  }

  void flush() {
    if (members_.empty()) return;
    scanner_.add({start_, 0}, [&](Draft& draft) { assemble(draft); });
    members_.clear();
    damage_.clear();
  }

 private:
  // A sample that has no image so far has lost it there.
  void add_damage(const TarMember& lost) {
    const bool spoils = !members_.empty() && image_extensions().empty();
    if (spoils) damage_ = lost.damage;
    flush();
    if (!spoils) scanner_.add_problem(lost.header, lost.damage);
  }

  void describe(const TarMember& member, bool is_label, Draft& draft) {
    if (!member.is_plain)
      throw Problem{"is a link or sparse. Make the archive with tar -h --hard-dereference"};
    scanner_.start_entry(draft.entry, {member.header, member.data.end() - member.header});
    scanner_.set_contents(draft.entry, member.data);
    if (!is_label) return;
    const std::string text = scanner_.text(member.data);
    const char* blanks = " \t\r\n";
    const char* end = text.data() + (text.find_last_not_of(blanks) + 1);
    const size_t marks = text.rfind("\xEF\xBB\xBF", 0) == 0 ? 3 : 0;
    const char* first = text.data() + std::min(text.find_first_not_of(blanks, marks), text.size());
    i64 label;
    const auto parsed = std::from_chars(std::min(first, end), end, label);
    if (parsed.ec != std::errc() || parsed.ptr != end) {
      throw Problem{"holds no whole number. Pass label_key=None, and ask for it in members"};
    }
    draft.set_label(label);
  }

  const Draft* sound(const std::string& extension) const {
    const auto found = members_.find(extension);
    if (found == members_.end()) return nullptr;
    if (!found->second.problem.empty()) throw Problem{found->second.problem};
    return &found->second;
  }

  Keys image_extensions() const {
    if (!keys_.image.empty()) return Keys(members_.count(keys_.image), keys_.image);
    Keys all, unclaimed;
    for (const auto& member : members_) {
      const std::string& extension = member.first;
      if (!has_ending(extension, keys_.image_endings)) continue;
      all.push_back(extension);
      if (!std::count(keys_.members.begin(), keys_.members.end(), extension))
        unclaimed.push_back(extension);
    }
    return unclaimed.empty() ? all : unclaimed;
  }

  void assemble(Draft& draft) const {
    draft.name = key_;
    if (!damage_.empty()) throw Problem{damage_};
    const Keys images = image_extensions();
    if (images.size() > 1) {
      throw Problem{"has the images " + quoted(images[0]) + " and " + quoted(images[1]) +
                    ". Pass one as image_key"};
    }
    Keys labels;
    for (const auto& member : members_) {
      if (has_ending(member.first, keys_.labels)) labels.push_back(member.first);
    }
    if (labels.size() > 1 && std::count(labels.begin(), labels.end(), "cls")) labels = {"cls"};
    if (labels.size() > 1) {
      throw Problem{"has the labels " + quoted(labels[0]) + " and " + quoted(labels[1]) +
                    ". Pass one as label_key"};
    }
    draft.entry.incomplete = !images.empty() ? 0 : labels.empty() ? 1 : 2;
    if (images.empty()) throw Problem{lacks(keys_.image.empty() ? "image" : quoted(keys_.image))};
    draft.entry = sound(images[0])->entry;
    draft.entry.labelled = false;
    if (!labels.empty()) draft.set_label(sound(labels[0])->entry.label);
    for (const std::string& wanted : keys_.members) {
      const Draft* member = sound(wanted);
      const Entry entry = member ? member->entry : Entry{};
      draft.extra.append(reinterpret_cast<const char*>(&entry), sizeof entry);
    }
  }

  std::string lacks(const std::string& what) const {
    std::string present;
    for (auto member = members_.begin(); member != members_.end() && present.size() < 200;
         ++member) {
      present += (present.empty() ? "" : ", ") + quoted(member->first);
    }
    return "has no " + what + " member, only [" + present +
           "]. Check image_key. A sample's members must be neighbours, as tar --sort=name puts "
           "them. Pass "
           "missing=\"skip\" to leave such samples out";
  }

  Scanner& scanner_;
  const TarKeys& keys_;
  std::string key_, damage_;
  i64 start_ = 0;
  std::map<std::string, Draft> members_;
};

}  // namespace

void scan_tar(Scanner& scanner, const TarKeys& keys) {
  Samples samples(scanner, keys);
  for (TarReader reader(scanner); const auto member = reader.next();) samples.add(*member);
  samples.flush();
}

}  // namespace rt
