// Fills each list with what passes the filters.

/** Fill the lists, and return what the map and the timeline are to draw. See `paged` for `asItWas`. */
function fillLists(asItWas) {
  redrawRowsFor([contents.robots, contents.namespaces].map((names) => names.length > 1).join()); // See `whose`.
  const isCurrent = !source.isLive || contents.key === filterKey();
  const isLoading = !isCurrent && contents.held.episodes > episodes.length; // What is here cannot be counted for all.
  const isFiltered = FILTER_NAMES.some((name) => view[name]);

  /** `passing` is how many a server has that pass, if it said. */
  function fill(name, items, total, draw, pageSize, whenNone, passing = 0) {
    const section = byId(name);
    const isCut = source.isLive && isCurrent && passing > items.length;
    const count = isLoading ? 'loading…' : isCut ? `newest ${number(items.length)} of ${number(passing)}`
      : items.length >= total ? number(items.length) : `${number(items.length)} of ${number(total)}`;
    const label = section.querySelector('h2 small');
    if (label.textContent !== count) label.textContent = count;
    const why = !isCurrent ? 'Looking…' : sentences(total && isFiltered ? whyNonePasses(total) : whenNone, name === 'incidents' && whatMayBeMissed());
    paged(section.querySelector('.list'), items, draw, pageSize, why, asItWas);
  }

  const passing = episodes.filter(passes);
  const newestFirst = [...passing].reverse();
  const only = (test) => [newestFirst.filter(test), episodes.filter(test).length];
  const holder = !source.isLive ? 'report' : isArchive() ? 'archive' : 'store';
  const none = (what, remedy) => (source.isLive && isFiltered ? whyNonePasses(0) : sentences(`This ${holder} has no ${what}.`, remedy));

  const incidents = episodes.filter((episode) => episode.incident);
  fill('incidents', newestFirst.filter((episode) => episode.incident), totalOf('incidents', incidents), incidentCard, 10, whyNoIncidents(), contents.passing.incidents);
  byId('episodes').querySelector('.list').classList.toggle('gallery', Boolean(view.images));
  if (view.images) fill('episodes', ...only((episode) => episode.image), episodeTile, 60, source.isLive && contents.left_out.episodes ? 'None of the loaded episodes has an image.' : none('images'));
  else fill('episodes', newestFirst, totalOf('episodes', episodes), episodeRow, 50, whyNoEpisodes(), contents.passing.episodes);
  const [things, changed] = [objects, changes].map((all) => all.filter(passes));
  fill('objects', things, objects.length, episodeRow, 30, none('named objects', 'They come from a camera or a detector.'));
  fill('changes', changed, changes.length, episodeRow, 30, none('object that has appeared, moved or gone'));

  // A current state and a place hold now, whatever span of time is being looked at.
  const standing = (episode) => inNamespace(episode.ns) && hasWords(episode);
  const states = contents.states
    .map((state) => ({ ...state, newest: episodeOf.get(state.history.at(-1)) }))
    .filter((state) => state.newest)
    .sort((a, b) => ofRobot(b.newest) - ofRobot(a.newest) || b.blocking - a.blocking || b.known - a.known);
  fill('states', states.filter(({ newest }) => standing(newest)), states.length, stateCard, 30, none('states', 'They come from remember, or from a states rule on a topic.'));
  const places = episodes.filter((episode) => episode.kind === 'place').reverse();
  fill('places', places.filter(standing), places.length, episodeRow, 30, none('named places', source.isLive && !contents.read_only && !isArchive() && 'Press “Draw a place” on the map.'));

  fill('insights', ...only((e) => e.kind === 'insight'), insightCard, 20, 'None yet. A sleep cycle draws them from what recurs.');
  const learnt = new Map(contents.procedures.map((procedure, rank) => [procedure.id, { ...procedure, rank }]));
  const [found, total] = only((episode) => episode.kind === 'procedure');
  const procedures = found.map((episode) => ({ rank: learnt.size, ...learnt.get(episode.id), episode }));
  procedures.sort((a, b) => a.rank - b.rank);
  fill('procedures', procedures, total, procedureCard, 20, 'None yet. A sleep cycle learns them from fixed failures.');
  fillComparison(isCurrent);
  for (const hint of document.querySelectorAll('.on-robots')) hint.hidden = !isArchive();
  return [...passing, ...changed, ...things];
}

function fillComparison(isCurrent) {
  const { comparison } = contents;
  byId('robots').hidden = document.querySelector('nav [href="#robots"]').hidden = !comparison;
  if (!comparison) return;
  paged(byId('robots').querySelector('.list'), [comparison], comparisonTable, 1, '', true);
  byId('robots').querySelector('small').textContent = !isCurrent ? 'loading…' : sentences(
    comparison.by === 'ns' && 'By namespace.',
    !source.isLive ? 'In all of this report.' : view.since || view.until ? 'In the chosen span of time.' : 'Over all time.',
    source.isLive && comparison.by === 'robot' && view.ns && `In ${quoted([view.ns])}.`,
    !contents.followed && 'Choose one for its track and its unread topics.',
  );
  for (const name of byId('robots').querySelectorAll('button')) {
    name.setAttribute('aria-pressed', view[name.dataset.by] === name.dataset.name);
  }
}
