// Joins the controls to the views.

const mapView = new MapView(byId('map'));
const timelineView = new TimelineView(byId('timeline'), (since, until) => {
  byId('since').value = timeText(isDate(since) ? since : since - 0.005);
  byId('until').value = timeText(isDate(until) ? until : until + 0.005);
  update();
});
const learnt = new Map(contents.procedures.map((procedure, rank) => [procedure.id, { ...procedure, rank }]));
const states = contents.states
  .map((state) => ({ ...state, newest: episodeOf.get(state.history.at(-1)) }))
  .filter((state) => state.newest)
  .sort((a, b) => b.blocking - a.blocking || b.known - a.known);

function introduce() {
  const { store, now, simulated, evicted, damaged, left_out: leftOut, scope } = contents;
  document.title = `${store} · Memory report`;
  byId('store').textContent = store;
  const zone = new Intl.DateTimeFormat().resolvedOptions().timeZone;
  byId('about').append(...facts(
    `${number(episodes.length)} ${episodes.length === 1 ? 'episode' : 'episodes'}`,
    episodes.length > 1 && `over ${duration(span[1] - span[0])}`,
    `as of ${timeText(now)}${isDate(now) ? ` ${zone}` : ''}`,
    simulated && 'replayed or simulated time',
  ));
  const notices = [
    scope.namespaces.length && `Only these namespaces were read: ${scope.namespaces.join(', ')}.`,
    scope.since !== null && `It starts at ${timeText(scope.since)}.`,
    scope.until !== null && `It ends at ${timeText(scope.until)}.`,
    leftOut.episodes && `Older episodes left out for size: ${number(leftOut.episodes)}.`,
    leftOut.objects && `Older objects and changes left out for size: ${number(leftOut.objects)}.`,
    leftOut.pictures && `Images left out, for size or as unreadable: ${number(leftOut.pictures)}.`,
    evicted && `Episodes that the store has evicted: ${number(evicted)}.`,
    damaged && `Damaged values in the store: ${number(damaged)}. Run memctl check.`,
  ].filter(Boolean);
  Object.assign(byId('notice'), { textContent: notices.join(' '), hidden: !notices.length });
}

function fillControls() {
  const kinds = [...new Set(everything.map((episode) => episode.kind))].sort();
  for (const kind of kinds) byId('kind').add(new Option(kind, kind));
  for (const ns of namespaces) byId('namespace').add(new Option(ns, ns));
  const counts = contents.maps.map(() => 0);
  for (const episode of everything) for (const [on] of episode.at) counts[on] += 1;
  const busiestFirst = [...counts.keys()].sort((a, b) => counts[b] - counts[a]);
  for (const on of busiestFirst) byId('frame').add(new Option(mapName(contents.maps[on]), on));
  mapView.number = busiestFirst[0];
  byId('frame').parentElement.hidden = !counts.length;
  byId('timeline-panel').hidden = !everything.length;
  if (everything.length) [byId('since').placeholder, byId('until').placeholder] = span.map(timeText);
}

/** A time that cannot be read is marked, and limits nothing. */
function readTime(name, otherwise) {
  const input = byId(name);
  const text = input.value.trim();
  const time = text ? parseTime(text, name === 'until') : otherwise;
  const invalid = Boolean(text) && !(Math.abs(time) < 1e11);
  input.setAttribute('aria-invalid', invalid);
  input.title = invalid ? 'Give a time such as 2026-05-01 14:30, or seconds' : '';
  return invalid ? otherwise : time;
}

function fill(name, items, total, draw, pageSize, whenNone) {
  const counted = items.length === total ? number(total) : `${number(items.length)} of ${number(total)}`;
  byId(name).querySelector('h2 small').textContent = counted;
  paged(byId(name).querySelector('.list'), items, draw, pageSize, total ? 'None passes the filters.' : whenNone);
}

function update() {
  Object.assign(filter, {
    words: folded(byId('words').value).split(/\s+/).filter(Boolean),
    kind: byId('kind').value,
    namespace: byId('namespace').value,
    since: readTime('since', -Infinity),
    until: readTime('until', Infinity),
  });
  const passing = episodes.filter(passes);
  const newestFirst = [...passing].reverse();
  const only = (test) => [newestFirst.filter(test), episodes.filter(test).length];

  const gallery = byId('gallery').getAttribute('aria-pressed') === 'true';
  byId('episodes').querySelector('.list').classList.toggle('gallery', gallery);
  if (gallery) fill('episodes', ...only((e) => e.image), episodeTile, 60, 'There are no images.');
  else fill('episodes', newestFirst, episodes.length, episodeRow, 50, 'Nothing has been remembered.');
  fill('incidents', ...only((e) => e.incident), incidentCard, 10, 'No failures or severe events.');
  const [things, changed] = [objects, changes].map((all) => all.filter(passes));
  fill('objects', things, objects.length, trackedRow, 30, 'No object has been named.');
  fill('changes', changed, changes.length, trackedRow, 30, 'Nothing has appeared, moved or gone.');

  // A current state holds now, whatever span of time is being looked at.
  const current = states.filter(({ newest }) => inNamespace(newest.ns) && hasWords(newest));
  fill('states', current, states.length, stateCard, 30, 'No state has been reported.');
  const asleep = 'None yet. A sleep cycle draws them from what recurs.';
  fill('insights', ...only((e) => e.kind === 'insight'), insightCard, 20, asleep);
  const [found, total] = only((e) => e.kind === 'procedure');
  const procedures = found.map((episode) => ({ rank: learnt.size, ...learnt.get(episode.id), episode }));
  procedures.sort((a, b) => a.rank - b.rank);
  fill('procedures', procedures, total, procedureCard, 20, 'None yet. A sleep cycle learns them from fixed failures.');

  mapView.episodes = timelineView.episodes = [...passing, ...changed, ...things];
  redraw();
}

function redraw() {
  mapView.draw();
  timelineView.draw();
}

document.addEventListener('choose', ({ detail: { episode, frame } }) => {
  mapView.chosen = timelineView.chosen = episode;
  for (const row of document.querySelectorAll('main .row')) {
    row.classList.toggle('chosen', Boolean(episode) && row.dataset.id === episode.id);
  }
  byId('detail').hidden = !episode;
  preview(null);
  if (episode) {
    byId('detail-body').replaceChildren(...detailOf(episode, frame));
    byId('detail-body').scrollTop = 0;
    if (episode.at.length && !spotOn(episode, mapView.number)) {
      byId('frame').value = episode.at[0][0];
      mapView.open(episode.at[0][0]);
    }
  }
  redraw();
});

document.addEventListener('preview', ({ detail: { episode, event } }) => {
  const tip = byId('tip');
  tip.hidden = !episode;
  if (!episode) return;
  tip.replaceChildren(episodeRow(episode));
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4)}px`;
});

byId('filters').oninput = (event) => {
  if (event.target.id === 'namespace') mapView.view = null; // It may be another site.
  update();
};
byId('reset').onclick = () => {
  for (const control of byId('filters').querySelectorAll('input, select')) control.value = '';
  mapView.view = null;
  update();
};
byId('gallery').onclick = ({ target }) => {
  target.setAttribute('aria-pressed', target.getAttribute('aria-pressed') !== 'true');
  update();
};
byId('frame').onchange = ({ target }) => mapView.open(+target.value);
byId('fit').onclick = () => mapView.open(mapView.number);
byId('zoom-in').onclick = () => mapView.zoom(1.6);
byId('zoom-out').onclick = () => mapView.zoom(1 / 1.6);
byId('close').onclick = () => choose(null);
document.onkeydown = (event) => {
  if (event.key === 'Escape') choose(null);
};
new ResizeObserver(() => {
  mapView.resize();
  timelineView.draw();
}).observe(byId('map'));

introduce();
fillControls();
update();
