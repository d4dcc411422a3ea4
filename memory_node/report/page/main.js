// Joins the controls to the address, and the address to the views.

const mapView = new MapView(byId('map'));
const timelineView = new TimelineView(byId('timeline'), (since, until) => {
  const [from, to] = isDate(since) ? [Math.floor(since), Math.floor(until) + 0.999] : [since, until];
  typingIn = null;
  go({ since: timeInAddress(from), until: timeInAddress(to) });
});
const CONTROLS = { q: byId('words'), kind: byId('kind'), ns: byId('namespace'), robot: byId('robot'), since: byId('since'), until: byId('until') };
const timeProblems = { since: '', until: '' };
let typingIn = null; // The control whose last change is the newest entry of the history
let opener = null; // What had the focus before the detail took it
let pickedFrame = null;

/** Offer some values, and also the one in the address, so that what is shown is what is applied. */
function offer(select, pairs, value) {
  const all = value && !pairs.some(([, one]) => one === value) ? [...pairs, [`${value} (not here)`, value]] : pairs;
  if (select.dataset.offered !== JSON.stringify(all)) select.replaceChildren(...all.map((pair) => new Option(...pair)));
  select.dataset.offered = JSON.stringify(all);
  select.value = value;
}

function showChoices() {
  for (const [name, noun] of [['kind', 'kinds'], ['ns', 'namespaces'], ['robot', 'robots']]) {
    offer(CONTROLS[name], [[`All ${noun}`, ''], ...contents[noun].map((one) => [one, one])], view[name]);
    if (name !== 'kind') CONTROLS[name].hidden = contents[noun].length < 2 && !view[name];
  }
  if (hasSpan()) [CONTROLS.since.placeholder, CONTROLS.until.placeholder] = span.map(timeText);
}

/** Write the view into the fields, but not into the one that is being typed in. */
function showTyped(names) {
  for (const name of names.filter((one) => CONTROLS[one] !== typingIn)) {
    const isTime = name !== 'q';
    CONTROLS[name].value = !isTime ? view.q : Number.isFinite(filter[name]) ? timeText(filter[name]) : '';
    if (isTime) timeProblems[name] = view[name] && !CONTROLS[name].value ? `“${clipped(view[name], 40)}” in the address is not a time.` : '';
  }
  showTimeProblems();
}

function showTimeProblems() {
  for (const [name, problem] of Object.entries(timeProblems)) CONTROLS[name].setAttribute('aria-invalid', Boolean(problem));
  say(byId('time-problem'), sentences(
    timeProblems.since && `From is not applied: ${timeProblems.since}`,
    timeProblems.until && `To is not applied: ${timeProblems.until}`,
    filter.since > filter.until && 'From is later than To.',
  ));
}

/** Show the map that was asked for, or else the busiest that has the chosen episode or the answer. */
function showMap() {
  const counts = new Map([...maps.keys()].map((key) => [key, 0]));
  for (const episode of maps.size > 1 ? everything : []) {
    if (inNamespace(episode.ns) && ofRobot(episode)) for (const [on] of episode.at) counts.set(on, counts.get(on) + 1);
  }
  const keys = [...counts.keys()].sort((a, b) => counts.get(b) - counts.get(a));
  const wanted = [mapView.chosen, ...(fetched.get('answer')?.episodes ?? [])].find((episode) => episode?.at.length);
  const key = maps.has(view.map) ? view.map : (keys.find((one) => !wanted || spotOn(wanted, one)) ?? keys[0] ?? '');
  if (key !== mapView.key) Object.assign(mapView, { key, at: '' });
  offer(byId('frame'), keys.map((one) => [mapName(maps.get(one)), one]), key);
  byId('frame').parentElement.hidden = !keys.length;
}

function redraw() {
  const marked = view.id || view.mark;
  mapView.chosen = timelineView.chosen = episodeOf.get(marked) ?? null;
  for (const row of document.querySelectorAll('main .row')) row.classList.toggle('chosen', row.dataset.id === marked);
  showMap();
  mapView.draw();
  timelineView.draw();
}

function showLists(asItWas) {
  byId('gallery').setAttribute('aria-pressed', Boolean(view.images));
  mapView.episodes = timelineView.episodes = fillLists(asItWas);
}

/** Show what depends on the robot and the namespace. */
function showScope() {
  timelineView.layOut(measureSpan());
  byId('timeline-panel').hidden = !timelineView.lanes.length;
  introduce();
}

/** Show new contents, and keep the view. */
function showContents() {
  showScope();
  showChoices();
  showLists(true);
  redraw();
}

/** Fill the detail, unless it already has the same. A server is first asked for the rest of it. */
async function showDetail() {
  const { id } = view;
  const body = byId('detail-body');
  const isNew = body.dataset.id !== id;
  if (isNew && source.isLive) body.replaceChildren(make('p.faint', 'Loading…'));
  const { problem, version = '' } = source.isLive ? await source.detail(id) : {};
  if (id !== view.id || (!isNew && body.dataset.version === version)) return;
  if (!isNew && !problem && body.contains(document.activeElement)) return; // It is being used.
  Object.assign(body.dataset, { id, version });
  redraw();
  if (isNew) mapView.follow();
  const episode = !problem && episodeOf.get(id);
  const absent = make('p.empty', problem ? stored(problem) : [stored(id), ` ${source.absence}.`]);
  body.replaceChildren(...(episode ? detailOf(episode, pickedFrame, mapView.sharingSpot(episode)) : [absent]));
  if (isNew) body.scrollTop = 0;
}

/** Open or close the detail, and take the focus into it or back. */
function toggleDetail() {
  const detail = byId('detail');
  const hadFocus = detail.contains(document.activeElement) || document.activeElement === document.body;
  if (view.id && !hadFocus) opener = document.activeElement;
  detail.hidden = !view.id;
  byId('detail-body').dataset.id = '';
  if (view.id) {
    detail.focus({ preventScroll: true });
    return showDetail();
  }
  const row = [...document.querySelectorAll('main [data-id]')].find((one) => one.dataset.id === (opener?.dataset.id ?? view.mark));
  if (hadFocus) (opener?.isConnected ? opener : (row ?? byId('map'))).focus();
  opener = null;
}

document.addEventListener('view', ({ detail: changed }) => {
  readFilter();
  if (!contents) return;
  preview(null);
  if (['at', 'id', 'mark'].some((name) => changed.has(name))) mapView.follows = !changed.has('at');
  if (changed.has('ns') || changed.has('robot')) showScope();
  showChoices();
  showTyped(['q', 'since', 'until'].filter((name) => changed.has(name)));
  if ([...FILTER_NAMES, 'images'].some((name) => changed.has(name))) showLists(false);
  if (changed.has('id')) toggleDetail();
  redraw();
  mapView.follow();
});

const closeDetail = () => view.id && go({ id: '', mark: view.id });

document.addEventListener('choose', ({ detail: { episode, frame } }) => {
  [pickedFrame, typingIn] = [frame, null];
  if (!episode) return view.id ? closeDetail() : go({ mark: '' });
  mapView.follows = true;
  if (episode.id === view.id) return toggleDetail();
  const isElsewhere = episode.at.length && !spotOn(episode, mapView.key);
  const isBusiest = mapView.key === byId('frame').options[0]?.value;
  go({ id: episode.id, mark: '', map: isElsewhere || (isBusiest && !view.map) ? '' : mapView.key });
});

document.addEventListener('preview', ({ detail: { episode, event } }) => {
  const tip = byId('tip');
  tip.hidden = !episode;
  if (!episode) return;
  if (tip.firstChild?.dataset.id !== episode.id) tip.replaceChildren(episodeRow(episode));
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4)}px`;
});

/** Return what a field puts in the address. A time that cannot be read limits nothing. */
function typedValue(name) {
  const text = CONTROLS[name].value;
  if (!(name in timeProblems)) return text;
  const clock = { end: name === 'until', now: contents.now, latest: hasSpan() ? span[1] : contents.now };
  const { time, problem = '' } = text.trim() ? parseTime(text.trim(), clock) : {};
  timeProblems[name] = problem;
  return time === undefined ? '' : timeInAddress(time);
}

for (const [name, control] of Object.entries(CONTROLS)) {
  const isTyped = control.tagName === 'INPUT';
  let hasEntry = false; // What is typed in one go is one step back.
  control.oninput = () => {
    hasEntry &&= typingIn === control;
    typingIn = isTyped ? control : null;
    const value = typedValue(name);
    if (value !== view[name]) {
      go({ [name]: value }, hasEntry);
      hasEntry = isTyped;
    }
    showTimeProblems();
  };
  control.onchange = control.onblur = () => {
    typingIn = null;
    if (name in timeProblems && !timeProblems[name]) showTyped([name]); // '15m' becomes the time that it meant.
  };
}

byId('reset').onclick = () => {
  typingIn = null;
  go(Object.fromEntries([...FILTER_NAMES, 'at'].map((name) => [name, ''])));
  showTyped(['q', 'since', 'until']);
};
byId('older').onclick = () => go({ until: timeInAddress(contents.whole_since + 0.001) });
byId('gallery').onclick = () => go({ images: view.images ? '' : '1' });
byId('frame').onchange = ({ target }) => go({ map: target.value });
byId('fit').onclick = () => mapView.fit();
byId('zoom-in').onclick = () => mapView.zoom(1.6);
byId('zoom-out').onclick = () => mapView.zoom(1 / 1.6);
byId('close').onclick = closeDetail;
document.addEventListener('keydown', (event) => event.key === 'Escape' && closeDetail());

// A skip link moves the focus, and leaves the address to the view.
for (const link of document.querySelectorAll('nav a')) {
  link.onclick = (event) => {
    event.preventDefault();
    const target = byId(link.hash.slice(1));
    (target.closest('section') ?? target).scrollIntoView({ block: 'nearest' });
    (target.querySelector('[tabindex="0"]') ?? target).focus();
  };
}

addEventListener('popstate', () => {
  [pickedFrame, typingIn] = [null, null];
  showView(viewInAddress());
  if (contents) showTyped(['q', 'since', 'until']);
});

const resizing = new ResizeObserver(() => {
  if (!contents) return;
  mapView.draw();
  mapView.follow();
  timelineView.draw();
});
for (const canvas of document.querySelectorAll('canvas')) resizing.observe(canvas);

/** Show the first contents, as the address has them. */
function begin(given) {
  load(given);
  byId('page').hidden = false;
  showContents();
  showTyped(['q', 'since', 'until']);
  if (view.id) toggleDetail();
}

showView(viewInAddress());
