#include "truncation.h"

#include <algorithm>
#include <string_view>

namespace rt {
namespace {

// Some writers count a header twice, or leave out the last byte of padding.
constexpr i64 kSlack = 128;
// One that writes to a pipe cannot go back, and states a huge size: SoX's is the least of those.
constexpr i64 kPlaceholder = 0x7F000000;
constexpr int kMostChunks = 1000;
constexpr i64 kOggHeader = 27, kLongestOggPage = kOggHeader + 255 * 256;

// Some bytes of a file. All others read as zeros.
class Piece {
 public:
  Piece(const File& file, i64 start, i64 size = 64) : bytes_(size, '\0') {
    file.read_into(reinterpret_cast<u8*>(bytes_.data()), size, start);
  }

  std::string_view text() const { return bytes_; }
  u8 operator[](size_t at) const { return at < bytes_.size() ? bytes_[at] : 0; }
  bool has(std::string_view word, size_t at = 0) const {
    return text().substr(std::min(at, bytes_.size()), word.size()) == word;
  }
  // Of up to seven bytes, so that a few can be added without overflow.
  i64 number(size_t at, int size, bool big_endian = true) const {
    i64 value = 0;
    for (int i = 0; i < size; i++)
      value = value << 8 | (*this)[at + (big_endian ? i : size - 1 - i)];
    return value;
  }

 private:
  std::string bytes_;
};

// Each of these gives where the file should end, or 0 if it does not say.

i64 end_of(i64 start, i64 size) { return size < kPlaceholder ? start + size : 0; }

// WAV and AIFF. The samples' own chunk decides, since tools drop tags without mending the total.
i64 end_of_samples(const File& file, const Piece& head) {
  const bool big_endian = !head.has("RIFF");
  if (8 + head.number(4, 4, big_endian) <= file.size()) return 0;
  for (i64 at = 12, count = 0; at < file.size() && count < kMostChunks; count++) {
    const Piece chunk(file, at);
    const i64 size = chunk.number(4, 4, big_endian);
    if (chunk.has("data") || chunk.has("SSND")) return end_of(at + 8, size);
    at += 8 + size + size % 2;
  }
  return 0;
}

// Each gigabyte is a RIFF of its own.
i64 end_of_avi(const File& file) {
  i64 end = 0;
  for (int count = 0; count < kMostChunks; count++) {
    const Piece part(file, end += end % 2);
    if (!part.has("RIFF")) break;
    if (!(end = end_of(end + 8, part.number(4, 4, false)))) break;
  }
  return end;
}

// The header, and then one segment. A size has as many further bytes as it has leading zeros.
i64 end_of_matroska(const File& file) {
  i64 end = 0;
  for (const char* id : {"\x1A\x45\xDF\xA3", "\x18\x53\x80\x67"}) {
    const Piece element(file, end);
    if (!element.has(id) || !element[4]) return 0;
    const int more = __builtin_clz(element[4]) - 24;
    const i64 size = i64(element[4] & 0x7F >> more) << 8 * more | element.number(5, more);
    if (size == (i64(1) << 7 * (more + 1)) - 1) return 0;  // a live recording
    end += 5 + more + size;
  }
  return end;
}

// Only the last page tells: recorders often leave out the mark at a stream's end.
i64 end_of_ogg(const File& file) {
  const i64 start = std::max<i64>(file.size() - kLongestOggPage, 0);
  const Piece tail(file, start, file.size() - start);
  const size_t page = tail.text().rfind(std::string_view("OggS\0", 5));
  if (page == std::string_view::npos || tail[page + 5] > 7) return 0;
  const int segments = tail[page + kOggHeader - 1];
  i64 end = start + page + kOggHeader + segments;
  for (int i = 0; i < segments; i++) end += tail[page + kOggHeader + i];
  return end;
}

// Most encoders count the bytes in a first, silent frame. The tag before it is not added, since
// some of them have counted that too.
i64 end_of_mp3(const File& file, const Piece& head) {
  i64 start = 0;
  if (head.has("ID3")) start = 10 + (head[6] << 21 | head[7] << 14 | head[8] << 7 | head[9]);
  const Piece frame(file, start);
  for (const int at : {13, 21, 36}) {  // by the version and the channels
    if (frame[0] != 0xFF || !(frame.has("Xing", at) || frame.has("Info", at))) continue;
    const int has_frames = frame[at + 7] & 1, has_bytes = frame[at + 7] & 2;
    return has_bytes ? end_of(0, frame.number(at + 8 + 4 * has_frames, 4)) : 0;
  }
  return 0;
}

i64 stated_end(const File& file, const Piece& head) {
  if (head.has("RIFF") && head.has("AVI ", 8)) return end_of_avi(file);
  if (head.has("RIFF") || head.has("RIFX") || head.has("FORM")) return end_of_samples(file, head);
  if (head.has("RF64") && head.has("ds64", 12)) return end_of(8, head.number(20, 7, false));
  if (head.has("riff")) return end_of(0, head.number(16, 7, false));  // Wave64
  if (head.has(".snd")) return end_of(head.number(4, 4), head.number(8, 4));
  if (head.has("\x1A\x45\xDF\xA3")) return end_of_matroska(file);
  if (head.has("ID3") || head[0] == 0xFF) return end_of_mp3(file, head);
  return 0;
}

}  // namespace

void check_complete(const File& file) {
  const Piece head(file, 0);
  const bool is_ogg = head.has("OggS");
  const i64 end = is_ogg ? end_of_ogg(file) : stated_end(file, head);
  if (end > file.size() + (is_ogg ? 0 : kSlack)) {
    throw Problem{"is truncated: it has " + std::to_string(file.size()) +
                  " bytes, and by its headers at least " + std::to_string(end) +
                  ". `ffmpeg -c copy` makes a whole file of what is there"};
  }
}

}  // namespace rt
