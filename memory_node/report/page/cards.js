// The entries of the lists.

const badge = (text, tone = '') => text && make(`span.badge.stored.line.${tone}`, text);

/** Join facts with dots, each kept from reordering the others. */
function facts(...parts) {
  return parts.filter(Boolean).flatMap((part, at) => [at ? ' · ' : '', stored(part)]);
}

/** How it ended, and the value that it reports, which its text may not say. */
function badges({ outcome, incident, state }) {
  const tone = outcome === 'succeeded' ? 'good' : incident || outcome === 'failed' ? 'bad' : '';
  return [badge(state, 'known'), badge(outcome || (incident && 'incident'), tone)];
}

/** A line that opens an episode. */
function entry(episode, title, beneath, ...trailing) {
  const told = make(
    'span.told',
    stored(clipped(title, 300), '.clamped.title'),
    make('span.faint.clamped', dot(colourOf(episode)), beneath),
  );
  const row = listButton('row', () => choose(episode), told, ...trailing);
  row.dataset.id = episode.id;
  row.classList.toggle('chosen', episode.id === (view.id || view.mark));
  return row;
}

const whose = (episode) => new Set([contents.robots.length > 1 && episode.robot, contents.namespaces.length > 1 && episode.ns]);

function whenOf(episode) {
  if (episode.tracked) return `${isObject(episode) ? 'last seen ' : ''}${timeText(episode.last_seen)}`;
  const { stamp, last_seen: last } = episode;
  if (endOf(episode) > stamp) return spanText(stamp, last);
  return last >= stamp + 1 ? `seen ${spanText(stamp, last)}` : timeText(stamp);
}

/** Say where its dot is, and whose position that is. */
function whereOf({ where: [[how, place]] = [[]] }) {
  return how === 'GPS' ? place : place && `${how.toLowerCase()} ${place}`;
}

const factsOf = (episode, first) =>
  facts(first, ...whose(episode), !episode.tracked && episode.kind, whenOf(episode), whereOf(episode));

/** An image with a thing's box, which is given in fractions of it. */
function boxed(jpeg, box, large = false) {
  if (!jpeg) return null;
  const outline = box?.length ? make('span.box') : null;
  const [left, top, right, bottom] = (box ?? []).map((edge) => 100 * edge);
  if (outline) outline.style.inset = `${top}% ${100 - right}% ${100 - bottom}% ${left}%`;
  return make('span.boxed', image(jpeg, '', large), outline);
}

const boxedFrame = ({ frame, box }, large) => boxed(frame && source.imageOf(frame), box, large);

/** `note` leads its facts. */
function episodeRow(episode, note) {
  const told = [episode, titleOf(episode), factsOf(episode, note)];
  if (!episode.tracked) return entry(...told, badges(episode), episode.image && image(episode.image));
  const mark = isObject(episode) ? episode.state : episode.labels?.[0];
  return entry(...told, badge(mark, mark === 'gone' ? 'bad' : mark === 'moved' ? 'known' : 'good'), boxedFrame(episode));
}

function episodeTile(episode) {
  const label = `${clipped(titleOf(episode), 100)}, ${timeText(episode.stamp)}`;
  const tile = listButton('tile', () => choose(episode), image(episode.image, label));
  tile.dataset.id = episode.id;
  return Object.assign(tile, { title: label });
}

function linkedRow(id, known = episodeOf) {
  return known.has(id) ? episodeRow(known.get(id)) : make('p.row.faint', make('span', stored(id), ` ${source.absence}`));
}

/** A list that is drawn when it is first unfolded. */
function evidence(name, ids) {
  if (!ids.length) return null;
  const list = make('div');
  const details = make('details', make('summary', `${name} (${ids.length})`), list);
  const fill = (known) => paged(list, ids, (id) => linkedRow(id, known), 20);
  details.addEventListener('toggle', () => source.find(ids).then(fill, (error) => say(list, error.message)), { once: true });
  return details;
}

const offsetText = (seconds) => `${seconds < 0 ? '−' : '+'}${Math.abs(seconds).toFixed(1)} s`;

/** A strip of frames for each camera. The episode's own image, of the moment, is marked. */
function frameStrips({ frames = [], image: own }, onPick, tileOf = button) {
  const cameras = [...new Set(frames.map((frame) => frame.camera))];
  // Which of several cameras took that image is not stored.
  const moment = { camera: cameras.length === 1 ? cameras[0] : null, offset: 0, image: own };
  const all = own && frames.length ? [moment, ...frames] : frames;
  return [...new Set(all.map((frame) => frame.camera))].map((camera) => {
    const taken = all.filter((frame) => frame.camera === camera).sort((a, b) => a.offset - b.offset);
    const tiles = taken.map((frame) => tileOf(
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
    entry(episode, titleOf(episode), factsOf(episode), badges(episode), alone),
    episode.reasoning && stored(clipped(episode.reasoning, 400), '.prose'),
    frameStrips(episode, (frame) => choose(episode, frame), listButton),
  );
}

function stateCard({ subject, value, known, blocking, since, previous, history, newest }) {
  const before = previous && (known ? `was ${previous}` : `last reported ${previous}`);
  const when = since !== null && `${known ? 'since' : 'lapsed'} ${timeText(since)}`;
  const shown = badge(value, blocking ? 'bad' : known ? 'known' : '');
  return make(
    'article.card',
    entry(newest, subject, facts(...whose(newest), when, before), shown),
    history.length > 1 && evidence('Latest reports', [...history].reverse()),
  );
}

function insightCard(episode) {
  const attributes = new Map(episode.attributes);
  const chance = attributes.has('p') && `p = ${attributes.get('p')}`;
  const cited = (episode.links ?? []).filter(([type]) => type === 'evidence').map(([, id]) => id);
  return make(
    'article.card',
    entry(episode, titleOf(episode), facts(...whose(episode), timeText(episode.stamp), chance)),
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
    entry(episode, `Fix for ${subject}: ${trigger}`, facts(...whose(episode), record), shown),
    make('ol', steps.map((step) => make('li', stored(step)))),
    [...procedure.corrections, ...limits].map((line) => stored(line, '.faint.prose')),
    evidence('Evidence', procedure.evidence),
    source.approval?.(procedure),
  );
}

/** A row for each robot, or for each namespace where robots have no names. A name filters by it. */
function comparisonTable({ by, rows }) {
  const rate = ({ succeeded, failed }) => (succeeded + failed ? `${Math.round((100 * succeeded) / (succeeded + failed))}%` : '–');
  const columns = ['episodes', 'incidents', 'success', 'succeeded', 'failed', 'canceled']; // A phone shows the first three.
  const line = (row) => {
    const name = button('link', () => go({ [by]: view[by] === row.name ? '' : row.name }), stored(clipped(row.name, 40)));
    Object.assign(name.dataset, { by, name: row.name });
    return make('tr', make('th', name), columns.map((column) => make('td', column === 'success' ? rate(row) : number(row[column]))));
  };
  const heads = [by === 'ns' ? 'namespace' : 'robot', ...columns].map((head) => make('th', head));
  const worstFirst = [...rows].sort((a, b) => b.incidents - a.incidents);
  return make('table', make('thead', make('tr', heads)), make('tbody', worstFirst.map(line)));
}
