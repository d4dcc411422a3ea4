"""The pass that reads each subject's trials, counts them, and stores the steps that have worked."""

from collections import defaultdict
from collections.abc import Iterator

from memory_node.consolidation.cycle import Cycle
from memory_node.derived.procedures.ledger import Ledger
from memory_node.derived.procedures.trials import ActionLog, Trial, Trials, uses
from memory_node.query import Filters
from memory_node.text import gist
from memory_node.text.gist import Gist

_MAX_FAILURES = 5000  # Of one subject in one cycle; earlier cycles have counted the older ones.
_AT_ONCE = 4


def run(cycle: Cycle) -> Iterator[None]:
    """Make and restate procedures."""
    with cycle.reader.snapshot() as snapshot:
        either = Filters(outcome='failed', lacks=('from_peer',)), Filters(kinds='procedure')
        namespaces = {ns for filters in either for ns in snapshot.count_by('ns', filters)}
    for ns in sorted(namespaces):
        yield
        with cycle.reader.snapshot() as snapshot:
            log = ActionLog(snapshot, ns)
            of_ns = (filters.where(namespaces=(ns,)) for filters in either)
            subjects = {key for filters in of_ns for key in snapshot.count_by('subject', filters)}
        yield
        log.arrange()
        for subject in sorted(subjects - {''}):
            yield from _learn(cycle, log, ns, subject)


def _learn(cycle: Cycle, log: ActionLog, ns: str, subject: str) -> Iterator[None]:
    rows = cycle.select(Filters(kinds='procedure', namespaces=ns, subjects=(subject,)))
    read = yield from cycle.read(rows)
    stored = [(episode, ledger) for _, episode in read if (ledger := Ledger.of(episode))]
    book = _Ledgers(ns, subject, [ledger for _, ledger in stored])
    name = stored[0][0].subject if stored else ''
    trials = Trials(log, subject)
    read_until = max((ledger.read_until for _, ledger in stored), default=-1e18)
    for count, at in enumerate(trials.failures[-_MAX_FAILURES:]):
        if count % _AT_ONCE == 0:
            yield
        with cycle.reader.snapshot() as snapshot:
            trial = trials.read(snapshot, at)
        if trial:
            book.enter(trial)
            name, read_until = name or trial.retry.subject, max(read_until, trial.retry.last_seen)
    for episode, ledger in stored:
        with cycle.reader.snapshot() as snapshot:
            linked = uses(snapshot, episode)
        for _, use in (yield from cycle.read(linked)):
            ledger.count(use.id, use, [use.id])
    kept = {ledger.key for _, ledger in stored}
    for ledger in book.ledgers:
        yield
        if ledger.key in kept or (
            ledger.successes and not any(map(cycle.is_undone, book.wordings(ledger)))
        ):
            ledger.read_until = read_until
            _store(cycle, ns, name, ledger)


def _store(cycle: Cycle, ns: str, subject: str, ledger: Ledger) -> None:
    ledger.close_oldest()
    cycle.conclude(ledger.key, kind='procedure', ns=ns, subject=subject, **ledger.fields(subject))


class _Ledgers:
    """The ledgers of a subject: those that are stored, and those that its trials add."""

    def __init__(self, ns: str, subject: str, stored: list[Ledger]) -> None:
        self._scope = f'procedure|{ns}|{subject}'
        self.ledgers = stored
        self._claimed = {id for ledger in stored for id in ledger.counted}
        self._closed = max((ledger.closed_until for ledger in stored), default=-1e18)
        self._by_wording: dict[str, Ledger] = {}
        self._runs: dict[str, list[tuple[Trial, Ledger]]] = defaultdict(list)

    def enter(self, trial: Trial) -> None:
        """Count a trial, and note what its run had tried in vain. Give them in order."""
        if not trial.steps:
            return
        # Eviction may since have taken some of the steps of a trial that is already counted.
        old = trial.id in self._claimed or (trial.worked and trial.retry.last_seen <= self._closed)
        if old and trial.worked:
            return
        ledger = self._ledger(trial)
        if not old and not ledger.count(trial.id, trial.retry, trial.evidence):
            return
        if not trial.worked:
            self._runs[trial.run].append((trial, ledger))
            return
        for vain, other in self._runs.pop(trial.run, ()):
            if other is not ledger:
                ledger.correct('Did not work', vain.steps)
                if other.successes:
                    other.correct('Had to follow', trial.steps)

    def wordings(self, ledger: Ledger) -> Iterator[str]:
        """Yield the keys that a procedure has, or would have had in slightly other words."""
        yield ledger.key
        yield from (key for key, known in self._by_wording.items() if known is ledger)
        parts = [ledger.cause.words, *map(gist.of, ledger.steps)]
        for at, part in enumerate(parts):
            for fewer in (part - {term} for term in part):
                if gist.alike(fewer, part):
                    yield self._key(ledger.code, [*parts[:at], fewer, *parts[at + 1 :]])

    def _ledger(self, trial: Trial) -> Ledger:
        code, words, text = trial.trigger
        key = self._key(code, [words, *map(gist.of, trial.steps)])
        if key not in self._by_wording:
            known = next((ledger for ledger in self.ledgers if ledger.fits(trial)), None)
            if known is None:
                self.ledgers.append(known := Ledger(key, code, sorted(words), text, trial.steps))
            self._by_wording[key] = known
        return self._by_wording[key]

    def _key(self, code: str, parts: list[Gist]) -> str:
        cause = f'error {code}' if code else gist.spelt(parts[0])
        return '|'.join([self._scope, cause, *map(gist.spelt, parts[1:])])
