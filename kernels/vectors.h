/* Cosines of int8 vectors, and the search for the nearest.
 *
 * A part's rows are grouped in lists, each about a centre. What a row has beyond its centre is
 * turned by a fixed rotation and kept as one bit a dimension. Those signs estimate a cosine with a
 * known spread (Gao and Long's RaBitQ), so only the rows that may be good enough are read whole.
 */
#ifndef MEMORY_NODE_VECTORS_H
#define MEMORY_NODE_VECTORS_H

#include "kernels.h"

#define LANES \
  8 /* Signs are stored by blocks of so many rows, one 64-bit word of each at a time. \
     */
#define MAX_DIMENSION 8192
#define UNIT 32767.0f /* A query's length as int16. No dot product can then overflow. */
#define SPREAD 0.7f   /* An estimate's standard error, over the row's gain */
#define AT_ONCE 2048
#define AHEAD 6

typedef struct {
  long number; /* In `owner`; 0 if all of its rows are live */
  Py_ssize_t rows, lists, next_row;
  const int32_t *slots;
  const int8_t *codes, *centres;
  const float *scale, *centre_scale, *centre_length;
  const uint32_t *crcs;           /* By row; without them, the caller has checked the codes. */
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

INLINE int words_of(int dimension) { return (dimension + 63) / 64; }

/* A mapped file may be damaged after it was checked, so no number in it is trusted as an index. */
INLINE Py_ssize_t list_start(const Part *part, Py_ssize_t list) {
  return list < part->lists ? MIN((Py_ssize_t)part->starts[list], part->rows) : part->rows;
}

INLINE Py_ssize_t row_at(const Part *part, Py_ssize_t entry) {
  return part->order ? MIN((Py_ssize_t)part->order[entry], part->rows - 1) : entry;
}

INLINE void prefetch(const int8_t *codes, int dimension) {
  for (int at = 0; at < dimension; at += 64) __builtin_prefetch(codes + at);
}

INLINE void prefetch_row(const Part *part, Py_ssize_t row, int dimension) {
  prefetch(part->codes + row * dimension, dimension);
  __builtin_prefetch(part->scale + row);
  if (part->crcs) __builtin_prefetch(part->crcs + row);
}

void read_part(Call *call, PyObject *tuple, int dimension, bool writable, Part *part);
Part *read_parts(Call *call, PyObject *list, int dimension, Py_ssize_t *count);
const float *read_query(Call *call, PyObject *array, Query *query);
float dot_with(const Query *query, const int8_t *codes);
/* Clears `sound` if the row fails its CRC. */
float cosine_of(const Query *query, const Part *part, Py_ssize_t row, bool *sound);

/* Prepare a query for `bound_by_signs`, which will allow for so many standard `errors`. */
void plan_signs(Call *call, const float *given, float errors, Query *query);
/* Write for some blocks of entries the most that each one's cosine can well be. */
void bound_by_signs(const Query *query, const Part *part, Py_ssize_t first, Py_ssize_t blocks,
                    float base, float *out);

#endif
