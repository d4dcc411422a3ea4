import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from memory_node.encoders.lane import ABANDONED_QUERIES, Lane
from memory_node.errors import ModelError, TimedOutError


class HeldLane(Lane):
    """A lane whose model is busy with a first request until it is let go."""

    def __init__(self):
        super().__init__('test', self.model)
        self.served = []
        self.go = threading.Event()

    def model(self, request):
        self.served.append(request)
        self.go.wait()
        return np.ones(1, np.float32)

    def give_up_on(self, request, key):
        with pytest.raises(TimedOutError):
            self.embed(request, key, 0)


@pytest.fixture
def lane(eventually):
    lane = HeldLane()
    lane.give_up_on('first', 'first')
    eventually(lambda: lane.served)
    yield lane
    lane.close()
    lane.go.set()


def test_awaited_queries_go_first_and_background_work_last(lane, eventually):
    with ThreadPoolExecutor() as pool:
        pool.submit(lane.embed, 'background', None, None)
        eventually(lambda: len(lane._jobs) == 2)
        lane.give_up_on('late', 'late')
        pool.submit(lane.embed, 'query', 'query', None)
        eventually(lambda: len(lane._jobs) == 4)
        lane.go.set()
    assert lane.served == ['first', 'query', 'late', 'background']


def test_a_repeated_query_is_embedded_once(lane):
    lane.give_up_on('first', 'first')
    lane.go.set()
    assert lane.embed('first', 'first', float('inf')) is lane.cache.get('first')
    assert lane.served == ['first']


def test_work_that_nobody_waits_for_is_bounded(lane):
    queries = [str(number) for number in range(50)]
    for query in queries:
        lane.give_up_on(query, query)
    lane.give_up_on('background', None)
    lane.go.set()
    lane.embed('last', None, None)
    assert lane.served == ['first', *queries[-ABANDONED_QUERIES:], 'last']


def test_an_unexpected_error_does_not_end_the_lane():
    lane = Lane('test', lambda request: np.array([float(request)]))
    with pytest.raises(ModelError, match='ValueError'):
        lane.embed('x', None, None)
    assert lane.embed('2', None, None) == [2]
    lane.close()
