import math

import numpy as np
import pytest
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rclpy.serialization import deserialize_message
from tracked import add_change, add_object, add_unnamed
from visualization_msgs.msg import Marker, MarkerArray
from waiting import until

from memory_node import Pose
from memory_node.memory import engine_of
from memory_node.ros.component import LATCHED
from memory_node.ros.publishers import markers as drawing


class Viewer:
    """Applies marker arrays, and holds them to what RViz and Foxglove ask of one."""

    def __init__(self):
        self.arrays = []

    def scene(self):
        scene = {}
        for array in list(self.arrays):
            assert len({(m.ns, m.id) for m in array.markers}) == len(array.markers)
            for marker in array.markers:
                if marker.action == Marker.DELETEALL:
                    assert not marker.ns
                    scene.clear()
                    continue
                assert marker.action == Marker.ADD and marker.header.frame_id
                assert marker.color.a > 0 and marker.pose.orientation.w == 1 and marker.frame_locked
                scale = marker.scale
                if marker.type == Marker.TEXT_VIEW_FACING:
                    assert marker.text.strip() and 0 < scale.x < scale.z
                elif marker.type == Marker.LINE_STRIP:
                    assert len(marker.points) > 1 and scale.x > 0
                else:
                    assert all(0 < side < 1e30 for side in (scale.x, scale.y, scale.z))
                    assert marker.points or marker.type != Marker.CUBE_LIST
                scene[marker.ns, marker.id] = marker
        return list(scene.values())

    def labels(self):
        return [marker.text for marker in self.scene() if marker.text]

    def points(self):
        return {(m.ns, m.header.frame_id, p.x, p.y, p.z) for m in self.scene() for p in m.points}


def drawn(memory, layer, *arguments):
    core, viewer = engine_of(memory), Viewer()
    with core.reader.snapshot() as snapshot:
        found = layer(snapshot, *arguments)
    viewer.arrays.append(deserialize_message(drawing.serialised(found), MarkerArray))
    return viewer


def test_the_markers_follow_the_memory(start_node, client, peer):
    start_node(marker_period=0.1)

    def view(layer, qos=LATCHED):
        viewer, topic = Viewer(), f'/memory_node/markers/{layer}'
        viewer.subscription = peer.node.create_subscription(
            MarkerArray, topic, viewer.arrays.append, qos
        )
        return viewer

    client.remember(kind='place', subject='dock', pose=Pose(5, 5), extent=3)
    pallet = client.remember('pallet', pose=Pose(0, 0), target=Pose(1, 2, 0.5))
    client.remember(subject='dock', state='blocked')
    client.recall('pallet', k=1)
    episodes, places, blocked, answer = map(view, ('episodes', 'places', 'blocked', 'answer'))
    assert until(episodes.points) == {('other', 'map', 1, 2, 0.5)}
    assert len(episodes.arrays) == 1  # Nothing was drawn before someone listened.
    assert until(places.labels) == ['dock']
    assert until(blocked.labels) == ['dock: blocked']
    drum = blocked.scene()[0]
    assert (drum.pose.position.x, drum.pose.position.y, drum.scale.x) == (5, 5, 6)
    assert until(answer.labels) == ['1. pallet']
    volatile = view('places', 5)
    assert until(volatile.labels) == ['dock']

    client.forget(pallet)
    client.remember(subject='dock', state='clear')
    until(lambda: not (episodes.scene() or answer.scene() or blocked.scene()))
    deactivate = Transition(id=Transition.TRANSITION_DEACTIVATE)
    peer.call(ChangeState, 'change_state', transition=deactivate)
    until(lambda: not places.scene())


def test_other_maps_odometry_runs_and_worlds_are_left_out(open_memory):
    memory = open_memory(map_id='ground')
    memory.remember('last run', pose=Pose(9, 9, frame='odom'))
    memory.close()
    memory = open_memory(map_id='ground')
    memory.remember('box here', pose=Pose(1, 1))
    assert drawn(memory, drawing.draw_episodes).points() == {('other', 'map', 1, 1, 0)}
    memory.remember('box this run', pose=Pose(2, 2, frame='odom'), kind='event')
    memory.remember('box failed', pose=Pose(3, 3), kind='action', outcome='failed')
    memory.remember('box on the robot', pose=Pose(0, 0, frame='base_link'))
    memory.remember('box nowhere')
    memory.remember('box', pose=Pose(7, 7), ns='sim')
    memory.remember(kind='place', subject='stage', pose=Pose(7, 7), ns='sim')
    upstairs = Pose(8, 8, map_id='upstairs')
    memory.remember('box', kind='place', subject='lift', pose=upstairs)
    memory.remember('box', subject='lift', state='blocked', target=upstairs)
    assert drawn(memory, drawing.draw_episodes).points() == {
        ('other', 'map', 1, 1, 0),
        ('event', 'odom', 2, 2, 0),
        ('important', 'map', 3, 3, 0),
    }
    assert (
        not drawn(memory, drawing.draw_places).scene()
        and not drawn(memory, drawing.draw_blocked).scene()
    )
    balls = drawn(memory, drawing.draw_answer, memory.recall('box')).scene()
    where = {(m.header.frame_id, m.pose.position.x) for m in balls if m.ns == 'hits'}
    assert where == {('map', 1), ('odom', 2), ('map', 3)}


@pytest.mark.parametrize('most', [0, 3, 10])
def test_the_newest_episodes_are_drawn(open_memory, most):
    memory = open_memory(marker_episodes=most)
    memory.remember_many([{'text': 'x', 'stamp': 100 - n, 'pose': Pose(n, 0)} for n in range(5)])
    assert sorted(p[2] for p in drawn(memory, drawing.draw_episodes).points()) == [
        *range(min(most, 5))
    ]


def test_named_objects_are_drawn_where_they_are_or_were(memory):
    add_object(memory, 'mug', 1, 2)
    add_object(memory, 'box', 3, 4, state='gone', extent=1)
    add_object(memory, 'kite', target=None, extent=None, pose=Pose(5, 6))
    add_object(memory, 'cat', tentative=True)
    add_object(memory, 'bed', target=Pose(1, 1, map_id='upstairs'))
    add_unnamed(memory)
    viewer = drawn(memory, drawing.draw_objects, engine_of(memory).reader.records)
    assert sorted(viewer.labels()) == ['box: gone', 'mug', 'seen from here: kite']
    spheres = {(m.ns, m.pose.position.x, m.scale.x) for m in viewer.scene() if not m.text}
    assert spheres == {('present', 1, 0.6), ('gone', 3, 2)}
    assert not drawn(memory, drawing.draw_episodes).scene()


def test_a_move_is_an_arrow_from_where_the_thing_stood(memory):
    mug = add_object(memory, 'mug', 1, 2)
    add_change(memory, mug, 'moved', attributes={'from': '7 8 0.5'})
    add_change(memory, mug, 'gone', attributes={'from': 'nan 0 0'})
    viewer = drawn(memory, drawing.draw_changes)
    assert sorted(viewer.labels()) == ['mug gone', 'mug moved']
    shapes = {m.ns: [(p.x, p.y, p.z) for p in m.points] for m in viewer.scene() if not m.text}
    assert shapes == {'moved': [(7, 8, 0.5), (1, 2, 0)], 'gone': []}


def test_a_goal_is_an_arrow_that_points_at_the_thing(memory, clock):
    engine_of(memory).writer.add_pose(clock.time, Pose(3, 0), None)
    memory.remember('mug', pose=Pose(3, 0), target=Pose(3, 1))
    scene = drawn(memory, drawing.draw_answer, memory.locate('mug')).scene()
    (arrow,) = (marker for marker in scene if marker.ns == 'goal')
    assert np.allclose([(p.x, p.y) for p in arrow.points], [(3, 0), (3, 0.6)])


def test_a_route_is_a_line(memory, clock):
    memory.remember(kind='place', subject='dock', pose=Pose(9, 0))
    for x in range(10):
        engine_of(memory).writer.add_pose(clock.time + x, Pose(x, 0), None)
    span = {'stamp': clock.time, 'last_seen': clock.time + 9}
    memory.remember(kind='action', subject='go', outcome='succeeded', pose=Pose(9, 0), **span)
    answer = memory.ask('How do I get to the dock?')
    (line,) = [m for m in drawn(memory, drawing.draw_answer, answer).scene() if m.ns == 'route']
    assert [p.x for p in line.points] == [pose.x for pose in answer.route.poses]


def test_odd_names_and_sizes_give_sound_markers(memory):
    for name, extent in [('tiny\0\nspot', 0), ('倉庫 ' + 'x' * 200, 1e300), ('\n', 1)]:
        memory.remember(kind='place', subject=name, pose=Pose(0, 0), extent=extent)
    labels = drawn(memory, drawing.draw_places).labels()
    assert sorted(label[:9] for label in labels) == ['?', 'tiny spot', '倉庫 xxxxxx']
    assert max(map(len, labels)) == 60


def test_lists_of_any_length_keep_their_points_whatever_comes_before_them():
    lists = [np.random.default_rng(n).normal(size=(n, 3)) for n in (1, 2, 10_000, 3, 4, 5, 6, 7)]
    made = [
        drawing.MarkerShape(
            'g' * n, 'map', 'CUBE_LIST', (1.0,) * 3, (1.0,) * 4, points=one.tobytes()
        )
        for n, one in enumerate(lists, 1)
    ]
    _, *markers = deserialize_message(drawing.serialised(made), MarkerArray).markers
    for marker, points in zip(markers, lists, strict=True):
        assert [[p.x, p.y, p.z] for p in marker.points] == points.tolist()
        assert math.isclose(marker.color.a, 1)


def test_a_polygon_is_drawn_as_its_outline_also_when_it_is_blocked(memory):
    corners = '[[0, 0], [9, 0], [0, 2]]'
    memory.remember(kind='place', subject='aisle', attributes={'polygon': corners})
    memory.remember(subject='aisle', state='blocked')
    for draw in (drawing.draw_places, drawing.draw_blocked):
        with engine_of(memory).reader.snapshot() as snapshot:
            array = deserialize_message(drawing.serialised(draw(snapshot)), MarkerArray)
        (outline,) = (marker for marker in array.markers if marker.type == Marker.LINE_STRIP)
        assert [(at.x, at.y) for at in outline.points] == [(0, 0), (9, 0), (0, 2), (0, 0)]
