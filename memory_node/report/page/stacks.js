// Dots that would lie on top of each other are drawn as one, with their count.

const STACK_REACH = 14; // Pixels
const CELLS_AROUND = [0, -1, 1, -4096, 4096, -4097, -4095, 4095, 4097];

/** Group marks {x, y, episode}, given oldest first. A stack is led by its most prominent, then its newest. */
function stacked(marks) {
  const cells = new Map();
  const stacks = [];
  for (const { x, y, episode } of byProminence(marks, (mark) => mark.episode).reverse()) {
    const cell = Math.floor(x / STACK_REACH) * 4096 + Math.floor(y / STACK_REACH);
    const isNear = (one) => (one.x - x) ** 2 + (one.y - y) ** 2 < STACK_REACH ** 2;
    let stack;
    for (let at = 0; !stack && at < CELLS_AROUND.length; at++) stack = cells.get(cell + CELLS_AROUND[at])?.find(isNear);
    if (!stack) {
      stacks.push((stack = { x, y, episode, episodes: [] }));
      cells.set(cell, [...(cells.get(cell) ?? []), stack]);
    }
    stack.episodes.push(episode);
  }
  return stacks.reverse();
}

function drawStacks(pen, stacks) {
  pen.save();
  Object.assign(pen, { textAlign: 'center', font: pen.font.replace('11px', '9px') });
  for (const stack of stacks) {
    const { x, y, episode, episodes: all } = stack;
    const isThing = isObject(episode) && all.every((one) => one.tracked || one.kind === 'observation');
    const shown = isThing ? all.filter(isObject) : all; // A 5 beside “pallet” must mean five pallets.
    const { length } = shown;
    pen.fillStyle = (isThing ? drawSquare : drawRing)(pen, { ...stack, episodes: shown });
    if (length > 1) pen.fillText(length > 999 ? `${Math.floor(length / 1000)}k` : length, x, y + 0.5);
  }
  pen.restore();
}

/** Objects, which stand for their sightings and changes too. Hollow if gone. Returns the colour for a count. */
function drawSquare(pen, { x, y, episodes: all }) {
  const half = all.length > 99 ? 9 : all.length > 1 ? 7 : 5;
  const isGone = all.every(({ state }) => state === 'gone');
  for (const [reach, fillStyle] of [[half + 1, '#fff'], [half, COLOURS.get('object')], [isGone ? half - 1.5 : 0, '#fff']]) {
    Object.assign(pen, { fillStyle }).fillRect(x - reach, y - reach, 2 * reach, 2 * reach);
  }
  return isGone ? INK.text : '#fff';
}

/** One episode is a dot. Several are a ring of their colours. Returns the colour for a count. */
function drawRing(pen, { x, y, episode, episodes: all }) {
  const disc = (radius, fillStyle, from = 0, to = 1) => {
    Object.assign(pen, { fillStyle }).beginPath();
    if (to - from < 1) pen.moveTo(x, y);
    pen.arc(x, y, radius, (from - 0.25) * 2 * Math.PI, (to - 0.25) * 2 * Math.PI);
    pen.fill();
  };
  const radius = (all.length > 1 ? [7.5, 9, 9, 10.5] : [3.5, 5, 5, 6.5])[prominence(episode)] + (all.length > 99 ? 2 : 0);
  const counts = new Map();
  for (const colour of all.map(colourOf)) counts.set(colour, (counts.get(colour) ?? 0) + 1);
  // One incident among a thousand keyframes must still show.
  const shares = [...counts].map(([colour, count]) => [colour, Math.max(count / all.length, colour === INK.incident ? 0.35 : 0.15)]);
  const whole = shares.reduce((sum, [, share]) => sum + share, 0);
  let from = 0;
  disc(radius + 1, '#fff');
  for (const [colour, share] of shares) disc(radius, colour, from, (from += share / whole));
  if (all.length > 1) disc(radius - [1.5, 3, 3, 3.5][prominence(episode)], '#fff');
  return INK.text;
}
