#include "nvdec_reader.h"

#include <algorithm>

#include "parameter_sets.h"

namespace rt {

NvdecReader::~NvdecReader() {
  const Nvdec::Scope scope(*nvdec_);
  parser_.reset(), decoders_.clear();
}

void NvdecReader::read(std::shared_ptr<const Video> video, const std::vector<int>& frames,
                       Mode mode, const FrameCallback& on_frame) {
  const Nvdec::Scope scope(*nvdec_);
  open(std::move(video));
  const VideoIndex& index = video_->index;
  requested_frames_ = &frames, on_frame_ = &on_frame, delivered_packets_.clear();

  // The previous clip may have referred to some of these frames, which are then decoded already.
  for (const auto [surface, packet] : packet_in_surface_) {
    if (can_continue_ && is_requested(packet)) pending_.push_back({surface, packet});
  }
  const auto was_sent = [&](int frame) { return index.packet_of[frame] < next_packet_; };
  if (!can_continue_to(frames[0]) ||
      pending_.size() != std::count_if(frames.begin(), frames.end(), was_sent)) {
    pending_.clear(), can_continue_ = false;
  }

  for (const int frame : frames) {
    if (!can_continue_ || index.key_for(frame).packet > next_packet_)
      start_at(index.key_for(frame));
    while (next_packet_ <= index.packet_of[frame]) {
      av::Packet* packet = demuxer_->next();
      if (!packet) throw damage_at(frame);
      send(*packet);
    }
  }
  finish_all();
  if (delivered_packets_.size() != frames.size()) throw damage_at(frames[0]);
  last_delivered_ = frames.back(), can_continue_ = mode == kSequential;
}

// The decoders are slow to create, and the next keyframe makes them forget the bad stream.
bool NvdecReader::recover() {
  close_file();
  pending_.clear(), callback_error_ = nullptr;
  return true;
}

bool NvdecReader::can_switch_to(const Video& video) const {
  return reads(video.index.header.engine_codec);
}

bool NvdecReader::is_requested(int packet) const {
  const int frame = video_->index.frame_of.at(packet);
  return std::binary_search(requested_frames_->begin(), requested_frames_->end(), frame);
}

// Each run has a new parser, which costs little and remembers nothing of other runs.
void NvdecReader::start_at(const KeyFrame& key) {
  finish_all();
  packet_in_surface_.clear();
  const Nvdec::Format format = Nvdec::format_of(video_->index.header);
  decoder_ = &decoders_.try_emplace(format, *nvdec_, format).first->second;
  nv::ParserOptions options = {format.first, /*surfaces=*/1};
  options.user = this;
  options.on_sequence = call<&NvdecReader::on_sequence>;
  options.on_picture = call<&NvdecReader::on_picture>;
  options.on_display = call<&NvdecReader::on_display>;
  parser_ = create_handle(nvdec_->video.cuvidCreateVideoParser,
                          nvdec_->video.cuvidDestroyVideoParser, &options);
  av::Packet* packet = seek(key);
  annex_b_.reset();
  if (format.first == nv::kH264 || format.first == nv::kHevc) {
    const std::string_view sets = annex_b_.emplace(*demuxer_).parameter_sets();
    parse({0, sets.size(), reinterpret_cast<const u8*>(sets.data())});
  }
  send(*packet);
}

void NvdecReader::send(av::Packet& packet) {
  const VideoIndex::Header& header = video_->index.header;
  const int number = count_packet();
  if (demuxer_->has_lost_data(packet)) throw damage_at(first_frame_);
  if (annex_b_) annex_b_->convert(packet);
  if (header.can_skip_non_reference && !is_requested(number) &&
      is_non_reference(packet.bytes(), header.engine_codec == EngineCodec::kHevc)) {
    return;
  }
  frames_in_packet_ = 0;
  parse({nv::Packet::kEndsPicture, u64(packet.size), packet.data});
  const bool may_have_none = annex_b_ ? is_leading(number) : video_->index.frame_of[number] < 0;
  if (frames_in_packet_ > 1 || (!frames_in_packet_ && !may_have_none))
    throw damage_at(first_frame_);
}

void NvdecReader::parse(nv::Packet packet) {
  const int status = nvdec_->video.cuvidParseVideoData(parser_.get(), &packet);
  if (callback_error_) std::rethrow_exception(callback_error_);
  check_cuda(status);
}

// An exception must not pass through the parser, so parse() throws it afterward.
template <auto kMethod, class Argument>
int NvdecReader::call(void* user, Argument* argument) {
  NvdecReader& reader = *static_cast<NvdecReader*>(user);
  try {
    if (!reader.callback_error_) return (reader.*kMethod)(*argument);
  } catch (...) {
    reader.callback_error_ = std::current_exception();
  }
  return 0;
}

int NvdecReader::on_sequence(nv::Sequence& sequence) {
  const Picture& picture = video_->index.header.picture;
  if (sequence.right - sequence.left != picture.width ||
      sequence.bottom - sequence.top != picture.height) {
    throw Problem{kUnsupported, "has another size than the video engine finds"};
  }
  finish_all();
  packet_in_surface_.clear();
  return decoder_->configure(sequence);
}

int NvdecReader::on_picture(nv::Picture& picture) {
  if (picture.is_field) throw Problem{kUnsupported, "stores its fields separately"};
  const auto is_overwritten = [&](const Pending& other) {
    return other.surface == picture.surface;
  };
  while (std::any_of(pending_.begin(), pending_.end(), is_overwritten)) finish_oldest();
  packet_in_surface_.erase(picture.surface);
  decoder_->decode(picture);
  if (annex_b_ && !is_leading(next_packet_ - 1)) add_frame(picture.surface);
  return 1;
}

// A packet of VP8 or VP9 may hold several pictures, or show an earlier one. These codecs never
// reorder frames, so the parser says at once which picture the packet shows.
int NvdecReader::on_display(nv::Display& display) {
  if (!annex_b_) add_frame(display.surface);
  return 1;
}

void NvdecReader::add_frame(int surface) {
  frames_in_packet_++;
  pending_.push_back({surface, packet_in_surface_[surface] = next_packet_ - 1});
}

void NvdecReader::finish_oldest() {
  const auto [surface, packet] = pending_.front();
  pending_.pop_front();
  if (is_requested(packet) && delivered_packets_.insert(packet).second)
    (*on_frame_)(video_->index.frame_of[packet], decoder_->download(surface));
  // The engine reports no damage in VP8 and VP9, but indexing has decoded those in software.
  if (annex_b_) decoder_->check(surface);
}

void NvdecReader::finish_all() {
  while (!pending_.empty()) finish_oldest();
}

}  // namespace rt
