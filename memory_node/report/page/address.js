// The view, which lives in the address. Controls change the address, and the page follows that.

const FILTER_NAMES = ['q', 'kind', 'ns', 'robot', 'since', 'until'];
// `at` is the map's centre and zoom. `id` is the episode that is open, and `mark` one that stays marked after it was closed.
const VIEW_NAMES = ['ask', ...FILTER_NAMES, 'images', 'map', 'at', 'id', 'mark'];
const view = Object.fromEntries(VIEW_NAMES.map((name) => [name, '']));

const NOTED_MS = 200;
let notedTimer = null;

function showView(next) {
  clearTimeout(notedTimer);
  notedTimer = null;
  const changed = new Set(VIEW_NAMES.filter((name) => view[name] !== next[name]));
  Object.assign(view, next);
  announce('view', changed);
}

function viewInAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(VIEW_NAMES.map((name) => [name, given.get(name) ?? '']));
}

function writeAddress(next, inPlace) {
  const query = String(new URLSearchParams(Object.entries(next).filter(([, value]) => value)));
  const address = location.href.split('#')[0] + (query && `#${query.replaceAll('%3A', ':').replaceAll('%2C', ',')}`);
  try {
    history[inPlace ? 'replaceState' : 'pushState'](null, '', address);
  } catch {
    // A browser limits how often the address may change. The next change catches up.
  }
}

/** Change the view. With `inPlace`, as for each further letter that is typed, Back skips the old one. */
function go(changes, inPlace = false) {
  const next = { ...view, ...changes };
  if (['map', 'ns', 'robot'].some((name) => view[name] !== next[name])) next.at = ''; // It may be another site.
  if (VIEW_NAMES.every((name) => view[name] === next[name])) return;
  if (notedTimer) writeAddress(view, true);
  writeAddress(next, inPlace);
  showView(next);
}

/** Take a change that the page already shows, as in a drag. The address follows once that pauses. */
function noteInView(changes) {
  Object.assign(view, changes);
  clearTimeout(notedTimer);
  notedTimer = setTimeout(() => writeAddress(view, true), NOTED_MS);
}
