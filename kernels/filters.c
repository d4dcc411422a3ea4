/* The rows of some columns that pass some tests, a few at a time so that no mask leaves the cache.
 */
#include "kernels.h"

#define SOME 1024

enum { IS_TRUE, IS_FALSE, AT_LEAST, AT_MOST, AMONG, NOT_AMONG }; /* As in index/filtering.py */

typedef struct {
  long kind;
  const void *column;
  double limit;
  int32_t *codes;
  Py_ssize_t code_count;
} Test;

INLINE int apply(const Test *test, Py_ssize_t start, int count, uint8_t *restrict passes) {
  const double limit = test->limit;
  if (test->kind <= IS_FALSE) {
    const uint8_t *flags = (const uint8_t *)test->column + start, unwanted = test->kind == IS_FALSE;
    for (int at = 0; at < count; at++) passes[at] &= (flags[at] != 0) ^ unwanted;
  } else if (test->kind == AT_LEAST) {
    const double *numbers = (const double *)test->column + start;
    for (int at = 0; at < count; at++) passes[at] &= numbers[at] >= limit;
  } else if (test->kind == AT_MOST) {
    const double *numbers = (const double *)test->column + start;
    for (int at = 0; at < count; at++) passes[at] &= numbers[at] <= limit;
  } else {
    const int32_t *codes = (const int32_t *)test->column + start;
    uint8_t among[SOME] = {0}, unwanted = test->kind == NOT_AMONG;
    for (Py_ssize_t one = 0; one < test->code_count; one++) {
      const int32_t code = test->codes[one];
      for (int at = 0; at < count; at++) among[at] |= codes[at] == code;
    }
    for (int at = 0; at < count; at++) passes[at] &= among[at] ^ unwanted;
  }
  uint8_t any = 0;
  for (int at = 0; at < count; at++) any |= passes[at];
  return any;
}
VARIANTS(int, apply, (const Test *t, Py_ssize_t s, int n, uint8_t *p), (t, s, n, p))

static void read_test(Call *call, PyObject *tuple, Py_ssize_t rows, Test *test) {
  PyObject *const *field = items(tuple, 3, NULL);
  if (!field) return;
  *test = (Test){.kind = PyLong_AsLong(field[0])};
  size_t size = test->kind <= IS_FALSE ? 1 : test->kind <= AT_MOST ? 8 : 4;
  test->column = reading(call, field[1], size, rows, NULL);
  if (size == 8) test->limit = PyFloat_AsDouble(field[2]);
  if (size != 4) return;
  PyObject *const *codes = items(field[2], -1, &test->code_count);
  test->codes = scratch(call, test->code_count, 4);
  for (Py_ssize_t at = 0; test->codes && at < test->code_count; at++) {
    test->codes[at] = (int32_t)PyLong_AsLong(codes[at]);
  }
}

KERNEL(passing) {
  Call call = {0};
  if (!takes(nargs, 2)) return NULL;
  Py_ssize_t test_count, rows, found = 0;
  PyObject *const *tuples = items(args[0], -1, &test_count);
  Py_ssize_t *out = writing(&call, args[1], sizeof *out, 0, &rows);
  Test *tests = scratch(&call, test_count, sizeof *tests);
  for (Py_ssize_t at = 0; tests && at < test_count; at++) {
    read_test(&call, tuples[at], rows, &tests[at]);
  }
  if (PyErr_Occurred()) return finish(&call, NULL);
  for (Py_ssize_t start = 0; start < rows; start += SOME) {
    uint8_t passes[SOME] = {0};
    int count = (int)MIN(SOME, rows - start), any = 1;
    memset(passes, 1, count);
    for (Py_ssize_t at = 0; any && at < test_count; at++) {
      any = FASTEST(apply)(&tests[at], start, count, passes);
    }
    for (int first = 0; any && first < count; first += 8) {
      uint64_t eight;
      memcpy(&eight, passes + first, 8);
      for (int at = first; eight && at < MIN(count, first + 8); at++) {
        out[found] = start + at;
        found += passes[at];
      }
    }
  }
  return finish(&call, PyLong_FromSsize_t(found));
}
