import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from memory_node.encoders.process.requests import MAX_ABANDONED_QUERIES, RequestQueue
from memory_node.errors import ModelError, TimedOutError


class HeldLane(RequestQueue):
    """A queue whose model is busy with a first request until it is let go."""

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
def queue(eventually):
    queue = HeldLane()
    queue.give_up_on('first', 'first')
    eventually(lambda: queue.served)
    yield queue
    queue.close()
    queue.go.set()


def test_awaited_queries_go_first_and_background_work_last(queue, eventually):
    with ThreadPoolExecutor() as pool:
        pool.submit(queue.embed, 'background', None, None)
        eventually(lambda: len(queue._jobs) == 2)
        queue.give_up_on('late', 'late')
        pool.submit(queue.embed, 'query', 'query', None)
        eventually(lambda: len(queue._jobs) == 4)
        queue.go.set()
    assert queue.served == ['first', 'query', 'late', 'background']


def test_a_repeated_query_is_embedded_once(queue):
    queue.give_up_on('first', 'first')
    queue.go.set()
    assert queue.embed('first', 'first', float('inf')) is queue.cache.get('first')
    assert queue.served == ['first']


def test_work_that_nobody_waits_for_is_bounded(queue):
    queries = [str(number) for number in range(50)]
    for query in queries:
        queue.give_up_on(query, query)
    queue.give_up_on('background', None)
    queue.go.set()
    queue.embed('last', None, None)
    assert queue.served == ['first', *queries[-MAX_ABANDONED_QUERIES:], 'last']


def test_an_unexpected_error_does_not_end_the_lane():
    queue = RequestQueue('test', lambda request: np.array([float(request)]))
    with pytest.raises(ModelError, match='ValueError'):
        queue.embed('x', None, None)
    assert queue.embed('2', None, None) == [2]
    queue.close()
