/* Taking the signs of rows, and estimating cosines from them. */
#include "vectors.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

INLINE void butterflies(const float *restrict from, float *restrict to) {
  for (int at = 0; at < 32; at++) {
    to[at] = from[2 * at] + from[2 * at + 1];
    to[at + 32] = from[2 * at] - from[2 * at + 1];
  }
}

/* Mix each 64 values: fixed random signs, and then a Walsh-Hadamard transform. */
INLINE void mix(float *values, int words, uint64_t *random) {
  for (int word = 0; word < words; word++, values += 64) {
    *random = *random * 6364136223846793005u + 1442695040888963407u;
    uint64_t flips = *random ^ *random >> 32;
    float other[64];
    for (int at = 0; at < 64; at++) values[at] *= (float)(int)(flips >> at & 1) * 0.25f - 0.125f;
    for (int pass = 0; pass < 3; pass++) {
      butterflies(values, other);
      butterflies(other, values);
    }
  }
}

/* Spread some values evenly over `out`, whatever their pattern. They are overwritten. */
INLINE int rotate(float *values, int words, float *out) {
  uint64_t random = 0;
  mix(values, words, &random);
  for (int word = 0; word < words; word++) {
    for (int at = 0; at < 64; at++) out[word * 64 + at] = values[at * words + word];
  }
  mix(out, words, &random);
  return 0;
}
VARIANTS(int, rotate, (float *v, int w, float *o), (v, w, o))

/* Round the rotated query to -3, -1, 1 or 3. */
void plan_signs(Call *call, const float *given, float errors, Query *query) {
  int padded = query->words * 64;
  float *values = scratch(call, 2 * padded, 4);
  if (!(query->planes = scratch(call, 2 * query->words, 8))) return;
  memset(values, 0, padded * 4);
  memcpy(values, given, query->dimension * 4);
  FASTEST(rotate)(values, query->words, values + padded);
  float typical = 1 / sqrtf((float)padded), agreement = 0;
  for (int word = 0; word < query->words; word++) {
    uint64_t high = 0, large = 0;
    for (int at = 0; at < 64; at++) {
      float value = values[padded + word * 64 + at], size = fabsf(value);
      high |= (uint64_t)(value > 0) << at;
      large |= (uint64_t)(size > typical) << at;
      agreement += size * (float)(1 + 2 * (size > typical));
    }
    query->planes[2 * word] = high;
    query->planes[2 * word + 1] = ~(high ^ large);
  }
  query->most = 3 * padded / agreement + errors * SPREAD;
  query->step = 2 / agreement;
}

INLINE void bounds(const Query *query, const uint64_t *signs, const float *gain, Py_ssize_t blocks,
                   float base, float *out) {
  for (; blocks--; gain += LANES, out += LANES) {
    uint32_t distance[LANES] = {0};
    for (int word = 0; word < query->words; word++, signs += LANES) {
      uint64_t high = query->planes[2 * word], low = query->planes[2 * word + 1];
#ifdef __aarch64__
      for (int lane = 0; lane < LANES; lane += 4) {
        uint8x16_t bits[2];
        for (int half = 0; half < 2; half++) {
          uint64x2_t held = vld1q_u64(signs + lane + 2 * half);
          uint8x16_t twice = vcntq_u8(vreinterpretq_u8_u64(veorq_u64(held, vdupq_n_u64(high))));
          uint8x16_t once = vcntq_u8(vreinterpretq_u8_u64(veorq_u64(held, vdupq_n_u64(low))));
          bits[half] = vaddq_u8(vaddq_u8(twice, twice), once);
        }
        uint16x8_t sums = vpaddlq_u8(vpaddq_u8(bits[0], bits[1]));
        vst1q_u32(distance + lane, vpadalq_u16(vld1q_u32(distance + lane), sums));
      }
#else
      for (int lane = 0; lane < LANES; lane++) {
        distance[lane] +=
            2 * __builtin_popcountll(signs[lane] ^ high) + __builtin_popcountll(signs[lane] ^ low);
      }
#endif
    }
    for (int lane = 0; lane < LANES; lane++) {
      out[lane] = base + gain[lane] * (query->most - query->step * (float)(int32_t)distance[lane]);
    }
  }
}

#define BOUNDS(name) \
  static void name(const Query *query, const uint64_t *signs, const float *gain, \
                   Py_ssize_t blocks, float base, float *out)

BOUNDS(bounds_baseline) { bounds(query, signs, gain, blocks, base, out); }

#ifdef __x86_64__
WITH_AVX2 BOUNDS(bounds_avx2) { bounds(query, signs, gain, blocks, base, out); }

WITH_AVX512 BOUNDS(bounds_avx512) {
  const __m256 most = _mm256_set1_ps(query->most), step = _mm256_set1_ps(query->step);
  for (; blocks--; gain += LANES, out += LANES) {
    __m512i twice = _mm512_setzero_si512(), once = twice;
    for (int word = 0; word < query->words; word++, signs += LANES) {
      __builtin_prefetch(signs + 32 * LANES);
      __m512i held = _mm512_loadu_si512(signs);
      twice += _mm512_popcnt_epi64(held ^ _mm512_set1_epi64(query->planes[2 * word]));
      once += _mm512_popcnt_epi64(held ^ _mm512_set1_epi64(query->planes[2 * word + 1]));
    }
    __m256 distance = _mm512_cvtepi64_ps(twice + twice + once);
    _mm256_storeu_ps(out, base + _mm256_loadu_ps(gain) * (most - step * distance));
  }
}
#endif

void bound_by_signs(const Query *query, const Part *part, Py_ssize_t first, Py_ssize_t blocks,
                    float base, float *out) {
  const uint64_t *signs = part->signs + first * query->words * LANES;
  FASTEST(bounds)(query, signs, part->gain + first * LANES, blocks, base, out);
}

KERNEL(encode_signs) {
  Call call = {0};
  if (!takes(nargs, 4)) return NULL;
  Py_ssize_t wide = PyLong_AsSsize_t(args[1]);
  Py_ssize_t first = PyLong_AsSsize_t(args[2]), end = PyLong_AsSsize_t(args[3]);
  int dimension = (int)MAX(1, MIN(wide, MAX_DIMENSION)), words = words_of(dimension);
  Part part;
  read_part(&call, args[0], dimension, true, &part);
  float *values = scratch(&call, 2 * words * 64, 4);
  if (!values) return finish(&call, NULL);
  PyThreadState *thread = end - first > AT_ONCE ? PyEval_SaveThread() : NULL;
  for (Py_ssize_t list = 0; list < part.lists; list++) {
    const int8_t *centre = part.centres + list * dimension;
    float centre_scale = part.centre_scale[list] * part.centre_length[list];
    Py_ssize_t last = MIN(end, list_start(&part, list + 1));
    for (Py_ssize_t entry = MAX(first, list_start(&part, list)); entry < last; entry++) {
      Py_ssize_t row = row_at(&part, entry);
      const int8_t *codes = part.codes + row * dimension;
      memset(values, 0, words * 64 * 4);
      for (int at = 0; at < dimension; at++) {
        values[at] = codes[at] * part.scale[row] - centre[at] * centre_scale;
      }
      FASTEST(rotate)(values, words, values + words * 64);
      float squares = 0, sizes = 0;
      for (int word = 0; word < words; word++) {
        uint64_t signs = 0;
        for (int at = 0; at < 64; at++) {
          float value = values[(words + word) * 64 + at];
          signs |= (uint64_t)(value > 0) << at;
          squares += value * value, sizes += fabsf(value);
        }
        part.signs[(entry / LANES * words + word) * LANES + entry % LANES] = signs;
      }
      part.gain[entry] = sizes > 0 ? squares / sizes : 0;
    }
  }
  if (thread) PyEval_RestoreThread(thread);
  return finish_with_none(&call);
}
