"""A procedure as it is stored, with the uses that it has counted."""

import json
from dataclasses import asdict, dataclass, field

from memory_node.episode import Episode
from memory_node.knowledge.procedures import gist
from memory_node.knowledge.procedures.telling import Trigger
from memory_node.knowledge.procedures.trials import Trial

_MOST_LISTED = 200
_MOST_CORRECTIONS = 8
_MOST_EVIDENCE = 24
_SUGGESTED_FROM = 3


@dataclass
class Ledger:
    """Counts only ever grow, and each use is listed so that it is counted once.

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
            self.evidence = list(dict.fromkeys([*self.evidence, *evidence]))[-_MOST_EVIDENCE:]
        else:
            self.failures += 1
        return True

    def correct(self, correction: str) -> None:
        """Note what did not work, or what had to follow."""
        known = any(gist.of(correction) == gist.of(one) for one in self.corrections)
        if not known and len(self.corrections) < _MOST_CORRECTIONS:
            self.corrections.append(correction[:300])

    def close_oldest(self) -> None:
        """Keep the list of uses short."""
        times = sorted(time for _, time in self.counted.values())
        if len(times) > _MOST_LISTED:
            self.closed_until = times[-_MOST_LISTED - 1]
            self.counted = {id: v for id, v in self.counted.items() if v[1] > self.closed_until}

    def sentence(self, subject: str) -> str:
        """Say what it is."""
        return (
            f'When {subject} fails with "{self.trigger}": {", then ".join(self.steps)}. '
            f'This worked {self.successes} of {self.successes + self.failures} times.'
        )
