"""The cap on what is sent."""


class Allowance:
    """Bytes accrue at a rate, up to a second's worth. One message may overdraw them."""

    def __init__(self, rate: float, now: float) -> None:
        self.rate = rate
        self._left = 0.0
        self._as_of = now

    def is_open(self, now: float) -> bool:
        """Tell whether anything may be sent."""
        self._left = min(self.rate, self._left + (now - self._as_of) * self.rate)
        self._as_of = now
        return self._left >= 0

    def spend(self, size: int) -> None:
        """Count bytes that were sent."""
        self._left -= size
