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

/* Roles, as in text/phrases.py */
#define NEGATED (1u << 31)
#define ELSEWHERE (1u << 30)
#define HEAD_BITS 10
#define HEADS (1 << HEAD_BITS)

/* `phrases.bound_to`, given what it says of each role with one head or none. NULL passes all. */
INLINE bool is_bound(const bool *table, uint32_t role) {
  if (!table) return true;
  bool bound = table[0] & !(role & ~ELSEWHERE);
  for (int head = 0; head < 3; head++, role >>= HEAD_BITS) {
    bound |= table[role % HEADS] & (role % HEADS != 0);
  }
  return bound;
}

static const bool *read_table(Call *call, PyObject *const *rule, int at) {
  return rule && rule[at] != Py_None ? reading(call, rule[at], 1, HEADS, NULL) : NULL;
}

typedef struct {
  double plain, capped;
  uint32_t loosely, surely; /* How many of the needed terms it has */
} Sums;

typedef struct {
  size_t size;     /* No slot from here on is wanted. */
  uint64_t *bits;  /* By slot */
  uint32_t *ranks; /* By word of `bits` that is not zero: the position of its first slot */
  float *lengths;  /* By position: BM25's damping, without the count */
  Sums *sums;
  float k1, surplus;
  double weight; /* This and the rest are of one term. */
  bool needed, unnegated;
  const bool *loosely, *surely, *compound;
} Weighing;

INLINE int weigh_run(Weighing *all, const uint32_t *entries, const uint32_t *roles,
                     Py_ssize_t count) {
  const uint64_t *bits = all->bits;
  const size_t size = all->size;
  enum { SOME = 1024 };
  for (Py_ssize_t start = 0; start < count; start += SOME) {
    uint32_t hits[SOME], hit_count = 0; /* Gathered first, as no branch can be predicted here */
    for (Py_ssize_t at = start, end = MIN(count, start + SOME); at < end; at++) {
      size_t slot = MIN((size_t)(entries[at] >> COUNT_BITS), size);
      hits[hit_count] = (uint32_t)at;
      hit_count += bits[slot / 64] >> slot % 64 & 1;
    }
    for (uint32_t hit = 0; hit < hit_count; hit++) __builtin_prefetch(roles + hits[hit]);
    for (uint32_t hit = 0; hit < hit_count; hit++) {
      uint32_t entry = entries[hits[hit]], slot = entry >> COUNT_BITS, role = roles[hits[hit]];
      uint64_t before = bits[slot / 64] & (((uint64_t)1 << slot % 64) - 1);
      size_t position = all->ranks[slot / 64] + __builtin_popcountll(before);
      float times = (float)(entry & ((1 << COUNT_BITS) - 1));
      float worth = times * (all->k1 + 1) / (times + all->lengths[position]);
      bool loosely =
          all->needed & is_bound(all->loosely, role) & !(all->unnegated && role >= NEGATED);
      Sums *sums = &all->sums[position];
      sums->plain += all->weight * worth;
      sums->capped += all->weight * (worth * all->surplus + (1 - all->surplus));
      sums->loosely += loosely;
      sums->surely += loosely & is_bound(all->surely, role) & is_bound(all->compound, role);
    }
  }
  return 0;
}
VARIANTS(int, weigh_run, (Weighing * w, const uint32_t *e, const uint32_t *r, Py_ssize_t n),
         (w, e, r, n))

static void mark_wanted(Call *call, Weighing *all, const Py_ssize_t *slots, Py_ssize_t count) {
  for (Py_ssize_t at = 0; at < count; at++) {
    if (slots[at] < (Py_ssize_t)all->size) {
      PyErr_SetString(PyExc_ValueError, "the slots must ascend");
      return;
    }
    all->size = slots[at] + 1;
  }
  all->bits = scratch(call, all->size / 64 + 1, 8);
  if (!(all->ranks = scratch(call, all->size / 64 + 1, 4))) return;
  memset(all->bits, 0, (all->size / 64 + 1) * 8);
  for (Py_ssize_t at = count; at--;) {
    all->bits[slots[at] / 64] |= (uint64_t)1 << slots[at] % 64;
    all->ranks[slots[at] / 64] = (uint32_t)at;
  }
}

static void weigh_term(Call *call, Weighing *all, PyObject *term) {
  Py_ssize_t run_count, count;
  PyObject *const *field = items(term, 3, NULL), *const *rule = NULL;
  if (!field) return;
  all->weight = PyFloat_AsDouble(field[1]);
  all->needed = field[2] != Py_None && (rule = items(field[2], 4, NULL));
  all->unnegated = rule && rule[0] == Py_True;
  all->loosely = read_table(call, rule, 1);
  all->surely = read_table(call, rule, 2);
  all->compound = read_table(call, rule, 3);
  PyObject *const *runs = items(field[0], -1, &run_count);
  for (Py_ssize_t run = 0; run < run_count; run++) {
    PyObject *const *pair = items(runs[run], 2, NULL);
    if (!pair) return;
    const uint32_t *entries = reading(call, pair[0], 4, 0, &count);
    const uint32_t *roles = reading(call, pair[1], 4, count, NULL);
    if (roles) FASTEST(weigh_run)(all, entries, roles, count);
  }
}

KERNEL(weigh_words) {
  Call call = {0};
  if (!takes(nargs, 7)) return NULL;
  Weighing all = {0};
  Py_ssize_t term_count, count, known;
  PyObject *const *terms = items(args[0], -1, &term_count), *const *bm25 = items(args[3], 4, NULL);
  if (!bm25) return NULL;
  all.k1 = (float)PyFloat_AsDouble(bm25[0]), all.surplus = (float)PyFloat_AsDouble(bm25[1]);
  float least = (float)PyFloat_AsDouble(bm25[2]), per_term = (float)PyFloat_AsDouble(bm25[3]);
  const Py_ssize_t *slots = reading(&call, args[1], sizeof *slots, 0, &count);
  const uint32_t *lengths = reading(&call, args[2], 4, 0, &known);
  float *scores = writing(&call, args[4], 4, count, NULL);
  bool *surely = writing(&call, args[5], 1, count, NULL);
  bool *loosely = writing(&call, args[6], 1, count, NULL);
  mark_wanted(&call, &all, slots, count);
  all.lengths = scratch(&call, count, sizeof *all.lengths);
  if (!(all.sums = scratch(&call, count, sizeof *all.sums))) return finish(&call, NULL);
  memset(all.sums, 0, count * sizeof *all.sums);
  for (Py_ssize_t at = 0; at < count; at++) {
    all.lengths[at] = least + per_term * (float)(slots[at] < known ? lengths[slots[at]] : 0);
  }
  uint32_t needed = 0;
  for (Py_ssize_t term = 0; term < term_count; term++) {
    weigh_term(&call, &all, terms[term]);
    needed += all.needed;
  }
  for (Py_ssize_t at = 0; at < count; at++) {
    scores[at] = (float)MIN(all.sums[at].plain, all.sums[at].capped);
    surely[at] = all.sums[at].surely == needed;
    loosely[at] = all.sums[at].loosely == needed;
  }
  return finish_with_none(&call);
}
