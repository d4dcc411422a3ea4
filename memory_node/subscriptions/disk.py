"""Subscriptions in the store: one list of the queries, and two values for each mailbox."""

from collections.abc import Mapping
from typing import Any

from memory_node.engine.archive import Archive
from memory_node.query import StandingQuery
from memory_node.storage import values
from memory_node.storage.layout import Table
from memory_node.storage.write_queue import Write
from memory_node.subscriptions.mailbox import Mailbox

_NAME = 'subscriptions'
_LIST = values.pack(_NAME)
_PARTS = ('base', 'state')


def load(archive: Archive) -> dict[str, Mailbox]:
    """Return the mailboxes. One that is damaged starts again from now, and is in doubt.

    Raises:
        DamagedValueError: The list itself is damaged.
    """
    mailboxes = {}
    numbers = archive.views.columns['number']
    listed = archive.store.get(Table.META, _LIST)
    for name, entry in (values.unpack(listed) if listed else {}).items():
        query = StandingQuery.from_disk(entry['query'])
        mailbox = Mailbox(query, needs_acknowledgement=entry['needs_acknowledgement'])
        mailboxes[name], mailbox.version = mailbox, entry['version']
        base, state = (_read(archive, _key(name, part)) for part in _PARTS)
        if base is None or state is None:
            mailbox.met = archive.views.columns['alive'].copy()
            mailbox.in_doubt = mailbox.changed = True
            continue
        mailbox.restore(base, state, numbers)
        # What came and was evicted since the save has left no other trace.
        mailbox.in_doubt |= archive.evicted['count'] != state['evicted']
    return mailboxes


def save(archive: Archive, name: str, mailboxes: Mapping[str, Mailbox], *, relist: bool) -> None:
    """Queue one mailbox, or its removal, for the next commit; with `relist`, the list too."""
    write = Write()
    if mailbox := mailboxes.get(name):
        parts = mailbox.save(archive.views.columns['number'])
        parts['state']['evicted'] = archive.evicted['count']
        write.puts += [(Table.META, _key(name, p), values.pack(v)) for p, v in parts.items()]
    else:
        write.drops += [(Table.META, _key(name, part)) for part in _PARTS]
    if relist:
        listed = {
            one: {
                'query': box.query.to_disk(),
                'version': box.version,
                'needs_acknowledgement': box.needs_acknowledgement,
            }
            for one, box in mailboxes.items()
        }
        write.puts.append((Table.META, _LIST, values.pack(listed)))
    archive.store.queue.push(write)


def _key(name: str, part: str) -> bytes:
    return values.pack([_NAME, name, part])


def _read(archive: Archive, key: bytes) -> Any:
    try:
        packed = archive.store.get(Table.META, key)
    except values.DamagedValueError:
        archive.counts['damaged'] += 1
        return None
    return values.unpack(packed) if packed else None
