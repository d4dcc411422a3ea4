"""`~/locate`, and the goal that `~/ask` carries."""

import json
import math

import pytest
from geometry_msgs.msg import PoseStamped
from waiting import until

from memory_node import NotFoundError, Pose, srv
from memory_node.memory import engine_of

STILL = {'use_sim_time': True, 'activation_weight': 0, 'map_id': 'ground'}


@pytest.fixture
def mugs(open_memory):
    """The robot drove along the x axis, past a mug at each end."""
    with open_memory(**STILL) as memory:
        for step in range(41):
            engine_of(memory).writer.add_pose(step + 1, Pose(step / 4, 0, map_id='ground'), None)
        for x in (0, 10):
            memory.remember('mug', pose=Pose(x, 0), target=Pose(x, 1), stamp=4 * x + 1)


def test_the_client_gets_what_the_python_call_returns(mugs, start_node, client, open_memory):
    start_node(**STILL)
    local = open_memory(read_only=True, clock=lambda: 0.0, **STILL)
    for asked in (
        {'text': 'mug', 'here': Pose(9, 0)},
        {'text': 'mug', 'here': Pose(9, 0), 'near': Pose(0, 0), 'radius': 2},
        {'here': Pose(1, 0), 'k': 1},
        {'text': 'mug', 'here': Pose(9, 0), 'at': 20},
        {'text': 'giraffe', 'here': Pose(1, 0)},
    ):
        got, wanted = client.locate(**asked), local.locate(**asked)
        assert (got.verdict, got.count, got.goal) == (wanted.verdict, wanted.count, wanted.goal)
        assert [hit.episode for hit in got.hits] == [hit.episode for hit in wanted.hits]
    with pytest.raises(NotFoundError, match='attic'):
        client.locate('mug', near='attic')


def test_here_is_the_robot_and_the_goal_faces_the_nearest_thing(mugs, start_node, client, peer):
    start_node(**STILL)
    poses = peer.node.create_publisher(PoseStamped, '/pose', 10)
    for x in (9.0, 1.0):
        here = PoseStamped()
        here.header.frame_id, here.pose.position.x = 'map', x

        def is_nearest(here=here):
            poses.publish(here)
            first = peer.call(srv.Locate, 'locate', text='mug').hits[0].episode
            return abs(first.target.x - here.pose.position.x) < 2

        until(is_nearest)
    reply = peer.call(srv.Locate, 'locate', text='mug')
    assert (reply.count, reply.has_goal) == (2, True)
    assert (reply.goal.header.frame_id, reply.goal_map_id) == ('map', 'ground')
    goal = client.locate('mug').goal
    assert goal.yaw == pytest.approx(math.atan2(1 - goal.y, 0 - goal.x))
    assert not peer.call(srv.Locate, 'locate', text='giraffe').has_goal

    question = 'Where is the nearest mug?'
    (extra,) = peer.call(srv.Ask, 'ask', question=question).extra
    assert (extra.key, json.loads(extra.value)['x']) == ('goal', goal.x)
    assert client.ask(question).goal == goal
