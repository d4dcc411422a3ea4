"""The few episodes that the planner has just had in mind."""

_CAPACITY = 7
_SECONDS = 300.0


class WorkingMemory:
    """The numbers of the last episodes to be recalled first. It is not stored."""

    def __init__(self) -> None:
        self._held: dict[int, float] = {}

    def hold(self, number: int, now: float) -> None:
        """Bring an episode to mind, pushing out the one that has been there longest."""
        self._held.pop(number, None)
        self._held[number] = now
        if len(self._held) > _CAPACITY:
            del self._held[next(iter(self._held))]

    def items(self, now: float) -> dict[int, float]:
        """Return what is in mind, each with a weight that falls from 1 to 0."""
        weights = {n: 1 - abs(now - since) / _SECONDS for n, since in self._held.items()}
        return {number: weight for number, weight in weights.items() if weight > 0}
