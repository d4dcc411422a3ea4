"""Which topics are remembered."""

from dataclasses import dataclass

from memory_node import checks
from memory_node.settings.setting import setting


@dataclass(frozen=True, init=False)
class TopicSettings:
    """A part of `Config`."""

    topics: tuple[str, ...] = setting(
        ('auto',),
        checks.words,
        'The topics to remember: names, or patterns such as /front/*. auto picks from the graph, '
        'and !pattern leaves topics out.',
    )
