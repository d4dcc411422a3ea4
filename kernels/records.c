/* From LMDB's chunks to episodes. Only the usual is done here; Python is left all the rest. */
#include "kernels.h"

#define HEADER 5 /* Of a chunk, as in storage/values.py: a CRC, and whether more follow */
#define MAX_KEY 511
#define MAX_DEPTH 8

/* Return the value of a key that is one sound chunk; None if it is absent; or else False. */
static PyObject *short_value(PyObject *get, PyObject *table, PyObject *key) {
  char *bytes, chunk_key[MAX_KEY + 2] = {0};
  Py_ssize_t size;
  if (PyBytes_AsStringAndSize(key, &bytes, &size)) return NULL;
  if (size > MAX_KEY) Py_RETURN_FALSE;
  memcpy(chunk_key, bytes, size);
  PyObject *args[] = {PyBytes_FromStringAndSize(chunk_key, size + 2), Py_None, table};
  PyObject *chunk = args[0] ? PyObject_Vectorcall(get, args, 3, NULL) : NULL, *value = NULL;
  Py_XDECREF(args[0]);
  if (!chunk || chunk == Py_None) return chunk;
  char *start;
  Py_ssize_t length;
  if (!PyBytes_AsStringAndSize(chunk, &start, &length)) {
    const uint8_t *data = (const uint8_t *)start;
    bool usual = length >= HEADER && !data[4] &&
                 crc32_after(crc32_after(0, chunk_key, size + 2), data + 4, length - 4) ==
                     ((uint32_t)data[0] << 24 | data[1] << 16 | data[2] << 8 | data[3]);
    value =
        usual ? PyBytes_FromStringAndSize(start + HEADER, length - HEADER) : Py_NewRef(Py_False);
  }
  Py_DECREF(chunk);
  return value;
}

KERNEL(short_values) {
  if (!takes(nargs, 3)) return NULL;
  PyObject *keys = PySequence_Tuple(args[2]); /* Other threads run during each `get`. */
  PyObject *found = keys ? PyList_New(PyTuple_GET_SIZE(keys)) : NULL;
  for (Py_ssize_t at = 0; found && at < PyTuple_GET_SIZE(keys); at++) {
    PyObject *const *pair = items(PyTuple_GET_ITEM(keys, at), 2, NULL);
    PyObject *table = pair ? PyObject_GetItem(args[1], pair[0]) : NULL;
    PyObject *value = table ? short_value(args[0], table, pair[1]) : NULL;
    Py_XDECREF(table);
    if (value) PyList_SET_ITEM(found, at, value);
    else Py_CLEAR(found);
  }
  Py_XDECREF(keys);
  return found;
}

/* MessagePack. What is unusual or malformed gives NULL, with or without an error. */
typedef struct {
  const uint8_t *at, *end;
} Input;

static bool big_endian(Input *input, int bytes, uint64_t *number) {
  if (input->end - input->at < bytes) return false;
  for (*number = 0; bytes--;) *number = *number << 8 | *input->at++;
  return true;
}

static PyObject *unpack(Input *input, int depth) {
  uint64_t type, number = 0;
  if (depth > MAX_DEPTH || !big_endian(input, 1, &type)) return NULL;
  if (type < 0x80 || type >= 0xE0) return PyLong_FromLong((int8_t)type);
  if (type == 0xC0) Py_RETURN_NONE;
  if (type == 0xC2 || type == 0xC3) return PyBool_FromLong(type & 1);
  if (type >= 0xCB && type <= 0xCF) {
    if (!big_endian(input, type == 0xCB ? 8 : 1 << (type - 0xCC), &number)) return NULL;
    double real;
    memcpy(&real, &number, 8);
    return type == 0xCB ? PyFloat_FromDouble(real) : PyLong_FromUnsignedLongLong(number);
  }
  if (type < 0xC0) number = type & (type < 0xA0 ? 15 : 31);
  else if (type != 0xD9 && type != 0xDA) return NULL;
  else if (!big_endian(input, type == 0xD9 ? 1 : 2, &number)) return NULL;
  if (type >= 0xA0) {
    if ((uint64_t)(input->end - input->at) < number) return NULL;
    input->at += number;
    return PyUnicode_DecodeUTF8((const char *)input->at - number, number, NULL);
  }
  bool is_map = type < 0x90;
  PyObject *whole = is_map ? PyDict_New() : PyList_New(number);
  for (uint64_t at = 0; whole && at < number; at++) {
    PyObject *item = unpack(input, depth + 1), *value = NULL;
    if (item && !is_map) {
      PyList_SET_ITEM(whole, at, item);
      continue;
    }
    if (item && PyUnicode_Check(item)) value = unpack(input, depth + 1);
    if (!value || PyDict_SetItem(whole, item, value)) Py_CLEAR(whole);
    Py_XDECREF(item);
    Py_XDECREF(value);
  }
  return whole;
}

static PyObject *pose_of(PyObject *raw, const Layout *layout) {
  if (!PyList_Check(raw) || PyList_GET_SIZE(raw) < 9) return NULL;
  PyObject **v = PySequence_Fast_ITEMS(raw), *turn = PyTuple_Pack(4, v[3], v[4], v[5], v[6]);
  PyObject *pose =
      turn ? instance(layout, (PyObject *[]){v[0], v[1], v[2], v[7], v[8], turn}) : NULL;
  Py_XDECREF(turn);
  return pose;
}

/* See `_PLAIN` in storage/record.py. */
enum { AS_IT_IS, POSE, TUPLE, UNUSUAL };
typedef struct {
  Layout episode, pose;
  PyObject *const *defaults, *const *known;
  Py_ssize_t fields, known_count, last_seen, attributes, attachments;
} Plain;

/* Find a record's next key among those that are known. Returns false unless it is short ASCII. */
static bool next_key(Input *input, const Plain *plain, long *field, long *kind) {
  uint64_t type;
  if (!big_endian(input, 1, &type) || type < 0xA0 || type > 0xBF) return false;
  Py_ssize_t size = type & 31;
  if (input->end - input->at < size) return false;
  *field = -1, *kind = AS_IT_IS;
  for (Py_ssize_t at = 0; at < plain->known_count; at++) {
    const char *entry = PyBytes_AS_STRING(plain->known[at]);
    if (size && PyBytes_GET_SIZE(plain->known[at]) == size + 2 && entry[2] == *input->at &&
        !memcmp(entry + 2, input->at, size)) {
      *field = entry[0] < plain->fields ? entry[0] : -1, *kind = entry[1];
      break;
    }
  }
  while (size--) {
    if (*input->at++ > 0x7F) return false;
  }
  return true;
}

static bool read_fields(Input *input, const Plain *plain, PyObject **values) {
  uint64_t count;
  if (!big_endian(input, 1, &count)) return false;
  if (count >> 4 == 8) count &= 15;
  else if (count != 0xDE || !big_endian(input, 2, &count)) return false;
  for (long field, kind; count--;) {
    if (!next_key(input, plain, &field, &kind) || kind == UNUSUAL) return false;
    PyObject *value = unpack(input, 0);
    if (value && kind == POSE) Py_SETREF(value, pose_of(value, &plain->pose));
    if (value && kind == TUPLE) Py_SETREF(value, PySequence_Tuple(value));
    if (!value) return false;
    if (field >= 0) Py_XSETREF(values[field], value);
    else Py_DECREF(value);
  }
  return input->at == input->end;
}

/* Tell whether an id has a number, and its run has had no correction of its clock or poses. */
static bool is_as_stored(PyObject *id, int64_t number, PyObject *runs) {
  const char *text = PyUnicode_AsUTF8(id);
  char *end = NULL;
  uint64_t origin = text ? strtoull(text, &end, 16) : 0;
  if (!text || *end != '-' || origin + strtoull(end + 1, &end, 10) != (uint64_t)number || *end) {
    return false;
  }
  PyObject *key = PyLong_FromUnsignedLongLong(origin), *name;
  PyObject *run = key ? PyDict_GetItemWithError(runs, key) : NULL;
  Py_XDECREF(key);
  if (!run || !PyDict_Check(run)) return !run && !PyErr_Occurred();
  for (Py_ssize_t at = 0; PyDict_Next(run, &at, &name, NULL);) {
    if (PyUnicode_Check(name) && !(PyUnicode_CompareWithASCIIString(name, "corrections") &&
                                   PyUnicode_CompareWithASCIIString(name, "poses"))) {
      return false;
    }
  }
  return true;
}

static PyObject *plain_episode(PyObject *packed, int64_t number, PyObject *runs,
                               const Plain *plain) {
  if (!PyBytes_Check(packed)) return NULL;
  const uint8_t *data = (const uint8_t *)PyBytes_AS_STRING(packed);
  Input input = {data, data + PyBytes_GET_SIZE(packed)};
  PyObject *own[MAX_FIELDS] = {NULL}, *values[MAX_FIELDS], *episode = NULL;
  if (read_fields(&input, plain, own) && own[0] && own[1] && is_as_stored(own[0], number, runs)) {
    PyObject **seen = &own[plain->last_seen];
    int is_later = *seen ? PyObject_RichCompareBool(*seen, own[1], Py_GT) : 0;
    if (!is_later) Py_XSETREF(*seen, Py_NewRef(own[1]));
    if (!own[plain->attributes]) own[plain->attributes] = PyDict_New();
    if (!own[plain->attachments]) own[plain->attachments] = PyDict_New();
    for (Py_ssize_t at = 0; at < plain->fields; at++) {
      values[at] = own[at] ? own[at] : plain->defaults[at];
    }
    episode = PyErr_Occurred() ? NULL : instance(&plain->episode, values);
  }
  for (Py_ssize_t at = 0; at < plain->fields; at++) Py_XDECREF(own[at]);
  return episode;
}

static bool read_plain(PyObject *tuple, Plain *plain) {
  PyObject *const *part = items(tuple, 7, NULL);
  if (!part) return false;
  plain->last_seen = PyLong_AsSsize_t(part[4]);
  plain->attributes = PyLong_AsSsize_t(part[5]);
  plain->attachments = PyLong_AsSsize_t(part[6]);
  plain->defaults = items(part[2], -1, &plain->fields);
  plain->known = items(part[3], -1, &plain->known_count);
  if (!read_layout(part[0], plain->fields, &plain->episode)) return false;
  if (!read_layout(part[1], 6, &plain->pose)) return false;
  size_t fields = plain->fields;
  bool fits = fields >= 2 && (size_t)plain->last_seen < fields &&
              (size_t)plain->attributes < fields && (size_t)plain->attachments < fields;
  for (Py_ssize_t at = 0; at < plain->known_count; at++) fits &= PyBytes_Check(plain->known[at]);
  if (!fits && !PyErr_Occurred()) PyErr_SetString(PyExc_ValueError, "not an episode's layout");
  return !PyErr_Occurred();
}

KERNEL(plain_episodes) {
  Call call = {0};
  Plain plain;
  if (!takes(nargs, 5) || !read_plain(args[4], &plain)) return NULL;
  Py_ssize_t count, rows;
  PyObject *const *packed = items(args[0], -1, &count), *const *slots = items(args[1], count, NULL);
  const int64_t *numbers = reading(&call, args[2], 8, 0, &rows);
  if (!PyDict_Check(args[3])) PyErr_SetString(PyExc_TypeError, "expected a dict of runs");
  PyObject *found = PyErr_Occurred() ? NULL : PyDict_New();
  for (Py_ssize_t at = 0; found && at < count; at++) {
    Py_ssize_t slot = PyLong_AsSsize_t(slots[at]);
    if (!within(&slot, 1, rows)) break;
    PyObject *episode = plain_episode(packed[at], numbers[slot], args[3], &plain);
    PyErr_Clear(); /* Python reads it again, and says what is wrong. */
    if (episode && PyDict_SetItem(found, slots[at], episode)) Py_CLEAR(found);
    Py_XDECREF(episode);
  }
  return finish(&call, found);
}
