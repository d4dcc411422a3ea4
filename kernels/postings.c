/* Passes over a term's postings. Each entry is a slot, above four bits of count. */
#include "kernels.h"

#define COUNT_BITS 4

KERNEL(tally) {
  Call call = {0};
  if (!takes(nargs, 3)) return NULL;
  Py_ssize_t run_count, size, count;
  uint8_t weight = (uint8_t)PyLong_AsLong(args[1]);
  uint8_t *totals = writing(&call, args[2], 1, 0, &size);
  PyObject *const *runs = items(args[0], -1, &run_count);
  for (Py_ssize_t run = 0; run < run_count; run++) {
    PyObject *const *pair = items(runs[run], 2, NULL);
    if (!pair) break;
    const uint32_t *entries = reading(&call, pair[0], 4, 0, &count);
    const uint32_t *end = entries + count, limit = (uint32_t)size;
    for (; entries < end; entries++) {
      uint32_t slot = *entries >> COUNT_BITS;
      if (slot < limit) totals[slot] += weight;
    }
  }
  return finish_with_none(&call);
}

typedef struct {
  size_t size;     /* No slot from here on is wanted. */
  uint64_t *bits;  /* By slot */
  uint32_t *ranks; /* By word of `bits` that is not zero: the position of its first slot */
  Py_ssize_t *positions, found, room;
  uint32_t *counts, *roles;
} Wanted;

INLINE int keep(Wanted *wanted, const uint32_t *entries, const uint32_t *roles, Py_ssize_t count) {
  const uint64_t *bits = wanted->bits;
  const size_t size = wanted->size;
  enum { SOME = 256 };
  for (Py_ssize_t start = 0; start < count; start += SOME) {
    uint32_t hits[SOME], hit_count = 0; /* Gathered first, as no branch can be predicted here */
    for (Py_ssize_t at = start, end = MIN(count, start + SOME); at < end; at++) {
      size_t slot = MIN((size_t)(entries[at] >> COUNT_BITS), size);
      hits[hit_count] = (uint32_t)at;
      hit_count += bits[slot / 64] >> slot % 64 & 1;
    }
    for (uint32_t hit = 0; hit < hit_count && wanted->found < wanted->room; hit++) {
      uint32_t entry = entries[hits[hit]], slot = entry >> COUNT_BITS;
      uint64_t before = bits[slot / 64] & (((uint64_t)1 << slot % 64) - 1);
      wanted->positions[wanted->found] = wanted->ranks[slot / 64] + __builtin_popcountll(before);
      wanted->counts[wanted->found] = entry & ((1 << COUNT_BITS) - 1);
      wanted->roles[wanted->found++] = roles[hits[hit]];
    }
  }
  return 0;
}
VARIANTS(int, keep, (Wanted *w, const uint32_t *e, const uint32_t *r, Py_ssize_t n), (w, e, r, n))

KERNEL(restrict_to) {
  Call call = {0};
  if (!takes(nargs, 5)) return NULL;
  Wanted wanted = {0};
  Py_ssize_t run_count, count;
  const Py_ssize_t *slots = reading(&call, args[1], sizeof *slots, 1, &count);
  wanted.positions = writing(&call, args[2], sizeof *slots, 0, &wanted.room);
  wanted.counts = writing(&call, args[3], 4, wanted.room, NULL);
  wanted.roles = writing(&call, args[4], 4, wanted.room, NULL);
  for (Py_ssize_t at = 0; at < count; at++) {
    if (slots[at] < (Py_ssize_t)wanted.size) {
      PyErr_SetString(PyExc_ValueError, "the slots must ascend");
      break;
    }
    wanted.size = slots[at] + 1;
  }
  wanted.bits = scratch(&call, wanted.size / 64 + 1, 8);
  if (!(wanted.ranks = scratch(&call, wanted.size / 64 + 1, 4))) return finish(&call, NULL);
  memset(wanted.bits, 0, (wanted.size / 64 + 1) * 8);
  for (Py_ssize_t at = count; at--;) {
    wanted.bits[slots[at] / 64] |= (uint64_t)1 << slots[at] % 64;
    wanted.ranks[slots[at] / 64] = (uint32_t)at;
  }
  PyObject *const *runs = items(args[0], -1, &run_count);
  for (Py_ssize_t run = 0; run < run_count; run++) {
    PyObject *const *pair = items(runs[run], 2, NULL);
    if (!pair) break;
    const uint32_t *entries = reading(&call, pair[0], 4, 0, &count);
    const uint32_t *roles = reading(&call, pair[1], 4, count, NULL);
    if (roles) FASTEST(keep)(&wanted, entries, roles, count);
  }
  return finish(&call, PyLong_FromSsize_t(wanted.found));
}
