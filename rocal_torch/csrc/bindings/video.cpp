// Python bindings for indexing and decoding videos. _C.pyi documents them.

#include <map>

#include "../media/clip_batch.h"
#include "binding.h"
#include "output_spec.h"

namespace rt {
namespace {

int load_ffmpeg(const char* path) {
  static const av::Functions functions(path);
  av::api = &functions;
  return int(functions.avcodec_version());
}

py::object scan_video(const std::string& path, const Array<u8>& stop) {
  std::string packed;
  VideoIndex::Header header;
  try {
    const py::gil_scoped_release release;
    const VideoIndex index = VideoIndex::scan(path, *stop.data());
    check_colors(index.header.picture);
    packed = index.packed(), header = index.header;
  } catch (const Problem& problem) {
    return py::cast(problem);
  }
  return py::make_tuple(header.frame_count, header.picture.display_width(),
                        header.picture.display_height(), py::bytes(packed));
}

Array<double> video_times(std::string_view packed) {
  const VideoIndex index = VideoIndex::unpacked(packed);
  Array<double> seconds(index.header.frame_count);
  for (int i = 0; i < seconds.size(); i++) seconds.mutable_data()[i] = index.seconds(i);
  return seconds;
}

// The clips of one batch, with their indexes unpacked.
struct Clips {
  std::vector<std::shared_ptr<const Video>> videos;
  std::vector<int> frames;
  Array<double> times;

  Clips(const std::vector<std::string>& paths, const std::vector<std::string_view>& indexes,
        const Array<i64>& frame_numbers)
      : frames(frame_numbers.data(), frame_numbers.data() + frame_numbers.size()),
        times({frame_numbers.shape(0), frame_numbers.shape(1)}) {
    require(paths.size() == indexes.size() && py::ssize_t(paths.size()) == frame_numbers.shape(0),
            "a video for each clip");
    double* time = times.mutable_data();
    const py::gil_scoped_release release;
    std::map<std::string, std::shared_ptr<const Video>> videos_by_path;
    for (size_t clip = 0; clip < paths.size(); clip++) {
      auto& video = videos_by_path[paths[clip]];
      if (!video) video.reset(new Video{paths[clip], VideoIndex::unpacked(indexes[clip])});
      videos.push_back(video);
    }
    for (size_t i = 0; i < frames.size(); i++) time[i] = index_of(i).seconds(frames[i]);
  }

  const VideoIndex& index_of(size_t image) const {
    return videos[image / (frames.size() / videos.size())]->index;
  }

  ClipBatch batch_for(const OutputSpec& spec, int color) const {
    require(size_t(spec.size()) == frames.size(), "an output for each frame");
    for (int i = 0; i < spec.size(); i++) {
      const Picture& picture = index_of(i).header.picture;
      spec.check_window(i, picture.display_width(), picture.display_height());
    }
    return ClipBatch(videos, frames, spec.checked(), color);
  }
};

ClipDecoding decoding_of(const ClipBatch& batch, Pool& pool, IdleReaders& readers,
                         const VideoEngine* engine, bool is_sequential, Array<u8>& busy) {
  require(size_t(busy.size()) == batch.problems.size(), "a flag for each clip");
  const auto mode = is_sequential ? ClipReader::kSequential : ClipReader::kSingleClip;
  return {pool, readers, engine, mode, busy.mutable_data()};
}

void render(ClipBatch& batch, Pool& pool, IdleReaders& readers, const VideoEngine* engine,
            bool is_sequential, Array<u8> busy, Array<u8> output) {
  require(size_t(output.size()) >= batch.output_bytes(), "a large enough buffer");
  const ClipDecoding decoding = decoding_of(batch, pool, readers, engine, is_sequential, busy);
  u8* out = output.mutable_data();
  const py::gil_scoped_release release;
  batch.render(decoding, out);
}

GpuBatch stage(ClipBatch& batch, Pool& pool, IdleReaders& readers, const VideoEngine* engine,
               bool is_sequential, Array<u8> busy, Array<u8> staging, size_t capacity) {
  require(size_t(staging.size()) >= batch.staged_bytes(), "a large enough buffer");
  const ClipDecoding decoding = decoding_of(batch, pool, readers, engine, is_sequential, busy);
  u8* planes = staging.mutable_data();
  const py::gil_scoped_release release;
  return batch.stage(decoding, planes, capacity);
}

// Plans the conversion of one square 4:2:0 frame. The self-check uses this because it must work
// without FFmpeg.
GpuBatch plan_trial_frame(const Array<u8>& planes, const OutputSpec& spec) {
  const int side = int(planes.shape(1));
  require(planes.size() == 3 * side * side && spec.size() == 1, "three planes and one output");
  spec.check_window(0, side, side);
  GpuBatch::Group group;
  GpuPlanner planner([&](size_t bytes) { return group.allocate(bytes); });
  group.staged = planes.data(), group.staged_bytes = planes.size();
  group.staged_offset = group.allocate(planes.size());
  FrameTask task = {{0, side * side, 2 * side * side}, group.allocate(4 * side * side)};
  task.red = {{2, 0, 0}, -99}, task.green = {{0, 1, 0}, 0}, task.blue = {{1, 0, -1}, 0};
  task.width = task.height = task.chroma_height = side;
  task.shift_x = task.shift_y = task.sample_bytes = 1;
  planner.add_frame(task, {0, 1, side}, spec.checked().on_gpu(0));
  group.plan = planner.finish(0);
  return GpuBatch(std::vector{group});
}

std::optional<Problem> open_ffmpeg(VideoEngine& engine, const std::string& kind,
                                   const std::string& node, uintptr_t cuda_stream) {
  try {
    engine.ffmpeg.emplace(kind, node, reinterpret_cast<void*>(cuda_stream));
    return {};
  } catch (const Problem& problem) {
    return problem;
  }
}

std::optional<Problem> open_nvdec(VideoEngine& engine, const char* cuda_library,
                                  const char* video_library) {
  try {
    engine.nvdec = std::make_shared<Nvdec>(cuda_library, video_library);
    return {};
  } catch (const Problem& problem) {
    return problem;
  } catch (const std::runtime_error& error) {
    return Problem{kUnsupported, std::string("cannot be loaded (") + error.what() + ")"};
  }
}

}  // namespace

void bind_videos(py::module_& module) {
  module.attr("VIDEO_INDEX_VERSION") = kVideoIndexVersion;
  py::class_<VideoEngine>(module, "VideoEngine")
      .def(py::init())
      .def("open_ffmpeg", open_ffmpeg)
      .def("open_nvdec", open_nvdec);
  py::class_<IdleReaders, std::unique_ptr<IdleReaders, DeleteInOwnProcess<IdleReaders>>>(
      module, "IdleReaders")
      .def(py::init())
      .def("close_files", &IdleReaders::close_files, py::call_guard<py::gil_scoped_release>());
  py::class_<Clips>(module, "Clips")
      .def(py::init<const std::vector<std::string>&, const std::vector<std::string_view>&,
                    const Array<i64>&>())
      .def_readonly("times", &Clips::times)
      .def("batch_for", &Clips::batch_for, py::keep_alive<0, 2>());
  py::class_<ClipBatch>(module, "ClipBatch")
      .def_property_readonly("staged_bytes", &ClipBatch::staged_bytes)
      .def_readonly("problems", &ClipBatch::problems)
      .def_readonly("by_hardware", &ClipBatch::by_hardware)
      .def_readonly("has_refused_clips", &ClipBatch::has_refused_clips)
      .def("render", render)
      .def("stage", stage);
  module.def("load_ffmpeg", load_ffmpeg);
  module.def("scan_video", scan_video);
  module.def("plan_trial_frame", plan_trial_frame, py::keep_alive<0, 1>());
  module.def("video_times", video_times);
}

}  // namespace rt
