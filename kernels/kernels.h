/* The loops for which Python is too slow. memory_node/_kernels.pyi describes each function. */
#ifndef MEMORY_NODE_KERNELS_H
#define MEMORY_NODE_KERNELS_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define KERNEL(name) \
  PyObject *name(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t nargs)
#define INLINE static inline __attribute__((always_inline))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* The instructions in use, chosen on import. Other processors than x86-64 have only BASELINE. */
enum { BASELINE, AVX2, AVX512 };
extern int instructions;

/* Compile `name`, an INLINE function, once for each set of instructions. FASTEST picks one. */
#ifdef __x86_64__
#define WITH_AVX2 __attribute__((target("avx2,popcnt")))
#define WITH_AVX512 __attribute__((target("avx512bw,avx512vl,avx512dq,avx512vpopcntdq,popcnt")))
#define VARIANTS(result, name, parameters, arguments) \
  static result name##_baseline parameters { return name arguments; } \
  WITH_AVX2 static result name##_avx2 parameters { return name arguments; } \
  WITH_AVX512 static result name##_avx512 parameters { return name arguments; }
#define FASTEST(name) \
  (instructions == AVX512 ? name##_avx512 : instructions == AVX2 ? name##_avx2 : name##_baseline)
#else
#define VARIANTS(result, name, parameters, arguments) \
  static result name##_baseline parameters { return name arguments; }
#define FASTEST(name) name##_baseline
#endif

/* The buffers and the memory that one call holds. `finish` gives all of them back.
 *
 * Once an error is set, the functions that take a Call do nothing and return NULL. So a kernel
 * reads all its arguments, and then tests PyErr_Occurred() once.
 */
typedef struct Held Held;
typedef struct {
  Held *held;
} Call;

/* Return the items of a contiguous array, which must have `size` bytes each and be `least` or
 * more. Their number goes to `count`, unless that is NULL. */
const void *reading(Call *call, PyObject *array, size_t size, Py_ssize_t least, Py_ssize_t *count);
void *writing(Call *call, PyObject *array, size_t size, Py_ssize_t least, Py_ssize_t *count);
/* The same for float32 or, if `wide` is then set, float64. */
const void *floats(Call *call, PyObject *array, Py_ssize_t least, Py_ssize_t *count, bool *wide);
void *scratch(Call *call, size_t count, size_t size);
/* Return the items of a tuple or a list of exactly `length`; of any length if that is -1. */
PyObject *const *items(PyObject *sequence, Py_ssize_t length, Py_ssize_t *count);
bool takes(Py_ssize_t nargs, Py_ssize_t expected);
/* Raise unless all the slots are below `size`. */
bool within(const Py_ssize_t *slots, Py_ssize_t count, Py_ssize_t size);
/* Return `result`, which may be NULL; or NULL if an error is set. */
PyObject *finish(Call *call, PyObject *result);
PyObject *finish_with_none(Call *call);

/* Where the fields of a class with `__slots__` are, from a `kernels.layout_of`. */
#define MAX_FIELDS 40
typedef struct {
  PyTypeObject *type;
  Py_ssize_t count, offsets[MAX_FIELDS];
} Layout;

bool read_layout(PyObject *tuple, Py_ssize_t fields, Layout *layout);
PyObject *instance(const Layout *layout, PyObject *const *values);

void make_crc_tables(void);
uint32_t crc32c(const void *data, size_t size);
uint32_t crc32_after(uint32_t crc, const void *data, size_t size); /* As zlib's */

KERNEL(row_crcs);
KERNEL(cosines);
KERNEL(stored_cosines);
KERNEL(encode_signs);
KERNEL(nearest);
KERNEL(tally);
KERNEL(weigh_words);
KERNEL(passing);
KERNEL(highest);
KERNEL(join_signals);
KERNEL(first_in_time);
KERNEL(around_in_time);
KERNEL(activations);
KERNEL(strengths);
KERNEL(repeats);
KERNEL(short_values);
KERNEL(hits);
KERNEL(plain_episodes);

#endif
