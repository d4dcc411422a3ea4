"""One subject's procedures, brought up to date with its trials."""

from collections import defaultdict
from collections.abc import Iterator

from memory_node.knowledge.procedures import gist
from memory_node.knowledge.procedures.gist import Gist
from memory_node.knowledge.procedures.ledger import Ledger
from memory_node.knowledge.procedures.trials import Trial


class Book:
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
                ledger.correct(f'Did not work: {", then ".join(vain.steps)}')
                if other.successes:
                    other.correct(f'Had to follow: {", then ".join(trial.steps)}')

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
