// The entries of the lists.

const namespaces = [...new Set(everything.map((episode) => episode.ns))].sort();
const stored = (text, classes = '') => text && make(`span.stored${classes}`, text);
const badge = (text, tone = '') => text && make(`span.badge.stored.line.${tone}`, text);

/** Join facts with dots, each kept from reordering the others. */
function facts(...parts) {
  return parts.filter(Boolean).flatMap((part, at) => [at ? ' · ' : '', stored(part)]);
}

function outcomeBadge({ outcome, incident }) {
  const tone = outcome === 'succeeded' ? 'good' : incident ? 'bad' : '';
  return badge(outcome || (incident && 'incident'), tone);
}

/** A line that opens an episode. */
function entry(episode, title, beneath, ...trailing) {
  const told = make(
    'span.told',
    stored(clipped(title, 300), '.line.title'),
    make('span.faint.line', dot(colourOf(episode.kind)), beneath),
  );
  const row = button('row', () => choose(episode), told, ...trailing);
  row.dataset.id = episode.id;
  return row;
}

const nsOf = (episode) => namespaces.length > 1 && episode.ns;
const factsOf = (episode) =>
  facts(episode.kind, timeText(episode.stamp), nsOf(episode), episode.where?.[0][1]);

/** An object's best frame, with its box. */
function boxedFrame({ frame, box }) {
  const jpeg = episodeOf.get(frame)?.image;
  if (!jpeg) return null;
  const [left, top, right, bottom] = box.map((edge) => 100 * edge);
  const outline = box.length ? make('span.box') : null;
  if (outline) outline.style.inset = `${top}% ${100 - right}% ${100 - bottom}% ${left}%`;
  return make('span.boxed', image(jpeg), outline);
}

function trackedRow(episode) {
  const [how, place] = episode.where[0] ?? [];
  const when = `${isObject(episode) ? 'last seen ' : ''}${timeText(episode.last_seen)}`;
  const told = facts(place && `${how.toLowerCase()} ${place}`, when, nsOf(episode));
  const mark = isObject(episode) ? episode.state : episode.labels?.[0];
  const shown = badge(mark, mark === 'gone' ? 'bad' : mark === 'moved' ? 'known' : 'good');
  return entry(episode, titleOf(episode), told, shown, boxedFrame(episode));
}

function episodeRow(episode) {
  if (episode.tracked) return trackedRow(episode);
  const thumbnail = episode.image && image(episode.image);
  return entry(episode, titleOf(episode), factsOf(episode), outcomeBadge(episode), thumbnail);
}

function episodeTile(episode) {
  const label = `${clipped(titleOf(episode), 100)}, ${timeText(episode.stamp)}`;
  const tile = button('tile', () => choose(episode), image(episode.image, label));
  return Object.assign(tile, { title: label });
}

function linkedRow(id) {
  if (episodeOf.has(id)) return episodeRow(episodeOf.get(id));
  return make('p.row.faint', stored(id), ' was evicted, forgotten or left out of this report');
}

/** A list that is drawn when it is first unfolded. */
function evidence(name, ids) {
  if (!ids.length) return null;
  const list = make('div');
  const details = make('details', make('summary', `${name} (${ids.length})`), list);
  details.addEventListener('toggle', () => paged(list, ids, linkedRow, 20), { once: true });
  return details;
}

const offsetText = (seconds) => `${seconds < 0 ? '−' : '+'}${Math.abs(seconds).toFixed(1)} s`;

/** A strip of frames for each camera. The episode's own image, of the moment, is marked. */
function frameStrips({ frames = [], image: own }, onPick) {
  const cameras = [...new Set(frames.map((frame) => frame.camera))];
  // Which of several cameras took that image is not stored.
  const moment = { camera: cameras.length === 1 ? cameras[0] : null, offset: 0, image: own };
  const all = own && frames.length ? [moment, ...frames] : frames;
  return [...new Set(all.map((frame) => frame.camera))].map((camera) => {
    const taken = all.filter((frame) => frame.camera === camera).sort((a, b) => a.offset - b.offset);
    const tiles = taken.map((frame) => button(
      frame === moment ? 'tile.moment' : 'tile',
      () => onPick(frame),
      image(frame.image),
      make('small', frame === moment ? 'moment' : offsetText(frame.offset)),
    ));
    return make('div', cameras.length > 1 && stored(camera, '.faint.line'), make('div.frames', tiles));
  });
}

function incidentCard(episode) {
  const alone = !episode.frames && episode.image && image(episode.image);
  return make(
    'article.card',
    entry(episode, titleOf(episode), factsOf(episode), outcomeBadge(episode), alone),
    episode.reasoning && stored(clipped(episode.reasoning, 400), '.prose'),
    frameStrips(episode, (frame) => choose(episode, frame)),
  );
}

function stateCard({ subject, value, known, blocking, since, previous, history, newest }) {
  const before = previous && (known ? `was ${previous}` : `last reported ${previous}`);
  const when = `${known ? 'since' : 'lapsed'} ${timeText(since)}`;
  const shown = badge(value, blocking ? 'bad' : known ? 'known' : '');
  return make(
    'article.card',
    entry(newest, subject, facts(when, before, nsOf(newest)), shown),
    history.length > 1 && evidence('Latest reports', [...history].reverse()),
  );
}

function insightCard(episode) {
  const attributes = new Map(episode.attributes);
  const chance = attributes.has('p') && `p = ${attributes.get('p')}`;
  const cited = (episode.links ?? []).filter(([type]) => type === 'evidence').map(([, id]) => id);
  return make(
    'article.card',
    entry(episode, titleOf(episode), facts(timeText(episode.stamp), chance, nsOf(episode))),
    evidence('Evidence', cited),
  );
}

function procedureCard(procedure) {
  const { episode, subject, trigger, steps, successes, failures, level } = procedure;
  if (!steps) return insightCard(episode); // A caller's own, of which nothing was learnt
  const record = `worked ${successes} of ${successes + failures} times`;
  const limits = Object.entries(procedure.bounds).map(([name, bound]) => `Bound: ${name} = ${bound}`);
  const shown = badge(level, ['approved', 'automatic'].includes(level) ? 'good' : '');
  return make(
    'article.card',
    entry(episode, `Fix for ${subject}: ${trigger}`, facts(record, nsOf(episode)), shown),
    make('ol', steps.map((step) => make('li', stored(step)))),
    [...procedure.corrections, ...limits].map((line) => stored(line, '.faint.prose')),
    evidence('Evidence', procedure.evidence),
  );
}
