// What the page says of itself: how much it holds, and what it cannot speak for.

const MAX_TOPICS_NAMED = 3;
const quoted = (names) => names.map((name) => `“${clipped(name, 60)}”`).join(', ');
const sentences = (...parts) => parts.filter(Boolean).join(' ');
const isArchive = () => contents.robots.length > 0;
const hasSpan = () => span[0] <= span[1];

/** How many there are to filter: all that a server has, or what a file took. */
const totalOf = (name, here) => (source.isLive ? contents.held[name] : here.length);

function introduce() {
  const { store, now, simulated, left_out: leftOut } = contents;
  document.title = `${store} · ${source.title}`;
  byId('title').textContent = source.title;
  byId('store').textContent = store;
  const zone = new Intl.DateTimeFormat().resolvedOptions().timeZone;
  const isWhole = source.isLive ? !leftOut.episodes && FILTER_NAMES.every((name) => !view[name]) : !view.ns && !view.robot;
  byId('about').replaceChildren(...facts(
    counted(totalOf('episodes', episodes), 'episode'),
    isWhole && span[1] > span[0] && `over ${duration(span[1] - span[0])}`,
    `as of ${timeText(now)}${isDate(now) ? ` ${zone}` : ''}`,
    simulated && 'replayed or simulated time',
    contents.read_only && 'read-only',
  ));
  say(byId('limits'), limitsText());
  byId('older').hidden = !source.isLive || contents.whole_since === null;
  byId('notice').hidden = byId('limits').hidden;
  listUnread();
}

function limitsText() {
  const { evicted, damaged, left_out: leftOut, scope, whole_since: wholeSince } = contents;
  const ofFile = source.isLive ? [] : [
    scope.namespaces.length && `Only these namespaces were read: ${scope.namespaces.join(', ')}.`,
    scope.since !== null && `It starts at ${timeText(scope.since)}.`,
    scope.until !== null && `It ends at ${timeText(scope.until)}.`,
    leftOut.episodes && `Older episodes left out for size: ${number(leftOut.episodes)}.`,
  ];
  return sentences(
    scope.absent.length && `The ${isArchive() ? 'archive' : 'store'} has nothing in the namespace ${quoted(scope.absent)}. Check the spelling.`,
    ...ofFile,
    source.isLive && wholeSince !== null &&
      `${counted(leftOut.episodes, 'episode')} up to ${timeText(wholeSince)} are not loaded. Questions and whole words reach them all.`,
    leftOut.objects && `Older objects and changes left out for size: ${number(leftOut.objects)}.`,
    leftOut.states && `States left out for size: ${number(leftOut.states)} or more.`,
    leftOut.pictures && `Images left out, for size or as unreadable: ${number(leftOut.pictures)}.`,
    evicted && `Episodes that the store has evicted: ${number(evicted)}.`,
    contents.lost_until !== null && `Up to ${timeText(contents.lost_until)}, a robot evicted episodes before it had sent them.`,
    damaged && `Damaged values in the store: ${number(damaged)}. Run memctl check.`,
  );
}

function unreadText() {
  const names = contents.unread.map(([name]) => name);
  const more = names.length - MAX_TOPICS_NAMED;
  return names.slice(0, MAX_TOPICS_NAMED).join(', ') + (more > 0 ? ` and ${more} more` : '');
}

const unreadAlarms = () => contents.unread.filter(([, , isAlarm]) => isAlarm).map(([name]) => name);

function listUnread() {
  const details = byId('unread');
  details.hidden = !contents.unread.length;
  details.classList.toggle('notice', unreadAlarms().length > 0);
  details.querySelector('summary').textContent = `Topics that were not read: ${unreadText()}`;
  const reasons = contents.unread.map(([name, why, isAlarm]) => [name, why + (isAlarm ? '. It may report contact or faults' : '')]);
  details.querySelector('dl').replaceChildren(...(table(reasons)?.children ?? []));
}

/** Say why there is no episode at all, and what to do. */
function whyNoEpisodes() {
  const { scope, held, evicted, recorded } = contents;
  if (scope.absent.length) {
    const remedy = source.isLive ? 'Press Reset.' : 'Check its spelling, or write the report without --namespace.';
    return `Nothing is in the namespace ${quoted(scope.absent)}. ${remedy}`;
  }
  if (held.episodes) {
    return `This report's span of time has no episode, though the store has ${number(held.episodes)}. Write it with another --since or --until.`;
  }
  if (isArchive()) return 'No robot has pushed an episode yet, or all were forgotten.';
  if (evicted) return 'Every episode has been evicted or forgotten.';
  if (recorded.length) return 'Topics were recorded, but none that was read gave an episode. Poses make only the track.';
  return 'This store holds no episode yet. Run the node on it, or add a bag with memctl ingest.';
}

/** An empty list of incidents speaks only for what was read and is still here. */
function whyNoIncidents() {
  const total = totalOf('episodes', episodes);
  const elsewhere = contents.held.incidents;
  return sentences(
    total ? `No incident is among the ${counted(total, 'episode')} here.` : 'There is no episode here, so this says nothing of failures.',
    !total && whyNoEpisodes(),
    elsewhere && `The store has ${counted(elsewhere, 'incident')} at other times; write the report without --since and --until to see them.`,
  );
}

/** Say why there may have been incidents that no list has. */
function whatMayBeMissed() {
  const alarms = unreadAlarms();
  return sentences(
    alarms.length && `Contact or faults may have been missed, since ${alarms.join(', ')} ${alarms.length > 1 ? 'were' : 'was'} not read. memctl ingest, or the node's log, says how to read that.`,
    contents.held.episodes && (contents.evicted || contents.lost_until !== null) && 'Some may have been evicted.',
    !contents.followed && 'Choose a robot to see which of its topics were not read.',
  );
}

/** Say which filters left a list empty. */
function whyNonePasses(total) {
  const { since, until } = filter;
  const given = [
    view.q && `the words ${quoted([view.q])}`,
    view.kind && `the kind ${quoted([view.kind])}`,
    view.ns && `the namespace ${quoted([view.ns])}`,
    view.robot && `the robot ${quoted([view.robot])}`,
    Number.isFinite(since) && `from ${timeText(since)}`,
    Number.isFinite(until) && `up to ${timeText(until)}`,
  ].filter(Boolean);
  const isOutside = !source.isLive && hasSpan() && (since > span[1] || until < span[0]);
  return sentences(
    `None${total > 1 ? ` of the ${number(total)}` : ''} passes the filters: ${given.join(', ')}.`,
    isOutside && `This report runs from ${spanText(...span)}.`,
    'Reset shows all.',
  );
}
