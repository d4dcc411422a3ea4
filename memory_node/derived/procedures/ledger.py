"""A procedure as it is stored: the uses that it has counted, and an operator's approval."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from memory_node import validation
from memory_node.derived.procedures.reasons import Trigger
from memory_node.derived.procedures.trials import Trial
from memory_node.episode import Episode, check_fields
from memory_node.errors import InvalidInputError
from memory_node.results import LEVELS
from memory_node.text import gist

_MAX_LISTED = 200
_MAX_CORRECTIONS = 8
_MAX_EVIDENCE = 24
_SUGGESTED_FROM = 3
_IMPORTANCE = {'observed': 0.6, 'suggested': 0.75}
_SUGGESTED = LEVELS.index('suggested')


@dataclass
class Ledger:
    """A procedure's steps and record. Counts only grow; each use is listed, to count it once.

    Attributes:
        counted: The latest uses: the trial's id, to the retry's id and time.
        closed_until: Uses up to this time are counted, and no longer listed.
        read_until: The time of the subject's last trial that a cycle has read.
    """

    key: str
    code: str
    words: list[str]
    trigger: str
    steps: list[str]
    success: str = ''
    successes: int = 0
    failures: int = 0
    corrections: list[str] = field(default_factory=list)
    evidence: list[str] = field(default_factory=list)
    counted: dict[str, tuple[str, float]] = field(default_factory=dict)
    closed_until: float = -1e18
    read_until: float = -1e18

    @classmethod
    def of(cls, episode: Episode) -> 'Ledger | None':
        """Return an episode's ledger; None if it has none that can be read."""
        try:
            stored = json.loads(episode.attributes['ledger'])
            return cls(**{k: v for k, v in stored.items() if k in cls.__dataclass_fields__})
        except (KeyError, TypeError, ValueError, AttributeError):
            return None

    def packed(self) -> str:
        """Undo `of`."""
        return json.dumps(asdict(self), ensure_ascii=False, separators=(',', ':'))

    @property
    def cause(self) -> Trigger:
        """The kind of failure that it is for."""
        return Trigger(self.code, frozenset(self.words), self.trigger)

    @property
    def earned(self) -> str:
        """The level that its record alone gives it."""
        proven = self.successes >= _SUGGESTED_FROM and self.successes > self.failures
        return 'suggested' if proven else 'observed'

    def has_steps(self, steps: list[str]) -> bool:
        """Tell whether some steps are its own, in the same order."""
        pairs = zip(map(gist.of, steps), map(gist.of, self.steps), strict=False)
        return len(steps) == len(self.steps) and all(gist.alike(*pair) for pair in pairs)

    def fits(self, trial: Trial) -> bool:
        """Tell whether a trial was a use of it."""
        return self.cause.is_like(trial.trigger) and self.has_steps(trial.steps)

    def count(self, id: str, retry: Episode, evidence: list[str]) -> bool:
        """Count a use, unless that has been done."""
        if retry.last_seen <= self.closed_until or id in self.counted:
            return False
        if any(retry.id == counted for counted, _ in self.counted.values()):
            return False
        self.counted[id] = retry.id, retry.last_seen
        if retry.outcome == 'succeeded':
            self.successes += 1
            self.success = self.success or ' '.join(retry.text.split())[:200]
            self.evidence = list(dict.fromkeys([*self.evidence, *evidence]))[-_MAX_EVIDENCE:]
        else:
            self.failures += 1
        return True

    def correct(self, lead: str, steps: list[str]) -> None:
        """Note what did not work, or what had to follow."""
        correction = f'{lead}: {", then ".join(steps)}'
        known = any(gist.of(correction) == gist.of(one) for one in self.corrections)
        if not known and len(self.corrections) < _MAX_CORRECTIONS:
            self.corrections.append(correction[:300])

    @staticmethod
    def steps_in(correction: str) -> list[str]:
        """Return the steps that a correction names."""
        return correction.partition(': ')[2].split(', then ')

    def close_oldest(self) -> None:
        """Keep the list of uses short."""
        times = sorted(time for _, time in self.counted.values())
        if len(times) > _MAX_LISTED:
            self.closed_until = times[-_MAX_LISTED - 1]
            self.counted = {id: v for id, v in self.counted.items() if v[1] > self.closed_until}

    def fields(self, subject: str) -> dict[str, Any]:
        """Return the fields of its episode that follow from it."""
        counts = {'successes': str(self.successes), 'failures': str(self.failures)}
        return {
            'text': self.sentence(subject),
            'importance': _IMPORTANCE[self.earned],
            'links': [('evidence', id) for id in self.evidence],
            'attributes': counts | {'ledger': self.packed()},
        }

    def sentence(self, subject: str) -> str:
        """Say what it is."""
        return (
            f'When {subject} fails with "{self.trigger}": {", then ".join(self.steps)}. '
            f'This worked {self.successes} of {self.successes + self.failures} times.'
        )


def granting(ledger: Ledger, level: str, bounds: Mapping[str, str], now: float) -> dict[str, Any]:
    """Return the amendment that records a grant. It replaces any earlier one."""
    validation.choice('level', level, LEVELS)
    if not isinstance(bounds, Mapping):
        raise InvalidInputError(
            f'bounds must map strings to strings, not {validation.shown(bounds)}'
        )
    stated = check_fields({'attributes': bounds})['attributes']
    if not all(name.strip() and value.strip() for name, value in stated.items()):
        raise InvalidInputError('each bound needs a name and a value')
    if level == 'automatic' and not stated:
        raise InvalidInputError("'automatic' needs bounds, such as {'max_speed': '0.2 m/s'}")
    attributes = {
        'approval': level,
        'approval_bounds': json.dumps(stated, ensure_ascii=False),
        'approval_failures': str(ledger.failures),
        'approval_time': f'{now:.3f}',
    }
    return {'attributes': attributes}


def standing(episode: Episode, ledger: Ledger) -> tuple[str, dict[str, str]]:
    """Return the level and the bounds. Each failure since the grant takes one level off it."""
    try:
        granted = LEVELS.index(episode.attributes['approval'])
        failures = ledger.failures - int(episode.attributes['approval_failures'])
        bounds = dict(json.loads(episode.attributes['approval_bounds']))
    except (KeyError, TypeError, ValueError):
        return ledger.earned, {}
    left = granted - max(0, failures)
    if left > _SUGGESTED:
        return LEVELS[left], bounds
    if granted < _SUGGESTED:
        return LEVELS[granted], {}
    return LEVELS[left] if left == _SUGGESTED else ledger.earned, {}
