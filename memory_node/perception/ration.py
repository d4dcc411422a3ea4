"""A limit on how often something costly is done."""


class Ration:
    """Allows `burst` at once, and one more for each `period` seconds that pass."""

    def __init__(self, burst: int, period: float) -> None:
        self._slack = (burst - 1) * period
        self._period = period
        self._repaid = float('-inf')

    def take(self, now: float) -> bool:
        """Use one up, if there is one."""
        if self._repaid - now > self._slack:
            return False
        self._repaid = max(self._repaid, now) + self._period
        return True
