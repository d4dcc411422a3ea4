// The contents, how they are worded, and which of them pass the filters.

const contents = JSON.parse(byId('contents').textContent);
const episodes = contents.episodes; // Oldest first
const { objects, changes } = contents; // Newest first
const everything = [...episodes, ...objects, ...changes];
const episodeOf = new Map(everything.map((episode) => [episode.id, episode]));
const linksTo = new Map();
for (const episode of everything) {
  episode.last_seen ??= episode.stamp;
  for (const [type, id] of episode.links ?? []) {
    if (!linksTo.has(id)) linksTo.set(id, []);
    linksTo.get(id).push([type, episode.id]);
  }
}
const span = bounds(everything.flatMap((episode) => [episode.stamp, episode.last_seen]));

const COLOURS = new Map([
  ['observation', '#7f9cc0'], ['event', '#e08a00'], ['action', '#1d9a6c'], ['state', '#1f62c4'],
  ['note', '#9356c8'], ['place', '#0e95a8'], ['insight', '#cf4f9b'], ['procedure', '#8a6a2b'],
  ['object', '#3d4a5c'], ['change', '#c2571a'],
]);
const INK = { text: '#1b2430', faint: '#5f6b7a', grid: '#edf0f4', incident: '#cf2e2e' };
const colourOf = (kind) => COLOURS.get(kind) ?? '#6b7683';

/** Routine is drawn first, so that it never hides what matters. */
const prominence = (episode) => (episode.incident ? 2 : episode.kind === 'observation' ? 0 : 1);

const isObject = (episode) => episode.tracked && episode.kind === 'object';

function titleOf(episode) {
  const { text, subject, state, outcome, labels, attachments } = episode;
  if (isObject(episode)) return subject;
  const told = text || [subject, state, outcome].filter(Boolean).join(' ');
  const thing = attachments?.includes('image') ? 'Image' : episode.kind;
  return told || (labels ? `${thing}: ${labels.join(', ')}` : thing);
}

// A simulator's clock starts near zero, and is shown in seconds.
const isDate = (stamp) => stamp >= 1e8;

function timeText(stamp) {
  if (!isDate(stamp)) return `${+stamp.toFixed(2)} s`;
  const local = stamp * 1000 - new Date(stamp * 1000).getTimezoneOffset() * 60_000;
  return new Date(local).toISOString().slice(0, 19).replace('T', ' ');
}

/** Read what `timeText` writes. As an `end`, '2026-05-01' lasts until that day is over. */
function parseTime(text, end) {
  const seconds = /^(-?\d+(?:\.\d+)?) ?s?$/.exec(text);
  if (seconds) return +seconds[1];
  const parts = /^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d)(:\d\d)?)?$/.exec(text);
  if (!parts) return NaN;
  const [, day, minute = end ? '23:59' : '00:00', second = end ? ':59' : ':00'] = parts;
  return new Date(`${day}T${minute}${second}`) / 1000 + (end ? 0.999999 : 0);
}

function duration(seconds) {
  const units = [[172_800, 86_400, 'days'], [7200, 3600, 'h'], [120, 60, 'min'], [0, 1, 's']];
  const [, unit, name] = units.find(([least]) => Math.abs(seconds) >= least);
  return `${Math.round(Math.abs(seconds) / unit)} ${name}`;
}

/** Search ignores letter case and the accents of Latin letters. */
const folded = (text) => text.normalize('NFKD').replace(/[\u0300-\u036f]/g, '').toLowerCase();

function searched(episode) {
  const { id, kind, text, reasoning, subject, state, outcome, source } = episode;
  const lists = [episode.labels, episode.rejected, episode.attributes?.map(([, value]) => value)];
  const all = [id, kind, text, reasoning, subject, state, outcome, source, ...lists.flat()];
  return (episode.searched ??= folded(all.join('\n')));
}

const filter = { words: [], kind: '', namespace: '', since: -Infinity, until: Infinity };

const inNamespace = (ns) => !filter.namespace || ns === filter.namespace;
const inTime = (episode) => episode.last_seen >= filter.since && episode.stamp <= filter.until;
const hasWords = (episode) => filter.words.every((word) => searched(episode).includes(word));
const passes = (episode) =>
  (!filter.kind || episode.kind === filter.kind) &&
  inNamespace(episode.ns) && inTime(episode) && hasWords(episode);

/** Any part of the page may ask for an episode to be opened, or previewed at the pointer. */
const announce = (name, detail) => document.dispatchEvent(new CustomEvent(name, { detail }));
const choose = (episode, frame) => announce('choose', { episode, frame });
const preview = (episode, event) => announce('preview', { episode, event });
