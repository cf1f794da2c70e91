// Decodes a file with the host code and with the emulated kernels, at a random scale and
// orientation and through a random window. The mode "headers" stops before the pixels, and "png"
// repairs the checksums first. Every buffer is a heap block of its own, filled with garbage, so
// that the sanitizers see any access past one.

#include <libdeflate.h>

#include <cstring>

#include "../../rocal_torch/csrc/decode/read.h"
#include "../../rocal_torch/csrc/io/big_endian.h"
#include "../../rocal_torch/csrc/jpeg/vetting.h"
#include "../../rocal_torch/csrc/runtime/gpu_plan.h"
#include "parser.h"

using namespace rt;

namespace {

Axis random_axis(int size) {
  Axis axis;
  axis.start = between(0, 1) ? between(0, size - 1) : 0;
  axis.length = between(0, 1) ? between(1, size - axis.start) : size - axis.start;
  axis.mirror_source = between(0, 1);
  axis.resized = between(0, 2) ? between(1, 80) : std::min(axis.length, 300);
  axis.view_start = between(0, 2) ? 0 : between(-20, axis.resized + 5);
  axis.view_length = between(0, 2) ? axis.resized : between(1, 60);
  axis.mirror_view = between(0, 1);
  return axis;
}

// Returns false if the kernels refuse the image.
bool render_with_kernels(const Record& record, const ResampleTarget& target) {
  std::vector<Bytes> blocks;
  alignas(16) static u8 base;
  const auto allocate = [&](size_t size) {
    return i64(blocks.emplace_back(size, u8(generator())).data()) - i64(&base);
  };
  GpuPlanner planner(allocate);
  const GpuTarget on_gpu = {target.window, target.style, target.lut, kInOutput, 0};
  planner.add_jpeg(record, 0, &on_gpu);
  const i64 staging = allocate(record.size);
  std::memcpy(blocks.back().data(), record.data, record.size);
  GpuPlan plan = planner.finish(staging);
  std::memcpy(blocks.back().data(), plan.tables.data(), plan.tables.size());

  u8* volatile scratch = &base;
  plan.job.source = plan.job.scratch = scratch;
  plan.job.output = target.output;
  run_launches(plan);
  return !*plan.job.at<u32>(plan.job.refused);
}

// Stages into a buffer of the exact size, which an arena would round up.
void stage_into_exact_buffer(const Bytes& file) {
  JpegHeader header;
  JpegTables tables;
  if (!parse_jpeg_header(file.data(), file.size(), header, tables)) return;
  if (!can_stage(file.size(), header)) return;
  Bytes out(staged_size(file.size(), header));
  StagedScan staged;
  if (stage_scan(file.data(), file.size(), header, tables, out.data(), staged) !=
      ScanEnd::kComplete)
    return;
  Bytes expected;
  for (const u8* in = &file[header.scan_start]; int(expected.size()) < staged.bits / 8; in++) {
    expected.push_back(*in);
    if (*in != 0xFF) continue;
    while (*++in == 0xFF) continue;
    if (*in) expected.push_back(0xFF);  // a restart marker
  }
  expect(std::equal(expected.begin(), expected.end(), &out[sizeof tables]), "the scan unstuffed");
}

void write_big_endian(u8* at, u32 value) {
  for (int i = 0; i < 4; i++) at[i] = u8(value >> (24 - 8 * i));
}

// Otherwise hardly any mutation would get past the checksums.
Bytes with_right_checksums(Bytes png) {
  static libdeflate_decompressor* const decompressor = libdeflate_alloc_decompressor();
  static Bytes rows(1 << 20);
  for (size_t at = 8; at + 12 <= png.size();) {
    const size_t length = read_big_endian(&png[at]);
    if (length > png.size() - at - 12) break;
    u8* body = &png[at + 8];
    size_t read, written;
    if (length > 6 && std::memcmp(body - 4, "IDAT", 4) == 0 &&
        libdeflate_deflate_decompress_ex(decompressor, body + 2, length - 6, rows.data(),
                                         rows.size(), &read, &written) == LIBDEFLATE_SUCCESS) {
      write_big_endian(body + 2 + read, libdeflate_adler32(1, rows.data(), written));
    }
    write_big_endian(body + length, libdeflate_crc32(0, body - 4, length + 4));
    at += 12 + length;
  }
  return png;
}

}  // namespace

std::string outcome_of(const std::string& mode, const Bytes& file) {
  if (mode == "png") return outcome_of("pixels", with_right_checksums(file));
  stage_into_exact_buffer(file);
  const ListSource source({ListSource::Item::in_memory({file.data(), file.size()})});
  OpenFiles files;
  BatchMemory overflowing(nullptr, 0);
  Record on_cpu, on_gpu, with_tags;
  read_image(source, 0, files, {false, true, kRgb}, overflowing, with_tags);
  read_image(source, 0, files, {false, false, kRgb}, overflowing, on_cpu);
  read_image(source, 0, files, {true, false, kRgb}, overflowing, on_gpu);
  if (on_gpu.needs_preparing()) on_gpu.decoder->prepare(on_gpu);
  Bytes arena(overflowing.wanted());
  BatchMemory memory(arena.data(), arena.size());
  move_record(on_gpu, memory);
  expect(!memory.has_overflowed(), "room in an arena of the wanted size");
  const JpegHeader& header = on_cpu.header;
  expect((on_gpu.route == on_cpu.route && on_gpu.lacks_end_marker == on_cpu.lacks_end_marker) ||
             (on_gpu.route == Route::kKernels && on_cpu.route == Route::kCpu &&
              !on_cpu.lacks_end_marker) ||
             (on_gpu.route == Route::kPillow && file[header.scan_start] == 0xFF),
         "the same result from both marker checks");
  const bool is_vetted = vet_jpeg(file.data(), file.size()).has_value();
  expect(!is_vetted || !on_cpu.lacks_end_marker, "an end marker in a vetted file");
  if (!on_cpu.is_native()) return "neither";
  if (mode == "headers") return on_gpu.route == Route::kKernels ? "staged" : "cpu";
  if (i64(on_cpu.file_width) * on_cpu.file_height > 5'000'000) return "neither";

  on_cpu.decoding =
      on_gpu.decoding = {between(kRgb, kGray), between(0, 1) ? 8 : between(1, kMaxScaleNum)};
  const bool is_turned = starts_as_jpeg(file.data(), file.size()) && between(0, 1);
  on_cpu.orientation = on_gpu.orientation = Orientation(is_turned ? between(2, 8) : 1);
  const Window window = {random_axis(on_cpu.width()), random_axis(on_cpu.height())};
  const int channels = between(1, 3), element_size = 1 << between(0, 3);
  const int pixel_stride = between(0, 1) ? 1 : channels;
  const int aliased =
      between(0, 1) ? between(kBilinear, kLanczos) : between(kGaussian, kSharpBicubic);
  const int filter = between(0, 2) ? between(kNearest, kGaussian) : kAliased + aliased;
  const int padding = between(0, 3), order = between(kWidthFirst, kHeightFirstIfItShrinksMore);
  const ResampleStyle style = {filter,       padding,      0x102030, channels,
                               element_size, pixel_stride, order};
  Bytes lut(channels * 256 * element_size);
  for (u8& value : lut) value = u8(generator());
  const size_t size = size_t(window.x.view_length) * window.y.view_length * channels * element_size;
  Bytes expected(size, 1), actual(size, 2);

  on_cpu.decoder->decode(on_cpu, {window, style, lut.data(), expected.data()});
  if (on_gpu.route != Route::kKernels) return "cpu";
  if (!render_with_kernels(on_gpu, {window, style, lut.data(), actual.data()})) return "refused";
  // libjpeg reads a little further than the kernels, and may meet damage that they do not.
  if (on_cpu.route == Route::kPillow) return "gpu";
  expect(on_cpu.route == Route::kCpu && actual == expected, "libjpeg's pixels");
  return "equal";
}
