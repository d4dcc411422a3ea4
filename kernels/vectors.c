/* Reading parts and queries, and the cosines of given slots. */
#include "vectors.h"

#define LONG_SCAN 50000

void read_part(Call *call, PyObject *tuple, int dimension, bool writable, Part *part) {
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

Part *read_parts(Call *call, PyObject *list, int dimension, Py_ssize_t *count) {
  PyObject *const *tuples = items(list, -1, count);
  Part *parts = scratch(call, *count, sizeof(Part));
  for (Py_ssize_t at = 0; parts && at < *count; at++) {
    read_part(call, tuples[at], dimension, false, &parts[at]);
  }
  return parts;
}

const float *read_query(Call *call, PyObject *array, Query *query) {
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

float dot_with(const Query *query, const int8_t *codes) {
  return FASTEST(dot)(codes, query->values, query->dimension);
}

float cosine_of(const Query *query, const Part *part, Py_ssize_t row, bool *sound) {
  const int8_t *codes = part->codes + row * query->dimension;
  if (part->crcs) *sound &= crc32c(codes, query->dimension) == part->crcs[row];
  return dot_with(query, codes) * part->scale[row];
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

/* Return a slot's row in a part whose slots ascend, or -1. It is mostly where it is first sought.
 */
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

/* Little-endian float16 values, none of them infinite, against a query. */
INLINE float half_dot(const uint8_t *halves, const float *query, Py_ssize_t dimension) {
  enum { SUMS = 16 };
  float sums[SUMS] = {0}, total = 0;
  for (Py_ssize_t start = 0; start < dimension; start += SUMS) {
    for (int at = 0; at < MIN(SUMS, dimension - start); at++) {
      uint32_t half = halves[2 * (start + at)] | halves[2 * (start + at) + 1] << 8;
      bool is_small = !(half & 0x7C00); /* It has no leading 1, so one is added and taken off. */
      uint32_t bits = ((half & 0x7FFF) << 13) + ((112u + is_small) << 23);
      float size;
      memcpy(&size, &bits, 4);
      size -= is_small * 0x1p-14f;
      sums[at] += size * (float)(1 - (int)(half >> 14 & 2)) * query[start + at];
    }
  }
  for (int at = 0; at < SUMS; at++) total += sums[at];
  return total;
}
VARIANTS(float, half_dot, (const uint8_t *h, const float *q, Py_ssize_t d), (h, q, d))

KERNEL(stored_cosines) {
  Call call = {0};
  if (!takes(nargs, 4)) return NULL;
  Py_ssize_t count, dimension;
  PyObject *const *packed = items(args[0], -1, &count);
  const uint64_t *owners = reading(&call, args[1], 8, count, NULL);
  const float *query = reading(&call, args[2], 4, 1, &dimension);
  float *out = writing(&call, args[3], 4, count, NULL);
  for (Py_ssize_t at = 0; out && at < count; at++) {
    if (!PyBytes_Check(packed[at]) || PyBytes_GET_SIZE(packed[at]) != 8 + 2 * dimension) continue;
    const uint8_t *data = (const uint8_t *)PyBytes_AS_STRING(packed[at]);
    uint64_t owner = 0;
    for (int byte = 0; byte < 8; byte++) owner = owner << 8 | data[byte];
    if (owner == owners[at]) out[at] = fminf(FASTEST(half_dot)(data + 8, query, dimension), 1);
  }
  return finish_with_none(&call);
}
