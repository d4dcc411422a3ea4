// The live page, which holds a window of its server's memory and follows each change to it.

const POLL_MS = 1000;
const MAX_AGE_MS = 30_000; // States lapse with no change to the store.
const TYPING_MS = 200;

source = {
  title: 'Memory',
  isLive: true,
  absence: 'was evicted or forgotten',
  imageOf: (id) => (episodeOf.has(id) ? episodeOf.get(id).image : `api/image?${new URLSearchParams({ id })}`),
  approval: (procedure) => !contents.read_only && !isArchive() && approvalForm(procedure),
  forgetting: (episode) => !contents.read_only && forgettingForm(episode),

  async find(ids) {
    const found = new Map();
    for (let at = 0; at < ids.length; at += MAX_IDS) {
      const reply = await request('episodes', ids.slice(at, at + MAX_IDS).map((id) => ['id', id]));
      adopt(reply);
      for (const episode of reply.episodes) found.set(episode.id, episode);
    }
    return found;
  },

  /** Fetch what surrounds an episode. Returns a `version` that changes when that does, and any `problem`. */
  async detail(id) {
    try {
      const reply = await request('episode', { id });
      adopt(reply);
      if (id === (view.id || view.mark)) keep('detail', reply);
      return { version: signature(reply.episodes) };
    } catch (error) {
      if (id === (view.id || view.mark)) keep('detail', null);
      return { problem: error.status === 404 ? `${id} ${this.absence}, or never was here.` : error.message };
    }
  },
};

async function loadWindow() {
  const [key, { q, kind, ns, robot }] = [filterKey(), view];
  const isReversed = filter.since > filter.until;
  const times = Object.entries(filter).filter(([, time]) => Number.isFinite(time));
  const reply = await request('window', { q, kind, ns, robot, ...Object.fromEntries(times), ...(isReversed && { since: filter.until }) });
  Object.assign(reply, { key, words: q, loadedAt: performance.now() });
  if (contents) {
    load(reply);
    showContents();
    if (view.id) showDetail();
  } else {
    byId('asking').hidden = false;
    begin(reply);
    if (view.ask) showAnswer();
  }
  byId('draw').hidden = reply.read_only;
  if (view.mark) source.detail(view.mark).then(redraw);
}

async function catchUp() {
  const isStale = !contents || contents.key !== filterKey() || performance.now() - contents.loadedAt > MAX_AGE_MS;
  if (isStale || (await request('revision')).revision !== contents.revision) await loadWindow();
}

let wake = () => {};
let isWanted = false;

function hurry() {
  isWanted = true;
  wake();
}

/** Make one request at a time. A slow server is asked less often, and a hidden page asks nothing. */
async function followServer() {
  for (;;) {
    const started = performance.now();
    let pause = POLL_MS;
    isWanted = false;
    try {
      if (!document.hidden || !contents) await catchUp();
      say(byId('offline'), '');
      pause = Math.max(pause, 4 * (performance.now() - started));
    } catch (error) {
      const needsToken = error.status === 401;
      byId('signing-in').hidden = !needsToken;
      say(byId('offline'), needsToken ? '' : sentences(error.message, contents && `This is how it stood at ${timeText(contents.now)}.`));
      if (needsToken) byId('token').focus();
      pause = needsToken ? 2 ** 30 : 3 * POLL_MS;
    }
    if (isWanted) continue;
    await new Promise((resolve) => {
      wake = resolve;
      setTimeout(resolve, pause);
    });
  }
}

let typingTimer;
document.addEventListener('view', ({ detail: changed }) => {
  if (!FILTER_NAMES.some((name) => changed.has(name))) return;
  clearTimeout(typingTimer);
  typingTimer = setTimeout(hurry, typingIn ? TYPING_MS : 0);
});
document.addEventListener('changed', hurry);
document.addEventListener('visibilitychange', hurry);

onSubmit(byId('signing-in'), async () => {
  await post('session', { token: byId('token').value.trim() });
  byId('token').value = '';
  byId('signing-in').hidden = true;
  hurry();
});

followServer();
