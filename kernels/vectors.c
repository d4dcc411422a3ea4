/* Cosines of int8 vectors, and the search for the nearest.
 *
 * A part's rows are grouped in lists, each about a centre. What a row has beyond its centre is
 * turned by a fixed rotation and kept as one bit a dimension. Those signs estimate a cosine with a
 * known spread (Gao and Long's RaBitQ), so only the rows that may be good enough are read whole.
 */
#include "kernels.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define LANES 8 /* Signs are stored by blocks of so many rows, one 64-bit word of each at a time. */
#define MAX_DIMENSION 8192
#define UNIT 32767.0f /* A query's length as int16. No dot product can then overflow. */
#define SPREAD 0.7f   /* An estimate's standard error, over the row's gain */
#define AT_ONCE 2048
#define AHEAD 6
#define LONG_SCAN 50000

typedef struct {
  long number; /* In `owner`; 0 if all of its rows are live */
  Py_ssize_t rows, lists, next_row;
  const int32_t *slots;
  const int8_t *codes, *centres;
  const float *scale, *centre_scale, *centre_length;
  const uint32_t *crcs; /* By row; without them, the caller has checked the codes. */
  const uint32_t *starts, *order; /* Without `order`, the signs are in the order of the rows. */
  uint64_t *signs;
  float *gain;
} Part;

typedef struct {
  int dimension, words;
  int16_t *values;
  uint64_t *planes; /* Two bits for each rotated value: by word, the high ones and the low */
  float most, step; /* A row's estimate is gain * (most - step * its weighted Hamming distance). */
} Query;

static int words_of(int dimension) { return (dimension + 63) / 64; }

static void read_part(Call *call, PyObject *tuple, int dimension, bool writable, Part *part) {
  memset(part, 0, sizeof *part);
  PyObject *const *field = items(tuple, 6, NULL);
  if (!field) return;
  part->number = PyLong_AsLong(field[0]);
  part->slots = reading(call, field[1], 4, 0, &part->rows);
  part->codes = reading(call, field[2], 1, part->rows * dimension, NULL);
  part->scale = reading(call, field[3], 4, part->rows, NULL);
  part->crcs = field[4] == Py_None ? NULL : reading(call, field[4], 4, part->rows, NULL);
  if (field[5] == Py_None || !(field = items(field[5], 7, NULL))) return;
  Py_ssize_t padded = (part->rows + LANES - 1) / LANES * LANES, all = padded * words_of(dimension);
  part->signs = writable ? writing(call, field[0], 8, all, NULL)
                         : (uint64_t *)reading(call, field[0], 8, all, NULL);
  part->gain = writable ? writing(call, field[1], 4, padded, NULL)
                        : (float *)reading(call, field[1], 4, padded, NULL);
  part->centre_scale = reading(call, field[3], 4, 1, &part->lists);
  part->centres = reading(call, field[2], 1, part->lists * dimension, NULL);
  part->centre_length = reading(call, field[4], 4, part->lists, NULL);
  part->starts = reading(call, field[5], 4, part->lists, NULL);
  part->order = field[6] == Py_None ? NULL : reading(call, field[6], 4, part->rows, NULL);
}

static Part *read_parts(Call *call, PyObject *list, int dimension, Py_ssize_t *count) {
  PyObject *const *tuples = items(list, -1, count);
  Part *parts = scratch(call, *count, sizeof(Part));
  for (Py_ssize_t at = 0; parts && at < *count; at++) {
    read_part(call, tuples[at], dimension, false, &parts[at]);
  }
  return parts;
}

/* A mapped file may be damaged after it was checked, so no number in it is trusted as an index. */
static Py_ssize_t list_start(const Part *part, Py_ssize_t list) {
  return list < part->lists ? MIN((Py_ssize_t)part->starts[list], part->rows) : part->rows;
}

static Py_ssize_t row_at(const Part *part, Py_ssize_t entry) {
  return part->order ? MIN((Py_ssize_t)part->order[entry], part->rows - 1) : entry;
}

static const float *read_query(Call *call, PyObject *array, Query *query) {
  Py_ssize_t dimension;
  const float *given = reading(call, array, 4, 1, &dimension);
  if (dimension > MAX_DIMENSION) PyErr_SetString(PyExc_ValueError, "too many dimensions");
  query->dimension = (int)dimension;
  query->words = words_of(query->dimension);
  query->values = scratch(call, dimension, 2);
  for (int at = 0; query->values && at < dimension; at++) {
    float value = given[at] > 1 ? 1 : given[at] >= -1 ? given[at] : -1;
    query->values[at] = (int16_t)(value * UNIT + (value < 0 ? -0.5f : 0.5f));
  }
  return given;
}

INLINE float dot(const int8_t *codes, const int16_t *values, int dimension) {
  int32_t sum = 0;
  for (int at = 0; at < dimension; at++) sum += (int16_t)codes[at] * values[at];
  return (float)sum * (1 / UNIT);
}
VARIANTS(float, dot, (const int8_t *c, const int16_t *v, int d), (c, v, d))

static float cosine_of(const Query *query, const Part *part, Py_ssize_t row, bool *sound) {
  const int8_t *codes = part->codes + row * query->dimension;
  if (part->crcs) *sound &= crc32c(codes, query->dimension) == part->crcs[row];
  return FASTEST(dot)(codes, query->values, query->dimension) * part->scale[row];
}

static void prefetch(const int8_t *codes, int dimension) {
  for (int at = 0; at < dimension; at += 64) __builtin_prefetch(codes + at);
}

static void prefetch_row(const Part *part, Py_ssize_t row, int dimension) {
  prefetch(part->codes + row * dimension, dimension);
  __builtin_prefetch(part->scale + row);
  if (part->crcs) __builtin_prefetch(part->crcs + row);
}

KERNEL(row_crcs) {
  Call call = {0};
  if (!takes(nargs, 2)) return NULL;
  Py_ssize_t bytes, rows;
  const int8_t *codes = reading(&call, args[0], 1, 0, &bytes);
  uint32_t *out = writing(&call, args[1], 4, 1, &rows);
  for (Py_ssize_t row = 0; out && row < rows; row++) {
    out[row] = crc32c(codes + row * (bytes / rows), bytes / rows);
  }
  return finish_with_none(&call);
}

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

/* Round the rotated query to -3, -1, 1 or 3, and allow for `errors` standard errors. */
static void plan_signs(Call *call, const float *given, float errors, Query *query) {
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

/* Write for some blocks of rows the most that each one's cosine can well be. */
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

/* Return a slot's row in a part whose slots ascend, or -1. It is mostly where it is first sought. */
static Py_ssize_t row_of(Part *part, Py_ssize_t slot) {
  if (!part->rows) return -1;
  Py_ssize_t low = part->next_row, high = part->rows - 1;
  if (low > high || part->slots[low] != slot) {
    high = MAX(0, MIN(high, slot - part->slots[0]));
    low = MAX(0, part->rows - 1 - (part->slots[part->rows - 1] - slot));
    for (low = MIN(low, high); low < high;) {
      Py_ssize_t middle = (low + high) / 2;
      if (part->slots[middle] < slot) low = middle + 1;
      else high = middle;
    }
  }
  part->next_row = low + 1;
  return low;
}

KERNEL(cosines) {
  Call call = {0};
  if (!takes(nargs, 6)) return NULL;
  Query query;
  Py_ssize_t part_count, owned, in_tail, count;
  read_query(&call, args[3], &query);
  Part *parts = read_parts(&call, args[0], query.dimension, &part_count), *tail = NULL;
  const uint16_t *owner = reading(&call, args[1], 2, 0, &owned);
  const int32_t *tail_rows = reading(&call, args[2], 4, 0, &in_tail);
  const Py_ssize_t *slots = reading(&call, args[4], sizeof *slots, 0, &count);
  float *out = writing(&call, args[5], 4, count, NULL);
  long numbers = 1;
  for (Py_ssize_t at = 0; !PyErr_Occurred() && at < part_count; at++) {
    numbers = MAX(numbers, (uint16_t)parts[at].number + 1);
  }
  Part **by_number = scratch(&call, numbers, sizeof *by_number);
  struct {
    const Part *part; /* NULL for a slot without a vector */
    Py_ssize_t row;
  } *held = scratch(&call, AT_ONCE, sizeof *held);
  bool sound = true;
  if (!held) return finish(&call, NULL);
  memset(by_number, 0, numbers * sizeof *by_number);
  for (Py_ssize_t at = 0; at < part_count; at++) by_number[(uint16_t)parts[at].number] = &parts[at];
  tail = by_number[0];
  PyThreadState *thread = count > LONG_SCAN ? PyEval_SaveThread() : NULL;
  for (Py_ssize_t start = 0; start < count; start += AT_ONCE, slots += AT_ONCE, out += AT_ONCE) {
    Py_ssize_t some = MIN(AT_ONCE, count - start);
    for (Py_ssize_t at = 0; at < some; at++) {
      size_t slot = slots[at], number = slot < (size_t)owned ? owner[slot] : 0;
      Part *part = number < (size_t)numbers ? by_number[number] : NULL;
      Py_ssize_t row = -1;
      if (part && part != tail) row = row_of(part, slot);
      else if (part && slot < (size_t)in_tail) row = (Py_ssize_t)tail_rows[slot] - 1;
      held[at].part = row >= 0 && row < part->rows ? part : NULL;
      held[at].row = row;
    }
    for (Py_ssize_t at = 0; at < some; at++) {
      if (at + AHEAD < some && held[at + AHEAD].part) {
        prefetch_row(held[at + AHEAD].part, held[at + AHEAD].row, query.dimension);
      }
      out[at] = held[at].part ? cosine_of(&query, held[at].part, held[at].row, &sound) : NAN;
    }
  }
  if (thread) PyEval_RestoreThread(thread);
  return finish(&call, PyBool_FromLong(sound));
}

/* A heap with the least `score` on top. Of two that are equal, the higher `id` is the lesser. */
typedef struct {
  float score;
  uint32_t id, part;
} Entry;

INLINE bool lesser(Entry a, Entry b) {
  return a.score < b.score || (a.score == b.score && a.id > b.id);
}

static void sift(Entry *heap, Py_ssize_t size, Py_ssize_t at) {
  Entry moved = heap[at];
  for (Py_ssize_t child; (child = 2 * at + 1) < size; heap[at] = heap[child], at = child) {
    child += child + 1 < size && lesser(heap[child + 1], heap[child]);
    if (!lesser(heap[child], moved)) break;
  }
  heap[at] = moved;
}

static void heapify(Entry *heap, Py_ssize_t size) {
  for (Py_ssize_t at = size / 2; at--;) sift(heap, size, at);
}

static Entry pop(Entry *heap, Py_ssize_t *size) {
  Entry top = heap[0];
  heap[0] = heap[--*size];
  sift(heap, *size, 0);
  return top;
}

typedef struct {
  Query query;
  const uint16_t *owner;
  const uint8_t *allowed;
  Py_ssize_t owned, allowed_count, k, found, changes;
  Entry *best;
  bool sound;
  float floor; /* What a row must reach to be among the best */
  float bounds[AT_ONCE + 2 * LANES];
  uint32_t picked[AT_ONCE + 2 * LANES], rows[AT_ONCE];
} Search;

static bool counts(const Search *search, const Part *part, Py_ssize_t row) {
  size_t slot = (uint32_t)part->slots[row];
  if (part->number && (slot >= (size_t)search->owned || search->owner[slot] != part->number)) {
    return false;
  }
  return !search->allowed || (slot < (size_t)search->allowed_count && search->allowed[slot]);
}

static void score(Search *search, const Part *part, Py_ssize_t row) {
  float cosine = cosine_of(&search->query, part, row, &search->sound);
  if (!(cosine >= search->floor)) return;
  Entry entry = {cosine, (uint32_t)part->slots[row], 0};
  if (search->found < search->k) {
    search->best[search->found++] = entry;
    if (search->found == search->k) heapify(search->best, search->k);
  } else if (lesser(search->best[0], entry)) {
    search->changes += cosine > search->floor;
    search->best[0] = entry;
    sift(search->best, search->k, 0);
  }
  if (search->found == search->k) search->floor = search->best[0].score;
  else search->changes++;
}

/* Until there is a floor no row can be passed over, so start with the best of several stretches. */
static void seed(Search *search, const Part *part, Py_ssize_t first, float *bound, Py_ssize_t size) {
  Py_ssize_t stretch = size / (2 * search->k);
  for (Py_ssize_t start = 0; stretch >= 4 && start + stretch <= size; start += stretch) {
    Py_ssize_t top = start;
    for (Py_ssize_t at = start; at < start + stretch; at++) top = bound[at] > bound[top] ? at : top;
    Py_ssize_t row = row_at(part, first + top);
    if (bound[top] >= search->floor && counts(search, part, row)) score(search, part, row);
    bound[top] = NAN;
  }
}

INLINE Py_ssize_t reaching(const float *bound, Py_ssize_t size, float floor, uint32_t *picked) {
  Py_ssize_t found = 0;
  for (Py_ssize_t start = 0; start < size; start += LANES) {
    int any = 0;
#pragma GCC unroll 1
    for (int lane = 0; lane < LANES; lane++) any |= bound[start + lane] >= floor;
    for (Py_ssize_t at = start; any && at < MIN(size, start + LANES); at++) {
      picked[found] = (uint32_t)at;
      found += bound[at] >= floor;
    }
  }
  return found;
}
VARIANTS(Py_ssize_t, reaching, (const float *b, Py_ssize_t n, float f, uint32_t *p), (b, n, f, p))

static void scan(Search *search, const Part *part, Py_ssize_t first, Py_ssize_t end, float base) {
  const Query *query = &search->query;
  for (; first < end; first += AT_ONCE) {
    Py_ssize_t size = MIN(AT_ONCE, end - first), block = first / LANES, kept = 0;
    float *bound = search->bounds + first % LANES;
    if (part->signs) {
      FASTEST(bounds)(query, part->signs + block * query->words * LANES, part->gain + block * LANES,
                      (first % LANES + size + LANES - 1) / LANES, base, search->bounds);
      if (search->found < search->k) seed(search, part, first, bound, size);
    } else {
      for (Py_ssize_t at = 0; at < size; at++) bound[at] = INFINITY;
    }
    Py_ssize_t picked = FASTEST(reaching)(bound, size, search->floor, search->picked);
    for (Py_ssize_t at = 0; at < picked; at++) {
      Py_ssize_t row = row_at(part, first + search->picked[at]);
      if (!counts(search, part, row)) continue;
      if (kept < AHEAD) prefetch_row(part, row, query->dimension);
      search->picked[kept] = search->picked[at];
      search->rows[kept++] = (uint32_t)row;
    }
    for (Py_ssize_t at = 0; at < kept; at++) {
      if (at + AHEAD < kept && bound[search->picked[at + AHEAD]] >= search->floor) {
        prefetch_row(part, search->rows[at + AHEAD], query->dimension);
      }
      if (bound[search->picked[at]] >= search->floor) score(search, part, search->rows[at]);
    }
  }
}

static float centre_cosine(const Query *query, const Part *part, Py_ssize_t list) {
  const int8_t *centre = part->centres + list * query->dimension;
  prefetch(centre + AHEAD * query->dimension, query->dimension);
  return FASTEST(dot)(centre, query->values, query->dimension) * part->centre_scale[list];
}

/* Scan the lists by the cosine of their centres, until the best have long been the same. */
static void scan_lists(Search *search, Part *parts, Py_ssize_t part_count, Entry *lists,
                       double least_rows, double patience) {
  Py_ssize_t left = 0;
  for (uint32_t at = 0; at < part_count; at++) {
    for (uint32_t list = 0; parts[at].order && list < parts[at].lists; list++) {
      lists[left++] = (Entry){-centre_cosine(&search->query, &parts[at], list), list, at};
    }
  }
  heapify(lists, left);
  for (double scanned = 0, enough = least_rows; left && scanned < enough;) {
    Entry list = pop(lists, &left);
    const Part *part = &parts[list.part];
    Py_ssize_t first = list_start(part, list.id), end = list_start(part, list.id + 1);
    Py_ssize_t before = search->changes;
    scan(search, part, first, end, -list.score * part->centre_length[list.id]);
    scanned += end - first;
    if (search->changes != before || search->floor == -INFINITY) {
      enough = MAX(least_rows, patience * scanned + 1);
    }
  }
}

KERNEL(nearest) {
  Call call = {0};
  if (!takes(nargs, 10)) return NULL;
  Search *search = scratch(&call, 1, sizeof *search);
  if (!search) return NULL;
  Py_ssize_t part_count, list_count = 0;
  const float *given = read_query(&call, args[3], &search->query);
  Part *parts = read_parts(&call, args[0], search->query.dimension, &part_count);
  search->owner = reading(&call, args[1], 2, 0, &search->owned);
  search->allowed = args[2] == Py_None ? NULL : reading(&call, args[2], 1, 0, &search->allowed_count);
  search->floor = (float)PyFloat_AsDouble(args[4]);
  double least_rows = PyFloat_AsDouble(args[6]), patience = PyFloat_AsDouble(args[7]);
  plan_signs(&call, given, (float)PyFloat_AsDouble(args[5]), &search->query);
  Py_ssize_t *slots = writing(&call, args[8], sizeof *slots, 1, &search->k);
  float *cosines = writing(&call, args[9], 4, search->k, NULL);
  for (Py_ssize_t at = 0; !PyErr_Occurred() && at < part_count; at++) list_count += parts[at].lists;
  search->best = scratch(&call, search->k, sizeof(Entry));
  Entry *lists = scratch(&call, list_count, sizeof(Entry));
  if (!lists) return finish(&call, NULL);
  search->found = search->changes = 0;
  search->sound = true;
  memset(search->bounds, 0, sizeof search->bounds);
  scan_lists(search, parts, part_count, lists, least_rows, patience);
  for (const Part *part = parts; part < parts + part_count; part++) {
    if (part->order) continue;
    float base = part->signs ? centre_cosine(&search->query, part, 0) * part->centre_length[0] : 0;
    scan(search, part, 0, part->rows, base);
  }
  Py_ssize_t found = search->found;
  for (heapify(search->best, found); search->found;) {
    Entry worst = pop(search->best, &search->found);
    slots[search->found] = worst.id;
    cosines[search->found] = MIN(worst.score, 1);
  }
  return finish(&call, PyLong_FromSsize_t(search->sound ? found : -1));
}
