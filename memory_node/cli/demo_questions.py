"""What the demo asks. Every answer comes from the node's services."""

from collections.abc import Iterator, Sequence

from memory_node.errors import ModelError
from memory_node.query import Answer
from memory_node.ros.client import MemoryClient

_ON_PATROL = ('a yellow forklift', 'an orange traffic cone', 'a giraffe')


def ask(
    client: MemoryClient, wanted: Sequence[str], *, patrol: bool
) -> Iterator[tuple[str, Answer]]:
    """Yield questions by words, by picture, by place and by time, each with its answer."""
    if patrol:
        yield 'Where did I last see a pallet?', client.recall('pallet', order='latest', k=3)
    for words in (*(_ON_PATROL if patrol else ()), *wanted):
        yield f'Have I seen {words}?', client.recall(words, k=3)
    latest = client.recall(order='latest', k=100)
    if not latest.hits:
        yield 'What happened last?', latest
        return
    end = latest.hits[0].episode.last_seen
    yield (
        'What happened in the last 10 seconds?',
        client.recall(since=end - 10, order='latest', k=3),
    )
    if here := next((hit.episode.pose for hit in latest.hits if hit.episode.pose), None):
        yield 'What happened within 3 m of here?', client.recall(near=here, radius=3, k=3)
    if frame := next((hit.episode for hit in latest.hits if hit.episode.attachments), None):
        try:
            seen = client.recall(image=client.image(frame.id), order='earliest', k=3)
        except ModelError:
            return
        yield 'When did I first see what the camera shows now?', seen
