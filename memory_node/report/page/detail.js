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
  return [
    [isObject(episode) ? 'First seen' : 'When', timeText(stamp)],
    ['Last seen', lastSeen > stamp && timeText(lastSeen)],
    ['Seen', count && `${number(count)} times`],
    ...(episode.where ?? []),
    ['Radius', episode.extent && `${+episode.extent.toPrecision(3)} m`],
    ['Subject', episode.subject],
    ['State', episode.state],
    ['Valid for', validFor !== undefined && duration(validFor)],
    ['Labels', episode.labels?.join(', ')],
    ['Source', episode.source],
    ['Namespace', episode.ns],
    ['Importance', episode.importance.toFixed(2) + (episode.pinned ? ', pinned' : '')],
    ['Strength now', episode.strength?.toFixed(2)],
    ['Confidence', episode.confidence.toFixed(2)],
    ['Valence', episode.valence?.toFixed(2)],
    ['Attachments', episode.attachments?.filter((name) => !name.startsWith('frame ')).join(', ')],
    ['Id', episode.id],
  ];
}

/** Return the nearest episodes with words, before and after one, in its namespace. */
function around(episode) {
  if (episode.tracked) return [[], []];
  const told = episodes.filter((e) => e === episode || (e.text && e.ns === episode.ns));
  const at = told.indexOf(episode);
  return [told.slice(Math.max(0, at - 2), at), told.slice(at + 1, at + 3)];
}

function detailOf(episode, frame) {
  const part = (name, content) => (content ? [make('h3', name), content] : []);
  const rows = (ids) => {
    const list = make('div');
    paged(list, ids, linkedRow, 20);
    return ids.length ? list : null;
  };
  const linked = [...LINK_NAMES].flatMap(([type, names]) =>
    [episode.links, linksTo.get(episode.id)].flatMap((links = [], way) =>
      part(way && type === 'part_of' && isObject(episode) ? 'Changes' : names[way], rows(links.filter(([of]) => of === type).map(([, id]) => id)))));
  const jpeg = frame?.image ?? episode.image;
  const large = make('div');
  const show = (shown) => large.replaceChildren(Object.assign(image(shown), { className: 'large' }));
  if (jpeg) show(jpeg);
  const times = bounds((episode.traces ?? []).flatMap(({ points }) => points.map(([time]) => time)));
  const routes = contents.maps.flatMap((map) => map.routes);
  const [before, after] = around(episode).map((some) => rows(some.map(({ id }) => id)));
  return [
    make('p.faint', dot(colourOf(episode.kind)), stored(episode.kind), episode.outcome && ` · ${episode.outcome}`),
    stored(titleOf(episode), '.prose.headline'),
    episode.tracked ? boxedFrame(episode) : large,
    !jpeg && episode.attachments?.includes('image') && make('p.faint', 'Its image is not in this report.'),
    ...frameStrips(episode, (picked) => show(picked.image)),
    ...part('Why', stored(episode.reasoning, '.prose')),
    ...part('Turned down', stored(episode.rejected?.join('\n'), '.prose')),
    ...part('Route', stored(routes.find(({ action }) => action === episode.id)?.summary, '.prose')),
    ...part('Sensors', episode.traces && make('div.traces', episode.traces.map((t) => traceFigure(t, times)))),
    ...linked,
    ...part('Record', table(fieldsOf(episode))),
    ...part('Attributes', table(episode.attributes ?? [])),
    ...part('Just before', before),
    ...part('Just after', after),
  ].filter(Boolean);
}
