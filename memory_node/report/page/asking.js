// A question in plain words, and its answer.

let answer = null;
let questionsAsked = 0;

/** The hits, the way there and where to drive, on the map. Hits that do not match are not answers. */
mapView.overlays.push({
  pins: () => (answer?.hits ?? [])
    .map((hit, at) => ({ rank: at + 1, spot: hit.matches && episodeOf.has(hit.id) && spotOn(episodeOf.get(hit.id), mapView.key) }))
    .filter(({ spot }) => spot),
  onThisMap: (spots) => spots.filter((spot) => spot?.[0] === mapView.key).map((spot) => spot.slice(1)),
  points() {
    return answer ? [...this.pins().map(({ spot }) => spot), ...this.onThisMap([answer.goal?.at, ...answer.route])] : [];
  },
  /** Lean each pin so that its head is on the canvas, and covers no earlier head and no pin's spot. */
  taken() {
    const heads = [];
    const feet = this.pins().map(({ spot }) => mapView.project(...spot)).map(([x, y]) => ({ x, y }));
    for (const pin of this.pins()) {
      const [left, top] = mapView.project(...pin.spot);
      const leanings = [0, 1, -1, 2, -2, 3, -3, 4].map((eighths) => (eighths * Math.PI) / 4)
        .map((angle) => ({ x: left + 26 * Math.sin(angle), y: top - 26 * Math.cos(angle) }));
      const isFree = ({ x, y }) =>
        Math.min(x, y, mapView.size[0] - x, mapView.size[1] - y) >= 10 && [...heads, ...feet].every((one) => Math.hypot(one.x - x, one.y - y) >= 19);
      heads.push({ ...pin, ...(leanings.find(isFree) ?? leanings[0]), half: 9 });
    }
    return heads;
  },
  draw(on) {
    if (!answer) return;
    on.line(this.onThisMap(answer.route), INK.accent, 4);
    for (const [x, y] of this.onThisMap([answer.goal?.at])) {
      const reach = 18 / mapView.view.scale;
      on.line([[x, y], [x + reach * Math.cos(answer.goal.yaw), y + reach * Math.sin(answer.goal.yaw)]], INK.accent, 3);
      on.ring([x, y], 5, INK.accent, 2, '#fff');
      on.label('drive here', [x + (Math.cos(answer.goal.yaw) > 0.5 ? -2.1 : 2.1) * reach, y], 0, INK.accent);
    }
    for (const { rank, spot, x, y } of this.taken().reverse()) {
      const head = mapView.unproject(x, y);
      on.line([spot.map((at, axis) => at + 0.3 * (head[axis] - at)), head], INK.accent, 2);
      on.ring(head, 9, '#fff', 1.5, INK.accent);
      Object.assign(on.pen, { fillStyle: '#fff', textAlign: 'center' }).fillText(rank, x, y);
    }
  },
});

function answerParts({ verdict, summary, understood, here, complete, skipped, hits, thing, now }) {
  const first = hits[0]?.matches && episodeOf.get(hits[0].id);
  const object = episodeOf.get(thing) ?? (first?.tracked && first);
  const picture = object ? boxedFrame(object, true) : first && boxed(first.image, [], true);
  const isOtherFrame = picture && thing && object.frame !== first.id;
  const figure = picture && make('figure', picture, isOtherFrame && make('figcaption', 'Its best frame'));
  const notes = [
    `As of ${timeText(now)}.`,
    here && `“Here” is the last known position, ${here}.`,
    view.ns && `Only the namespace ${quoted([view.ns])} was asked.`,
    view.robot && `Only the robot ${quoted([view.robot])} was asked.`,
    !complete && 'It may be incomplete: older matches may have been evicted.',
    ...skipped.map((why) => `Skipped ${why}`),
  ];
  const list = make('div.hits');
  const note = (hit, at) => sentences(`No. ${at + 1}`, !hit.matches && '(not a match)', hit.superseded && '(superseded)');
  paged(list, hits.map((hit, at) => [hit, note(hit, at)]), ([hit, text]) => {
    const row = episodeRow(episodeOf.get(hit.id), text);
    row.classList.toggle('miss', !hit.matches);
    return row;
  }, hits.length);
  const told = make(
    'div',
    make('p', badge(verdict, { found: 'good', uncertain: 'unsure', none: 'bad' }[verdict])),
    stored(summary, '.prose.summary'),
    understood && make('p.faint.understood', 'Understood as ', make('code.stored', understood)),
    notes.map((text) => stored(text, '.faint.prose')),
  );
  return [make('div.verdict', told, figure), hits.length ? list : ''];
}

async function showAnswer() {
  const [asked, body] = [++questionsAsked, byId('answer').querySelector('.list')];
  byId('question').value = view.ask;
  byId('answer').hidden = !view.ask;
  body.replaceChildren(make('p.empty', 'Thinking…'));
  answer = null;
  keep('answer', null);
  redraw();
  if (!view.ask) return;
  try {
    const reply = await post('ask', { question: view.ask, ns: view.ns, robot: view.robot });
    if (asked !== questionsAsked) return;
    const spot = adopt(reply);
    answer = { ...reply, route: reply.route.map(spot), goal: reply.goal && { ...reply.goal, at: spot(reply.goal.at) } };
    keep('answer', reply);
    body.replaceChildren(...answerParts(answer));
    redraw();
  } catch (error) {
    if (asked === questionsAsked) body.replaceChildren(make('p.empty.problem', stored(error.message)));
  }
}

byId('asking').onsubmit = (event) => {
  event.preventDefault();
  const ask = byId('question').value.trim();
  const isAgain = ask === view.ask;
  go({ ask, id: '', mark: '', map: '', at: '' });
  if (isAgain) showAnswer();
  byId('answer').scrollIntoView({ block: 'nearest' });
};
byId('dismiss').onclick = () => {
  go({ ask: '' });
  byId('question').focus();
};

document.addEventListener('view', ({ detail: changed }) => {
  if (contents && (changed.has('ask') || (view.ask && (changed.has('ns') || changed.has('robot'))))) showAnswer();
});
