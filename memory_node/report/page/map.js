// The map. It draws one frame at a time: positions in two frames cannot be compared.

const MAP_INK = { track: '#b4c1d1', route: '#1d9a6c', place: '#0e95a8', robot: '#6a3fb5' };
const MAX_NAMED_OBJECTS = 60; // In view at once
const MAX_DOTS_AVOIDED = 150; // Among more, a place's name would find no room, and is written over them.

function mapName(map) {
  if (map.key === 'gps') return 'GPS';
  return clipped(map.map_id ? `${map.frame} (${map.map_id})` : map.frame, 60);
}

const withinZoom = (scale) => Math.min(2000, Math.max(1e-8, scale));

/** A view in the address is x and y, or latitude and longitude, and then the pixels to a metre. */
function viewText({ x, y, scale }, key) {
  const [centre, digits] = key === 'gps' ? [earth.toLatitudeAndLongitude(x, y), 8] : [[x, y], 3];
  return [...centre.map((value) => +value.toFixed(digits)), +scale.toPrecision(4)].join();
}

function viewFrom(text, key) {
  const numbers = text.split(',').map(parseFloat);
  if (numbers.length !== 3 || !numbers.every((one) => Math.abs(one) < 1e9) || numbers[2] <= 0) return null;
  const [x, y] = key === 'gps' ? earth.toMetres(numbers[1], numbers[0]) : numbers;
  return { x, y, scale: withinZoom(numbers[2]) };
}

function gridCorners({ x, y, yaw, size: [along, across] }) {
  const [cos, sin] = [Math.cos(yaw), Math.sin(yaw)];
  return [[0, 0], [along, 0], [along, across], [0, across]].map(([a, b]) => [x + a * cos - b * sin, y + a * sin + b * cos]);
}

/** A pen that takes points in metres. */
class MapPen {
  constructor(pen, project) {
    Object.assign(this, { pen, project, taken: [] });
  }

  line(points, strokeStyle, lineWidth, dashed = false) {
    const { pen } = this;
    Object.assign(pen, { strokeStyle, lineWidth }).beginPath();
    pen.setLineDash(dashed ? [4, 5] : []);
    for (const point of points) pen.lineTo(...this.project(...point));
    pen.stroke();
    pen.setLineDash([]);
  }

  ring(point, pixels, strokeStyle, lineWidth, fillStyle) {
    const { pen } = this;
    Object.assign(pen, { strokeStyle, lineWidth }).beginPath();
    pen.arc(...this.project(...point), Math.min(1e6, pixels), 0, 2 * Math.PI);
    if (fillStyle) Object.assign(pen, { fillStyle }).fill();
    pen.stroke();
  }

  /** Write a text at the first of some offsets where it covers no earlier text and no dot, if there is any. */
  label(text, point, offsets, fillStyle = INK.text) {
    const [centre, y] = this.project(...point);
    const [half, width] = [this.pen.measureText(text).width / 2 + 2, this.pen.canvas.clientWidth];
    const x = centre < 0 || centre > width ? centre : Math.max(half, Math.min(width - half, centre));
    const isFree = (at) => !this.taken.some((one) => Math.abs(one.x - x) < one.half + half && Math.abs(one.y - y - at) < 12);
    const down = offsets.length ? offsets.find(isFree) : offsets;
    if (down === undefined) return;
    this.taken.push({ x, y: y + down, half });
    Object.assign(this.pen, { fillStyle, strokeStyle: '#fff', lineWidth: 3, textAlign: 'center' });
    this.pen.strokeText(text, x, y + down);
    this.pen.fillText(text, x, y + down);
  }
}

class MapView {
  constructor(canvas) {
    this.canvas = canvas;
    this.key = '';
    this.episodes = [];
    this.chosen = null;
    this.marks = [];
    this.stacks = [];
    this.view = null; // {x, y, scale}: the centre, and pixels to a metre
    this.at = ''; // That view as the address has it, once it is panned or zoomed
    this.follows = false; // From a choice until it is steered, it keeps the chosen spot in view.
    this.overlays = []; // Each has `draw(mapPen)`, and may have `points()` to fit in, `taken()` for names to avoid, and `tap(point)`.
    this.gridImage = Object.assign(new Image(), { onload: () => this.draw() });
    steer(canvas, {
      pan: (right, down) => this.move(({ x, y, scale }) => ({ x: x - right / scale, y: y + down / scale, scale })),
      zoom: (...how) => this.zoom(...how),
      fit: () => this.fit(),
      tap: (event) => this.tap(event),
      hover: (event) => preview(markAt(this.stacks, event)?.episode, event),
    });
    canvas.onfocus = canvas.onblur = () => this.draw();
  }

  get map() {
    return maps.get(this.key);
  }

  fit() {
    go({ at: '' }, true);
  }

  /** Pan or zoom. Until then it stays fitted to what it shows. */
  move(change, follows = false) {
    if (!this.view) return;
    this.view = change(this.view);
    Object.assign(this, { at: viewText(this.view, this.key), follows });
    noteInView({ map: this.key, at: this.at });
    this.draw();
  }

  zoom(factor, towardsX = 0, towardsY = 0) {
    this.move(({ x, y, scale: before }) => {
      const scale = withinZoom(before * factor);
      const shift = 1 / before - 1 / scale;
      return { x: x + towardsX * shift, y: y - towardsY * shift, scale };
    });
  }

  /** Bring the chosen episode's spot into view. */
  follow() {
    const spot = this.chosen && spotOn(this.chosen, this.key);
    if (!spot || !this.view || !this.at || !this.follows) return;
    const [x, y] = this.project(...spot);
    const inside = Math.min(x, y, this.canvas.clientWidth - x, this.canvas.clientHeight - y) >= 16;
    if (!inside) this.move(({ scale }) => ({ x: spot[0], y: spot[1], scale }), true);
  }

  project(x, y) {
    const { view, size: [width, height] } = this;
    return [width / 2 + (x - view.x) * view.scale, height / 2 - (y - view.y) * view.scale];
  }

  unproject(left, top) {
    const { view: { x, y, scale }, size: [width, height] } = this;
    return [x + (left - width / 2) / scale, y - (top - height / 2) / scale];
  }

  tap(event) {
    if (!this.view) return;
    const point = this.unproject(event.offsetX, event.offsetY);
    if (!this.overlays.some((overlay) => overlay.tap?.(point))) choose(markAt(this.stacks, event)?.episode);
  }

  /** Return the other episodes that are drawn on top of one, or under it. */
  sharingSpot({ id }) {
    const own = this.stacks.find((stack) => stack.episodes.some((one) => one.id === id));
    return own?.episodes.filter((one) => one.id !== id) ?? [];
  }

  /** Return what passes the filters on this map. */
  layers() {
    const { tracks, routes, areas } = this.map;
    const timely = ([time]) => time >= filter.since && time <= filter.until;
    const ends = new Map(); // Each robot's last point, on whichever map
    for (const { key, tracks: all } of maps.values()) {
      for (const { robot, points } of all.filter((track) => key !== 'gps' && isTrackShown(track))) {
        const point = points.findLast(timely);
        if (point && !(ends.get(robot)?.point[0] > point[0])) ends.set(robot, { key, robot, point });
      }
    }
    return {
      placed: this.episodes.filter((episode) => spotOn(episode, this.key)),
      tracks: tracks
        .filter(isTrackShown)
        .map((track) => track.points.filter(timely).map(([, x, y]) => [x, y]))
        .filter((points) => points.length > 1),
      ends: [...ends.values()].filter(({ key }) => key === this.key),
      routes: routes.filter(({ action }) => episodeOf.has(action) && passes(episodeOf.get(action))),
      areas: areas.filter((area) => inNamespace(area.ns)),
    };
  }

  fitted({ placed, tracks, routes, areas }) {
    const shown = this.chosen ? [...placed, this.chosen] : placed;
    const more = [...shown.filter(({ from }) => from).map(({ from }) => from), this.chosen?.aim];
    const points = [
      ...shown.map((episode) => spotOn(episode, this.key)).filter(Boolean),
      ...more.filter((spot) => spot?.[0] === this.key).map((spot) => spot.slice(1)),
      ...this.overlays.flatMap((overlay) => overlay.points?.() ?? []),
      ...tracks.flat(),
      ...routes.flatMap((route) => route.points),
      ...areas.flatMap(({ centre: [x, y], radius, corners }) => {
        const reach = Math.min(radius, 1e6);
        return corners ?? [[x - reach, y - reach], [x + reach, y + reach]];
      }),
    ];
    const around = (some) => {
      const [[left, right], [bottom, top]] = [0, 1].map((axis) => bounds(some.map((p) => p[axis])));
      const across = (pixels, metres) => Math.max(pixels, 50) / Math.max(metres, 4);
      const scale = Math.min(across(this.size[0] - 80, right - left), across(this.size[1] - 56, top - bottom));
      return some.length ? { x: (left + right) / 2, y: (bottom + top) / 2, scale } : null;
    };
    // The robot's whole map gives bearings, unless it would shrink what happened to a speck.
    const [close, whole] = [around(points), this.map.grid && around([...points, ...gridCorners(this.map.grid)])];
    return whole && (!close || whole.scale > close.scale / 4) ? whole : close;
  }

  draw() {
    const layers = this.map && this.layers();
    this.describe(layers); // First, as the legend takes its room from the canvas
    const { pen, width, height } = blank(this.canvas);
    this.size = [width, height];
    this.marks = this.stacks = [];
    const asked = layers && (view.map || this.key) === this.key && viewFrom(view.at, this.key);
    if (!asked || view.at !== this.at) this.view = asked || (layers && this.fitted(layers));
    this.at = asked ? view.at : '';
    if (!this.view) {
      Object.assign(pen, { fillStyle: INK.faint, textAlign: 'center' });
      return pen.fillText('No positions to show', width / 2, height / 2);
    }
    const on = new MapPen(pen, (x, y) => this.project(x, y));
    this.drawOccupancy(pen);
    this.drawGrid(pen, width, height);
    for (const area of layers.areas) this.drawArea(on, area);
    for (const points of layers.tracks) on.line(points, MAP_INK.track, 2);
    for (const { points } of layers.routes) on.line(points, `${MAP_INK.route}70`, 3);
    for (const change of layers.placed.filter((episode) => episode.from?.[0] === this.key)) {
      on.line([change.from.slice(1), spotOn(change, this.key)], COLOURS.get('change'), 1.5, true);
    }
    if (this.chosen && isGoal(this.chosen)) this.drawGoal(on, this.chosen);
    this.marks = layers.placed.map((episode) => {
      const [x, y] = this.project(...spotOn(episode, this.key));
      return { x, y, episode };
    });
    const inView = this.marks.filter(({ x, y }) => Math.min(x, y, width - x, height - y) > -STACK_REACH);
    const things = inView.filter(({ episode }) => isObject(episode));
    this.stacks = stacked(inView);
    const dots = this.stacks.map(({ x, y }) => ({ x, y, half: 6 }));
    on.taken = [...dots];
    on.taken.push(...this.overlays.flatMap((overlay) => overlay.taken?.() ?? []));
    for (const end of layers.ends) this.drawRobot(on, end);
    for (const { episode } of things) this.drawObject(on, episode, things.length <= MAX_NAMED_OBJECTS);
    for (const area of layers.areas.filter(({ blocked }) => blocked)) this.nameArea(on, area);
    drawStacks(pen, this.stacks);
    if (dots.length > MAX_DOTS_AVOIDED) on.taken.splice(0, dots.length);
    for (const area of layers.areas.filter(({ blocked }) => !blocked)) this.nameArea(on, area);
    const spot = this.chosen && spotOn(this.chosen, this.key);
    if (spot) on.ring(spot, 15, INK.text, 2.5);
    for (const overlay of this.overlays) overlay.draw(on);
    if (this.canvas.matches(':focus-visible')) { // What Enter picks
      pen.fillStyle = INK.accent;
      pen.fillRect(width / 2 - 10, height / 2 - 0.5, 20, 1);
      pen.fillRect(width / 2 - 0.5, height / 2 - 10, 1, 20);
    }
  }

  /** The robot's own map. Its rows run along its x axis, and the first is at the bottom. */
  drawOccupancy(pen) {
    const { grid } = this.map;
    if (!grid) return;
    if (this.gridPng !== grid.png) this.gridImage.src = `data:image/png;base64,${(this.gridPng = grid.png)}`;
    if (!this.gridImage.complete || !this.gridImage.naturalWidth) return;
    pen.save();
    pen.translate(...this.project(grid.x, grid.y));
    pen.scale(this.view.scale, -this.view.scale);
    pen.rotate(grid.yaw);
    pen.imageSmoothingEnabled = grid.size[0] * this.view.scale < this.gridImage.naturalWidth;
    pen.drawImage(this.gridImage, 0, 0, ...grid.size);
    pen.restore();
  }

  /** Lines at round metres, or at round degrees for GPS, and a bar for the scale. */
  drawGrid(pen, width, height) {
    const isEarth = this.key === 'gps';
    const { origin, per } = isEarth ? earth : { origin: [0, 0], per: [1, 1] };
    const { x, y, scale } = this.view;
    for (const axis of [0, 1]) {
      const [centre, half] = [[x, y][axis], [width, height][axis] / 2 / scale];
      const step = roundStep((isEarth && !axis ? 90 : 55) / scale / per[axis]);
      const [low, high] = [centre - half, centre + half].map((m) => origin[axis] + m / per[axis]);
      for (const value of multiples(step, low, high)) {
        const metres = (value - origin[axis]) * per[axis];
        const at = Math.round(this.project(metres, metres)[axis]);
        const label = isEarth ? `${+turned(value).toFixed(8)}°` : `${+value.toFixed(8)}`;
        pen.fillStyle = '#1b243012';
        pen.fillRect(...(axis ? [0, at, width, 1] : [at, 0, 1, height]));
        pen.fillStyle = INK.faint;
        if (!axis) pen.fillText(label, at + 4, height - 9);
        else if (at > 14 && at < height - 20) pen.fillText(label, 6, at - 7);
      }
    }
    const metres = roundStep(40 / scale);
    pen.fillRect(width - 14 - metres * scale, 22, metres * scale, 2);
    pen.textAlign = 'right';
    pen.fillText(metres >= 1000 ? `${number(metres / 1000)} km` : `${number(metres)} m`, width - 14, 13);
  }

  /** The way that it went, and where it was aimed if it ended elsewhere. */
  drawGoal(on, goal) {
    const [colour, end] = [colourOf(goal), spotOn(goal, this.key)];
    const own = this.map.tracks.filter(({ run }) => goal.id.startsWith(`${run}-`));
    const way = own.flatMap((track) => track.points).filter(([time]) => time >= goal.stamp && time <= goal.last_seen);
    if (way.length > 1) {
      on.line(way.map((point) => point.slice(1)), colour, 4);
      on.ring(way[0].slice(1), 4, colour, 2, '#fff');
    }
    const aim = goal.aim?.[0] === this.key && goal.aim.slice(1);
    if (aim && end && Math.hypot(aim[0] - end[0], aim[1] - end[1]) * this.view.scale > 20) {
      on.line([end, aim], colour, 1.5, true);
      on.ring(aim, 5, colour, 2, '#fff');
      on.label('aimed here', aim, 15);
    }
  }

  /** A diamond, large enough to show around the dots of what happened there. */
  drawRobot(on, { robot, point: [, x, y] }) {
    const reach = 15 / this.view.scale;
    on.line([[x - reach, y], [x, y + reach], [x + reach, y], [x, y - reach], [x - reach, y]], MAP_INK.robot, 1.5);
    if (contents.robots.length > 1) on.label(clipped(robot, 24), [x, y], [-23, 23], MAP_INK.robot);
  }

  /** The circle of its extent, and its name. */
  drawObject(on, thing, named) {
    const [spot, colour, gone] = [spotOn(thing, this.key), COLOURS.get('object'), thing.state === 'gone'];
    on.ring(spot, (thing.extent ?? 0) * this.view.scale, `${colour}66`, 1);
    if (named) on.label(clipped(thing.subject, 24) + (gone ? ': gone' : ''), spot, [18, -18, 29, -29], gone ? INK.faint : INK.text);
  }

  drawArea(on, { centre, radius, corners, blocked }) {
    const colour = blocked ? INK.incident : MAP_INK.place;
    if (!corners) return on.ring(centre, Math.max(4, radius * this.view.scale), colour, 1, `${colour}14`);
    on.line([...corners, corners[0]], colour, 1);
    Object.assign(on.pen, { fillStyle: `${colour}14` }).fill();
  }

  nameArea(on, { name, centre, radius, corners, blocked }) {
    const away = (corners ? 9 : Math.min(1e6, Math.max(4, radius * this.view.scale))) + 9;
    on.label(clipped(name, 40), centre, [-away, away, -away - 13, away + 13], blocked ? INK.incident : '#0a6a78');
  }

  describe(layers) {
    const { placed = [], tracks = [], ends = [], routes = [], areas = [] } = layers ?? {};
    const tones = new Set(placed.map(toneOf));
    const keys = [
      ...[...COLOURS].filter(([tone]) => tones.has(tone)).map(([tone, colour]) => [dot(colour, tone === 'object' ? 'dot.square' : 'dot'), tone]),
      tracks.length && [dot(MAP_INK.track, 'dot.stroke'), 'track'],
      ends.length && [dot(MAP_INK.robot, 'dot.diamond'), ends.length > 1 ? 'robots, where last known' : `robot at ${timeText(ends[0].point[0])}`],
      routes.length && [dot(`${MAP_INK.route}70`, 'dot.stroke'), 'route that worked'],
      areas.some((area) => area.blocked) && [dot(`${INK.incident}55`), 'blocked now'],
    ].filter(Boolean);
    byId('legend').replaceChildren(...keys.map((key) => make('span', key)));
    byId('legend').hidden = !keys.length;
    const isAll = placed.length === this.episodes.length;
    byId('mapped').textContent = !layers || isAll ? '' : `${number(placed.length)} of ${number(this.episodes.length)} in this frame`;
  }
}
