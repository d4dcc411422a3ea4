// The timeline: a lane for each kind. Dragging across it chooses a span of time.

const LANE = 15;
const TIME_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200];

class TimelineView {
  constructor(canvas, onSpan) {
    this.canvas = canvas;
    this.episodes = [];
    this.chosen = null;
    this.marks = [];
    this.drag = null;
    this.lanes = [];
    this.listen(onSpan);
  }

  /** Make a lane for each kind of some episodes, and one for when topics were recorded. */
  layOut(some) {
    const used = new Set(some.map(kindOf));
    const kinds = [...KINDS, 'other'].filter((kind) => used.has(kind) && kind !== 'place');
    this.lanes = [...(recordedSpans().length ? ['recording'] : []), ...kinds];
    this.canvas.style.height = `${this.lanes.length * LANE + 32}px`;
  }

  /** Return the span that is shown, and how times and pixels convert. */
  axis() {
    const first = Number.isFinite(filter.since) ? filter.since : (contents.whole_since ?? span[0]);
    const last = Math.max(first + 1, Number.isFinite(filter.until) ? filter.until : span[1]);
    const [left, right] = [92, this.canvas.clientWidth - 18];
    const perSecond = (right - left) / (last - first);
    const x = (time) => Math.max(left, Math.min(right, left + (time - first) * perSecond));
    const time = (at) => Math.max(first, Math.min(last, first + (at - left) / perSecond));
    return { first, last, left, right, perSecond, x, time };
  }

  listen(onSpan) {
    const { canvas } = this;
    let dragged = false;
    canvas.onpointerdown = (event) => {
      if (event.button) return;
      this.drag = [event.offsetX, event.offsetX];
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      preview(this.drag || event.pointerType !== 'mouse' ? null : markAt(this.marks, event)?.episode, event);
      if (!this.drag) return;
      this.drag[1] = event.offsetX;
      this.draw();
    };
    canvas.onpointerup = (event) => {
      if (!this.drag) return;
      const [from, to] = bounds(this.drag);
      this.drag = null;
      dragged = to - from > (event.pointerType === 'touch' ? 12 : 4);
      if (dragged) onSpan(this.axis().time(from), this.axis().time(to));
      this.draw();
    };
    canvas.onclick = (event) => dragged || choose(markAt(this.marks, event)?.episode);
    canvas.onpointercancel = () => {
      this.drag = null;
      this.draw();
    };
    canvas.onpointerleave = () => preview(null);
  }

  draw() {
    const { pen, height } = blank(this.canvas);
    this.marks = [];
    if (!this.lanes.length) return;
    const axis = this.axis();
    const middle = (lane) => 8 + (lane + 0.5) * LANE;
    this.drawTicks(pen, axis, height);
    pen.textAlign = 'left';
    this.lanes.forEach((kind, lane) => {
      pen.fillStyle = INK.faint;
      pen.fillText(kind, 14, middle(lane));
      pen.fillStyle = INK.grid;
      pen.fillRect(axis.left, Math.floor(middle(lane)), axis.right - axis.left, 1);
    });
    pen.fillStyle = MAP_INK.track;
    for (const [from, to] of recordedSpans().filter(([from, to]) => to >= axis.first && from <= axis.last)) {
      pen.fillRect(axis.x(from), middle(0) - 2, Math.max(1, axis.x(to) - axis.x(from)), 4);
    }
    const thickness = this.episodes.length > 2000 ? 1 : 4;
    const shown = this.episodes.filter((episode) => episode.kind !== 'place' && episode.last_seen >= axis.first);
    const ticks = new Map(); // The colour that a lane's pixel has, so that it is painted once
    for (const episode of byProminence(shown)) {
      const y = middle(this.lanes.indexOf(kindOf(episode)));
      const [x, length] = [axis.x(episode.stamp), axis.x(episode.last_seen) - axis.x(episode.stamp)];
      const isSpan = isGoal(episode) && length > thickness;
      const [colour, pixel] = [colourOf(episode), Math.round(x) * 4096 + Math.round(y)];
      this.marks.push({ x, y, length: isSpan ? length : 0, episode });
      if (length <= thickness && ticks.get(pixel) === colour) continue;
      ticks.set(pixel, (pen.fillStyle = colour));
      if (isSpan) pen.fillRect(x, y - 5, length - 1, 10);
      else pen.fillRect(x - thickness / 2, y - 5, thickness, 10);
      if (!isSpan && length > thickness) pen.fillRect(x, y - 1.5, length, 3);
    }
    if (this.chosen && inTime(this.chosen) && this.chosen.last_seen >= axis.first) {
      const [from, to] = [axis.x(this.chosen.stamp), axis.x(endOf(this.chosen))];
      pen.fillStyle = `${INK.text}18`;
      pen.fillRect(from, 4, to - from, height - 26);
      pen.fillStyle = INK.text;
      for (const x of [from, to]) pen.fillRect(x - 0.5, 4, 1, height - 26);
    }
    const cut = contents.whole_since === null ? axis.left : axis.x(contents.whole_since);
    if (cut > axis.left) {
      pen.fillStyle = '#fdf7e3b0';
      pen.fillRect(axis.left, 4, cut - axis.left, height - 26);
      pen.fillStyle = INK.text;
      pen.fillText('Only partly shown', axis.left + 6, 12);
    }
    if (this.drag) {
      pen.fillStyle = '#1f62c428';
      pen.fillRect(this.drag[0], 0, this.drag[1] - this.drag[0], height);
    }
  }

  drawTicks(pen, { first, last, perSecond, x }, height) {
    const least = 95 / perSecond;
    const step = TIME_STEPS.find((s) => s >= least) ?? Math.ceil(roundStep(least / 86_400)) * 86_400;
    const zone = isDate(last) ? new Date(last * 1000).getTimezoneOffset() * 60 : 0;
    const [from, to] = step >= 86_400 ? [0, 10] : last - first > 86_400 ? [5, 16] : [11, step < 60 ? 19 : 16];
    pen.textAlign = 'center';
    for (const time of multiples(step, first - zone, last - zone).map((local) => local + zone)) {
      const label = isDate(time) ? timeText(time).slice(from, to) : timeText(time);
      const rightmost = this.canvas.clientWidth - pen.measureText(label).width / 2 - 4;
      pen.fillStyle = INK.grid;
      pen.fillRect(Math.round(x(time)), 6, 1, height - 28);
      pen.fillStyle = INK.faint;
      pen.fillText(label, Math.min(x(time), rightmost), height - 12);
    }
  }
}
