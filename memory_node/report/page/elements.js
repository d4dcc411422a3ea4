// Making elements. Strings become text nodes here and never markup, so stored text stays text.

const byId = (id) => document.getElementById(id);

/** Make an element from 'tag.class.class'. Children that are null, false or '' are left out. */
function make(description, ...children) {
  const [tag, ...classes] = description.split('.');
  const element = document.createElement(tag);
  element.className = classes.join(' ');
  element.append(...children.flat().filter(Boolean));
  return element;
}

function button(classes, onClick, ...children) {
  return Object.assign(make(`button.${classes}`, ...children), { type: 'button', onclick: onClick });
}

function image(jpeg, alt = '') {
  return Object.assign(make('img'), { loading: 'lazy', alt, src: `data:image/jpeg;base64,${jpeg}` });
}

function dot(colour, shape = 'dot') {
  const element = make(`span.${shape}`);
  element.style.background = colour;
  return element;
}

const number = (value) => value.toLocaleString('en');
const clipped = (text, most) =>
  text.length > most ? `${text.slice(0, most).replace(/[\ud800-\udbff]$/, '')}…` : text;

/** Fill a list a page at a time, so that its length costs nothing. */
function paged(list, items, draw, pageSize, whenEmpty) {
  let shown = 0;
  const more = button('more', addPage);
  function addPage() {
    more.before(...items.slice(shown, (shown += pageSize)).map(draw));
    more.textContent = `Show more (${number(items.length - shown)} left)`;
    if (shown >= items.length) more.remove();
  }
  list.replaceChildren(items.length ? more : make('p.empty', whenEmpty));
  list.scrollTop = 0;
  if (items.length) addPage();
}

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
  return values.reduce(([a, b], v) => [Math.min(a, v), Math.max(b, v)], [Infinity, -Infinity]);
}

/** Return the episode of the mark {x, y, episode} under the pointer. Later marks lie on top. */
function markAt(marks, event) {
  let best = null;
  let nearest = 10;
  for (const mark of marks) {
    const away = Math.max(3, Math.hypot(mark.x - event.offsetX, mark.y - event.offsetY));
    if (away <= nearest) [best, nearest] = [mark.episode, away];
  }
  return best;
}
