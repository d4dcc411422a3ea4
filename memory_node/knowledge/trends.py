"""How the last few actions of each subject, and at each place, have gone."""

from collections.abc import Sequence
from typing import Any

from memory_node.storage import values
from memory_node.storage.layout import Table
from memory_node.text.terms import name_key

NAME = 'trend'
_KEPT = 10
_RECENT, _BAD = 5, 3
_WEIGHT_OF_OLDER = 0.7
_WARN_FOR = 86_400.0


class Trends:
    """For each namespace and subject or place: its name, its last outcomes, and when they ended."""

    def __init__(self) -> None:
        self.runs: dict[tuple[str, str, str], list[Any]] = {}

    def add(
        self, ns: str, subject: str, place: str, outcome: str, when: float
    ) -> list[tuple[Table, bytes, bytes]]:
        """Take in an outcome. Returns what to write along with its episode."""
        puts = []
        for of, name in (('subject', subject), ('place', place)):
            if name and outcome != 'canceled':
                key = ns, of, name_key(name).encode()[:200].decode(errors='ignore')
                _, ended = self.runs.get(key, (name, []))
                self.runs[key] = [name, sorted([*ended, [when, outcome == 'succeeded']])[-_KEPT:]]
                puts.append((Table.FIGURES, values.pack([NAME, *key]), values.pack(self.runs[key])))
        return puts

    def valence(self, of: str, keys: set[str], namespaces: Sequence[str]) -> float | None:
        """Return a running mean from -1, all failed, to 1, in which newer outcomes count more."""
        ended = sorted(
            one
            for (ns, kind, key), (_, run) in self.runs.items()
            if kind == of and key in keys and (not namespaces or ns in namespaces)
            for one in run
        )[::-1]
        weights = [_WEIGHT_OF_OLDER**age for age in range(len(ended))]
        total = sum(
            w if succeeded else -w for w, (_, succeeded) in zip(weights, ended, strict=True)
        )
        return total / sum(weights) if ended else None

    def warnings(self, now: float) -> list[str]:
        """Say what has turned bad within the last day, and has not yet worked twice running."""
        found = []
        for (_, of, _), (name, run) in self.runs.items():
            recent = [succeeded for _, succeeded in run[-_RECENT:]]
            if (
                recent.count(False) >= _BAD
                and not all(recent[-2:])
                and now - run[-1][0] < _WARN_FOR
            ):
                what = name if of == 'subject' else f'actions at {name}'
                found.append(f'{what} failed {recent.count(False)} of the last {len(recent)} times')
        return found
