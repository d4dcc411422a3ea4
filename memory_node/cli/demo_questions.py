"""What the demo asks. Every answer comes from the node's services."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from memory_node.errors import ModelError
from memory_node.images import IMAGE
from memory_node.results import Answer
from memory_node.ros.client import MemoryClient

ON_PATROL = (
    'Where did I last see a pallet?',
    'Is the north corridor still blocked?',
    'What happened within 3 m of here in the last hour?',
    'What did I try when docking last failed, and what worked?',
    'Have I seen a giraffe?',
)
ON_ANY_BAG = (
    'What happened in the last 10 seconds?',
    'What happened within 3 m of here in the last hour?',
    'Have I seen a giraffe?',
)
BY_PICTURE = 'When did I first see what the camera shows now?'
_HITS = 3
_LOOK_BACK = 100


def ask(client: MemoryClient, questions: Sequence[str]) -> Iterator[tuple[str, Answer]]:
    """Yield each question with its answer, and then one that is asked by picture."""
    for question in questions:
        yield question, client.ask(question, k=_HITS, reinforce=False)
    latest = client.recall(order='latest', k=_LOOK_BACK, reinforce=False)
    frames = (hit.episode for hit in latest.hits if IMAGE in hit.episode.attachments)
    if frame := next(frames, None):
        picture = client.attachment(frame.id, IMAGE)
        try:
            answer = client.recall(image=picture, order='earliest', k=_HITS, reinforce=False)
        except ModelError as error:
            answer = Answer('uncertain', [], 0, f'Not asked: {error}.')
        yield BY_PICTURE, replace(answer, understood="recall(image=..., order='earliest')")
