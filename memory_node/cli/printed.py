"""What a command hands back to be printed."""

from dataclasses import dataclass
from typing import Any

from rich.console import RenderableType


@dataclass(frozen=True)
class Report:
    """A result in two forms, `data` for --json and `shown` for people, and the exit status."""

    data: dict[str, Any]
    shown: RenderableType
    status: int = 0
