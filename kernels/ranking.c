/* Picking the best few, and what ranking and strength read from the columns.
 *
 * The formulas are those of retention.py and of matching, ranking and strength in index/, which
 * explain them. test/index/test_kernels.py holds the two to each other.
 */
#include "kernels.h"

#define DAY 86400.0
#define BLOCK 64

typedef struct {
  double first, second;
  int64_t third;
  Py_ssize_t position;
} Ranked;

INLINE bool ahead(const Ranked *a, const Ranked *b) {
  if (a->first != b->first) return a->first > b->first;
  if (a->second != b->second) return a->second > b->second;
  return a->third != b->third ? a->third > b->third : a->position > b->position;
}

/* Keep the `k` that are furthest ahead, in a heap with the last of them on top. */
static void offer(Ranked *heap, Py_ssize_t *size, Py_ssize_t k, Ranked one) {
  Py_ssize_t at = 0;
  if (*size < k) {
    for (at = (*size)++; at && ahead(&heap[(at - 1) / 2], &one); at = (at - 1) / 2) {
      heap[at] = heap[(at - 1) / 2];
    }
  } else if (ahead(&one, heap)) {
    for (Py_ssize_t child; (child = 2 * at + 1) < k; heap[at] = heap[child], at = child) {
      child += child + 1 < k && ahead(&heap[child], &heap[child + 1]);
      if (!ahead(&one, &heap[child])) break;
    }
  } else {
    return;
  }
  heap[at] = one;
}

static int compare(const void *a, const void *b) { return ahead(a, b) ? -1 : ahead(b, a); }

KERNEL(highest) {
  Call call = {0};
  if (!takes(nargs, 2)) return NULL;
  Py_ssize_t count, k, size = 0;
  bool wide;
  const void *scores = floats(&call, args[0], 0, &count, &wide);
  Py_ssize_t *out = writing(&call, args[1], sizeof *out, 1, &k);
  Ranked *heap = scratch(&call, k, sizeof *heap);
  if (!heap) return finish(&call, NULL);
  for (Py_ssize_t at = 0; at < count; at++) {
    double score = wide ? ((const double *)scores)[at] : ((const float *)scores)[at];
    if (size == k && !(score > heap->first)) continue;
    offer(heap, &size, k, (Ranked){isnan(score) ? -INFINITY : score, 0, -at, at});
  }
  qsort(heap, size, sizeof *heap, compare);
  for (Py_ssize_t at = 0; at < size; at++) out[at] = heap[at].position;
  return finish_with_none(&call);
}

KERNEL(first_in_time) {
  Call call = {0};
  if (!takes(nargs, 6)) return NULL;
  Py_ssize_t count, rows, k, size = 0;
  const Py_ssize_t *slots = reading(&call, args[0], sizeof *slots, 0, &count);
  long sign = PyLong_AsLong(args[1]);
  const double *first = reading(&call, args[2], 8, 0, &rows);
  const double *second = reading(&call, args[3], 8, rows, NULL);
  const int64_t *third = reading(&call, args[4], 8, rows, NULL);
  Py_ssize_t *out = writing(&call, args[5], sizeof *out, 0, &k);
  Ranked *heap = scratch(&call, k, sizeof *heap);
  if (!within(slots, count, rows)) return finish(&call, NULL);
  for (Py_ssize_t step = 0; k && step < count; step++) {
    Py_ssize_t at = sign > 0 ? count - 1 - step : step; /* Slots mostly rise with time. */
    Py_ssize_t slot = slots[at];
    if (size == k && sign * first[slot] < heap->first) continue;
    offer(heap, &size, k,
          (Ranked){sign * first[slot], sign * second[slot], sign * third[slot], at});
  }
  qsort(heap, size, sizeof *heap, compare);
  for (Py_ssize_t at = 0; at < size; at++) out[at] = heap[at].position;
  return finish_with_none(&call);
}

INLINE float support(float relevance) { return 0.25f * (1 - 0.3f / MAX(relevance, 0.3f)); }

KERNEL(join_signals) {
  Call call = {0};
  if (!takes(nargs, 4)) return NULL;
  Py_ssize_t count;
  const float *ours = reading(&call, args[0], 4, 0, &count);
  const bool *judged = reading(&call, args[1], 1, count, NULL);
  const float *theirs = reading(&call, args[2], 4, count, NULL);
  float *out = writing(&call, args[3], 4, 2 * count, NULL);
  for (Py_ssize_t at = 0; out && at < count; at++) {
    bool leads = judged[at] && ours[at] >= theirs[at];
    out[at] = leads ? 1 : support(ours[at]);
    out[count + at] = leads ? support(theirs[at]) : 1;
  }
  return finish_with_none(&call);
}

/* A slot and the two on each side of it, in the order of `stamp` and then of slot. */
typedef struct {
  double stamp[5];
  Py_ssize_t slot[5];
} Window;

INLINE bool precedes(double stamp, Py_ssize_t slot, const Window *window, int at) {
  return stamp < window->stamp[at] || (stamp == window->stamp[at] && slot < window->slot[at]);
}

static void narrow(Window *window, double stamp, Py_ssize_t slot) {
  if (precedes(stamp, slot, window, 0) || !precedes(stamp, slot, window, 4)) return;
  for (int at = 0; at < 5; at++) {
    if (window->slot[at] == slot) return;
  }
  bool before = precedes(stamp, slot, window, 2);
  int near = before ? 1 : 3, far = before ? 0 : 4, at = far;
  if (precedes(stamp, slot, window, near) != before) {
    window->stamp[far] = window->stamp[near], window->slot[far] = window->slot[near];
    at = near;
  }
  window->stamp[at] = stamp, window->slot[at] = slot;
}

INLINE int narrow_by_block(Window *window, const double *stamps, const bool *alive,
                           const bool *says, Py_ssize_t first, Py_ssize_t end) {
  int64_t any = 0;
  const double low = window->stamp[0], high = window->stamp[4];
  for (Py_ssize_t slot = first; slot < end; slot++) {
    any |= (stamps[slot] >= low) & (stamps[slot] <= high);
  }
  for (Py_ssize_t slot = first; any && slot < end; slot++) {
    if (alive[slot] && says[slot]) narrow(window, stamps[slot], slot);
  }
  return 0;
}
VARIANTS(int, narrow_by_block,
         (Window * w, const double *t, const bool *a, const bool *s, Py_ssize_t f, Py_ssize_t e),
         (w, t, a, s, f, e))

KERNEL(around_in_time) {
  Call call = {0};
  if (!takes(nargs, 7)) return NULL;
  Py_ssize_t count, rows, blocks;
  const Py_ssize_t *slots = reading(&call, args[0], sizeof *slots, 0, &count);
  const double *stamps = reading(&call, args[1], 8, 0, &rows);
  const bool *alive = reading(&call, args[2], 1, rows, NULL);
  const bool *says = reading(&call, args[3], 1, rows, NULL);
  const double *lows = reading(&call, args[4], 8, (rows + BLOCK - 1) / BLOCK, &blocks);
  const double *highs = reading(&call, args[5], 8, blocks, NULL);
  Py_ssize_t *out = writing(&call, args[6], sizeof *out, 4 * count, NULL);
  Window *windows = scratch(&call, count, sizeof *windows);
  if (!within(slots, count, rows)) return finish(&call, NULL);
  /* The slots beside one are mostly near it in time too, and then rule out most blocks. */
  for (Py_ssize_t at = 0; at < count; at++) {
    Py_ssize_t own = slots[at];
    windows[at] =
        (Window){{-INFINITY, -INFINITY, stamps[own], INFINITY, INFINITY}, {-1, -1, own, -1, -1}};
    FASTEST(narrow_by_block)(&windows[at], stamps, alive, says, MAX(0, own - 8),
                             MIN(rows, own + 8));
  }
  for (Py_ssize_t first = 0, block = 0; first < rows; first += BLOCK, block++) {
    for (Window *window = windows; window < windows + count; window++) {
      if ((highs[block] >= window->stamp[0]) & (lows[block] <= window->stamp[4])) {
        FASTEST(narrow_by_block)(window, stamps, alive, says, first, MIN(rows, first + BLOCK));
      }
    }
  }
  for (Py_ssize_t at = 0; at < count; at++) {
    bool is_text = alive[slots[at]] && says[slots[at]];
    for (int side = 0; side < 4; side++) *out++ = is_text ? windows[at].slot[side + side / 2] : -1;
  }
  return finish_with_none(&call);
}

KERNEL(activations) {
  Call call = {0};
  if (!takes(nargs, 8)) return NULL;
  Py_ssize_t count, rows, used;
  const Py_ssize_t *slots = reading(&call, args[0], sizeof *slots, 0, &count);
  double now = PyFloat_AsDouble(args[1]), weight = PyFloat_AsDouble(args[2]);
  const double *stamps = reading(&call, args[3], 8, 0, &rows);
  const double *last_seen = reading(&call, args[4], 8, rows, NULL);
  const uint32_t *recalls = reading(&call, args[5], 4, 0, &used);
  const double *newest = reading(&call, args[6], 8, 2 * used, NULL);
  double *out = writing(&call, args[7], 8, count, NULL);
  if (!within(slots, count, MIN(rows, used))) return finish(&call, NULL);
  for (Py_ssize_t at = 0; at < count; at++) {
    Py_ssize_t slot = slots[at];
    double seen = now - last_seen[slot], sum = 1 / sqrt(MAX(seen, 60));
    if (recalls[slot]) {
      double last = now - newest[2 * slot];
      double before = recalls[slot] > 1 ? now - newest[2 * slot + 1] : 1e12;
      double youngest = MIN(seen, MIN(last, before));
      double near = MAX(60, MAX(MIN(seen, last), MIN(MAX(seen, last), before)));
      double far = MAX(now - stamps[slot], near * (1 + 1e-6));
      sum = 1 / sqrt(MAX(youngest, 60)) + 1 / sqrt(near);
      sum += (recalls[slot] - 1) * 2 / (sqrt(far) + sqrt(near));
    }
    out[at] = weight / (1 + exp(-2) / sqrt(sum));
  }
  return finish_with_none(&call);
}

KERNEL(strengths) {
  Call call = {0};
  if (!takes(nargs, 10)) return NULL;
  Py_ssize_t count, rows, used, buckets, kinds;
  const Py_ssize_t *slots = reading(&call, args[0], sizeof *slots, 0, &count);
  double now = PyFloat_AsDouble(args[1]), lasting = PyFloat_AsDouble(args[2]);
  long failure = PyLong_AsLong(args[3]);
  PyObject *const *column = items(args[4], 7, NULL), *const *use = items(args[5], 4, NULL);
  if (!use) return NULL;
  const int32_t *outcomes = reading(&call, column[0], 4, 0, &rows);
  const int32_t *kind = reading(&call, column[1], 4, rows, NULL);
  const float *importances = reading(&call, column[2], 4, rows, NULL);
  const uint32_t *seen_count = reading(&call, column[3], 4, rows, NULL);
  const double *last_seen = reading(&call, column[4], 8, rows, NULL);
  const bool *pinned = reading(&call, column[5], 1, rows, NULL);
  const uint32_t *gists = reading(&call, column[6], 4, rows, NULL);
  const float *practice = reading(&call, use[0], 4, 0, &used);
  const double *newest = reading(&call, use[1], 8, 2 * used, NULL);
  const uint32_t *helped = reading(&call, use[2], 4, used, NULL);
  const uint32_t *misled = reading(&call, use[3], 4, used, NULL);
  const uint32_t *alike = reading(&call, args[6], 4, 1, &buckets);
  const double *by_kind = reading(&call, args[7], 8, 2, &kinds);
  Py_ssize_t fixed = 0;
  const bool *fixes = args[8] == Py_None ? NULL : reading(&call, args[8], 1, 0, &fixed);
  double *out = writing(&call, args[9], 8, count, NULL);
  if (!within(slots, count, MIN(rows, used))) return finish(&call, NULL);
  for (Py_ssize_t at = 0; at < count; at++) {
    Py_ssize_t slot = slots[at], code = MAX(0, MIN(kind[slot], kinds / 2 - 1));
    bool failed = outcomes[slot] == failure || (slot < fixed && fixes[slot]);
    double importance = MAX(importances[slot], failed * 0.8);
    bool severe = importance >= 0.8 - 1e-6;
    double rarity = 3.0 / MAX(alike[gists[slot] % (uint32_t)buckets], 3);
    double stability = by_kind[code] * lasting * exp2(4 * importance - 2) * (1 + 2 * severe) *
                       (1 + 2 * rarity) * (1 + practice[slot] + log2(seen_count[slot]));
    double quick = exp(-MAX(now - MAX(last_seen[slot], newest[2 * slot]), 0) / stability);
    double days = MAX((now - last_seen[slot]) / DAY, 0);
    double slow = 0.08 * (exp(-0.005 * days) - exp(-0.15 * days)) / (0.15 - 0.005);
    double worth = importance * by_kind[kinds / 2 + code] * MAX(severe, 0.6 + 0.4 * rarity);
    if (helped[slot] != misled[slot]) {
      worth *= 1 + 0.5 * tanh(((double)helped[slot] - misled[slot]) / 2);
    }
    double strength = MIN(worth, 1) * (quick + (1 - quick) * slow * importance);
    out[at] = MAX(strength, pinned[slot]);
  }
  return finish_with_none(&call);
}

/* Return the first block of slots from `start` on that has one of some gists, or `rows`. */
INLINE Py_ssize_t next_with(const uint32_t *gists, Py_ssize_t start, Py_ssize_t rows,
                            const uint32_t *sought, Py_ssize_t count) {
  for (; start + BLOCK <= rows; start += BLOCK) {
    uint32_t least[BLOCK], found = 1;
    for (int at = 0; at < BLOCK; at++) least[at] = UINT32_MAX;
    for (Py_ssize_t one = 0; one < count; one++) {
      for (int at = 0; at < BLOCK; at++)
        least[at] = MIN(least[at], gists[start + at] ^ sought[one]);
    }
    for (int at = 0; at < BLOCK; at++) found = MIN(found, least[at]);
    if (!found) break;
  }
  return start;
}
VARIANTS(Py_ssize_t, next_with,
         (const uint32_t *g, Py_ssize_t s, Py_ssize_t r, const uint32_t *o, Py_ssize_t n),
         (g, s, r, o, n))

KERNEL(repeats) {
  Call call = {0};
  if (!takes(nargs, 4)) return NULL;
  Py_ssize_t count, rows, buckets, asked = 0;
  const Py_ssize_t *slots = reading(&call, args[0], sizeof *slots, 0, &count);
  PyObject *const *column = items(args[1], 8, NULL);
  if (!column) return finish(&call, NULL);
  const uint32_t *gists = reading(&call, column[0], 4, 0, &rows);
  const bool *alive = reading(&call, column[1], 1, rows, NULL);
  const bool *says = reading(&call, column[2], 1, rows, NULL);
  const int32_t *frames = reading(&call, column[3], 4, rows, NULL);
  const double *x = reading(&call, column[4], 8, rows, NULL);
  const double *y = reading(&call, column[5], 8, rows, NULL);
  const float *z = reading(&call, column[6], 4, rows, NULL);
  const double *latitude = reading(&call, column[7], 8, rows, NULL);
  const uint32_t *alike = reading(&call, args[2], 4, 1, &buckets);
  Py_ssize_t *out = writing(&call, args[3], sizeof *out, count, NULL);
  uint32_t *sought = scratch(&call, count, 4);
  Py_ssize_t *askers = scratch(&call, count, sizeof *askers);
  if (!within(slots, count, rows)) return finish(&call, NULL);
  bool all_counted = true;
  for (Py_ssize_t at = 0; at < count; at++) {
    Py_ssize_t own = slots[at];
    out[at] = 0;
    if (!says[own] || alike[gists[own] % (uint32_t)buckets] < 2) continue;
    if (!frames[own] && !isnan(latitude[own])) out[at] = -1, all_counted = false;
    else sought[asked] = gists[own], askers[asked++] = at;
  }
  for (Py_ssize_t start = 0; asked && start < rows; start += BLOCK) {
    start = FASTEST(next_with)(gists, start, rows, sought, asked);
    Py_ssize_t end = MIN(rows, start + BLOCK);
    for (Py_ssize_t one = 0; one < asked; one++) {
      Py_ssize_t own = slots[askers[one]];
      uint32_t any = 0;
      for (Py_ssize_t slot = start; slot < end; slot++) any |= gists[slot] == sought[one];
      for (Py_ssize_t slot = start; any && slot < end; slot++) {
        if (gists[slot] != sought[one] || slot == own || !alive[slot]) continue;
        double east = x[own] - x[slot], north = y[own] - y[slot];
        float up = z[own] - z[slot];
        bool near = frames[own] == frames[slot] && east * east + north * north + up * up <= 4;
        out[askers[one]] += !frames[own] || near;
      }
    }
  }
  return finish(&call, PyBool_FromLong(all_counted));
}
