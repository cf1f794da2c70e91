// Reads a batch of images from a ByteSource, and decodes it or plans its decoding on the GPU.

#include "images.h"

#include <algorithm>

#include "../decode/read.h"
#include "../decode/staged_regions.h"
#include "../jpeg/completeness.h"
#include "byte_sources.h"
#include "output_spec.h"

namespace rt {
namespace {

py::dict count_by_decoder(Pool& pool, const std::vector<Record*>& records) {
  py::dict counts;
  std::vector<const ImageDecoder*> decoders = image_decoders();
  decoders.push_back(pool.pillow.decoder());
  for (const ImageDecoder* decoder : decoders) {
    counts[decoder->name()] = std::count_if(records.begin(), records.end(), [&](Record* record) {
      return record->decoder == decoder && record->route != Route::kPillow;
    });
  }
  return counts;
}

py::tuple stage_regions(const StagedRegions& regions, Pool& pool, Array<u8> staging, Array<u8> busy,
                        size_t capacity) {
  require(size_t(staging.size()) >= regions.bytes(), "enough room");
  require(size_t(busy.size()) == regions.records().size(), "one flag for each region");
  u8* memory = staging.mutable_data();
  std::optional<GpuBatch> planned;
  {
    const py::gil_scoped_release release;
    for_each_sample(pool, busy, [&](int i) { regions.decode(i, memory); });
    planned = regions.plan(memory, capacity);
  }
  return py::make_tuple(std::move(*planned), count_by_decoder(pool, regions.records()));
}

class EncodedBatch {
 public:
  Array<i64> widths, heights;
  size_t wanted = 0, outside_arena = 0, failures = 0;
  i64 max_pixels = 0;

  static EncodedBatch read(Pool& pool, const BoundByteSource& bytes, Array<u8> arena,
                           Array<u8> busy, const ReadOptions& options) {
    EncodedBatch batch(bytes.source->size(), arena, options);
    batch.fill(pool, bytes, busy, [&](int i) { batch.read_one(pool, bytes, i, i); });
    return batch;
  }

  static EncodedBatch probe(Pool& pool, const BoundByteSource& bytes, Array<u8> busy) {
    EncodedBatch batch(bytes.source->size(), Array<u8>(0), {});
    batch.fill(pool, bytes, busy,
               [&](int i) { probe_image(*bytes.source, i, pool.files, batch.records_[i]); });
    return batch;
  }

  void reread(Pool& pool, const BoundByteSource& bytes, const Array<i64>& rows, Array<u8> busy) {
    require(rows.size() == busy.size(), "one flag for each row");
    fill(pool, bytes, busy, [&](int i) {
      records_.at(rows.data()[i]) = {};
      read_one(pool, bytes, i, rows.data()[i]);
    });
  }

  void offer_to_processes(Pool& pool, Array<u8> busy) {
    require(size_t(busy.size()) == records_.size(), "one flag for each row");
    const py::gil_scoped_release release;
    for_each_sample(pool, busy, [&](int i) {
      if (records_[i].route == Route::kPillow) pool.pillow.offer(records_[i], options_);
    });
    update_totals();
  }

  void move_to(Pool& pool, Array<u8> arena) {
    require(size_t(arena.size()) >= wanted, "enough room");
    auto memory = std::make_unique<BatchMemory>(arena.mutable_data(), arena.size());
    {
      const py::gil_scoped_release release;
      pool.for_each(int(records_.size()), [&](int i) {
        Record& record = records_[i];
        const u8* old_data = record.data;
        move_record(record, *memory);
        if (record.data != old_data) memory_->discard(old_data, record.size);
      });
      memory_ = std::move(memory);
    }
    arena_ = arena;  // only now may the old arena be unpinned and freed
  }

  const Record& record(size_t row) const { return records_.at(row); }
  const std::vector<Record>& records() const { return records_; }

  template <class T, class Of>
  Array<T> column(Of of) const {
    Array<T> values(records_.size());
    std::transform(records_.begin(), records_.end(), values.mutable_data(), of);
    return values;
  }

  template <Route kRoute>
  Array<bool> has_route() const {
    return column<bool>([](const Record& record) { return record.route == kRoute; });
  }

  bool are_all_native() const {
    return std::all_of(records_.begin(), records_.end(), std::mem_fn(&Record::is_native));
  }

  void leave_to_pillow() {
    for (Record& record : records_) {
      if (record.route == Route::kCpu) record.route = Route::kPillow;
    }
  }

  py::tuple partition_by_decoder(const Array<i64>& rows, const Array<i64>& scale_num) const {
    require(scale_num.size() == rows.size(), "one scale for each row");
    std::vector<i64> for_cpu;
    int raw = 0;
    for (py::ssize_t i = 0; i < rows.size(); i++) {
      const Record& record = records_.at(rows.data()[i]);
      if (!record.is_staged(int(scale_num.data()[i])))
        for_cpu.push_back(i);
      else
        raw += record.route == Route::kPixels;
    }
    return py::make_tuple(Array<i64>(for_cpu.size(), for_cpu.data()), raw);
  }

  py::dict decode(Pool& pool, const Array<i64>& rows, const Array<i64>& scale_num, int color,
                  const OutputSpec& spec, Array<u8> output, Array<u8> busy) {
    const std::vector<Record*> records = select(rows, scale_num, color, spec);
    require(size_t(output.size()) >= spec.bytes() && busy.size() == rows.size(), "enough room");
    const BatchTargets targets = spec.checked();
    u8* out = output.mutable_data();
    {
      const py::gil_scoped_release release;
      for_each_sample(pool, busy, [&](int i) {
        Record& record = *records[i];
        if (record.route == Route::kPixels || record.route == Route::kCpu) {
          record.decoder->decode(record, targets.one(i, out));
        }
      });
    }
    return count_by_decoder(pool, records);
  }

  StagedRegions regions(const Array<i64>& rows, const Array<i64>& scale_num, int color,
                        const OutputSpec& spec) {
    return StagedRegions(select(rows, scale_num, color, spec), spec.checked());
  }

  GpuBatch plan(const Array<i64>& rows, const Array<i64>& scale_num, int color,
                const OutputSpec& spec, size_t capacity) {
    // The upload copies one range of memory, which must not span the arena and its overflow.
    require(!memory_->has_overflowed(), "all staged images in one arena");
    const py::gil_scoped_release release;
    return GpuBatch(select(rows, scale_num, color, spec), spec.checked(), capacity);
  }

 private:
  EncodedBatch(size_t count, Array<u8> arena, const ReadOptions& options)
      : widths(count),
        heights(count),
        options_(options),
        arena_(arena),
        memory_(std::make_unique<BatchMemory>(arena.mutable_data(), arena.size())) {}

  void read_one(Pool& pool, const BoundByteSource& bytes, int sample, i64 row) {
    read_image(*bytes.source, sample, pool.files, options_, *memory_, records_[row]);
  }

  // Calls `body` for each sample of `bytes`, and then updates the public totals.
  void fill(Pool& pool, const BoundByteSource& bytes, Array<u8>& busy,
            const std::function<void(int)>& body) {
    require(bytes.source->size() == size_t(busy.size()), "one flag for each sample");
    // The records are in other cores' caches, so even the totals are too slow to hold the GIL for.
    const py::gil_scoped_release release;
    records_.resize(widths.size());
    for_each_sample(pool, busy, body, /*heavy=*/false);
    prepare(pool);
    update_totals();
  }

  void update_totals() {
    i64 *width = widths.mutable_data(), *height = heights.mutable_data();
    wanted = memory_->wanted();
    outside_arena = failures = max_pixels = 0;
    for (const Record& record : records_) {
      outside_arena += record.is_in_batch_memory ? 0 : record.size;
      failures += record.route == Route::kFailed;
      max_pixels = std::max(max_pixels, i64(record.width()) * record.height());
      *width++ = record.width(), *height++ = record.height();
    }
  }

  void prepare(Pool& pool) {
    std::vector<Record*> waiting;
    for (Record& record : records_) {
      if (record.needs_preparing()) waiting.push_back(&record);
    }
    pool.for_each(int(waiting.size()), [&](int i) { waiting[i]->decoder->prepare(*waiting[i]); });
  }

  // Returns the records of `rows`, set to the given color and scales.
  std::vector<Record*> select(const Array<i64>& rows, const Array<i64>& scale_num, int color,
                              const OutputSpec& spec) {
    require(rows.size() == spec.size() && scale_num.size() == rows.size(),
            "one window and one scale for each row");
    std::vector<Record*> selected;
    for (int i = 0; i < spec.size(); i++) {
      Record& record = records_.at(rows.data()[i]);
      require(scale_num.data()[i] >= 1 && scale_num.data()[i] <= kMaxScaleNum, "a known scale");
      record.decoding = {color, int(scale_num.data()[i])};
      if (record.is_native()) spec.check_window(i, record.width(), record.height());
      selected.push_back(&record);
    }
    return selected;
  }

  ReadOptions options_;
  Array<u8> arena_;  // keeps the block of `memory_` alive
  std::unique_ptr<BatchMemory> memory_;
  std::vector<Record> records_;
};

Array<i64> orientations(const EncodedBatch& batch) {
  return batch.column<i64>([](const Record& record) { return record.tagged.tag(); });
}

Array<bool> scales_in_blocks(const EncodedBatch& batch) {
  return batch.column<bool>([](const Record& record) {
    return record.is_native() && record.decoder->scales_in_blocks();
  });
}

py::bytes data_of(const EncodedBatch& batch, size_t row) {
  const Record& record = batch.record(row);
  return py::bytes(reinterpret_cast<const char*>(record.data), record.size);
}

}  // namespace

const std::vector<Record>& records_of(py::handle encoded_batch) {
  return encoded_batch.cast<const EncodedBatch&>().records();
}

void bind_images(py::module_& module) {
  module.attr("MAX_PIXELS") = kMaxPixels;
  module.attr("MAX_FILE_PIXELS") = kMaxFilePixels;
  module.attr("MAX_SIDE") = kMaxSide;
  module.attr("MAX_SCALE_NUM") = kMaxScaleNum;

  py::class_<ReadOptions>(module, "ReadOptions")
      .def(py::init<bool, bool, int, bool, bool, bool, i64, bool>());

  // Records may point into their ByteSource, so a batch keeps its sources alive.
  py::class_<EncodedBatch>(module, "EncodedBatch")
      .def_static("read", &EncodedBatch::read, py::keep_alive<0, 2>())
      .def_static("probe", &EncodedBatch::probe)
      .def("reread", &EncodedBatch::reread, py::keep_alive<1, 3>())
      .def("offer_to_processes", &EncodedBatch::offer_to_processes, py::keep_alive<1, 2>())
      .def("move_to", &EncodedBatch::move_to)
      .def_readonly("wanted", &EncodedBatch::wanted)
      .def_readonly("outside_arena", &EncodedBatch::outside_arena)
      .def_readonly("failures", &EncodedBatch::failures)
      .def_readonly("max_pixels", &EncodedBatch::max_pixels)
      .def_readonly("widths", &EncodedBatch::widths)
      .def_readonly("heights", &EncodedBatch::heights)
      .def("has_failed", &EncodedBatch::has_route<Route::kFailed>)
      .def("needs_pillow", &EncodedBatch::has_route<Route::kPillow>)
      .def("is_raw", &EncodedBatch::has_route<Route::kPixels>)
      .def("scales_in_blocks", scales_in_blocks)
      .def("orientations", orientations)
      .def("problem", [](const EncodedBatch& self, size_t row) { return self.record(row).problem; })
      .def("data", data_of)
      .def("are_all_native", &EncodedBatch::are_all_native)
      .def("leave_to_pillow", &EncodedBatch::leave_to_pillow)
      .def("partition_by_decoder", &EncodedBatch::partition_by_decoder)
      .def("decode", &EncodedBatch::decode)
      .def("regions", &EncodedBatch::regions, py::keep_alive<0, 1>(), py::keep_alive<0, 5>())
      .def("plan", &EncodedBatch::plan);

  py::class_<StagedRegions>(module, "StagedRegions")
      .def_property_readonly("bytes", &StagedRegions::bytes)
      .def_property_readonly("samples", &StagedRegions::samples)
      .def("stage", stage_regions);

  module.def("jpeg_ends_early", [](std::string_view file) {
    const py::gil_scoped_release release;
    return jpeg_ends_early(reinterpret_cast<const u8*>(file.data()), file.size());
  });
}

}  // namespace rt
