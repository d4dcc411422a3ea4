// Dots that would lie on top of each other are drawn as one, with their count.

const STACK_REACH = 14; // Pixels

/** Group marks {x, y, episode}, given oldest first. A stack is led by its most prominent, then its newest. */
function stacked(marks) {
  const cells = new Map();
  const stacks = [];
  const leadersFirst = [...marks].reverse().sort((a, b) => prominence(b.episode) - prominence(a.episode));
  for (const { x, y, episode } of leadersFirst) {
    const cell = Math.floor(x / STACK_REACH) * 4096 + Math.floor(y / STACK_REACH);
    let stack;
    for (const step of [0, -1, 1, -4096, 4096, -4097, -4095, 4095, 4097]) {
      stack = cells.get(cell + step)?.find((one) => Math.hypot(one.x - x, one.y - y) < STACK_REACH);
      if (stack) break;
    }
    if (!stack) {
      stacks.push((stack = { x, y, episode, episodes: [] }));
      cells.set(cell, [...(cells.get(cell) ?? []), stack]);
    }
    stack.episodes.push(episode);
  }
  return stacks.reverse();
}

/** One episode is a dot. Several are a ring of their colours around their count. */
function drawStack(pen, { x, y, episode, episodes: all }) {
  const disc = (radius, fillStyle, from = 0, to = 1) => {
    Object.assign(pen, { fillStyle }).beginPath();
    pen.moveTo(x, y);
    pen.arc(x, y, radius, (from - 0.25) * 2 * Math.PI, (to - 0.25) * 2 * Math.PI);
    pen.fill();
  };
  const radius = (all.length > 1 ? [7.5, 9, 10.5] : [3.5, 5, 6.5])[prominence(episode)] + (all.length > 99 ? 2 : 0);
  disc(radius + 1, '#fff');
  if (all.length === 1) return disc(radius, colourOf(episode));
  const counts = new Map();
  for (const colour of all.map(colourOf)) counts.set(colour, (counts.get(colour) ?? 0) + 1);
  // One incident among a thousand keyframes must still show.
  const shares = [...counts].map(([colour, count]) => [colour, Math.max(count / all.length, colour === INK.incident ? 0.35 : 0.15)]);
  const whole = shares.reduce((sum, [, share]) => sum + share, 0);
  let from = 0;
  for (const [colour, share] of shares) disc(radius, colour, from, (from += share / whole));
  disc(radius - [1.5, 3, 3.5][prominence(episode)], '#fff');
  pen.save();
  Object.assign(pen, { fillStyle: INK.text, textAlign: 'center', font: pen.font.replace('11px', '9px') });
  pen.fillText(all.length > 999 ? `${Math.floor(all.length / 1000)}k` : all.length, x, y + 0.5);
  pen.restore();
}
