// Steering a canvas by mouse, by touch and by keyboard.

const ARROWS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

/**
 * Call `pan(right, down)` and `zoom(factor, x, y)` in pixels from the centre, `fit()`, `hover(event)`,
 * and `tap(event)`. The Enter key taps the centre.
 */
function steer(canvas, { pan, zoom, fit, tap, hover }) {
  const pointers = new Map();
  let travelled = 0;
  const fromCentre = (x, y) => [x - canvas.clientWidth / 2, y - canvas.clientHeight / 2];
  const grip = () => {
    const [[x0, y0], [x1, y1] = [x0, y0]] = pointers.values();
    return { x: (x0 + x1) / 2, y: (y0 + y1) / 2, spread: Math.hypot(x1 - x0, y1 - y0) };
  };
  canvas.onpointerdown = (event) => {
    if (event.button) return;
    if (event.isPrimary) pointers.clear();
    travelled = pointers.size ? Infinity : 0;
    pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (!pointers.has(event.pointerId)) return event.pointerType === 'mouse' && hover(event);
    const [x, y] = pointers.get(event.pointerId);
    if (!travelled && Math.hypot(event.offsetX - x, event.offsetY - y) < (event.pointerType === 'touch' ? 10 : 4)) return;
    const before = grip();
    pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
    const after = grip();
    travelled = Infinity;
    preview(null);
    pan(after.x - before.x, after.y - before.y);
    if (before.spread && after.spread) zoom(after.spread / before.spread, ...fromCentre(after.x, after.y));
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
  canvas.onpointerleave = () => preview(null);
  // Not on pointerup: the click that follows a touch would land on whatever had opened under it.
  canvas.onclick = (event) => travelled || tap(event);
  canvas.onwheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return; // A plain wheel scrolls the page.
    event.preventDefault();
    zoom(Math.exp(-Math.max(-30, Math.min(30, event.deltaY)) / 100), ...fromCentre(event.offsetX, event.offsetY));
  };
  canvas.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in ARROWS) pan(...ARROWS[event.key].map((way) => way * (event.shiftKey ? 5 : 30)));
    else if (['+', '=', '-'].includes(event.key)) zoom(event.key === '-' ? 1 / 1.6 : 1.6);
    else if (['0', 'Home'].includes(event.key)) fit();
    else if (event.key === 'Enter') tap({ offsetX: canvas.clientWidth / 2, offsetY: canvas.clientHeight / 2, pointerType: 'touch' });
    else return;
    event.preventDefault();
  };
}
