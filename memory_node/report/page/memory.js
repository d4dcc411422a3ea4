// The contents, how they are worded, and which of them pass the filters.

/** Where the contents come from: file.js or live.js. */
let source;
let contents;
let episodes = []; // Oldest first
let objects = []; // Newest first, as are the changes
let changes = [];
let everything = [];
let span = [Infinity, -Infinity];
let episodeOf = new Map();
let linksTo = new Map();
let maps = new Map();
/** What a server has sent beyond its window, by what it was for. */
const fetched = new Map();

const METRES_PER_DEGREE = (6_371_008.8 * Math.PI) / 180;
const turned = (degrees) => degrees - 360 * Math.round(degrees / 360);

/** GPS is drawn in metres east and north of the first fix that was seen. */
const earth = {
  origin: null,
  per: null,
  toMetres(longitude, latitude) {
    this.origin ??= [longitude, latitude];
    this.per ??= [METRES_PER_DEGREE * Math.max(Math.cos((latitude * Math.PI) / 180), 1e-6), METRES_PER_DEGREE];
    return [turned(longitude - this.origin[0]) * this.per[0], (latitude - this.origin[1]) * this.per[1]];
  },
  toLatitudeAndLongitude(x, y) {
    return [this.origin[1] + y / this.per[1], turned(this.origin[0] + x / this.per[0])];
  },
};

/** Name a reply's maps, and put its points in metres on them. Returns what does so for one more point. */
function adopt(reply) {
  const spot = ([on, x, y]) => {
    const { key } = reply.maps[on];
    return [key, ...(key === 'gps' ? earth.toMetres(x, y) : [x, y])];
  };
  reply.maps.forEach((map, on) => {
    map.key = map.frame === undefined ? 'gps' : `${encodeURIComponent(map.frame)}@${map.map_id}`;
    const flat = (point) => spot([on, ...point]).slice(1);
    for (const track of map.tracks) track.points = track.points.map(([time, ...at]) => [time, ...flat(at)]);
    for (const area of map.areas) Object.assign(area, { centre: flat(area.centre), corners: area.corners?.map(flat) });
  });
  for (const episode of [reply.episodes, reply.objects ?? [], reply.changes ?? []].flat()) {
    episode.last_seen ??= episode.stamp;
    Object.assign(episode, { at: episode.at.map(spot), aim: episode.aim && spot(episode.aim), from: episode.from && spot(episode.from) });
  }
  return spot;
}

function load(given) {
  adopt(given);
  contents = given;
  ({ episodes, objects, changes } = given);
  everything = [...episodes, ...objects, ...changes];
  reindex();
}

/** Find the span of time of the chosen robot and namespace, and return their episodes. */
function measureSpan() {
  const own = everything.filter((episode) => inNamespace(episode.ns) && ofRobot(episode));
  // A place has the time that it was named, which says nothing of when the robot ran.
  const happened = own.filter((episode) => episode.kind !== 'place');
  const tracks = contents.maps.flatMap((map) => map.tracks).filter(isTrackShown);
  const ran = [...recordedSpans().flat(), ...tracks.flatMap(({ points }) => [points[0][0], points.at(-1)[0]])];
  const timed = happened.length || ran.length ? happened : own;
  span = bounds([...timed.flatMap((episode) => [episode.stamp, episode.last_seen]), ...ran]);
  return own;
}

/** When topics were recorded. A file does not know that of one robot or namespace among several. */
const recordedSpans = () => (source.isLive || !(view.ns || view.robot) ? contents.recorded : []);

function reindex() {
  const replies = [...fetched.values()];
  maps = new Map([...replies, contents].flatMap((reply) => reply.maps).map((map) => [map.key, map]));
  episodeOf = new Map(everything.map((episode) => [episode.id, episode]));
  for (const episode of replies.flatMap((reply) => reply.episodes)) {
    episodeOf.set(episode.id, { ...episode, ...episodeOf.get(episode.id) });
  }
  linksTo = new Map();
  for (const episode of episodeOf.values()) {
    for (const [type, id] of episode.links ?? []) {
      if (!linksTo.has(id)) linksTo.set(id, []);
      linksTo.get(id).push([type, episode.id]);
    }
  }
}

const KINDS = ['observation', 'event', 'action', 'state', 'note', 'place', 'insight', 'procedure', 'object', 'change'];
const COLOURS = new Map([
  ['observation', '#7f9cc0'], ['event', '#e08a00'], ['action', '#5561d6'], ['state', '#1f62c4'],
  ['note', '#9356c8'], ['place', '#0e95a8'], ['insight', '#cf4f9b'], ['procedure', '#8a6a2b'],
  ['object', '#3d4a5c'], ['change', '#c2571a'], ['other', '#6b7683'],
  ['succeeded', '#1d9a6c'], ['canceled', '#8c8680'], ['failed or incident', '#cf2e2e'],
]);
const INK = { text: '#1b2430', faint: '#5f6b7a', grid: '#edf0f4', incident: '#cf2e2e', accent: '#1f62c4' };

const kindOf = ({ kind }) => (KINDS.includes(kind) ? kind : 'other');
/** Colour follows how it ended, and otherwise its kind. */
const toneOf = (episode) => (episode.incident || episode.outcome === 'failed' ? 'failed or incident' : episode.outcome || kindOf(episode));
const colourOf = (episode) => COLOURS.get(toneOf(episode));

/** Routine never hides what matters. */
const prominence = (episode) => (episode.incident ? 3 : isObject(episode) ? 2 : episode.kind === 'observation' ? 0 : 1);

/** Return some items with the most prominent last, and otherwise in their order. */
function byProminence(items, episodeIn = (item) => item) {
  const levels = [[], [], [], []];
  for (const item of items) levels[prominence(episodeIn(item))].push(item);
  return [].concat(...levels);
}

const isObject = (episode) => episode.tracked && episode.kind === 'object';
const isGoal = (episode) => episode.kind === 'action' || Boolean(episode.outcome);
/** A goal takes time. Anything else happened at its stamp, however long it was seen afterwards. */
const endOf = (episode) => (isGoal(episode) ? episode.last_seen : episode.stamp);

function spotOn(episode, mapKey) {
  for (const spot of episode.at) if (spot[0] === mapKey) return [spot[1], spot[2]];
  return undefined;
}

function titleOf(episode) {
  const { text, subject, state, outcome, labels, attachments } = episode;
  if (isObject(episode)) return subject;
  const told = text || [subject, state, outcome].filter(Boolean).join(' ');
  const thing = attachments?.includes('image') ? 'Image' : episode.kind;
  return told || (labels ? `${thing}: ${labels.join(', ')}` : thing);
}

const filter = { words: [], since: -Infinity, until: Infinity };
const filterKey = () => JSON.stringify(FILTER_NAMES.map((name) => view[name]));

function readFilter() {
  filter.words = wordTests(view.q);
  filter.since = timeFromAddress(view.since, -Infinity);
  filter.until = timeFromAddress(view.until, Infinity);
}

const inNamespace = (ns) => !view.ns || ns === view.ns;
const ofRobot = (episode) => !view.robot || episode.robot === view.robot;
const isTrackShown = (track) => (!view.ns || track.namespaces.includes(view.ns)) && (!view.robot || track.robot === view.robot);
const inTime = (episode) => episode.last_seen >= filter.since && episode.stamp <= filter.until;
const hasWords = (episode) =>
  (episode.worded && contents.words === view.q) || filter.words.every((test) => test(searched(episode)));
const passes = (episode) =>
  (!view.kind || episode.kind === view.kind) &&
  inNamespace(episode.ns) && ofRobot(episode) && inTime(episode) && hasWords(episode);

/** Any part of the page may ask for an episode to be opened, or previewed at the pointer. */
const choose = (episode, frame) => announce('choose', { episode, frame });
const preview = (episode, event) => announce('preview', { episode, event });
