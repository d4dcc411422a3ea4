/* `Hit`s from episodes and from arrays by their position, as engine/searching.py makes them. */
#include "kernels.h"

#define MAX_PARTS 32

enum { EPISODE, SCORE, MATCHES, PARTS, RELIABILITY, SUPERSEDED, SALIENCE, CONFIDENCE, FIELDS };

typedef struct {
  Py_ssize_t count;
  PyObject *names[MAX_PARTS];
  const void *shares[MAX_PARTS];
  bool wide[MAX_PARTS];
} Parts;

static void read_parts(Call *call, PyObject *dict, Py_ssize_t hits, Parts *parts) {
  PyObject *name, *array;
  if (PyErr_Occurred()) return;
  if (!PyDict_Check(dict) || PyDict_GET_SIZE(dict) > MAX_PARTS) {
    PyErr_SetString(PyExc_TypeError, "expected a small dict of parts");
    return;
  }
  parts->count = 0;
  for (Py_ssize_t at = 0; PyDict_Next(dict, &at, &name, &array); parts->count++) {
    parts->names[parts->count] = name;
    parts->shares[parts->count] = floats(call, array, hits, NULL, &parts->wide[parts->count]);
  }
}

static bool add_parts(const Parts *parts, Py_ssize_t at, PyObject **hit) {
  double score = 0;
  if (!(hit[PARTS] = PyDict_New())) return false;
  for (Py_ssize_t part = 0; part < parts->count; part++) {
    const void *shares = parts->shares[part];
    double share = parts->wide[part] ? ((const double *)shares)[at] : ((const float *)shares)[at];
    PyObject *value = PyFloat_FromDouble(share);
    int failed = !value || PyDict_SetItem(hit[PARTS], parts->names[part], value);
    Py_XDECREF(value);
    if (failed) return false;
    score += share;
  }
  return (hit[SCORE] = PyFloat_FromDouble(score));
}

/* `retention.confidence_label`, given its labels, where each starts, and what has faded. */
static PyObject *label(PyObject *labelling, double salience, double reliability) {
  Py_ssize_t count, level = 0;
  PyObject *const *field = items(labelling, 3, NULL);
  PyObject *const *starts = field ? items(field[1], -1, &count) : NULL;
  PyObject *const *labels = starts ? items(field[0], count + 1, NULL) : NULL;
  if (!labels) return NULL;
  while (level < count && PyFloat_AsDouble(starts[level]) <= reliability) level++;
  level -= salience < PyFloat_AsDouble(field[2]);
  return Py_NewRef(labels[MAX(level, 0)]);
}

KERNEL(hits) {
  Call call = {0};
  Layout layout;
  Parts parts;
  Py_ssize_t count;
  if (!takes(nargs, 8) || !read_layout(args[0], FIELDS, &layout)) return NULL;
  PyObject *const *episodes = items(args[1], -1, &count);
  PyObject *const *matches = items(args[2], count, NULL);
  read_parts(&call, args[3], count, &parts);
  PyObject *const *reliability = items(args[4], count, NULL);
  PyObject *const *superseded = items(args[5], count, NULL);
  const double *salience = reading(&call, args[6], 8, count, NULL);
  PyObject *all = PyErr_Occurred() ? NULL : PyList_New(count);
  for (Py_ssize_t at = 0; all && at < count; at++) {
    PyObject *hit[FIELDS] = {[EPISODE] = episodes[at],
                             [MATCHES] = matches[at],
                             [RELIABILITY] = reliability[at],
                             [SUPERSEDED] = superseded[at]};
    bool is_whole =
        add_parts(&parts, at, hit) && (hit[SALIENCE] = PyFloat_FromDouble(salience[at])) &&
        (hit[CONFIDENCE] = label(args[7], salience[at], PyFloat_AsDouble(reliability[at])));
    PyObject *made = is_whole ? instance(&layout, hit) : NULL;
    if (made) PyList_SET_ITEM(all, at, made);
    else Py_CLEAR(all);
    Py_XDECREF(hit[PARTS]);
    Py_XDECREF(hit[SCORE]);
    Py_XDECREF(hit[SALIENCE]);
    Py_XDECREF(hit[CONFIDENCE]);
  }
  return finish(&call, all);
}
