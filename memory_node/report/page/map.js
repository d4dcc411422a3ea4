// The map. It draws one frame at a time: positions in two frames cannot be compared.

const MAP_INK = { track: '#c3cedb', route: '#1d9a6c', place: '#0e95a8' };
const MAX_NAMED_OBJECTS = 60; // In view at once

function mapName(map) {
  if (map.origin) return 'GPS';
  return clipped(map.map_id ? `${map.frame} (${map.map_id})` : map.frame, 60);
}

const spotOn = (episode, mapNumber) => episode.at.find(([on]) => on === mapNumber);

class MapView {
  constructor(canvas) {
    this.canvas = canvas;
    this.number = 0;
    this.episodes = [];
    this.chosen = null;
    this.marks = [];
    this.view = null; // {x, y, scale}: the centre, and pixels to a metre
    this.steered = false; // Until it is panned or zoomed, it stays fitted to its panel.
    this.listen();
  }

  get map() {
    return contents.maps[this.number];
  }

  /** Show a map, whole. */
  open(mapNumber) {
    this.number = mapNumber;
    this.view = null;
    this.steered = false;
    this.draw();
  }

  resize() {
    if (!this.steered) this.view = null;
    this.draw();
  }

  zoom(factor, towardsX = 0, towardsY = 0) {
    if (!this.view) return;
    const { x, y, scale: before } = this.view;
    const scale = Math.min(2000, Math.max(1e-8, before * factor));
    const shift = 1 / before - 1 / scale;
    this.view = { x: x + towardsX * shift, y: y - towardsY * shift, scale };
    this.steered = true;
    this.draw();
  }

  listen() {
    const { canvas } = this;
    let drag = null;
    canvas.onpointerdown = (event) => {
      drag = this.view && { x: event.offsetX, y: event.offsetY, view: this.view, moved: false };
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (!drag) return preview(markAt(this.marks, event), event);
      const [right, down] = [event.offsetX - drag.x, event.offsetY - drag.y];
      const { x, y, scale } = drag.view;
      drag.moved ||= Math.hypot(right, down) > 4;
      if (!drag.moved) return;
      this.view = { x: x - right / scale, y: y + down / scale, scale };
      this.steered = true;
      preview(null);
      this.draw();
    };
    canvas.onpointerup = (event) => {
      if (drag && !drag.moved) choose(markAt(this.marks, event));
      drag = null;
    };
    canvas.onpointercancel = () => (drag = null);
    canvas.onpointerleave = () => preview(null);
    canvas.onwheel = (event) => {
      if (!event.ctrlKey && !event.metaKey) return; // A plain wheel scrolls the page.
      event.preventDefault();
      const [x, y] = [event.offsetX - canvas.clientWidth / 2, event.offsetY - canvas.clientHeight / 2];
      this.zoom(Math.exp(-Math.max(-30, Math.min(30, event.deltaY)) / 100), x, y);
    };
  }

  /** Return what passes the filters on this map. */
  layers() {
    const { tracks, routes, areas } = this.map;
    const timely = ([time]) => time >= filter.since && time <= filter.until;
    return {
      placed: this.episodes.filter((episode) => spotOn(episode, this.number)),
      tracks: tracks
        .filter((track) => !filter.namespace || track.namespaces.includes(filter.namespace))
        .map((track) => track.points.filter(timely).map(([, x, y]) => [x, y]))
        .filter((points) => points.length > 1),
      routes: routes.filter(({ action }) => episodeOf.has(action) && passes(episodeOf.get(action))),
      areas: areas.filter((area) => inNamespace(area.ns)),
    };
  }

  fitted({ placed, tracks, routes, areas }, width, height) {
    const points = [
      ...placed.map((episode) => spotOn(episode, this.number).slice(1)),
      ...placed.filter((episode) => episode.from).map((change) => change.from),
      ...tracks.flat(),
      ...routes.flatMap((route) => route.points),
      ...areas.flatMap(({ x, y, radius, corners }) => {
        if (corners) return corners;
        const reach = Math.min(radius, 1e6);
        return [[x - reach, y - reach], [x + reach, y + reach]];
      }),
    ];
    if (!points.length) return null;
    const [[left, right], [bottom, top]] = [0, 1].map((axis) => bounds(points.map((p) => p[axis])));
    const across = (pixels, metres) => Math.max(pixels, 50) / Math.max(metres, 4);
    const scale = Math.min(across(width - 90, right - left), across(height - 64, top - bottom));
    return { x: (left + right) / 2, y: (bottom + top) / 2, scale };
  }

  draw() {
    const layers = this.map && this.layers();
    this.describe(layers); // First, as the legend takes its room from the canvas
    const { pen, width, height } = blank(this.canvas);
    this.marks = [];
    this.view ??= layers && this.fitted(layers, width, height);
    if (!this.view) {
      Object.assign(pen, { fillStyle: INK.faint, textAlign: 'center' });
      return pen.fillText('No positions to show', width / 2, height / 2);
    }
    const { x: centreX, y: centreY, scale } = this.view;
    const project = (x, y) => [width / 2 + (x - centreX) * scale, height / 2 - (y - centreY) * scale];
    const stroke = (points, strokeStyle, lineWidth) => {
      Object.assign(pen, { strokeStyle, lineWidth }).beginPath();
      for (const [x, y] of points) pen.lineTo(...project(x, y));
      pen.stroke();
    };
    this.drawGrid(pen, width, height, project);
    for (const points of layers.tracks) stroke(points, MAP_INK.track, 2);
    for (const { points } of layers.routes) stroke(points, `${MAP_INK.route}b0`, 3);
    for (const change of layers.placed.filter((episode) => episode.from)) {
      pen.setLineDash([4, 4]);
      stroke([change.from, spotOn(change, this.number).slice(1)], colourOf('change'), 1.5);
      pen.setLineDash([]);
    }
    this.drawEpisodes(pen, layers.placed.filter((episode) => !isObject(episode)), project);
    this.drawObjects(pen, layers.placed.filter(isObject), project, width, height);
    for (const area of layers.areas) this.drawArea(pen, area, project);
    const chosen = this.chosen && spotOn(this.chosen, this.number);
    if (chosen) {
      Object.assign(pen, { strokeStyle: INK.text, lineWidth: 2 }).beginPath();
      pen.arc(...project(chosen[1], chosen[2]), 10, 0, 2 * Math.PI);
      pen.stroke();
    }
  }

  /** Lines at round metres, or at round degrees for GPS, and a bar for the scale. */
  drawGrid(pen, width, height, project) {
    const { origin = [0, 0], metres_per_degree: per = [1, 1] } = this.map;
    const { x, y, scale } = this.view;
    for (const axis of [0, 1]) {
      const [centre, half] = [[x, y][axis], [width, height][axis] / 2 / scale];
      const step = roundStep((this.map.origin && !axis ? 90 : 55) / scale / per[axis]);
      const [low, high] = [centre - half, centre + half].map((m) => origin[axis] + m / per[axis]);
      for (const value of multiples(step, low, high)) {
        const metres = (value - origin[axis]) * per[axis];
        const at = Math.round(project(metres, metres)[axis]);
        const shown = this.map.origin && Math.abs(value) > 180 ? value - 360 * Math.sign(value) : value;
        const label = `${+shown.toFixed(8)}${this.map.origin ? '°' : ''}`;
        pen.fillStyle = INK.grid;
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

  drawEpisodes(pen, placed, project) {
    const size = placed.length > 2000 ? 0.55 : 1;
    Object.assign(pen, { strokeStyle: '#fff', lineWidth: 1 });
    for (const episode of placed.sort((a, b) => prominence(a) - prominence(b))) {
      const [x, y] = project(...spotOn(episode, this.number).slice(1));
      pen.fillStyle = episode.incident ? INK.incident : colourOf(episode.kind);
      pen.beginPath();
      pen.arc(x, y, [3.5, 5, 6.5][prominence(episode)] * size, 0, 2 * Math.PI);
      pen.fill();
      if (size === 1) pen.stroke();
      this.marks.push({ x, y, episode });
    }
  }

  /** A square within a circle of its extent. One that is gone is hollow. */
  drawObjects(pen, things, project, width, height) {
    const marks = things.map((episode) => {
      const [x, y] = project(...spotOn(episode, this.number).slice(1));
      return { x, y, episode };
    });
    const inView = marks.filter(({ x, y }) => x >= 0 && x <= width && y >= 0 && y <= height);
    const colour = colourOf('object');
    for (const { x, y, episode } of inView) {
      const gone = episode.state === 'gone';
      const pixels = Math.min(1e6, (episode.extent ?? 0) * this.view.scale);
      Object.assign(pen, { strokeStyle: `${colour}66`, lineWidth: 1 }).beginPath();
      pen.arc(x, y, pixels, 0, 2 * Math.PI);
      pen.stroke();
      Object.assign(pen, { strokeStyle: colour, fillStyle: gone ? '#fff' : colour });
      pen.fillRect(x - 3, y - 3, 6, 6);
      pen.strokeRect(x - 3, y - 3, 6, 6);
      if (inView.length > MAX_NAMED_OBJECTS) continue;
      const label = [clipped(episode.subject, 24) + (gone ? ': gone' : ''), x, y - 12];
      Object.assign(pen, { fillStyle: gone ? INK.faint : INK.text, strokeStyle: '#fff', lineWidth: 3, textAlign: 'center' });
      pen.strokeText(...label);
      pen.fillText(...label);
    }
    this.marks.push(...marks);
  }

  drawArea(pen, area, project) {
    const { name, radius, corners, blocked } = area;
    const [x, y] = project(area.x, area.y);
    const colour = blocked ? INK.incident : MAP_INK.place;
    const pixels = corners ? 0 : Math.min(1e6, Math.max(4, radius * this.view.scale));
    Object.assign(pen, { fillStyle: `${colour}18`, strokeStyle: colour, lineWidth: 1 }).beginPath();
    if (corners) for (const corner of corners) pen.lineTo(...project(...corner));
    else pen.arc(x, y, pixels, 0, 2 * Math.PI);
    pen.closePath();
    pen.fill();
    pen.stroke();
    // A place and its blockage share a shape, so one is named above it and one below.
    const label = [clipped(name, 40), x, y + (blocked ? 1 : -1) * (pixels + 9)];
    Object.assign(pen, { fillStyle: INK.text, strokeStyle: '#fff', lineWidth: 3, textAlign: 'center' });
    pen.strokeText(...label);
    pen.fillText(...label);
  }

  describe(layers) {
    const { placed = [], tracks = [], routes = [], areas = [] } = layers ?? {};
    const ordinary = placed.filter((episode) => !episode.incident);
    const kinds = new Set(ordinary.map(({ kind }) => (COLOURS.has(kind) ? kind : 'other')));
    const keys = [
      ...[...kinds].sort().map((kind) => [dot(colourOf(kind), kind === 'object' ? 'dot.square' : 'dot'), kind]),
      ordinary.length < placed.length && [dot(INK.incident), 'incident'],
      tracks.length && [dot(MAP_INK.track, 'dot.stroke'), 'track'],
      routes.length && [dot(MAP_INK.route, 'dot.stroke'), 'route that worked'],
      areas.some((area) => area.blocked) && [dot(`${INK.incident}55`), 'blocked now'],
    ].filter(Boolean);
    byId('legend').replaceChildren(...keys.map((key) => make('span', key)));
    byId('legend').hidden = !keys.length;
    byId('mapped').textContent =
      layers ? `${number(placed.length)} of ${number(this.episodes.length)} in this frame` : '';
  }
}
