#include "rows.h"

#include <algorithm>
#include <cstring>

#include "../runtime/simd.h"

namespace rt {
namespace {

u32 weighted_pixel(const u8* first, size_t step, int count,
                   const CoefficientTable::Group* weights) {
  int sums[3] = {kWeightRounding, kWeightRounding, kWeightRounding};
  for (int k = 0; k < count; k++) {
    const int weight = weights[k / 4].weight(k % 4);
    for (int c = 0; c < 3; c++) sums[c] += first[k * step + c] * weight;
  }
  return to_byte(sums[0]) | to_byte(sums[1]) << 8 | to_byte(sums[2]) << 16;
}

template <class Element>
void store_elements(const u32* pixels, const ResampleTarget& target, u8* out_bytes) {
  const auto* lut = reinterpret_cast<const Element*>(target.lut);
  const auto* bytes = reinterpret_cast<const u8*>(pixels);
  auto* out = reinterpret_cast<Element*>(out_bytes);
  const int width = target.window.x.view_length, channels = target.style.channels;
  const i64 step = target.style.pixel_stride, stride = channel_stride(target.window, target.style);
  if (channels == 3) {
#pragma GCC unroll 4
    for (int x = 0; x < width; x++, out += step) {
      const u32 pixel = pixels[x];
      out[0] = lut[pixel & 255];
      out[stride] = lut[256 + (pixel >> 8 & 255)];
      out[2 * stride] = lut[512 + (pixel >> 16 & 255)];
    }
    return;
  }
  for (int c = 0; c < channels; c++) {
    for (int x = 0; x < width; x++) out[c * stride + x * step] = lut[c * 256 + bytes[4 * x + c]];
  }
}

#ifdef RT_AVX2
RT_AVX2 inline __m256i load_halves(const void* low, const void* high) {
  return _mm256_inserti128_si256(
      _mm256_castsi128_si256(_mm_loadu_si128(static_cast<const __m128i*>(low))),
      _mm_loadu_si128(static_cast<const __m128i*>(high)), 1);
}

// This avoids _mm_loadu_si32, which is missing before GCC 11 and wrong up to GCC 11.2.
RT_AVX2 inline __m256i broadcast_pair(const i16* pair) {
  int both;
  std::memcpy(&both, pair, sizeof both);
  return _mm256_set1_epi32(both);
}

// Eight weighted sums. Each has a high and a low part, because a weight does not fit in 16 bits.
struct Sums {
  __m256i high, low;

  RT_AVX2 Sums() : high(_mm256_setzero_si256()), low(_mm256_set1_epi32(kWeightRounding)) {}

  RT_AVX2 void add(__m256i pairs, __m256i high_weights, __m256i low_weights) {
    high = _mm256_add_epi32(high, _mm256_madd_epi16(pairs, high_weights));
    low = _mm256_add_epi32(low, _mm256_madd_epi16(pairs, low_weights));
  }
  RT_AVX2 __m256i total() const {
    const __m256i combined =
        _mm256_add_epi32(_mm256_slli_epi32(high, CoefficientTable::kLowBits), low);
    return _mm256_srai_epi32(combined, kWeightBits);
  }
};

// Computes two output pixels at a time, one in each half of a register, for four rows that share
// the weights.
RT_AVX2 void resample_horizontal_avx2(const u8* const (&rows)[4],
                                      const CoefficientTable& coefficients, u32* const (&out)[4]) {
  const __m256i first_pair = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(0, -1, 4, -1, 1, -1, 5, -1, 2, -1, 6, -1, 3, -1, 7, -1));
  const __m256i second_pair = _mm256_add_epi16(first_pair, _mm256_set1_epi16(8));
  const CoefficientTable table = coefficients;
  for (int x = 0; x < table.outputs; x += 2) {
    const Span left = table.spans[x], right = table.spans[x + 1];
    Sums sums[4];
    const int count = std::max(left.count, right.count);
    for (int k = 0; k < count; k += 4) {
      const __m256i weights =
          load_halves(table.weights_of(x) + k / 4, table.weights_of(x + 1) + k / 4);
      // Past the end of its span, an output has zero weights and reads within the slack.
      const size_t left_at = 4 * size_t(left.first + (k < left.count ? k : 0));
      const size_t right_at = 4 * size_t(right.first + (k < right.count ? k : 0));
#pragma GCC unroll 4
      for (int row = 0; row < 4; row++) {
        const __m256i pixels = load_halves(rows[row] + left_at, rows[row] + right_at);
        sums[row].add(_mm256_shuffle_epi8(pixels, first_pair), _mm256_shuffle_epi32(weights, 0x00),
                      _mm256_shuffle_epi32(weights, 0xAA));
        sums[row].add(_mm256_shuffle_epi8(pixels, second_pair), _mm256_shuffle_epi32(weights, 0x55),
                      _mm256_shuffle_epi32(weights, 0xFF));
      }
    }
    const __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(sums[0].total(), sums[1].total()),
                                              _mm256_packs_epi32(sums[2].total(), sums[3].total()));
    const __m128i lefts = _mm256_castsi256_si128(bytes),
                  rights = _mm256_extracti128_si256(bytes, 1);
    const __m128i upper = _mm_unpacklo_epi32(lefts, rights);
    const __m128i lower = _mm_unpackhi_epi32(lefts, rights);
    _mm_storel_epi64(reinterpret_cast<__m128i*>(out[0] + x), upper);
    _mm_storel_epi64(reinterpret_cast<__m128i*>(out[1] + x), _mm_srli_si128(upper, 8));
    _mm_storel_epi64(reinterpret_cast<__m128i*>(out[2] + x), lower);
    _mm_storel_epi64(reinterpret_cast<__m128i*>(out[3] + x), _mm_srli_si128(lower, 8));
  }
}

RT_AVX2 void resample_vertical_avx2(const u32* first, size_t pitch, int count,
                                    const CoefficientTable::Group* weights, u32* out) {
  const __m256i zero = _mm256_setzero_si256();
  for (size_t x = 0; x < pitch; x += kRowUnit) {
    Sums sums[4];
    for (int k = 0; k < count; k += 2) {
      const u32* row = first + k * pitch + x;
      const __m256i upper = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(row));
      const __m256i lower =
          _mm256_loadu_si256(reinterpret_cast<const __m256i*>(k + 1 < count ? row + pitch : row));
      const CoefficientTable::Group& group = weights[k / 4];
      const __m256i high = broadcast_pair(group.high + k % 4);
      const __m256i low = broadcast_pair(group.low + k % 4);
      const __m256i left = _mm256_unpacklo_epi8(upper, lower);
      const __m256i right = _mm256_unpackhi_epi8(upper, lower);
      sums[0].add(_mm256_unpacklo_epi8(left, zero), high, low);
      sums[1].add(_mm256_unpackhi_epi8(left, zero), high, low);
      sums[2].add(_mm256_unpacklo_epi8(right, zero), high, low);
      sums[3].add(_mm256_unpackhi_epi8(right, zero), high, low);
    }
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + x),
                        _mm256_packus_epi16(_mm256_packs_epi32(sums[0].total(), sums[1].total()),
                                            _mm256_packs_epi32(sums[2].total(), sums[3].total())));
  }
}
#endif

}  // namespace

void resample_horizontal(const u8* pixels, size_t pitch, int rows,
                         const CoefficientTable& coefficients, u32* out, size_t out_pitch) {
#ifdef RT_AVX2
  if (use_avx2()) {
    for (int top = 0; top < rows; top += 4) {
      const u8* from[4];
      u32* to[4];
      for (int i = 0; i < 4; i++) {
        const int row = std::min(top + i, rows - 1);
        from[i] = pixels + row * pitch;
        to[i] = out + row * out_pitch;
      }
      resample_horizontal_avx2(from, coefficients, to);
    }
    return;
  }
#endif
  for (int row = 0; row < rows; row++) {
    for (int x = 0; x < coefficients.outputs; x++) {
      const Span span = coefficients.spans[x];
      out[row * out_pitch + x] = weighted_pixel(pixels + row * pitch + 4 * size_t(span.first), 4,
                                                span.count, coefficients.weights_of(x));
    }
  }
}

void resample_vertical(const u32* first, size_t pitch, const CoefficientTable& coefficients, int y,
                       u32* out) {
  const Span span = coefficients.spans[y];
#ifdef RT_AVX2
  if (use_avx2())
    return resample_vertical_avx2(first, pitch, span.count, coefficients.weights_of(y), out);
#endif
  for (size_t x = 0; x < pitch; x++) {
    out[x] = weighted_pixel(reinterpret_cast<const u8*>(first + x), 4 * pitch, span.count,
                            coefficients.weights_of(y));
  }
}

void split_row(const u32* pixels, const ResampleTarget& target, u8* out) {
  const int width = target.window.x.view_length;
  for (int c = 0; c < target.style.channels; c++) {
    u8* plane = out + c * channel_stride(target.window, target.style);
    for (int x = 0; x < width; x++) plane[x] = u8(pixels[x] >> 8 * c);
  }
}

void store_row(const u32* pixels, const ResampleTarget& target, u8* out) {
  switch (target.style.element_size) {
    case 1:
      return store_elements<u8>(pixels, target, out);
    case 2:
      return store_elements<u16>(pixels, target, out);
    case 4:
      return store_elements<u32>(pixels, target, out);
    default:
      return store_elements<u64>(pixels, target, out);
  }
}

}  // namespace rt
