"""A rate limit that allows bursts."""


class TokenBucket:
    """Holds up to `capacity` tokens, starts full, and gains one each `period` seconds."""

    def __init__(self, capacity: float, period: float) -> None:
        self._capacity = capacity
        self._period = period
        self._full_at = float('-inf')

    def has(self, tokens: float, now: float) -> bool:
        """Tell whether at least this many are left. With 0: whether it is not overdrawn."""
        return self._full_at - now <= (self._capacity - tokens) * self._period

    def spend(self, tokens: float, now: float) -> None:
        """Use tokens, even more than are left."""
        self._full_at = max(self._full_at, now) + tokens * self._period

    def take(self, now: float) -> bool:
        """Use one token, if one is left."""
        if not self.has(1, now):
            return False
        self.spend(1, now)
        return True
