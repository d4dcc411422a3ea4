"""What became of each topic's messages in an ingest or a replay."""

from collections import Counter
from dataclasses import dataclass, field

from memory_node.bags.reader import Bag

OTHER_TYPE = 'not the type of its topic'


@dataclass
class TopicReport:
    """`used` is the episodes stored, or the messages published. `skipped` is keyed by reason."""

    type_name: str
    read: int = 0
    used: int = 0
    skipped: Counter[str] = field(default_factory=Counter)


@dataclass
class BagReport:
    """The figures by topic, and the warnings."""

    topics: dict[str, TopicReport]
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, bag: Bag) -> 'BagReport':
        """Start one with every topic of a bag at zero."""
        return cls({name: TopicReport(bag.topics[name].type_name) for name in sorted(bag.topics)})

    @property
    def read(self) -> int:
        """The messages read."""
        return sum(topic.read for topic in self.topics.values())

    @property
    def used(self) -> int:
        """The episodes stored, or the messages published."""
        return sum(topic.used for topic in self.topics.values())

    @property
    def skipped(self) -> Counter[str]:
        """The messages skipped, by reason."""
        return sum((topic.skipped for topic in self.topics.values()), Counter())

    def warn(self, *texts: str) -> None:
        """Add the warnings that are not there yet."""
        self.warnings = list(dict.fromkeys([*self.warnings, *texts]))
