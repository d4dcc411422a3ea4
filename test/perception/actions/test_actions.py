from types import SimpleNamespace

import numpy as np
import pytest
from perception.actions.goal_messages import (
    ABORTED,
    ACCEPTED,
    CANCELED,
    CANCELING,
    DOCK,
    EXECUTING,
    NAVIGATE,
    SUCCEEDED,
    goals,
    identity,
    name,
    stand,
    status,
)
from robot import START, Robot

from memory_node import Config, InvalidInputError, Memory, Pose
from memory_node.perception import Actions
from memory_node.simulation.messages import header


def feedback(robot, t, number, **fields):
    message = SimpleNamespace(
        __msgtype__='docks/action/Dock_FeedbackMessage',
        goal_id=identity(number),
        feedback=SimpleNamespace(**fields),
    )
    robot.send(f'{DOCK}/_action/feedback', message, START + t)


@pytest.fixture
def robot_with_places(memory):
    memory.remember(kind='place', subject='bay', target=Pose(9, 0), extent=2)
    return Robot(memory)


def test_a_failed_goal_is_one_episode_with_all_that_is_known(robot):
    stand(robot, 0, 1)
    status(robot, 0, (1, 0, ACCEPTED))
    status(robot, 0.1, (1, 0, EXECUTING))
    feedback(robot, 5, 1, retries=1)
    feedback(robot, 12, 1, retries=2, took=header(11.5).stamp, path=np.zeros(900), gap=0.25)
    stand(robot, 12.3, 4)
    status(robot, 12.3, (1, 0, ABORTED))
    status(robot, 20, (1, 0, ABORTED))
    actions = robot.perception.sense(Actions)
    assert (actions.take_ended(), actions.take_ended()) == ([(DOCK, name(1))], [])
    actions.add_result(name(1), SimpleNamespace(error_code=903, error_msg='lost sight of it'))
    [goal] = goals(robot)
    assert goal.text == 'dock robot failed after 12.3 s: error 903, lost sight of it'
    assert (goal.subject, goal.outcome, goal.labels) == ('dock robot', 'failed', ('dock_robot',))
    assert (goal.stamp, goal.last_seen, goal.pose) == (START, START + 12.3, Pose(4, 0))
    assert goal.importance >= 0.8 and goal.valence < 0
    assert goal.attributes == {
        'action': DOCK,
        'goal_id': name(1),
        'summary': goal.text,
        'duration': '12.300',
        'start_pose': 'x=1.00 y=0.00 z=0.00 yaw=0.00 frame=map',
        'end_pose': 'x=4.00 y=0.00 z=0.00 yaw=0.00 frame=map',
        'feedback': 'retries=2, took=11.5, path=900 items, gap=0.25',
        'cause': 'lost sight of it',
        'error_code': '903',
        'error_msg': 'lost sight of it',
    }


class Coded:
    NONE, NO_VALID_PATH = 0, 208

    def __init__(self):
        self.error_code, self.error_msg = 208, ''


@pytest.mark.parametrize(
    ('result', 'told'),
    [
        (Coded(), ': error 208, no valid path'),
        (SimpleNamespace(success=False, message='jammed'), ': jammed'),
        (SimpleNamespace(error='jammed'), ': jammed'),
        (SimpleNamespace(error_code=-4, error_string='off the path'), ': error -4, off the path'),
        (SimpleNamespace(error_code=SimpleNamespace(val=-31)), ': error -31'),
        (SimpleNamespace(error=SimpleNamespace(code=7, message='hot')), ': error 7, hot'),
        (SimpleNamespace(error_code=0, value=55), ''),
        (SimpleNamespace(error_msg='x' * 100_000), ': ' + 'x' * 397 + '...'),
    ],
    ids=['constant', 'message', 'error', 'string', 'nested code', 'nested', 'none', 'long'],
)
def test_errors_are_found_under_their_usual_names(robot, result, told):
    status(robot, 0, (1, 0, EXECUTING))
    status(robot, 1, (1, 0, ABORTED))
    robot.perception.sense(Actions).add_result(name(1), result)
    assert goals(robot)[0].text == 'dock robot failed after 1.0 s' + told


def test_goals_side_by_side_each_get_their_own_outcome(robot):
    status(robot, 0, (1, 0, EXECUTING), (2, 0, EXECUTING), action='/pick')
    status(robot, 1, (1, 0, ABORTED), (2, 0, CANCELING), (3, 1, EXECUTING), action='/pick')
    status(robot, 2, (1, 0, ABORTED), (2, 0, CANCELED), (3, 1, SUCCEEDED), action='/pick')
    outcomes = {goal.attributes['goal_id']: goal.outcome for goal in goals(robot)}
    assert outcomes == {name(1): 'failed', name(2): 'canceled', name(3): 'succeeded'}


def test_feedback_that_overtakes_the_status_or_lags_it_is_kept(robot):
    feedback(robot, 0, 1, step='early')
    status(robot, 0, (1, 0, EXECUTING), (2, 0, EXECUTING))
    status(robot, 1, (1, 0, SUCCEEDED), (2, 0, SUCCEEDED))
    feedback(robot, 1.05, 2, step='late')
    assert {goal.attributes['feedback'] for goal in goals(robot)} == {'step=early', 'step=late'}


def test_a_goal_that_ended_before_the_node_began_has_no_duration_or_pose(robot):
    stand(robot, -1, 3)
    status(robot, 0, (1, -1, ABORTED))
    [goal] = goals(robot)
    assert (goal.text, goal.stamp, goal.pose) == ('dock robot failed', START - 1, None)
    assert set(goal.attributes) == {'action', 'goal_id', 'summary'}


def test_a_restart_neither_repeats_nor_spoils_a_goal(robot):
    status(robot, 0, (1, 0, EXECUTING))
    status(robot, 5, (1, 0, SUCCEEDED))
    before = goals(robot)
    again = Robot(robot.memory)
    status(again, 60, (1, 0, SUCCEEDED))
    assert goals(again) == before


@pytest.mark.parametrize('restart', [False, True])
def test_a_running_goal_is_stored_when_settling_and_completed_later(robot, restart):
    status(robot, 0, (1, 0, EXECUTING))
    [running] = goals(robot)
    assert (running.text, running.outcome) == ('dock robot started', '')
    robot = Robot(robot.memory) if restart else robot
    status(robot, 100, (1, 0, EXECUTING))
    status(robot, 200, (1, 0, SUCCEEDED))
    [done] = goals(robot)
    assert (done.id, done.text) == (running.id, 'dock robot succeeded after 200.0 s')


def test_a_goal_too_quick_to_be_seen_running_has_its_duration(robot):
    status(robot, 0)
    status(robot, 9.2, (1, 9, SUCCEEDED))
    assert goals(robot)[0].attributes['duration'] == '0.200'


@pytest.mark.parametrize('clock', [-START, 50 - START, -3 * 86_400, 3 * 86_400])
def test_a_servers_wrong_clock_gives_way_to_the_time_of_arrival(robot, clock):
    status(robot, 0, (1, clock, ACCEPTED))
    status(robot, 4, (1, clock, SUCCEEDED))
    assert (goals(robot)[0].stamp, goals(robot)[0].attributes['duration']) == (START, '4.000')


def test_a_clock_that_is_set_during_a_goal_does_not_lengthen_it(robot):
    status(robot, 100 - START, (1, 100 - START, EXECUTING))
    robot.perception.tick(103)
    status(robot, 0, (1, 100 - START, SUCCEEDED))
    assert goals(robot)[0].attributes['duration'] == '3.000'


def test_a_goal_that_a_restarted_server_has_lost_is_closed_without_an_outcome(robot):
    status(robot, 0, (1, 0, EXECUTING))
    status(robot, 50, (2, 50, EXECUTING))
    assert [(goal.text, goal.outcome) for goal in goals(robot)] == [
        ('dock robot started, and its end was not seen', ''),
        ('dock robot started', ''),
    ]


def test_nav2_aborting_for_the_next_goal_is_a_cancellation_and_a_retry_is_not(robot):
    for t, *listed in [
        (0, (1, 0, EXECUTING)),
        (5, (1, 0, EXECUTING), (2, 5, EXECUTING)),
        (5.02, (1, 0, ABORTED), (2, 5, EXECUTING)),
        (9, (2, 5, ABORTED)),
        (9.02, (2, 5, ABORTED), (3, 9.02, EXECUTING)),
    ]:
        status(robot, t, *listed, action=NAVIGATE)
    assert [goal.outcome for goal in goals(robot)] == ['canceled', 'failed', '']


def test_the_goal_pose_gives_the_target_and_the_subject_of_one_navigation(robot_with_places):
    robot = robot_with_places
    stand(robot, 0, 9, topic='/goal_pose')
    for number, action in enumerate([DOCK, NAVIGATE, NAVIGATE], start=1):
        status(robot, number / 2, (number, number / 2, EXECUTING), action=action)
        status(robot, number / 2 + 0.4, (number, number / 2, ABORTED), action=action)
    assert [(goal.subject, goal.target, goal.pose) for goal in goals(robot)] == [
        ('dock robot', None, None),
        ('bay', Pose(9, 0), None),
        ('navigate to pose', None, None),
    ]
    assert goals(robot)[1].text == 'navigation to bay failed after 0.4 s'


@pytest.mark.parametrize(
    ('action', 'ending', 'subject'),
    [
        (NAVIGATE, SUCCEEDED, 'bay'),
        (NAVIGATE, ABORTED, 'navigate to pose'),
        ('/arm/OpenGripper', SUCCEEDED, 'open gripper'),
    ],
)
def test_only_a_place_that_was_navigated_to_is_a_subject(
    robot_with_places, action, ending, subject
):
    robot = robot_with_places
    status(robot, 0, (1, 0, EXECUTING), action=action)
    robot.perception.finish()
    stand(robot, 5, 9)
    status(robot, 5, (1, 0, ending), action=action)
    assert [goal.subject for goal in goals(robot)] == [subject]


def test_the_setting_gives_the_subject_and_asks_for_the_topics(store):
    models = {'text_model': 'none', 'image_model': 'none'}
    config = Config(actions=['dock_robot = dock'], topics=['/notes'], **models)
    with Memory.open(store, config) as memory:
        robot = Robot(memory)
        status(robot, 0, (1, -9, SUCCEEDED))
        assert [(goal.subject, goal.text) for goal in goals(robot)] == [('dock', 'dock succeeded')]


@pytest.mark.parametrize('entry', ['/dock_robot', '=dock', '/dock_robot=', 'dock robot=dock'])
def test_a_malformed_setting_is_refused(entry):
    with pytest.raises(InvalidInputError, match='/dock_robot=dock'):
        Config(actions=[entry])


@pytest.mark.parametrize('moment', range(4), ids=['before', 'during', 'as it ends', 'after'])
def test_what_a_planner_wrote_joins_the_goal_and_is_kept(robot, moment):
    def finish():
        robot.perception.finish()

    steps = [
        lambda: (status(robot, 0, (1, 0, EXECUTING)), finish()),
        lambda: status(robot, 2, (1, 0, ABORTED)),
        finish,
    ]
    written = {'reasoning': 'battery low', 'rejected': ('wait',), 'subject': 'charger'}
    steps.insert(moment, lambda: robot.memory.remember('Go charge', goal_id=name(1), **written))
    for step in steps:
        step()
    robot.perception.sense(Actions).add_result(name(1), SimpleNamespace(error_code=9))
    [goal] = goals(robot)
    assert {field: getattr(goal, field) for field in written} == written
    assert goal.text == 'Go charge\ndock robot failed after 2.0 s: error 9'
    assert (goal.outcome, goal.stamp) == ('failed', START)
