/* The search for the rows that are nearest a query. */
#include "vectors.h"

/* A heap with the least `score` on top. Of two that are equal, the higher `id` is the lesser. */
typedef struct {
  float score;
  uint32_t id, part;
} Entry;

INLINE bool lesser(Entry a, Entry b) {
  return a.score < b.score || (a.score == b.score && a.id > b.id);
}

static void sift(Entry *heap, Py_ssize_t size, Py_ssize_t at) {
  Entry moved = heap[at];
  for (Py_ssize_t child; (child = 2 * at + 1) < size; heap[at] = heap[child], at = child) {
    child += child + 1 < size && lesser(heap[child + 1], heap[child]);
    if (!lesser(heap[child], moved)) break;
  }
  heap[at] = moved;
}

static void heapify(Entry *heap, Py_ssize_t size) {
  for (Py_ssize_t at = size / 2; at--;) sift(heap, size, at);
}

static Entry pop(Entry *heap, Py_ssize_t *size) {
  Entry top = heap[0];
  heap[0] = heap[--*size];
  sift(heap, *size, 0);
  return top;
}

typedef struct {
  Query query;
  const uint16_t *owner;
  const uint8_t *allowed;
  Py_ssize_t owned, allowed_count, k, found, changes;
  Entry *best;
  bool sound;
  float floor; /* What a row must reach to be among the best */
  float bounds[AT_ONCE + 2 * LANES];
  uint32_t picked[AT_ONCE + 2 * LANES], rows[AT_ONCE];
} Search;

static bool counts(const Search *search, const Part *part, Py_ssize_t row) {
  if (!search->owner && !search->allowed) return true;
  size_t slot = (uint32_t)part->slots[row];
  if (search->owner && part->number &&
      (slot >= (size_t)search->owned || search->owner[slot] != part->number)) {
    return false;
  }
  return !search->allowed || (slot < (size_t)search->allowed_count && search->allowed[slot]);
}

static void score(Search *search, const Part *part, Py_ssize_t row) {
  float cosine = cosine_of(&search->query, part, row, &search->sound);
  if (!(cosine >= search->floor)) return;
  Entry entry = {cosine, (uint32_t)part->slots[row], 0};
  if (search->found < search->k) {
    search->best[search->found++] = entry;
    if (search->found == search->k) heapify(search->best, search->k);
  } else if (lesser(search->best[0], entry)) {
    search->changes += cosine > search->floor;
    search->best[0] = entry;
    sift(search->best, search->k, 0);
  }
  if (search->found == search->k) search->floor = search->best[0].score;
  else search->changes++;
}

/* Until there is a floor no row can be passed over, so start with the best of several stretches. */
static void seed(Search *search, const Part *part, Py_ssize_t first, float *bound,
                 Py_ssize_t size) {
  Py_ssize_t stretch = size / (2 * search->k);
  for (Py_ssize_t start = 0; stretch >= 4 && start + stretch <= size; start += stretch) {
    Py_ssize_t top = start;
    for (Py_ssize_t at = start; at < start + stretch; at++) top = bound[at] > bound[top] ? at : top;
    Py_ssize_t row = row_at(part, first + top);
    if (bound[top] >= search->floor && counts(search, part, row)) score(search, part, row);
    bound[top] = NAN;
  }
}

INLINE Py_ssize_t reaching(const float *bound, Py_ssize_t size, float floor, uint32_t *picked) {
  Py_ssize_t found = 0;
  for (Py_ssize_t start = 0; start < size; start += LANES) {
    int any = 0;
#pragma GCC unroll 1
    for (int lane = 0; lane < LANES; lane++) any |= bound[start + lane] >= floor;
    for (Py_ssize_t at = start; any && at < MIN(size, start + LANES); at++) {
      picked[found] = (uint32_t)at;
      found += bound[at] >= floor;
    }
  }
  return found;
}
VARIANTS(Py_ssize_t, reaching, (const float *b, Py_ssize_t n, float f, uint32_t *p), (b, n, f, p))

static void scan(Search *search, const Part *part, Py_ssize_t first, Py_ssize_t end, float base) {
  const Query *query = &search->query;
  for (; first < end; first += AT_ONCE) {
    Py_ssize_t size = MIN(AT_ONCE, end - first), block = first / LANES, kept = 0;
    float *bound = search->bounds + first % LANES;
    if (part->signs) {
      Py_ssize_t blocks = (first % LANES + size + LANES - 1) / LANES;
      bound_by_signs(query, part, block, blocks, base, search->bounds);
      if (search->found < search->k) seed(search, part, first, bound, size);
    } else {
      for (Py_ssize_t at = 0; at < size; at++) bound[at] = INFINITY;
    }
    Py_ssize_t picked = FASTEST(reaching)(bound, size, search->floor, search->picked);
    for (Py_ssize_t at = 0; at < picked; at++) {
      Py_ssize_t row = row_at(part, first + search->picked[at]);
      if (!counts(search, part, row)) continue;
      if (kept < AHEAD) prefetch_row(part, row, query->dimension);
      search->picked[kept] = search->picked[at];
      search->rows[kept++] = (uint32_t)row;
    }
    for (Py_ssize_t at = 0; at < kept; at++) {
      if (at + AHEAD < kept && bound[search->picked[at + AHEAD]] >= search->floor) {
        prefetch_row(part, search->rows[at + AHEAD], query->dimension);
      }
      if (bound[search->picked[at]] >= search->floor) score(search, part, search->rows[at]);
    }
  }
}

static float centre_cosine(const Query *query, const Part *part, Py_ssize_t list) {
  const int8_t *centre = part->centres + list * query->dimension;
  prefetch(centre + AHEAD * query->dimension, query->dimension);
  return dot_with(query, centre) * part->centre_scale[list];
}

/* Scan the lists by the cosine of their centres, until the best have long been the same. */
static void scan_lists(Search *search, Part *parts, Py_ssize_t part_count, Entry *lists,
                       double least_rows, double patience) {
  Py_ssize_t left = 0;
  for (uint32_t at = 0; at < part_count; at++) {
    for (uint32_t list = 0; parts[at].order && list < parts[at].lists; list++) {
      lists[left++] = (Entry){-centre_cosine(&search->query, &parts[at], list), list, at};
    }
  }
  heapify(lists, left);
  for (double scanned = 0, enough = least_rows; left && scanned < enough;) {
    Entry list = pop(lists, &left);
    const Part *part = &parts[list.part];
    Py_ssize_t first = list_start(part, list.id), end = list_start(part, list.id + 1);
    Py_ssize_t before = search->changes;
    scan(search, part, first, end, -list.score * part->centre_length[list.id]);
    scanned += end - first;
    if (search->changes != before || search->floor == -INFINITY) {
      enough = MAX(least_rows, patience * scanned + 1);
    }
  }
}

KERNEL(nearest) {
  Call call = {0};
  if (!takes(nargs, 10)) return NULL;
  Search *search = scratch(&call, 1, sizeof *search);
  if (!search) return NULL;
  Py_ssize_t part_count, list_count = 0;
  const float *given = read_query(&call, args[3], &search->query);
  Part *parts = read_parts(&call, args[0], search->query.dimension, &part_count);
  search->owner = args[1] == Py_None ? NULL : reading(&call, args[1], 2, 0, &search->owned);
  search->allowed =
      args[2] == Py_None ? NULL : reading(&call, args[2], 1, 0, &search->allowed_count);
  search->floor = (float)PyFloat_AsDouble(args[4]);
  double least_rows = PyFloat_AsDouble(args[6]), patience = PyFloat_AsDouble(args[7]);
  plan_signs(&call, given, (float)PyFloat_AsDouble(args[5]), &search->query);
  Py_ssize_t *slots = writing(&call, args[8], sizeof *slots, 1, &search->k);
  float *cosines = writing(&call, args[9], 4, search->k, NULL);
  for (Py_ssize_t at = 0; !PyErr_Occurred() && at < part_count; at++) list_count += parts[at].lists;
  search->best = scratch(&call, search->k, sizeof(Entry));
  Entry *lists = scratch(&call, list_count, sizeof(Entry));
  if (!lists) return finish(&call, NULL);
  search->found = search->changes = 0;
  search->sound = true;
  memset(search->bounds, 0, sizeof search->bounds);
  scan_lists(search, parts, part_count, lists, least_rows, patience);
  for (const Part *part = parts; part < parts + part_count; part++) {
    if (part->order) continue;
    float base = part->signs ? centre_cosine(&search->query, part, 0) * part->centre_length[0] : 0;
    scan(search, part, 0, part->rows, base);
  }
  Py_ssize_t found = search->found;
  for (heapify(search->best, found); search->found;) {
    Entry worst = pop(search->best, &search->found);
    slots[search->found] = worst.id;
    cosines[search->found] = MIN(worst.score, 1);
  }
  return finish(&call, PyLong_FromSsize_t(search->sound ? found : -1));
}
