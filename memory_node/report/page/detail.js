// All that is known of one episode.

const LINK_NAMES = new Map([
  ['caused_by', ['Caused by', 'Led to']],
  ['follows', ['Follows', 'Followed by']],
  ['evidence', ['Evidence', 'Is evidence for']],
  ['part_of', ['Part of', 'Parts']],
]);

function svg(tag, attributes, ...children) {
  const element = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** One sensor around an incident. The dashed line is the moment. */
function traceFigure({ name, unit, points }, [first, last]) {
  const [low, high] = bounds(points.map(([, value]) => value));
  const x = (time) => (100 * (time - first)) / (last - first || 1);
  const y = (value) => (high > low ? 90 - (80 * (value - low)) / (high - low) : 50);
  const range = [...new Set([low, high].map((value) => +value.toPrecision(4)))];
  const line = points.map(([time, value]) => `${x(time)} ${y(value)}`).join('L');
  return make(
    'figure',
    svg(
      'svg', { viewBox: '0 0 100 100', preserveAspectRatio: 'none' },
      svg('path', { class: 'moment', d: `M${x(0)} 0V100` }), svg('path', { d: `M${line}` }),
    ),
    make('figcaption.stored', `${name}: ${range.join(' to ')} ${unit}`),
  );
}

function table(pairs) {
  const given = pairs.filter(([, value]) => value);
  const cells = given.map(([name, value]) => [make('dt.stored', name), make('dd.stored.prose', value)]);
  return given.length ? make('dl', ...cells) : null;
}

function fieldsOf(episode) {
  const { stamp, last_seen: lastSeen, seen_count: count, valid_for: validFor } = episode;
  const isSpan = endOf(episode) > stamp;
  return [
    [isObject(episode) ? 'First seen' : isSpan ? 'Began' : 'When', timeText(stamp)],
    [isSpan && episode.outcome ? 'Ended' : 'Last seen', lastSeen > stamp && timeText(lastSeen)],
    ['Seen', count && `${number(count)} times`],
    ...(episode.where ?? []),
    ['Radius', episode.extent && `${+episode.extent.toPrecision(3)} m`],
    ['Subject', episode.subject],
    ['State', episode.state],
    ['Valid for', validFor !== undefined && duration(validFor)],
    ['Labels', episode.labels?.join(', ')],
    ['Source', episode.source],
    ['Robot', episode.robot],
    ['Namespace', episode.ns],
    ['Importance', episode.importance.toFixed(2) + (episode.pinned ? ', pinned' : '')],
    ['Strength now', episode.strength?.toFixed(2)],
    ['Confidence', episode.confidence.toFixed(2)],
    ['Valence', episode.valence?.toFixed(2)],
    ['Attachments', episode.attachments?.filter((name) => !name.startsWith('frame ')).join(', ')],
    ['Id', episode.id],
  ];
}

const MAX_AROUND = 3;
const MAX_MEANWHILE = 8;
const sequenceOf = ({ id }) => +id.split('-')[1];

/**
 * Return by heading the nearest episodes with words, of the same robot and namespace, each with how
 * far off it is. A goal is before only once it has ended.
 */
function around(episode) {
  if (episode.tracked || episode.kind === 'place') return [];
  const [start, end] = [episode.stamp, endOf(episode)];
  const [before, underWay, during, after] = [[], [], [], []];
  for (const other of episodeOf.values()) {
    const isKin = other.ns === episode.ns && other.robot === episode.robot && other.id !== episode.id;
    if (!isKin || !other.text || other.tracked || other.kind === 'place') continue;
    const [from, to] = [other.stamp, endOf(other)];
    if (from === end && to === start) (sequenceOf(other) < sequenceOf(episode) ? before : after).push(other);
    else if (to <= start) before.push(other);
    else if (from <= start && to > from) underWay.push(other);
    else (from < end ? during : after).push(other);
  }
  const by = (time) => (a, b) => time(a) - time(b) || sequenceOf(a) - sequenceOf(b);
  const byStart = by(({ stamp }) => stamp);
  const noted = (some, note) => some.map((other) => [other, note(other)]);
  const ending = (other) => `${other.outcome ? 'ended' : 'last heard of'} ${duration(endOf(other) - start)} later`;
  return [
    ['Under way at the time', noted(underWay.sort(byStart).slice(-MAX_MEANWHILE), (o) => `began ${duration(start - o.stamp)} before, ${ending(o)}`)],
    ['Before', noted(before.sort(by(endOf)).slice(-MAX_AROUND), (o) => `${endOf(o) > o.stamp ? 'ended ' : ''}${duration(start - endOf(o))} before`)],
    [`${during.length > MAX_MEANWHILE ? 'The last' : 'What happened'} during it`, noted(during.sort(byStart).slice(-MAX_MEANWHILE), (o) => `${duration(o.stamp - start)} into it`)],
    ['After', noted(after.sort(byStart).slice(0, MAX_AROUND), (o) => `${endOf(o) > o.stamp ? 'began ' : ''}${duration(o.stamp - end)} after`)],
  ];
}

/** `beside` are the episodes that share its spot on the map. */
function detailOf(episode, frame, beside) {
  const part = (name, content) => (content ? make('section.part', make('h3', name), content) : null);
  const rows = (items, draw, pageSize = 20) => {
    const list = make('div');
    paged(list, items, draw, pageSize);
    return items.length ? list : null;
  };
  const linked = [...LINK_NAMES].flatMap(([type, names]) =>
    [episode.links, linksTo.get(episode.id)].map((links = [], way) => part(
      way && type === 'part_of' && isObject(episode) ? 'Changes' : names[way],
      rows(links.filter(([of]) => of === type).map(([, id]) => id), linkedRow),
    )));
  const jpeg = frame?.image ?? episode.image;
  const large = make('div');
  const show = (shown) => large.replaceChildren(Object.assign(image(shown, '', true), { className: 'large' }));
  if (jpeg) show(jpeg);
  const times = bounds((episode.traces ?? []).flatMap(({ points }) => points.map(([time]) => time)));
  const routes = contents.maps.flatMap((map) => map.routes);
  const others = beside.length && make('details.beside', make('summary', `${number(beside.length)} more at this spot`), rows(beside, episodeRow, 10));
  return [
    make('p.lead', make('span.faint', dot(colourOf(episode)), factsOf(episode)), badges(episode)),
    stored(titleOf(episode), '.prose.headline'),
    others,
    episode.tracked ? boxedFrame(episode, true) : jpeg && large,
    !jpeg && episode.attachments?.includes('image') && make('p.faint', 'Its image is not in this report.'),
    ...frameStrips(episode, (picked) => show(picked.image)),
    part('Why', stored(episode.reasoning, '.prose')),
    part('Turned down', stored(episode.rejected?.join('\n'), '.prose')),
    part('Route', stored(routes.find(({ action }) => action === episode.id)?.summary, '.prose')),
    part('Sensors', episode.traces && make('div.traces', episode.traces.map((t) => traceFigure(t, times)))),
    ...around(episode).map(([name, some]) => part(name, rows(some, (pair) => episodeRow(...pair)))),
    ...linked,
    part('Record', table(fieldsOf(episode))),
    part('Attributes', table(episode.attributes ?? [])),
    source.forgetting?.(episode),
  ].filter(Boolean);
}
