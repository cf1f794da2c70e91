// The structs that the host passes to the kernels.
//
// A Job is the argument of a kernel launch. It points to tasks, such as one JPEG or one mask. A
// tile is the part of a task that one thread block does. An "owner" table gives the task of each
// thread block, and a task's `first_tile` is the index of its first thread block.
//
// Every i64 that names a buffer is a byte offset into Job::scratch, unless its comment says
// otherwise.
#pragma once

#include "decoding.h"
#include "jpeg_codes.h"
#include "window.h"

namespace rt {

// For Huffman decoding, a JPEG scan is split into segments, one for each thread. A chunk is the
// segments of one thread block.
constexpr int kSegmentWords = 32;
constexpr int kSegmentBits = 32 * kSegmentWords;
constexpr int kChunkSegments = 192;

constexpr int kThreads = 256;      // the default size of a thread block
constexpr int kIdctThreads = 128;  // each thread uses 128 bytes of shared memory
constexpr int kColorTile = 1024;   // groups of four pixels that one thread block converts
constexpr int kResampleTile = 32;  // the side of the square that one thread block writes

// The start of a staged scan, which is a JPEG scan that the host has prepared for upload. After it
// come:
//   - the entropy-coded bytes, without byte stuffing and with 0xFFFF for each restart marker;
//   - at least kScanPadding zero bytes;
//   - a u32 for each restart interval: the bit position at which it ends.
struct JpegTables {
  HuffmanSpec dc[2], ac[2];  // luma, chroma
  u16 quant[3][64];          // in zigzag order
};
constexpr int kScanPadding = 12;

// Luma and chroma each have these Huffman lookup tables. See kernels/huffman_codes.h.
constexpr int kLookupSize = 1536;
enum Lookup : int { kDcGroup, kAcGroup, kAcSingle, kLookupsPerKind };

// The result of synchronizing a chunk. `entry` is the decoder's state at the start of each segment
// and at the end of the last one. `blocks` counts the 8x8 blocks that end in each segment.
struct Chunk {
  u16 entry[kChunkSegments + 2];
  u16 blocks[kChunkSegments];
  u32 total_blocks;
};

// One color component (Y, Cb or Cr) of a JPEG.
struct Component {
  int h, v;          // the sampling factors: blocks across and down an MCU
  int first_in_mcu;  // the index of its first block within an MCU
  int first_block;   // the number of blocks of earlier components in the needed MCUs
  int block_side;    // in samples: 8, unless the image is scaled
  int left, pitch;   // the plane's left edge and row stride, both multiples of four
  i64 plane;         // u8: its samples in the needed MCUs
};

// One JPEG to decode. Only the MCUs that its crop needs are turned into pixels.
struct JpegTask {
  i64 tables;  // JpegTables, or MultiScanTables if it has several scans
  i64 interval_ends;
  i64 lookups;     // u16 [2][kLookupsPerKind][kLookupSize]
  i64 block_bits;  // u32 [needed_blocks + 1]: where each block (after sum_dc, its AC) starts
  i64 block_dc;    // u16 [needed_blocks]: the running sum of its component's DC differences
  i64 pixels;      // RGBX, `quads` groups of four in each row of `area`
  Component component[3];
  Decoding decoding;
  int width, height;  // after scaling
  int components, mcus_across, blocks_per_mcu;
  int has_several_scans;  // then it skips the kernels of huffman.hip and idct.hip
  int table_period;       // blocks after which the sequence of Huffman tables repeats
  int scan_bits;
  int interval_mcus;  // MCUs per restart interval; all of them if there are no restarts
  int all_blocks;     // in the whole image
  int needed_blocks;  // up to the end of the last needed row of MCUs
  int area_blocks;    // in `mcus`
  Region mcus, area;  // the needed region, in MCUs and in pixels
  int quads;
  int first_chunk, first_idct_tile, first_color_tile;
};

// The filter coefficients of one axis: a Span of source pixels for each output pixel, and their int
// weights as [max_coefficients][outputs].
struct AxisCoefficients {
  i64 spans, weights;
};

// Strides that apply an orientation. Pixel (x, y) of the upright image is stored at this index:
//   origin + x * across + y * down
struct PixelSteps {
  int origin, across, down;
};

// Which of the Job's three pointers an offset is relative to.
enum Memory : int { kInScratch, kInSource, kInOutput };

// One image to crop, resize, pad and flip.
struct ResampleTask {
  Window window;
  ResampleStyle style;
  int output_memory;
  i64 output;  // byte offset in `output_memory`
  i64 pixels;  // byte offset in Job::source
  i64 lut;     // [channels][256] elements: the output for each uint8 value
  AxisCoefficients x, y;
  PixelSteps steps;
  int first_tile;
  int height_first;
  int jpeg;  // the index of the JpegTask that decodes the pixels, or -1
};

// The only argument of every kernel.
struct Job {
  u8* scratch;
  const u8* source;
  u8* output;
  i64 jpegs, resamples;  // arrays of JpegTask and ResampleTask
  i64 chunks;
  i64 chunk_owner, idct_owner, color_owner, resample_owner;  // u32: each thread block's task
  i64 multi_scan_owner;                                      // likewise
  i64 refused;              // u32 for each JpegTask: nonzero if it must fall back to the CPU
  i64 stages, stage_owner;  // see pixel_op_job.h
  i64 tasks, task_owner;    // see the other *_job.h
  int first_block;          // the index in `stage_owner` of this launch's first thread block

  RT_SHARED_FUNCTION u8* writable(int memory) const {
    return memory == kInOutput ? output : scratch;
  }

  template <class T>
  RT_SHARED_FUNCTION T* at(i64 offset) const {
    return reinterpret_cast<T*>(scratch + offset);
  }
};

}  // namespace rt
