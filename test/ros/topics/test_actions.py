import os
import uuid

import pytest
from rclpy.action import ActionClient, ActionServer, CancelResponse
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from test_msgs.action import Fibonacci
from waiting import until

from memory_node.ros.topics.action_results import ActionResultClient


class Server:
    """A real action server, whose goals run until the test ends them."""

    def __init__(self, node):
        self.handles = {}
        self._server = ActionServer(
            node,
            Fibonacci,
            '/count_up',
            self._execute,
            handle_accepted_callback=self._accept,
            cancel_callback=lambda handle: CancelResponse.ACCEPT,
        )
        self._client = ActionClient(node, Fibonacci, '/count_up')
        until(self._client.server_is_ready)

    def send(self, order):
        """An even order succeeds and an odd one aborts, unless it is canceled."""
        future = self._client.send_goal_async(Fibonacci.Goal(order=order))
        until(lambda: future.done() and order in self.handles)
        return future.result()

    def _accept(self, handle):
        self.handles[handle.request.order] = handle

    def _execute(self, handle):
        order = handle.request.order
        handle.publish_feedback(Fibonacci.Feedback(sequence=[order]))
        if handle.is_cancel_requested:
            handle.canceled()
        else:
            handle.abort() if order % 2 else handle.succeed()
        return Fibonacci.Result(sequence=[order, order])


def name(goal):
    return str(uuid.UUID(bytes=bytes(goal.goal_id.uuid)))


def ended(client):
    episodes = [hit.episode for hit in client.recall(kinds=['action']).hits]
    return {one.attributes['goal_id']: one for one in episodes if one.outcome}


def test_each_goal_of_a_real_server_is_one_episode(start_node, peer, client):
    server = Server(peer.node)
    early = server.send(0)
    server.handles[0].execute()
    start_node()
    until(lambda: name(early) in ended(client))
    until(lambda: peer.node.count_subscribers('/count_up/_action/feedback') == 2)
    until(lambda: '/count_up/_action/feedback' in peer.values('topics'))

    aborted, succeeded, canceled = (server.send(order) for order in (1, 2, 4))
    client.remember(goal_id=name(aborted), reasoning='the short way', rejected=['the ramp'])
    until(canceled.cancel_goal_async().done)
    for order in (1, 2, 4):
        server.handles[order].execute()
    until(lambda: sum('feedback' in one.attributes for one in ended(client).values()) == 3)

    goals = ended(client)
    outcomes = [goals[name(goal)].outcome for goal in (early, aborted, succeeded, canceled)]
    assert outcomes == ['succeeded', 'failed', 'succeeded', 'canceled']
    assert client.recall(kinds=['action']).count == 4
    assert 'duration' not in goals[name(early)].attributes
    failure = client.recall('count up failed').hits[0].episode
    assert (failure.reasoning, failure.rejected) == ('the short way', ('the ramp',))
    assert failure.attributes['feedback'] == 'sequence=[1]' and 'duration' in failure.attributes


def test_the_error_in_a_result_reaches_the_goals_episode(
    start_node, peer, client, tmp_path, monkeypatch
):
    # No installed action has an error field, so the node is shown one that does.
    (tmp_path / 'sitecustomize.py').write_text(
        'from memory_node.perception.actions import sense\n'
        "sense.error_of = lambda result: {'error_msg': f'got to {result.sequence[-1]}'}\n"
    )
    monkeypatch.setenv('PYTHONPATH', str(tmp_path), prepend=os.pathsep)
    server = Server(peer.node)
    start_node()
    until(lambda: '/count_up/_action/status' in peer.values('topics'))
    goal = server.send(7)
    server.handles[7].execute()
    until(lambda: name(goal) in ended(client) and 'got to 7' in ended(client)[name(goal)].text)
    assert client.recall(kinds=['action']).count == 1


class Asker:
    """Stands where perception does, to see what the result client hands over."""

    def __init__(self):
        self.ended, self.results = [], {}

    def sense(self, kind):
        return self

    def take_ended(self):
        ended, self.ended = self.ended, []
        return ended

    def add_result(self, goal_id, result):
        self.results[goal_id] = list(result.sequence)


@pytest.fixture
def node(peer):
    node = Node('asker', context=peer.node.context)
    yield node
    node.destroy_node()


def test_a_result_is_fetched_past_unknown_goals_types_and_servers(peer, node):
    server, asker = Server(peer.node), Asker()
    goal = server.send(3)
    server.handles[3].execute()
    types = {
        '/count_up/_action/feedback': 'test_msgs/action/Fibonacci_FeedbackMessage',
        '/gone/_action/feedback': 'test_msgs/action/Fibonacci_FeedbackMessage',
        '/foreign/_action/feedback': 'not_installed/action/Thing_FeedbackMessage',
    }
    others = ('/count_up', '/gone', '/foreign', '/unlisted')
    asker.ended = [*((action, str(uuid.uuid4())) for action in others), ('/count_up', name(goal))]
    executor, results = (
        SingleThreadedExecutor(context=node.context),
        ActionResultClient(node, asker),
    )
    executor.add_node(node)

    def turn():
        executor.spin_once(0.02)
        results.tick(types)
        return asker.results

    assert until(turn) == {name(goal): [3, 3]}
    results.close()
    executor.shutdown()
    assert not list(node.clients)
