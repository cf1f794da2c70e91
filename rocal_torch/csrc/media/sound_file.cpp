#include "sound_file.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <optional>

#include "flac.h"
#include "stream.h"
#include "truncation.h"

namespace rt {
namespace {

// libsndfile's binary interface, which has not changed since its version 1.0.
struct Info {
  i64 frames;
  int rate, channels, format, sections, seekable;
  int subtype() const { return format & 0xFFFF; }
};
enum Subtype : int { kPcmS8 = 1, kPcm16, kPcmU8 = 5, kALaw = 0x11, kFirstMpeg = 0x80 };
constexpr int kRead = 0x10, kFlac = 0x170000;

struct Cursor {
  const File& file;
  i64 at = 0;
};

struct VirtualIo {
  i64 (*length)(Cursor*) = [](Cursor* cursor) { return cursor->file.size(); };
  i64 (*seek)(i64, int, Cursor*) = [](i64 offset, int whence, Cursor* cursor) {
    const i64 origin = whence == SEEK_SET   ? 0
                       : whence == SEEK_CUR ? cursor->at
                                            : cursor->file.size();
    return cursor->at = std::max<i64>(origin + offset, 0);
  };
  i64 (*read)(u8*, i64, Cursor*) = [](u8* to, i64 size, Cursor* cursor) -> i64 {
    try {
      size = i64(cursor->file.read_into(to, size, cursor->at));
      return cursor->at += size, size;
    } catch (const Problem&) {
      return 0;
    }
  };
  void* write = nullptr;
  i64 (*tell)(Cursor*) = [](Cursor* cursor) { return cursor->at; };
};

struct Libsndfile : Library {
  using Library::Library;
  RT_IMPORT(sf_open_virtual, void*(VirtualIo*, int, Info*, Cursor*));
  RT_IMPORT(sf_seek, i64(void*, i64, int));
  RT_IMPORT(sf_readf_short, i64(void*, void*, i64));
  RT_IMPORT(sf_readf_float, i64(void*, void*, i64));
  RT_IMPORT(sf_error, int(void*));
  RT_IMPORT(sf_close, int(void*));
};
const Libsndfile* sndfile = nullptr;

constexpr i64 kUnknown = INT64_MAX;
// Lists give their times rounded, often to hundredths of a second.
constexpr double kSpareSeconds = 0.01;

struct Frames {
  i64 first, end;
};

Frames frames_of(const Stretch& stretch, int rate, i64 total) {
  if (rate < 1 || rate > kMostSampleRate) {
    throw Problem{"has the sample rate " + std::to_string(rate) + ", not one from 1 to " +
                  std::to_string(kMostSampleRate)};
  }
  const double unit = stretch.in_seconds ? rate : 1;
  const i64 first = std::llround(stretch.start * unit);
  const i64 end = stretch.end ? std::llround(stretch.end * unit) : total;
  if (!total) throw Problem{"holds no sound"};
  if (first >= total || end - total > stretch.in_seconds * kSpareSeconds * rate) {
    throw Problem{"has " + std::to_string(total) + " frames (" +
                  std::to_string(double(total) / rate) + " s), and the line goes past them. Its " +
                  "start and end are read as " + (stretch.in_seconds ? "seconds" : "frames")};
  }
  if (end <= first) throw Problem{"has no sample between the line's start and end"};
  return {first, std::min(end, total)};
}

void check_size(i64 frames, int channels) {
  if (frames > kMostSoundSamples / channels) {
    throw Problem{"is past the limit of " + std::to_string(kMostSoundSamples) +
                  " samples. Give it a start and an end in a list"};
  }
}

// libsndfile guesses the length of an MP3 without a header for it, and stops at its guess.
bool may_be_mp3(const File& file) {
  u8 head[3] = {};
  file.read_into(head, sizeof head);
  return head[0] == 0xFF || !std::memcmp(head, "ID3", 3);
}

bool read_flac(const File& file, const Sound& sound, u8* samples) {
  if (file.size() > 4 * sound.frames * sound.channels + (1 << 24)) return false;
  thread_local Scratch<u8> memory;
  u8* bytes = memory.take(file.size() + kFlacSlack);
  const size_t size = file.read_into(bytes, file.size());
  std::fill_n(bytes + size, kFlacSlack, 0);
  return decode_flac(bytes, size, sound.channels, sound.frames, reinterpret_cast<i16*>(samples));
}

std::optional<Sound> read_with_libsndfile(const File& file, const Stretch& stretch, Arena* arena) {
  VirtualIo io;
  Cursor cursor = {file};
  Info info = {};
  const std::unique_ptr<void, int (*)(void*)> handle(
      sndfile->sf_open_virtual(&io, kRead, &info, &cursor), sndfile->sf_close);
  if (!handle || info.frames <= 0 || info.frames == kUnknown || info.subtype() >= kFirstMpeg)
    return {};
  const auto [first, end] = frames_of(stretch, info.rate, info.frames);
  if (arena) check_size(end - first, info.channels);
  const int subtype = info.subtype();
  const bool fits_int16 = subtype == kPcm16 || subtype == kPcmS8 || subtype == kPcmU8;
  Sound sound = {end - first, info.channels, info.rate, fits_int16 ? 2 : 4};
  const size_t frame_bytes = size_t(sound.channels) * sound.sample_bytes;
  u8* samples = arena ? arena->take(sound.frames * frame_bytes) : nullptr;
  if (!(sound.samples = samples)) return sound;
  const bool is_whole_flac = info.format == (kFlac | kPcm16) && sound.frames == info.frames;
  if (is_whole_flac && read_flac(file, sound, samples)) return sound.decoder = kOwnFlac, sound;

  const auto read = [&](void* to, i64 count) {
    const auto function = fits_int16 ? sndfile->sf_readf_short : sndfile->sf_readf_float;
    if (function(handle.get(), to, count) != count || sndfile->sf_error(handle.get()))
      throw Problem{"is truncated or damaged"};
  };
  // Within a lossy stream, a seek gives other values than reading from the start. But Opus needs
  // one to the start, or a stream that begins past its granule 0 comes late.
  const bool is_lossless = subtype <= kALaw;
  i64 at = is_lossless && info.seekable ? first : 0;
  if (info.seekable && (at || !is_lossless) && sndfile->sf_seek(handle.get(), at, SEEK_SET) != at)
    return {};
  for (; at < first; at += sound.frames) read(samples, std::min(sound.frames, first - at));
  read(samples, sound.frames);
  return sound;
}

template <class Sample>
void append(const av::Frame& frame, bool planar, int first, int end, double zero, double scale,
            std::vector<float>& samples) {
  const int channels = frame.channels, step = planar ? 1 : channels;
  const size_t before = samples.size();
  samples.resize(before + size_t(end - first) * channels);
  for (int c = 0; c < channels; c++) {
    const auto* from = reinterpret_cast<const Sample*>(frame.extended_data[planar ? c : 0]);
    from += planar ? 0 : c;
    float* to = samples.data() + before + c;
    for (int i = first; i < end; i++, to += channels) *to = float((from[i * step] - zero) * scale);
  }
}

void append_frames(const av::Frame& frame, int first, int end, std::vector<float>& samples) {
  constexpr int kTypes = 5;  // FFmpeg lists them interleaved, and then planar
  const bool planar = frame.format >= kTypes;
  switch (frame.format - planar * kTypes) {
    case 0:
      return append<u8>(frame, planar, first, end, 128, 0x1p-7, samples);
    case 1:
      return append<i16>(frame, planar, first, end, 0, 0x1p-15, samples);
    case 2:
      return append<int>(frame, planar, first, end, 0, 0x1p-31, samples);
    case 3:
      return append<float>(frame, planar, first, end, 0, 1, samples);
    case 4:
      return append<double>(frame, planar, first, end, 0, 1, samples);
    default:
      throw Problem{"has 64-bit integer samples. Convert it"};
  }
}

Sound read_with_ffmpeg(const std::string& path, const Stretch& stretch, Arena* arena) {
  Demuxer demuxer(path, av::kAudio);
  Decoder decoder(demuxer);
  Sound sound = {0, 0, 0, sizeof(float), nullptr, kFfmpeg};
  std::vector<float> samples;
  Frames wanted = {0, kUnknown};
  i64 total = 0;
  // Players pass over what is no sound before or after it, such as a tag. Within it, that is a gap.
  bool has_failed = false;
  for (int status = av::kTryAgain; status != av::kEndOfFile && total < wanted.end;) {
    const av::Packet* packet = demuxer.next();
    if (packet && packet->flags & packet->kCorrupt && demuxer.is_mp4())
      throw Problem{"is truncated"};
    has_failed |= decoder.send(packet) < 0 && total;
    while (const auto frame = decoder.receive(status)) {
      if (!sound.rate) {
        sound.rate = frame->sample_rate, sound.channels = frame->channels;
        wanted = frames_of(stretch, sound.rate, kUnknown);
      }
      if (has_failed || frame->is_damaged())
        throw Problem{"is damaged after " + std::to_string(total) + " frames"};
      if (frame->sample_rate != sound.rate || frame->channels != sound.channels)
        throw Problem{"changes its sample rate or its channels midway. Split it"};
      const auto within = [&](i64 at) {
        return int(std::clamp<i64>(at - total, 0, frame->sample_count));
      };
      if (arena) check_size(total + within(wanted.end) - wanted.first, sound.channels);
      if (arena) append_frames(*frame, within(wanted.first), within(wanted.end), samples);
      total += frame->sample_count;
    }
    has_failed |= status != av::kTryAgain && status != av::kEndOfFile && total;
    if (!packet) break;
  }
  if (!total) throw Problem{"holds no sound that can be decoded"};
  wanted = frames_of(stretch, sound.rate, total);
  sound.frames = wanted.end - wanted.first;
  if (u8* kept = arena ? arena->take(samples.size() * sizeof(float)) : nullptr)
    sound.samples =
        static_cast<u8*>(std::memcpy(kept, samples.data(), samples.size() * sizeof(float)));
  return sound;
}

}  // namespace

void load_libsndfile(uintptr_t function) {
  Dl_info owner = {};
  dladdr(reinterpret_cast<void*>(function), &owner);
  static const Libsndfile library(owner.dli_fname);
  sndfile = &library;
}

Sound read_sound(const std::string& path, const Stretch& stretch, Arena* arena) {
  const File file(path.c_str());
  check_complete(file);
  if (!may_be_mp3(file)) {
    if (const std::optional<Sound> sound = read_with_libsndfile(file, stretch, arena))
      return *sound;
  }
  return read_with_ffmpeg(path, stretch, arena);
}

}  // namespace rt
