"""The errors of the package. Each has the `error_code` that a ROS response carries for it."""


class MemoryNodeError(Exception):
    """The base of every error that the package raises."""

    code = 1


class InvalidInputError(MemoryNodeError, ValueError):
    """An argument, a setting, a message or a file cannot be used."""

    code = 2


class LimitError(InvalidInputError):
    """An input is over a stated size limit."""

    code = 3


class NotFoundError(MemoryNodeError, LookupError):
    """No episode or attachment has that name."""

    code = 4


class StoreError(MemoryNodeError):
    """The store cannot be opened, read or written."""

    code = 5


class StoreFullError(StoreError):
    """The disk is full, or the budget is and nothing may be evicted."""

    code = 6


class ModelError(MemoryNodeError):
    """A model is missing, cannot be loaded, or failed."""

    code = 7


class UnavailableError(MemoryNodeError):
    """The call cannot be served now: a queue is full, or the node is not active or not there."""

    code = 8


class TimedOutError(MemoryNodeError, TimeoutError):
    """The time allowed ran out. The work itself may still finish."""

    code = 9
