"""Goals from whole bags: real Nav2 against its recorded truth, and ROS 1's move_base."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from rosbags.rosbag1 import Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from memory_node import Config, Memory, Pose
from memory_node.bags.ingest import ingest

BAG = Path(__file__).parents[2] / 'data' / 'nav2_warehouse'
TRUTH = json.loads((BAG / 'truth.json').read_text())
CONFIG = Config(text_model='none', image_model='none', region_model='none')
END = TRUTH['goals'][-1]['end'] + 5


def actions(memory):
    return [hit.episode for hit in memory.recall(kinds='action', order='earliest', k=100).hits]


@pytest.fixture(scope='module', params=[(), ('!*/_action/*',)], ids=['whole', 'no hidden topics'])
def warehouse(request, tmp_path_factory):
    store = tmp_path_factory.mktemp('warehouse')
    with Memory.open(store, CONFIG, clock=lambda: TRUTH['goals'][0]['start'] - 60) as memory:
        for place in TRUTH['places']:
            at = Pose(place['x'], place['y'])
            memory.remember(kind='place', subject=place['name'], target=at, extent=place['extent'])
    for _ in range(2):
        ingest(BAG, store, CONFIG, topics=request.param)
    with Memory.open(store, CONFIG, clock=lambda: END) as memory:
        yield memory


def test_every_goal_has_its_true_destination_times_and_ending(warehouse):
    for goal, true in zip(actions(warehouse), TRUTH['goals'], strict=True):
        outcome = true['status'].replace('aborted', 'failed')
        assert goal.outcome == ('canceled' if 'preempted by' in true['case'] else outcome)
        assert goal.subject == true['place']
        assert (goal.target.x, goal.target.y) == (true['goal_pose']['x'], true['goal_pose']['y'])
        times = pytest.approx((true['start'], true['end']), abs=0.1)
        assert (goal.stamp, goal.last_seen) == times
        ended_at = pytest.approx((true['last_feedback']['x'], true['last_feedback']['y']), abs=0.1)
        assert (goal.pose.x, goal.pose.y) == ended_at
        assert ('recoveries' in goal.attributes) == bool(true['recoveries'])


def test_the_failure_is_one_incident_with_its_cause(warehouse):
    failure = TRUTH['goals'][1]
    during = warehouse.recall(since=failure['start'], until=failure['end'] + 1, not_kinds='place')
    assert [hit.episode.text for hit in during.hits] == [
        'navigation to tool cage failed after 17.4 s: no valid path; '
        'recoveries: clear costmap, spin, wait, back up'
    ]
    assert warehouse.reminders(Pose(2, 2), doing='tool cage').summary == (
        'navigation to tool cage failed once this week, last with "no valid path".'
    )


def test_rates_go_by_destination_and_no_fix_is_invented(warehouse):
    by_place = warehouse.outcomes('navigation').by_place
    assert {place: of.success_rate for place, of in by_place.items()} == {
        'loading bay': 1,
        'aisle 2': 1,
        'charger': 1,
        'tool cage': 0,
    }
    warehouse.consolidate()
    assert (warehouse.procedures(), warehouse.lesson('navigation').fix) == ([], None)


def write_move_base(path):
    store = get_typestore(Stores.ROS1_NOETIC)
    for name, definition in (
        ('MoveBaseGoal', 'geometry_msgs/PoseStamped target_pose'),
        ('MoveBaseActionGoal', 'Header header\nactionlib_msgs/GoalID goal_id\nMoveBaseGoal goal'),
    ):
        store.register(get_types_from_msg(definition, f'move_base_msgs/msg/{name}'))

    def make(name, *values):
        return store.types[name.replace('/', '/msg/')](*values)

    def time(t):
        return make('builtin_interfaces/Time', 1_600_000_000 + t, 0)

    def header(t, frame=''):
        return make('std_msgs/Header', 0, time(t), frame)

    def status(t, *listed):
        statuses = [
            make('actionlib_msgs/GoalStatus', make('actionlib_msgs/GoalID', time(s), 'g'), *rest)
            for s, *rest in listed
        ]
        return t, '/move_base/status', make('actionlib_msgs/GoalStatusArray', header(t), statuses)

    def goal(t, x):
        upright = make('geometry_msgs/Quaternion', 0, 0, 0, 1)
        pose = make('geometry_msgs/Pose', make('geometry_msgs/Point', x, 0, 0), upright)
        target = make('geometry_msgs/PoseStamped', header(t, 'map'), pose)
        id, request = make('actionlib_msgs/GoalID', time(t), 'g'), 'move_base_msgs/MoveBaseGoal'
        message = make('move_base_msgs/MoveBaseActionGoal', header(t), id, make(request, target))
        return t, '/move_base/goal', message

    def log(t, level, text):
        message = make('rosgraph_msgs/Log', header(t), level, '/move_base', text, '', '', 0, [])
        return t, '/rosout', message

    replaced = (
        'This goal was canceled because another goal was recieved by the simple action server'
    )
    no_plan = 'Failed to find a valid plan. Even after executing recovery behaviors.'
    rows = [
        *(status(0), goal(1, 5), status(1, (1, 1, ''))),
        *(goal(4, 7), status(4, (1, 2, replaced), (4, 1, ''))),
        log(6, 4, 'Rotate recovery behavior started.'),
        log(9, 8, 'Aborting because a valid plan could not be found.'),
        *(status(9, (4, 4, no_plan)), status(10, (4, 4, no_plan))),
        *(goal(12, 7), status(12, (4, 4, no_plan), (12, 1, ''))),
        status(20, (12, 3, 'Goal reached.')),
    ]
    with Writer(path) as writer:
        connections = {}
        for t, topic, message in rows:
            kind = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            data = store.serialize_ros1(message, kind)
            writer.write(connections[topic], (1_600_000_000 + t) * 10**9, data)


def test_a_ros_1_bag_gives_the_goals_of_move_base(tmp_path):
    write_move_base(tmp_path / 'run.bag')
    ingest(tmp_path / 'run.bag', tmp_path / 'store', CONFIG)
    with Memory.open(tmp_path / 'store', replace(CONFIG, use_sim_time=True)) as memory:
        assert [goal.text for goal in actions(memory)] == [
            'navigation to (5.0, 0.0) was canceled for a newer goal after 3.0 s',
            'navigation to (7.0, 0.0) failed after 5.0 s: no valid path; recoveries: rotate',
            'navigation to (7.0, 0.0) succeeded after 8.0 s',
        ]
        assert memory.recall(kinds='event').count == 0
        assert memory.lesson('move_base').fix.outcome == 'succeeded'
