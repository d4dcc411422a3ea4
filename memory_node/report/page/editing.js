// Changing the memory: naming a place, approving a procedure and forgetting an episode.

const problemLine = () => Object.assign(make('p.problem.stored'), { hidden: true, role: 'alert' });
const submitButton = (classes, text) => Object.assign(make(`button.${classes}`, text), { type: 'submit' });

/** Show a message for a few seconds. */
function tell(text) {
  say(byId('done'), text);
  setTimeout(() => byId('done').textContent === text && say(byId('done'), ''), 8000);
}

/** Make a change, tell of it, and have the page show it. */
async function change(path, body, told) {
  const reply = await post(path, body);
  tell(told);
  announce('changed');
  return reply;
}

let outline = null; // {map, corners}, while a place is being drawn

function setOutline(next) {
  outline = next;
  byId('drawing').hidden = !outline;
  byId('draw').setAttribute('aria-pressed', Boolean(outline));
  byId('map').classList.toggle('drawing', Boolean(outline));
  byId('corners').textContent = `Tap its corners in order on the map: ${outline?.corners.length} so far.`;
  say(byId('drawing').querySelector('.problem'), '');
  mapView.draw();
}

const isDrawing = () => outline?.map.key === mapView.key;

mapView.overlays.push({
  tap(point) {
    if (!isDrawing()) return false;
    mapView.move((same) => same); // New episodes must not move the map under the hand.
    setOutline({ ...outline, corners: [...outline.corners, point] });
    return true;
  },
  draw(on) {
    if (!isDrawing() || !outline.corners.length) return;
    on.line([...outline.corners, outline.corners[0]], INK.accent, 2);
    Object.assign(on.pen, { fillStyle: `${INK.accent}22` }).fill();
    for (const corner of outline.corners) on.ring(corner, 4, INK.accent, 2, '#fff');
  },
});

byId('draw').onclick = () => {
  if (isArchive()) return tell(document.querySelector('#places .on-robots').textContent);
  if (!outline) go({ map: mapView.key }, true);
  setOutline(outline ? null : { map: mapView.map, corners: [] });
  if (outline) byId('map').focus();
};
byId('undo').onclick = () => setOutline({ ...outline, corners: outline.corners.slice(0, -1) });
byId('cancel').onclick = () => {
  setOutline(null);
  byId('draw').focus();
};
document.addEventListener('view', () => outline && !isDrawing() && setOutline(null));

onSubmit(byId('drawing'), async () => {
  const [{ map, corners }, name] = [outline, byId('place-name').value.trim()];
  const placed = corners.map((corner) =>
    (map.key === 'gps' ? earth.toLatitudeAndLongitude(...corner) : corner).map((value) => +value.toFixed(map.key === 'gps' ? 7 : 2)));
  await change('place', { name, corners: placed, frame: map.frame, map_id: map.map_id, ns: view.ns }, `Named the place ${quoted([name])}.`);
  byId('place-name').value = '';
  byId('cancel').click();
});

function parseBounds(text) {
  const lines = text.split('\n').map((line) => line.trim()).filter(Boolean);
  return Object.fromEntries(lines.map((line) => {
    const [, name, value] = /^([^=]*)=(.*)$/.exec(line) ?? [];
    if (name === undefined) throw new Error(`A bound is NAME = VALUE, not ${quoted([line])}.`);
    return [name.trim(), value.trim()];
  }));
}

function approvalForm({ id, level, bounds: limits }) {
  const levels = make('select', ['observed', 'suggested', 'approved', 'automatic'].map((one) => new Option(one, one)));
  levels.value = level === 'automatic' ? level : 'approved';
  const value = Object.entries(limits).map((pair) => pair.join(' = ')).join('\n');
  const typed = Object.assign(make('textarea'), { rows: 2, placeholder: 'max_speed = 0.2 m/s', value });
  const form = make(
    'form.edit',
    make('label', 'Level', levels),
    make('label', 'Bounds, one on each line; “automatic” needs one', typed),
    submitButton('primary', 'Set the level'),
    problemLine(),
  );
  onSubmit(form, async () => change('approve', { id, level: levels.value, bounds: parseBounds(typed.value) }, `The procedure is now ${levels.value}.`));
  return make('details.approval', make('summary', 'Approve or change its level'), form);
}

function forgettingForm({ id }) {
  const unfolding = (content) => Object.assign(make('details.forgetting', make('summary', 'Forget this episode'), content), {
    ontoggle: () => content.scrollIntoView({ block: 'nearest' }), // It is the last thing in the panel.
  });
  if (!contents.may_forget) return unfolding(make('p.faint', 'Forgetting is switched off: allow_forget is false.'));
  const warning = make('p', isArchive()
    ? 'It is deleted for good from the archive. Robots that still hold it forget it at their next pull, unless their allow_forget is off.'
    : 'It is deleted for good, here and on every robot and archive that this store shares with.');
  const form = make('form.edit', warning, submitButton('danger', 'Forget it for good'), problemLine());
  onSubmit(form, async () => {
    await change('forget', { id }, 'The episode is forgotten.');
    if (view.id === id) go({ id: '', mark: '' }, true);
    if (answer?.hits.some((hit) => hit.id === id)) showAnswer();
  });
  return unfolding(form);
}
