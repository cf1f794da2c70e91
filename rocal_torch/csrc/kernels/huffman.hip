// Parallel Huffman decoding of baseline JPEG scans: finds each 8x8 block's position and DC value.
//
//   in   JpegTask::tables: the Huffman tables and the unstuffed scan (see JpegTables)
//   out  JpegTask::block_bits: u32 [needed_blocks], the bit where each block's AC codes start
//        JpegTask::block_dc: u16 [needed_blocks], running sums of the DC differences
//        Job::refused: set for each image that has to fall back to the CPU
//
// A scan is split into segments of kSegmentBits bits, and one thread decodes one segment, starting
// from a guessed state. Huffman codes self-synchronize: a decoder that starts in the wrong state
// soon reaches the true sequence of codes. Each segment's exit state is therefore passed on as the
// next one's entry state until none changes, and then all the states are correct.
//
// The kernels run in this order:
//   build_lookups  builds the lookup tables of huffman_codes.h
//   guess_states   synchronizes the segments within each chunk, one thread block per chunk
//   join_chunks    passes states from chunk to chunk; it is launched a few times
//   locate_blocks  records the position of each block, and validates the scan
//   sum_dc         decodes and sums the DC differences
//
// The scan is untrusted input. An image is refused if libjpeg would treat it as corrupt, or if its
// chunks have not synchronized, and the later kernels then skip it.

#include "block_scan.h"
#include "huffman_codes.h"

namespace rt {

// One thread block builds the lookup tables for either the luma or the chroma of one image.
extern "C" __global__ void __launch_bounds__(kThreads) build_lookups(Job job) {
  const JpegTask& task = job.at<JpegTask>(job.jpegs)[blockIdx.x / 2];
  if (task.has_several_scans) return;
  const int table_set = blockIdx.x % 2;
  const JpegTables& tables = *job.at<JpegTables>(task.tables);
  u16* lookups = job.at<u16>(task.lookups) + table_set * kLookupsPerKind * kLookupSize;
  __shared__ u16 single[kLookupSize];

  // The bits that a table index stands for, aligned to the top, and how many of them it fixes.
  const auto bits_of_index = [](int index) {
    return index < kTailIndex ? u32(index) << (32 - kLookupBits)
                              : u32(index - kTailIndex + kTailStart) << 16;
  };
  const auto known_bits = [](int index) { return index < kTailIndex ? u32(kLookupBits) : 16u; };
  // A step is usable only if its Huffman code lies within the known bits.
  const auto if_known = [](u32 step, u32 bits) {
    return step_bits(step) - step_value_bits(step) <= bits ? step : 0;
  };
  // Extends a step by as many of the following AC codes as are known.
  const auto grow_group = [&](u32 step, int index) {
    u32 bits = step_bits(step), advance = step_advance(step);
    while (step && advance <= kMaxGroupAdvance && bits < known_bits(index)) {
      step = if_known(single[lookup_index(bits_of_index(index) << bits)], known_bits(index) - bits);
      bits += step_bits(step);
      advance += step_advance(step);
    }
    return u16(bits | advance << 9);
  };

  for (int i = threadIdx.x; i < kLookupSize; i += kThreads) {
    single[i] = if_known(search_step(tables.ac[table_set], false, bits_of_index(i)), known_bits(i));
  }
  __syncthreads();
  for (int i = threadIdx.x; i < kLookupSize; i += kThreads) {
    const u32 dc =
        if_known(search_step(tables.dc[table_set], true, bits_of_index(i)), known_bits(i));
    lookups[kDcGroup * kLookupSize + i] = grow_group(dc, i);
    lookups[kAcGroup * kLookupSize + i] = grow_group(single[i], i);
    lookups[kAcSingle * kLookupSize + i] = single[i];
  }
}

// A chunk and its lookup tables, in shared memory. Each segment ends with a copy of the next
// segment's first word. That extra word also avoids bank conflicts.
struct alignas(16) SharedChunk {
  u16 lookups[2 * kLookupsPerKind * kLookupSize];
  u32 words[kChunkSegments][kSegmentWords + 1];
};

// Decodes segments of the chunk that belongs to this thread block.
struct ChunkDecoder {
  const Job& job;
  SharedChunk& shared_chunk;
  const u32 image;
  const JpegTask& task;
  const int first_bit, segments;

  __device__ ChunkDecoder(const Job& job, SharedChunk& shared_chunk)
      : job(job),
        shared_chunk(shared_chunk),
        image(job.at<u32>(job.chunk_owner)[blockIdx.x]),
        task(job.at<JpegTask>(job.jpegs)[image]),
        first_bit((blockIdx.x - task.first_chunk) * (kChunkSegments * kSegmentBits)),
        segments(min_of(divide_up(task.scan_bits - first_bit, kSegmentBits), kChunkSegments)) {}

  __device__ Chunk* chunk() const { return job.at<Chunk>(job.chunks) + blockIdx.x; }

  // Copies the chunk and its tables to shared memory. Call __syncthreads() before decoding.
  __device__ void load_to_shared() const {
    copy_lookups(shared_chunk.lookups, job.at<u16>(task.lookups), 2 * kLookupsPerKind);
    const u32* scan = scan_of(job, task) + first_bit / 32;
    const int words = min_of(divide_up(task.scan_bits - first_bit, 32), segments * kSegmentWords);
#pragma unroll 8
    for (int i = threadIdx.x; i <= words; i += kChunkSegments) {
      const int segment = i / kSegmentWords, word = i % kSegmentWords;
      const u32 value = swap_bytes(scan[i]);
      if (segment < segments) shared_chunk.words[segment][word] = value;
      if (word == 0 && segment > 0) shared_chunk.words[segment - 1][kSegmentWords] = value;
    }
  }

  // Steps through the codes of one segment without extracting coefficients, and returns the entry
  // state of the next segment. The observer is told of each block end and each invalid code.
  //
  // From its lowest bit up, a state has 5 bits for the offset of the segment's first code, 6 for
  // the zigzag index and 4 for the block's index within the MCU.
  template <class Observer>
  __device__ u32 decode_segment(int segment, u32 state, Observer& observer) const {
    const u32* words = shared_chunk.words[segment];
    const int origin = first_bit + segment * kSegmentBits;
    const u32 end = min_of(task.scan_bits - origin, kSegmentBits);
    const u32 luma_blocks = task.component[0].h * task.component[0].v, period = task.table_period;
    u32 bit = state & 31, zigzag = state >> 5 & 63, block = state >> 11;
    while (bit < end) {
      const u32 next_bits = join_words(words[bit / 32], words[bit / 32 + 1], bit);
      const int table_set = block >= luma_blocks;
      const int lookup =
          table_set * kLookupsPerKind + (zigzag > 0) + (zigzag > 63 - kMaxGroupAdvance);
      u32 step = shared_chunk.lookups[lookup * kLookupSize + lookup_index(next_bits)];
      if (!step) {
        const JpegTables& tables = *job.at<JpegTables>(task.tables);
        if (next_bits >> 16 != kRestartMarker) {
          step =
              search_step(zigzag ? tables.ac[table_set] : tables.dc[table_set], !zigzag, next_bits);
        }
        if (!step) {  // a restart marker, a wrong guess or corrupt data
          bit = round_up(bit, 8);
          observer.invalid_code(origin + bit, zigzag);
          bit += 16;
          zigzag = block = 0;
          continue;
        }
      }
      bit += step_bits(step);
      zigzag += step_advance(step);
      if (zigzag >= 64) {
        zigzag = 0;
        block = block + 1 == period ? 0 : block + 1;
        observer.block_ended(origin + bit);
      }
    }
    return (bit - end) | zigzag << 5 | block << 11;
  }
};

struct BlockCounter {
  u32 blocks = 0;
  __device__ void block_ended(u32) { blocks++; }
  __device__ void invalid_code(u32, u32) {}
};

// Propagates states through a chunk until none changes. Each round decodes the segments whose entry
// state has changed, using the lowest-numbered threads. The first such segment advances in every
// round, so there are at most kChunkSegments rounds.
static __device__ inline void synchronize_chunk(const Job& job, bool first_launch) {
  __shared__ SharedChunk shared_chunk;
  __shared__ Chunk working;
  __shared__ u16 queue[kChunkSegments];
  __shared__ u32 queued[2];
  const ChunkDecoder decoder(job, shared_chunk);
  Chunk& stored = *decoder.chunk();
  const int tid = threadIdx.x;

  if (!first_launch && decoder.first_bit == 0) return;
  working.entry[tid + 1] = first_launch ? 0 : stored.entry[tid + 1];
  working.blocks[tid] = first_launch ? 0 : stored.blocks[tid];
  queue[tid] = tid;
  if (tid == 0) {
    // The previous chunk's thread block may be writing this value. The old and the new one are both
    // safe to decode from, and locate_blocks checks that the chunks agree in the end.
    working.entry[0] = first_launch ? 0 : decoder.chunk()[-1].entry[kChunkSegments];
    queued[0] = first_launch ? decoder.segments : working.entry[0] != stored.entry[0];
  }
  __syncthreads();
  if (queued[0] == 0) return;
  decoder.load_to_shared();
  __syncthreads();

  for (int parity = 0; queued[parity]; parity ^= 1) {
    const bool active = u32(tid) < queued[parity];
    const int segment = queue[tid];
    u32 exit_state = 0;
    if (active) {
      BlockCounter counter;
      exit_state = decoder.decode_segment(segment, working.entry[segment], counter);
      working.blocks[segment] = counter.blocks;
    }
    if (tid == 0) queued[parity ^ 1] = 0;
    __syncthreads();
    if (active && exit_state != working.entry[segment + 1]) {
      working.entry[segment + 1] = exit_state;
      if (segment + 1 < decoder.segments) queue[atomicAdd(&queued[parity ^ 1], 1u)] = segment + 1;
    }
    __syncthreads();
  }

  u32 total;
  block_exclusive_sum<kChunkSegments>(working.blocks[tid], total);
  stored.entry[tid + 1] = working.entry[tid + 1];
  stored.blocks[tid] = working.blocks[tid];
  if (tid == 0) {
    stored.entry[0] = working.entry[0];
    stored.total_blocks = total;
  }
}

extern "C" __global__ void __launch_bounds__(kChunkSegments) guess_states(Job job) {
  synchronize_chunk(job, true);
}

extern "C" __global__ void __launch_bounds__(kChunkSegments) join_chunks(Job job) {
  synchronize_chunk(job, false);
}

// An observer that records where the needed blocks start, and checks that each restart interval
// ends exactly where its data does. It checks the whole scan, so that whether a file is accepted
// does not depend on the crop.
struct BlockLocator {
  const u32 *const scan, *const interval_ends;
  u32* const block_bits;
  const u32 needed_blocks, all_blocks, interval_blocks;
  u32 blocks, next_check;
  bool corrupt = false;

  __device__ BlockLocator(const Job& job, const JpegTask& task, u32 blocks_before)
      : scan(scan_of(job, task)),
        interval_ends(job.at<u32>(task.interval_ends)),
        block_bits(job.at<u32>(task.block_bits)),
        needed_blocks(task.needed_blocks),
        all_blocks(task.all_blocks),
        interval_blocks(task.interval_mcus * task.blocks_per_mcu),
        blocks(blocks_before),
        next_check(min_of((blocks / interval_blocks + 1) * interval_blocks, all_blocks)) {}

  __device__ void block_ended(u32 bit) {
    if (++blocks > all_blocks) return;
    if (blocks == next_check) {
      const u32 end = interval_ends[(blocks - 1) / interval_blocks];
      if (bit > end) {
        corrupt = true;
      } else if (blocks < all_blocks) {
        corrupt |= end - bit > 7 || peek(scan, bit) >> 16 != kRestartMarker;
        bit = end + 16;
        next_check = min_of(next_check + interval_blocks, all_blocks);
      }
    }
    if (blocks <= needed_blocks) block_bits[blocks] = bit;
  }

  // Before the last block, the only legal invalid code is the marker after a restart interval.
  __device__ void invalid_code(u32 byte_aligned_bit, u32 zigzag) {
    if (blocks >= all_blocks) return;
    corrupt |= zigzag || blocks == 0 || blocks % interval_blocks ||
               byte_aligned_bit != interval_ends[blocks / interval_blocks - 1];
  }
};

// Decodes each segment once more, now that the number of blocks before it is known.
extern "C" __global__ void __launch_bounds__(kChunkSegments) locate_blocks(Job job) {
  __shared__ SharedChunk shared_chunk;
  const ChunkDecoder decoder(job, shared_chunk);
  const JpegTask& task = decoder.task;
  const Chunk* chunk = decoder.chunk();
  const int tid = threadIdx.x, chunks_before = blockIdx.x - task.first_chunk;

  u32 partial_sum = 0, before_chunk, in_chunk;
  for (int i = tid; i < chunks_before; i += kChunkSegments)
    partial_sum += chunk[-1 - i].total_blocks;
  block_exclusive_sum<kChunkSegments>(partial_sum, before_chunk);
  if (before_chunk >= u32(task.all_blocks)) return;
  decoder.load_to_shared();
  const u32 before_segment =
      before_chunk + block_exclusive_sum<kChunkSegments>(chunk->blocks[tid], in_chunk);
  if (tid >= decoder.segments || before_segment >= u32(task.all_blocks)) return;

  BlockLocator locator(job, task, before_segment);
  if (tid == 0 && chunks_before == 0) locator.block_bits[0] = 0;
  decoder.decode_segment(tid, chunk->entry[tid], locator);
  const bool unsynchronized =
      tid == 0 && chunks_before > 0 && chunk->entry[0] != chunk[-1].entry[kChunkSegments];
  const bool truncated = decoder.first_bit + (tid + 1) * kSegmentBits >= task.scan_bits &&
                         locator.blocks < locator.all_blocks;
  if (locator.corrupt || unsynchronized || truncated) job.at<u32>(job.refused)[decoder.image] = 1;
}

// One thread block sums the DC differences of one component, and advances each block's position to
// its AC codes. The sums wrap at 16 bits, as libjpeg's do. They are not reset at restart markers:
// dc_of() in idct.hip subtracts the sum at the last restart.
extern "C" __global__ void __launch_bounds__(kThreads) sum_dc(Job job) {
  constexpr int kBlocksPerThread = 4;  // consecutive blocks for each thread
  const int image = blockIdx.x / 3, index = blockIdx.x % 3;
  const JpegTask& task = job.at<JpegTask>(job.jpegs)[image];
  if (index >= task.components || task.has_several_scans || job.at<u32>(job.refused)[image]) return;
  const HuffmanSpec& spec = job.at<JpegTables>(task.tables)->dc[index > 0];
  const u32* scan = scan_of(job, task);
  u32* block_bits = job.at<u32>(task.block_bits);
  u16* block_dc = job.at<u16>(task.block_dc);
  const Component& component = task.component[index];
  const int per_mcu = component.h * component.v;
  const int count = task.needed_blocks / task.blocks_per_mcu * per_mcu;

  u32 carried = 0;
  for (int base = 0; base < count; base += kThreads * kBlocksPerThread) {
    const int first = base + threadIdx.x * kBlocksPerThread;
    u32 blocks[kBlocksPerThread], bits[kBlocksPerThread], next_bits[kBlocksPerThread],
        sums[kBlocksPerThread], sum = 0, total;
#pragma unroll
    for (int i = 0; i < kBlocksPerThread; i++) {
      const int nth = first + i;
      blocks[i] = nth / per_mcu * task.blocks_per_mcu + component.first_in_mcu + nth % per_mcu;
      bits[i] = nth < count ? block_bits[blocks[i]] : 0;
      next_bits[i] = peek(scan, bits[i]);
    }
#pragma unroll
    for (int i = 0; i < kBlocksPerThread; i++) {
      if (first + i < count) {
        const u32 step = search_step(spec, true, next_bits[i]);
        block_bits[blocks[i]] = bits[i] + step_bits(step);
        sum += value_of(step, next_bits[i]);
      }
      sums[i] = sum;
    }
    const u32 before = carried + block_exclusive_sum<kThreads>(sum, total);
    carried += total;
#pragma unroll
    for (int i = 0; i < kBlocksPerThread; i++) {
      if (first + i < count) block_dc[blocks[i]] = u16(before + sums[i]);
    }
  }
}

}  // namespace rt
