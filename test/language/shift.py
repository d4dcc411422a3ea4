"""A short shift to ask about, and the second reading of a question that `ask` was unsure of."""

from memory_node import Answer, Pose
from memory_node.language import second_reading

UNSURE = Answer('uncertain', [], 0, 'Not sure.', understood='recall()')


def record_shift(memory, now):
    """Store the shift, and return its ids by name."""
    episodes = {
        'bay': {'kind': 'place', 'subject': 'loading bay', 'pose': Pose(10, 0)},
        'ladder': {'kind': 'observation', 'subject': 'ladder', 'target': Pose(3, 4)},
        'wet': {'kind': 'event', 'text': 'the floor is wet inside', 'pose': Pose(0, 0)},
        'spill': {'kind': 'event', 'text': 'oil spill', 'pose': Pose(10, 1)},
        'open': {'subject': 'roller door', 'state': 'open'},
        'closed': {'subject': 'roller door', 'state': 'closed'},
        'docked': {'subject': 'dock', 'outcome': 'succeeded', 'text': 'docking worked'},
        'failed': {'subject': 'dock', 'outcome': 'failed', 'text': 'dirty contacts'},
    }
    return {
        name: memory.remember(**fields, stamp=now - 600 + 10 * at, durable=False)
        for at, (name, fields) in enumerate(episodes.items())
    }


def read_again(memory, question, local=UNSURE, **options):
    usual = {'here': None, 'namespaces': (), 'k': 10, 'deadline': None}
    return second_reading(memory, question, local, **usual | options)
