// Making elements. Strings become text nodes here and never markup, so stored text stays text.

const byId = (id) => document.getElementById(id);

/** Make an element from 'tag.class.class'. Children that are null, false or '' are left out. */
function make(description, ...children) {
  const [tag, ...classes] = description.split('.');
  const element = document.createElement(tag);
  element.className = classes.join(' ');
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

function button(classes, onClick, ...children) {
  return Object.assign(make(`button.${classes}`, ...children), { type: 'button', onclick: onClick });
}

/** Show a JPEG, which a report has in base 64 and a server at a URL. */
function image(jpeg, alt = '', large = false) {
  const src = jpeg.startsWith('api/image?') ? jpeg + (large ? '&large' : '') : `data:image/jpeg;base64,${jpeg}`;
  const element = Object.assign(make('img'), { loading: 'lazy', alt, src });
  element.onerror = () => (element.closest('.boxed') ?? element).remove();
  return element;
}

/** A button of a list, which the arrow keys lead to. */
const listButton = (...parts) => Object.assign(button(...parts), { tabIndex: -1 });

function dot(colour, shape = 'dot') {
  const element = make(`span.${shape}`);
  element.style.background = colour;
  return element;
}

const NUMBERS = new Intl.NumberFormat('en');
const number = (value) => NUMBERS.format(value);
const clipped = (text, most) =>
  text.length > most ? `${text.slice(0, most).replace(/[\ud800-\udbff]$/, '')}…` : text;

const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? '' : 's'}`;
const stored = (text, classes = '') => text && make(`span.stored${classes}`, text);

/** Put a message in an element, which is hidden while it has none. */
const say = (element, text) => Object.assign(element, { textContent: text, hidden: !text });

const announce = (name, detail) => document.dispatchEvent(new CustomEvent(name, { detail }));

/** Give an element these children. Those that it has are not moved, so they keep the focus. */
function reconcile(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  children.forEach((child, at) => {
    if (parent.children[at] !== child) parent.insertBefore(child, parent.children[at] ?? null);
  });
}

const signatures = new WeakMap();

/** Return a text that changes when an item would be drawn differently. */
function signature(item) {
  if (typeof item !== 'object') return item;
  if (!signatures.has(item)) signatures.set(item, JSON.stringify(item, (name, value) => (name === 'strength' ? 0 : value)));
  return signatures.get(item);
}

const MAX_KEPT = 200; // Elements that a list keeps beyond its page, for when the filters bring them back
const stopsOf = (list) => [...list.querySelectorAll(':scope > :is(button.row, .tile), :scope > .card > .row')];
let [pagesOf, rowsFor] = [new WeakMap(), ''];

/** Drop the elements that the lists keep, if something changed that all rows depend on. */
function redrawRowsFor(key) {
  if (key !== rowsFor) [pagesOf, rowsFor] = [new WeakMap(), key];
}

/**
 * Fill a list a page at a time, so that its length costs nothing. It is one stop for the Tab key.
 * It keeps the elements of the items that are unchanged, and with `asItWas` its length and its scroll.
 */
function paged(list, items, draw, pageSize, whenEmpty, asItWas = false) {
  if (pagesOf.get(list)?.draw !== draw) pagesOf.set(list, { draw, shown: pageSize, drawn: new Map(), more: button('more') });
  const state = pagesOf.get(list);
  if (!asItWas) state.shown = pageSize;
  list.classList.add('paged');
  const show = () => {
    const page = new Map(items.slice(0, state.shown).map((item) => [signature(item), state.drawn.get(signature(item)) ?? draw(item)]));
    state.drawn = new Map([...[...state.drawn].filter(([key]) => !page.has(key)).slice(-MAX_KEPT), ...page]);
    const left = Math.max(items.length - state.shown, 0);
    state.more.textContent = `Show more (${number(left)} left)`;
    reconcile(list, items.length ? [...page.values(), ...(left ? [state.more] : [])] : [make('p.empty', whenEmpty)]);
    const stops = stopsOf(list);
    const first = (asItWas || list.contains(document.activeElement)) && stops.find((stop) => stop.tabIndex === 0);
    for (const stop of stops) stop.tabIndex = stop === (first || stops[0]) ? 0 : -1;
  };
  state.more.onclick = () => {
    const had = stopsOf(list).length;
    state.shown += pageSize;
    show();
    stopsOf(list)[had]?.focus({ preventScroll: true });
  };
  list.onscroll = () => (state.isScrolled = list.scrollTop > 0); // To read or set it here would lay the page out.
  if (!asItWas && state.isScrolled) list.scrollTop = 0;
  show();
}

document.addEventListener('focusin', ({ target }) => {
  const stops = target.closest('.paged') ? stopsOf(target.closest('.paged')) : [];
  if (stops.includes(target)) for (const stop of stops) stop.tabIndex = stop === target ? 0 : -1;
});

document.addEventListener('keydown', (event) => {
  const stops = event.target.closest?.('.paged') ? stopsOf(event.target.closest('.paged')) : [];
  const at = stops.indexOf(event.target);
  const to = { ArrowDown: at + 1, ArrowRight: at + 1, ArrowUp: at - 1, ArrowLeft: at - 1, Home: 0, End: stops.length - 1 }[event.key];
  if (at < 0 || to === undefined || event.altKey || event.metaKey) return;
  event.preventDefault();
  stops[to]?.focus();
});

/** Clear a canvas, match it to its size on the screen, and return its context in CSS pixels. */
function blank(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext('2d');
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
  pen.textBaseline = 'middle';
  pen.lineJoin = pen.lineCap = 'round';
  return { pen, width, height };
}

/** Return the least of 1, 2 or 5 times a power of ten that is at least `least`. */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].map((times) => times * power).find((step) => step >= least);
}

/** Return the multiples of `step` from `low` to `high`. */
function multiples(step, low, high) {
  const first = Math.ceil(low / step);
  const length = Math.min(200, Math.floor(high / step) - first + 1);
  return Array.from({ length }, (_, at) => (first + at) * step);
}

/** Return the least and the greatest. Spreading into Math.min would overflow the stack. */
function bounds(values) {
  return [values.reduce((a, b) => Math.min(a, b), Infinity), values.reduce((a, b) => Math.max(a, b), -Infinity)];
}

/** Return the mark {x, y, length} under the pointer. Later marks lie on top. A finger reaches further. */
function markAt(marks, { offsetX, offsetY, pointerType }) {
  let best = null;
  let nearest = pointerType === 'touch' ? 24 : 12;
  for (const mark of marks) {
    const across = Math.max(mark.x - offsetX, offsetX - mark.x - (mark.length ?? 0), 0);
    const away = Math.max(3, Math.hypot(across, mark.y - offsetY));
    if (away <= nearest) [best, nearest] = [mark, away];
  }
  return best;
}
