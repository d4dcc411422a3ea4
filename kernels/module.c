/* The module memory_node._kernels, and the reading of arguments. */
#include "kernels.h"

#include <structmember.h>

#define VERSION 4 /* As in memory_node/kernels.py */
#define WRONG_SIZE "an array has the wrong type or length"

int instructions = BASELINE;

struct Held {
  Held *next;
  Py_buffer view;
  max_align_t memory[];
};

static Held *hold(Call *call, size_t bytes) {
  if (PyErr_Occurred()) return NULL;
  Held *held = PyMem_Malloc(sizeof(Held) + bytes);
  if (!held) return (Held *)PyErr_NoMemory();
  held->view.obj = NULL;
  held->next = call->held;
  return call->held = held;
}

static void *buffer(Call *call, PyObject *array, int flags, size_t size, Py_ssize_t least,
                    Py_ssize_t *count) {
  Held *held = hold(call, 0);
  if (count) *count = 0;
  if (!held || PyObject_GetBuffer(array, &held->view, flags)) return NULL;
  if (!size) size = held->view.itemsize == 8 ? 8 : 4;
  Py_ssize_t found = held->view.len / (Py_ssize_t)size;
  if ((size_t)held->view.itemsize != size || found < least) {
    PyErr_SetString(PyExc_ValueError, WRONG_SIZE);
    return NULL;
  }
  if (count) *count = found;
  return held->view.buf;
}

const void *reading(Call *call, PyObject *array, size_t size, Py_ssize_t least, Py_ssize_t *count) {
  return buffer(call, array, PyBUF_SIMPLE, size, least, count);
}

void *writing(Call *call, PyObject *array, size_t size, Py_ssize_t least, Py_ssize_t *count) {
  return buffer(call, array, PyBUF_WRITABLE, size, least, count);
}

const void *floats(Call *call, PyObject *array, Py_ssize_t least, Py_ssize_t *count, bool *wide) {
  const void *found = buffer(call, array, PyBUF_SIMPLE, 0, least, count);
  *wide = found && call->held->view.itemsize == 8;
  return found;
}

void *scratch(Call *call, size_t count, size_t size) {
  if (count > PY_SSIZE_T_MAX / 2 / size) return PyErr_NoMemory();
  Held *held = hold(call, count * size);
  return held ? held->memory : NULL;
}

PyObject *const *items(PyObject *sequence, Py_ssize_t length, Py_ssize_t *count) {
  if (count) *count = 0;
  if (PyErr_Occurred()) return NULL;
  if (!(PyTuple_Check(sequence) || PyList_Check(sequence)) ||
      (length >= 0 && PySequence_Fast_GET_SIZE(sequence) != length)) {
    PyErr_SetString(PyExc_TypeError, "expected a tuple or a list of another length");
    return NULL;
  }
  if (count) *count = PySequence_Fast_GET_SIZE(sequence);
  return PySequence_Fast_ITEMS(sequence);
}

bool takes(Py_ssize_t nargs, Py_ssize_t expected) {
  if (nargs != expected) PyErr_Format(PyExc_TypeError, "expected %zd arguments", expected);
  return nargs == expected;
}

bool within(const Py_ssize_t *slots, Py_ssize_t count, Py_ssize_t size) {
  if (PyErr_Occurred()) return false;
  bool outside = false;
  for (Py_ssize_t at = 0; at < count; at++) outside |= (size_t)slots[at] >= (size_t)size;
  if (outside) PyErr_SetString(PyExc_IndexError, "a slot is out of range");
  return !outside;
}

PyObject *finish(Call *call, PyObject *result) {
  for (Held *held = call->held, *next; held; held = next) {
    next = held->next;
    if (held->view.obj) PyBuffer_Release(&held->view);
    PyMem_Free(held);
  }
  call->held = NULL;
  if (PyErr_Occurred()) Py_CLEAR(result);
  return result;
}

PyObject *finish_with_none(Call *call) { return finish(call, Py_NewRef(Py_None)); }

bool read_layout(PyObject *tuple, Py_ssize_t fields, Layout *layout) {
  PyObject *const *part = items(tuple, fields + 1, NULL);
  if (!part) return false;
  bool fits = fields <= MAX_FIELDS && PyType_Check(part[0]);
  layout->type = (PyTypeObject *)part[0];
  for (layout->count = 0; fits && layout->count < fields; layout->count++) {
    PyMemberDescrObject *slot = (PyMemberDescrObject *)part[layout->count + 1];
    fits = Py_IS_TYPE(slot, &PyMemberDescr_Type) && PyDescr_TYPE(slot) == layout->type &&
           slot->d_member->type == T_OBJECT_EX;
    layout->offsets[layout->count] = fits ? slot->d_member->offset : 0;
  }
  if (!fits) PyErr_SetString(PyExc_TypeError, "expected a class and its slots");
  return fits;
}

PyObject *instance(const Layout *layout, PyObject *const *values) {
  PyObject *made = PyType_GenericAlloc(layout->type, 0);
  for (Py_ssize_t at = 0; made && at < layout->count; at++) {
    *(PyObject **)((char *)made + layout->offsets[at]) = Py_NewRef(values[at]);
  }
  return made;
}

static int best_instructions(void) {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("popcnt")) return BASELINE;
  bool wide = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
              __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vpopcntdq");
  return wide ? AVX512 : AVX2;
#else
  return BASELINE;
#endif
}

static KERNEL(limit_instructions) {
  long limit = takes(nargs, 1) ? PyLong_AsLong(args[0]) : 0;
  if (PyErr_Occurred()) return NULL;
  instructions = (int)MAX(BASELINE, MIN(limit, best_instructions()));
  return PyLong_FromLong(instructions);
}

#define METHOD(name) {#name, (PyCFunction)(void (*)(void))name, METH_FASTCALL, NULL}

static PyMethodDef methods[] = {
    METHOD(limit_instructions),
    METHOD(row_crcs),
    METHOD(cosines),
    METHOD(stored_cosines),
    METHOD(encode_signs),
    METHOD(nearest),
    METHOD(tally),
    METHOD(weigh_words),
    METHOD(passing),
    METHOD(highest),
    METHOD(join_signals),
    METHOD(first_in_time),
    METHOD(around_in_time),
    METHOD(activations),
    METHOD(strengths),
    METHOD(repeats),
    METHOD(short_values),
    METHOD(hits),
    METHOD(plain_episodes),
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "memory_node._kernels",
                                 .m_size = -1, .m_methods = methods};

PyMODINIT_FUNC PyInit__kernels(void) {
  instructions = best_instructions();
  make_crc_tables();
  PyObject *module = PyModule_Create(&definition);
  if (module && PyModule_AddIntConstant(module, "VERSION", VERSION)) Py_CLEAR(module);
  return module;
}
