"""What the memory advises. It never commands motion."""

from collections.abc import Mapping
from dataclasses import dataclass

LEVELS = ('observed', 'suggested', 'approved', 'automatic')


@dataclass(frozen=True, slots=True)
class Procedure:
    """Steps that fixed a kind of failure.

    Attributes:
        id: Its episode's. Forgetting that undoes it for good.
        trigger: The failure that it is for.
        steps: What to do, in order, before or while trying `subject` again.
        checks: What showed the failure, and what shows that the steps worked.
        corrections: What was tried and did not work, and what had to follow the steps.
        successes: How often the next attempt after the steps succeeded.
        failures: How often it failed.
        level: One of `LEVELS`. Only an operator raises it past 'suggested'.
        bounds: The operator's limits on its use, while it is approved or automatic.
        evidence: The ids of episodes that it was drawn from; they may since have been evicted.
    """

    id: str
    subject: str
    trigger: str
    steps: list[str]
    checks: list[str]
    corrections: list[str]
    successes: int
    failures: int
    level: str
    bounds: Mapping[str, str]
    evidence: list[str]
    summary: str
