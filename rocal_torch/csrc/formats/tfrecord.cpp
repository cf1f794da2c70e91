// A record is a u64 length, its CRC, an Example, and the Example's CRC.
//
//   Example   1: Features
//   Features  1: repeated {1: key, 2: Feature}
//   Feature   1: bytes, 2: floats or 3: integers, each as {1: values}

#include <set>

#include "../host/crc.h"
#include "formats.h"
#include "objects.h"
#include "protobuf.h"

namespace rt {
namespace {

constexpr i64 kHeader = Entry::kTfRecordHeader, kFooter = 4;
constexpr size_t kMostFeatures = 1 << 14;

bool is_header(const u8* bytes) {
  u32 words[3];
  std::memcpy(words, bytes, sizeof words);
  return (words[0] | words[2]) != 0 && words[1] < 256 && masked(crc32c(bytes, 8)) == words[2];
}

class Example {
 public:
  Example(Scanner& scanner, Extent payload) : scanner_(scanner) {
    for (Message example(scanner, payload); const auto features = example.find(1);) {
      for (Message entries(scanner, *features); const auto entry = entries.find(1);) read(*entry);
    }
  }

  void describe(const ExampleKeys& keys, Draft& draft) {
    if (const Feature* name = find(keys.name); name && name->kind == kBytes) {
      draft.name = scanner_.text(name->first);
    } else if (keys.needs_name) {
      throw lacks(keys.name, "name_key");
    }
    describe_image(keys, draft.entry);
    keys.detection ? describe_objects(keys, draft) : describe_label(keys, draft);
  }

 private:
  enum Kind { kBytes = 1, kFloatList, kIntegers };
  struct Feature {
    std::string key;
    u64 kind = 0;
    Extent first;  // the first string, or the packed numbers
    Extent list;
  };

  void read(Extent entry) {
    if (features_.size() == kMostFeatures) {
      throw Problem{"is past the limit of " + std::to_string(kMostFeatures) +
                    " features. Store lists under one key"};
    }
    Feature& feature = features_.emplace_back();
    for (Message fields(scanner_, entry); const auto field = fields.next();) {
      if (field->is(1, Field::kDelimited)) feature.key = scanner_.text(field->value);
      if (!field->is(2, Field::kDelimited)) continue;
      if (const auto list = Message(scanner_, field->value).next()) {
        feature.kind = list->number;
        feature.list = list->value;
        feature.first = Message(scanner_, list->value).find(1).value_or(Extent{});
      }
    }
  }

  const Feature* find(const Keys& keys) const {
    for (const std::string& key : keys) {
      // Of two entries with one key, the later one counts.
      for (auto feature = features_.rbegin(); feature != features_.rend(); ++feature) {
        if (feature->key == key) return &*feature;
      }
    }
    return nullptr;
  }

  int side(const Keys& keys) const {
    const Feature* feature = find(keys);
    const bool has_one = feature && feature->kind == kIntegers && feature->first.size;
    return has_one ? as_side(first_integer(scanner_, feature->first)) : 0;
  }

  void describe_image(const ExampleKeys& keys, Entry& entry) {
    const Feature* image = find(keys.image);
    if (!image) throw lacks(keys.image, "image_key", false);
    Shape shape = keys.shape;
    if (!shape.width) shape = {side(keys.height), side(keys.width), side(keys.channels)};
    const char* cure = ". For raw pixels, pass shape=(height, width, channels)";
    const Form form = keys.planar ? kPlanarRgb : kInterleavedRgb;
    if (image->kind == kBytes) return scanner_.set_image(entry, image->first, shape, form, cure);
    if (image->kind != kFloatList) {
      throw Problem{"has neither bytes nor floats under " + quoted(image->key) +
                    ". Pass another image_key"};
    }
    const i64 count = image->first.size / 4, area = i64(shape.height) * shape.width;
    const i64 channels = area && image->first.size % 4 == 0 && count % area == 0 ? count / area : 0;
    if (channels < 1 || channels > 255 || (shape.channels && shape.channels != channels)) {
      throw Problem{"holds " + std::to_string(count) + " floats, of no known shape" + cure};
    }
    scanner_.set_contents(entry, image->first);
    entry.form = kFloats;
    entry.height = shape.height, entry.width = shape.width, entry.channels = u8(channels);
  }

  void describe_label(const ExampleKeys& keys, Draft& draft) {
    const char* cure = ". Pass another label_key, or None";
    const Feature* label = find(keys.label);
    if (!label) {
      if (keys.needs_label || (!keys.label.empty() && may_have_label()))
        throw lacks(keys.label, "label_key");
    } else if (label->kind == kBytes) {
      throw Problem{"has text under " + quoted(label->key) + ", not a number" + cure};
    } else if (!label->first.size) {
      draft.set_label(-1);
    } else if (const auto place = one_hot_place(*label)) {
      draft.set_label(*place);
    } else if (label->kind == kFloatList) {
      draft.set_float_label(scanner_.number<float>(label->first.start), cure);
    } else {
      draft.set_label(first_integer(scanner_, label->first));
    }
  }

  // None where the feature is missing, as some writers leave it for an image without objects.
  std::vector<double> numbers(const Keys& keys) const {
    std::vector<double> values;
    const Feature* feature = find(keys);
    if (!feature || feature->kind == kBytes) return values;
    for (Message list(scanner_, feature->list); const auto some = list.find(1);)
      (feature->kind == kFloatList ? add_floats : add_integers)(scanner_, *some, values);
    return values;
  }

  // As TensorFlow's Object Detection API stores them.
  void describe_objects(const ExampleKeys& keys, Draft& draft) const {
    std::vector<double> sides[4];
    for (int i = 0; i < 4; i++) sides[i] = numbers({keys.sides[i]});
    const size_t count = sides[0].size();
    if (count && !find(keys.label)) throw lacks(keys.label, "label_key", false);
    const std::vector<double> labels = numbers(keys.label);
    const std::vector<double> crowds = numbers({"image/object/is_crowd"});
    // An image may have a class of its own, beside its objects.
    const bool has_lost_boxes =
        !labels.empty() && find(keys.label)->key.find("object") != std::string::npos;
    if (sides[1].size() != count || sides[2].size() != count || sides[3].size() != count ||
        (labels.size() != count && (count || has_lost_boxes)) ||
        (!crowds.empty() && crowds.size() != count)) {
      std::string names;
      for (const std::string& key : keys.sides) names += " " + quoted(key) + ",";
      throw Problem{"does not have one label, and one each of" + names + " for each object"};
    }
    std::vector<StoredObject> objects(count);
    for (size_t i = 0; i < count; i++) {
      for (int side = 0; side < 4; side++) objects[i].box[side] = float(sides[side][i]);
      objects[i].label = object_label(labels[i]);
      objects[i].crowd = !crowds.empty() && crowds[i];
      objects[i].habit = kSsdHabit;
    }
    set_objects(draft, {side(keys.height), side(keys.width)}, objects);
  }

  // Nothing, unless the values are zeros and ones and are not those of an image's objects.
  std::optional<i64> one_hot_place(const Feature& label) const {
    if (label.key.find("object") != label.key.npos) return {};
    const int size = label.kind == kFloatList ? 4 : 1;
    i64 count = 0, ones = 0, place = 0;
    for (i64 at = label.first.start; at + size <= label.first.end(); at += size, count++) {
      const float value = size == 4 ? scanner_.number<float>(at) : scanner_.number<u8>(at);
      if (value != 0 && value != 1) return {};
      if (value == 1) ones++, place = count;
    }
    if (count < 2 || ones == count) return {};
    if (ones == 1) return place;
    throw Problem{"marks no class or several under " + quoted(label.key) + ". Pass label_key=None"};
  }

  bool may_have_label() const {
    return std::any_of(features_.begin(), features_.end(), [](const Feature& feature) {
      return feature.key.find("abel") != feature.key.npos ||
             feature.key.find("lass") != feature.key.npos;
    });
  }

  Problem lacks(const Keys& wanted, const std::string& argument, bool optional = true) const {
    constexpr size_t kMostListed = 100;
    std::set<std::string> sorted;
    for (const Feature& feature : features_) {
      if (sorted.size() < kMostListed) sorted.insert(feature.key);
    }
    std::string present;
    for (const std::string& key : sorted) present += (present.empty() ? "" : ", ") + quoted(key);
    return {"has no key " + quoted(wanted.front()) +
            (wanted.size() > 1 ? ", nor another usual one" : "") + ". Its keys are [" + present +
            "]. Pass the right one as " + argument + (optional ? ", or None" : "")};
  }

  Scanner& scanner_;
  std::vector<Feature> features_;
};

void describe(Scanner& scanner, Extent payload, const ExampleKeys& keys, Draft& draft) {
  draft.entry.has_own_crc = true;
  const auto stored_crc = [&] { return scanner.number<u32>(payload.end()); };
  try {
    Example(scanner, payload).describe(keys, draft);
  } catch (const Problem& problem) {
    // A wrong key is met in every record, and must not make us read them all.
    if (scanner.has_met(problem.why) || scanner.masked_crc(payload) == stored_crc()) throw;
    throw Problem{kWrongCrc};
  }
  const std::vector<Entry>& earlier = scanner.index.entries;
  const bool has_lost_label = !draft.entry.labelled && !earlier.empty() && earlier.back().labelled;
  if (has_lost_label && scanner.masked_crc(payload) != stored_crc()) throw Problem{kWrongCrc};
  draft.entry.crc = stored_crc();
}

// Reports the damage at `start`, and returns where the next record begins.
i64 skip_damage(Scanner& scanner, i64 start) {
  const i64 end = start ? scanner.size() : std::min(scanner.size(), kFirstRecordSearch);
  for (i64 at = start + 1; at + kHeader <= end; at++) {
    if (!is_header(scanner.bytes(at, kHeader))) continue;
    scanner.add_problem(start, "has a length that fails its CRC check, so " +
                                   std::to_string(at - start) + " bytes are damaged");
    return at;
  }
  scanner.add_problem(
      start, start ? "has no sound header, and none follows: the file is truncated or damaged"
                   : "is no TFRecord, plain or compressed with GZIP or ZLIB");
  return scanner.size();
}

}  // namespace

bool starts_as_tfrecord(const u8* head, size_t size) { return size >= kHeader && is_header(head); }

void scan_tfrecord(Scanner& scanner, const ExampleKeys& keys) {
  for (i64 at = 0; at < scanner.size();) {
    if (at + kHeader > scanner.size() || !is_header(scanner.bytes(at, kHeader))) {
      at = skip_damage(scanner, at);
      continue;
    }
    const Extent payload = {at + kHeader, scanner.number<i64>(at)};
    const Extent record = {at, kHeader + payload.size + kFooter};
    scanner.add(record, [&](Draft& draft) {
      draft.entry.size -= kFooter;
      describe(scanner, payload, keys, draft);
    });
    at = record.end();
  }
}

}  // namespace rt
