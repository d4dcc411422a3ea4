"""The topics that each run did not read, so that its silence is not taken for a quiet run."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from memory_node import validation
from memory_node.derived.logbook import RECORDING, Logbook
from memory_node.derived.view import PagedView

_MAX_TOPICS = 200
_MAX_CHARACTERS = 120


class UnreadTopic(NamedTuple):
    """A topic, why it was not read, and whether its name suggests contact or faults."""

    name: str
    reason: str
    is_alarm: bool


class UnreadTopics(PagedView):
    """One page for each run, by its origin."""

    name = 'unread'
    share_of_budget = 0.002

    def note(self, time: float, read: Collection[str], unread: Collection[UnreadTopic]) -> None:
        """Add to what is known of this run. Alarms are the last to be left out for size."""
        was = self.page(key := (self.snapshot.origin,)) or {'read': [], 'unread': []}
        heard = {*map(_short, read)}
        left = {one[0]: one for one in was['unread'] if one[0] not in heard}
        left |= {_short(name): [_short(name), _short(why), alarm] for name, why, alarm in unread}
        page = {
            'read': sorted(heard.union(was['read']) - left.keys())[:_MAX_TOPICS],
            'unread': sorted(left.values(), key=lambda one: (not one[2], one[0]))[:_MAX_TOPICS],
        }
        if page != was:
            self.write(key, page, time, time)

    def of(self, origins: Collection[int]) -> list[UnreadTopic]:
        """Return what some runs did not read, alarms first.

        A topic does not count if another run read it at the same time, as a second ingest does.
        """
        spans = {
            origin: (heard[0][0], heard[-1][1])
            for origin, run in self.snapshot.view(Logbook).recordings().items()
            if (heard := run.heard.get(RECORDING))
        }
        pages: Mapping[int, Any] = {
            origin: page for origin in origins if origin in spans and (page := self.page((origin,)))
        }
        found: dict[str, UnreadTopic] = {}
        for origin, page in pages.items():
            first, last = spans[origin]
            beside = (o for o in pages if spans[o][0] < last and spans[o][1] > first)
            read = {name for other in beside for name in pages[other]['read']}
            found |= {one[0]: UnreadTopic(*one) for one in page['unread'] if one[0] not in read}
        return sorted(found.values(), key=lambda one: (not one.is_alarm, one.name))

    @classmethod
    def check(cls, key: list[Any], value: Any) -> None:
        validation.as_int('a run', validation.as_list('key', key, 1, 1)[0], 0, 2**63)
        page = cls.checked_page(value)
        for name in validation.as_list('read', page.get('read')):
            validation.text('a topic', name)
        for one in validation.as_list('unread', page.get('unread')):
            name, reason, is_alarm = validation.as_list('an unread topic', one, 3, 3)
            validation.text('a topic', name)
            validation.text('a reason', reason)
            validation.flag('is_alarm', is_alarm)


def _short(text: str) -> str:
    """A bag may name a topic with anything."""
    return ''.join(c if c.isprintable() else '?' for c in text[:_MAX_CHARACTERS])
