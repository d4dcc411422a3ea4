"""Nav2's goals: destinations, causes, steps and recoveries. The log lines are Nav2's own."""

from types import SimpleNamespace

import pytest
from perception.actions.goal_messages import (
    ABORTED,
    EXECUTING,
    NAVIGATE,
    SUCCEEDED,
    goals,
    identity,
    name,
    stand,
    status,
)
from robot import START, Robot, pose_stamped

from memory_node import Pose
from memory_node.perception import Actions
from memory_node.simulation.messages import header, make, odometry

INFO, WARN, ERROR = 20, 30, 40
PLANNER, WAYPOINTS = '/compute_path_to_pose', '/follow_waypoints'
NO_PLAN = 'GridBased plugin failed to plan from (1.00, 0.00) to (9.00, 0.00): "{}"'
ARM = '/arm_controller/follow_joint_trajectory'


@pytest.fixture
def robot(memory):
    for place, x in (('home', 0), ('bay', 9), ('cage', 20)):
        memory.remember(kind='place', subject=place, target=Pose(x, 0), extent=2)
    robot = Robot(memory)
    status(robot, -1, action=NAVIGATE)
    return robot


def log(robot, t, logger, text, level=INFO):
    message = make('rcl_interfaces/Log', header(START + t).stamp, level, logger, text, '', '', 0)
    robot.send('/rosout', message, START + t)


def begin(robot, t, x, y=0, logger='bt_navigator'):
    text = f'Begin navigating from current location (0.00, 0.00) to ({x:.2f}, {y:.2f})'
    log(robot, t, logger, text)


def navigate(robot, number, t, x, ending, y=0):
    status(robot, t, (number, t, EXECUTING), action=NAVIGATE)
    begin(robot, t + 0.01, x, y)
    if ending == ABORTED:
        log(robot, t + 4, 'planner_server', NO_PLAN.format('no valid path found'), WARN)
    stand(robot, t + 5, x if ending == SUCCEEDED else 0)
    status(robot, t + 5, (number, t, ending), action=NAVIGATE)


def plan(robot, t, x, yaw=0.0):
    poses = [pose_stamped(START + t, Pose(at, 0, yaw=yaw)) for at in (0, x)]
    robot.send('/plan', make('nav_msgs/Path', header(START + t, 'map'), poses), START + t)


def counts(outcomes):
    return outcomes.succeeded, outcomes.failed, outcomes.canceled


def test_an_unreachable_goal_is_one_incident_that_counts_for_its_destination(robot):
    stand(robot, 0, 0)
    status(robot, 0, (1, 0, EXECUTING), action=NAVIGATE)
    begin(robot, 0.01, 9)
    for n in (2, 3, 4):
        status(robot, n, (n, n, EXECUTING), action=PLANNER)
        log(robot, n + 0.1, 'planner_server', NO_PLAN.format('Failed to create plan'), WARN)
        status(robot, n + 0.1, (n, n, ABORTED), action=PLANNER)
        log(robot, n + 0.2, 'global_costmap.global_costmap', 'Received request to clear entirely')
    status(robot, 5, (5, 5, EXECUTING), action='/spin')
    log(robot, 5.5, 'behavior_server', 'Current robot pose is not available.', ERROR)
    status(robot, 6, (5, 5, ABORTED), action='/spin')
    stand(robot, 7, 0.5)
    status(robot, 7, (1, 0, ABORTED), action=NAVIGATE)
    log(robot, 7.01, 'bt_navigator', 'Goal failed', ERROR)
    [goal] = robot.episodes(not_kinds=['place'])
    assert goal.text == (
        'navigation to bay failed after 7.0 s: no valid path; on the way: tf error; '
        'recoveries: clear costmap, spin'
    )
    assert (goal.subject, goal.target, goal.pose) == ('bay', Pose(9, 0), Pose(0.5, 0))
    assert goal.attributes['steps'] == 'compute_path_to_pose failed: 3, spin failed: 1'
    assert (goal.attributes['start_place'], goal.attributes['cause']) == ('home', 'no valid path')
    memory = robot.memory
    assert counts(memory.outcomes(place='bay')) == counts(memory.outcomes('bay')) == (0, 1, 0)
    assert counts(memory.outcomes(place='home')) == (0, 0, 0)


@pytest.mark.parametrize(
    'asked', ['navigation', 'navigate', 'navigate_to_pose', 'navigate to pose']
)
def test_every_destination_counts_for_navigation_as_a_whole(robot, asked):
    for number, (x, ending) in enumerate([(9, SUCCEEDED), (20, ABORTED), (40, SUCCEEDED)], 1):
        navigate(robot, number, 10 * number, x, ending)
    robot.perception.finish()
    assert counts(robot.memory.outcomes(asked)) == (2, 1, 0)
    assert counts(robot.memory.outcomes(asked, since=0)) == (2, 1, 0)
    assert robot.memory.lesson(asked).subject == 'cage'


def test_a_failure_to_an_unknown_place_is_not_charged_to_where_the_robot_stood(robot):
    stand(robot, 0, 0)
    status(robot, 0, (1, 0, EXECUTING), action=NAVIGATE)
    stand(robot, 1, 0)
    status(robot, 1, (1, 0, ABORTED), action=NAVIGATE)
    navigate(robot, 2, 10, 40, ABORTED)
    robot.perception.finish()
    assert (robot.memory.outcomes().failed, robot.memory.outcomes().by_place) == (2, {})


@pytest.mark.parametrize(
    ('logger', 'line', 'level', 'cause'),
    [
        ('planner_server', NO_PLAN.format('Goal was in lethal cost'), WARN, 'goal occupied'),
        (
            'planner_server',
            NO_PLAN.format('Goal Coordinates of(99.0, 0.0) was outside bounds'),
            WARN,
            'goal outside map',
        ),
        ('planner_server', NO_PLAN.format('The lift is out'), WARN, 'The lift is out'),
        (
            'planner_server',
            'Planning algorithm GridBased failed to generate a valid path to (9.00, 0.00)',
            WARN,
            'no valid path',
        ),
        ('controller_server', 'Failed to make progress', ERROR, 'failed to make progress'),
        ('controller_server', 'Controller patience exceeded', ERROR, 'patience exceeded'),
        (
            'bt_navigator',
            "Goal failed error_code:105 error_msg:'Stalled at 3.2'",
            ERROR,
            'failed to make progress',
        ),
    ],
)
def test_the_log_gives_the_cause_in_words(robot, logger, line, level, cause):
    status(robot, 0, (1, 0, EXECUTING), action=NAVIGATE)
    log(robot, 3, logger, line, level)
    status(robot, 3.1, (1, 0, ABORTED), action=NAVIGATE)
    [goal] = robot.episodes(not_kinds=['place'])
    assert goal.attributes['cause'] == cause and goal.text.endswith(cause)


@pytest.mark.parametrize(
    ('code', 'cause'), [(208, 'no valid path'), (105, 'failed to make progress')]
)
def test_a_navigations_error_code_is_named_as_its_step_names_it(robot, code, cause):
    status(robot, 0, (1, 0, EXECUTING), action=NAVIGATE)
    status(robot, 1, (1, 0, ABORTED), action=NAVIGATE)
    robot.perception.sense(Actions).add_result(name(1), SimpleNamespace(error_code=code))
    assert goals(robot)[0].text == f'navigate to pose failed after 1.0 s: error {code}, {cause}'


def test_a_trouble_that_was_got_over_is_not_the_cause_of_a_later_failure(robot):
    status(robot, 0, (1, 0, EXECUTING), action=NAVIGATE)
    log(robot, 3, 'controller_server', 'Failed to make progress', ERROR)
    status(robot, 90, (1, 0, ABORTED), action=NAVIGATE)
    assert 'cause' not in goals(robot)[0].attributes


def test_errors_of_other_nodes_and_of_other_times_stay_events(robot):
    log(robot, 0, 'controller_server', 'Invalid parameter', ERROR)
    status(robot, 1, (1, 1, EXECUTING), action=NAVIGATE)
    log(robot, 2, 'lidar', 'Motor stalled', ERROR)
    log(robot, 3, 'local_costmap.local_costmap', 'Sensor origin is out of bounds', ERROR)
    assert len(robot.episodes(labels=['log_error'])) == 3


def test_lines_and_steps_that_overtake_their_goals_status_reach_it(robot):
    status(robot, -1, action=PLANNER)
    navigate(robot, 1, 0, 20, SUCCEEDED)
    begin(robot, 5.2, 9)
    log(robot, 5.21, 'planner_server', NO_PLAN.format('Start occupied'), WARN)
    status(robot, 5.22, (3, 5.2, ABORTED), action=PLANNER)
    status(robot, 5.3, (2, 5.19, ABORTED), action=NAVIGATE)
    assert [goal.text for goal in goals(robot)] == [
        'navigation to cage succeeded after 5.0 s',
        'navigation to bay failed after 0.1 s: start occupied',
    ]


def test_a_line_that_lags_the_end_of_its_goal_amends_it(robot):
    status(robot, 0, (1, 0, EXECUTING), action=NAVIGATE)
    status(robot, 0.1, (1, 0, ABORTED), action=NAVIGATE)
    robot.perception.finish()
    begin(robot, 0.12, 9)
    assert [(goal.subject, goal.target) for goal in goals(robot)] == [('bay', Pose(9, 0))]
    assert counts(robot.memory.outcomes(place='bay')) == (0, 1, 0)


def test_a_plan_gives_the_destination_unless_the_log_has_another(robot):
    status(robot, 0, (1, 0, EXECUTING), action=NAVIGATE)
    plan(robot, 1, 9, yaw=1.0)
    status(robot, 2, (1, 0, ABORTED), action=NAVIGATE)
    status(robot, 10, (2, 10, EXECUTING), action=NAVIGATE)
    begin(robot, 10, 20)
    plan(robot, 11, 9)
    status(robot, 12, (2, 10, ABORTED), action=NAVIGATE)
    first, second = goals(robot)
    assert (first.subject, second.subject) == ('bay', 'cage')
    assert first.target.yaw == pytest.approx(1.0)


def test_a_logged_goal_in_another_frame_yields_to_where_the_robot_arrived(robot):
    status(robot, 0, (1, 0, EXECUTING), action=NAVIGATE)
    begin(robot, 0, 1)
    stand(robot, 5, 9)
    status(robot, 5, (1, 0, SUCCEEDED), action=NAVIGATE)
    assert [(goal.subject, goal.target) for goal in goals(robot)] == [('bay', None)]


def test_a_namespaced_goal_takes_only_its_own_servers_lines(robot):
    status(robot, 0, (1, 0, EXECUTING), action=f'/amr{NAVIGATE}')
    begin(robot, 0.01, 20)
    begin(robot, 0.02, 9, logger='amr.bt_navigator')
    assert [goal.subject for goal in goals(robot)] == ['bay']


def test_steps_and_recoveries_outside_a_navigation_are_goals(robot):
    for number, action in enumerate([PLANNER, '/spin'], 1):
        status(robot, number, (number, number, EXECUTING), action=action)
        status(robot, number + 0.5, (number, number, ABORTED), action=action)
    assert [goal.subject for goal in goals(robot)] == ['compute path to pose', 'spin']


def test_steps_that_ended_before_the_node_began_are_no_incidents(robot):
    status(robot, 0, *((n, -n, ABORTED) for n in range(1, 15)), action=PLANNER)
    assert goals(robot) == []


def test_a_stall_that_fails_the_goal_is_part_of_that_incident(robot):
    status(robot, 0, (1, 0, EXECUTING), action=NAVIGATE)
    forward = make('geometry_msgs/Vector3', 0.5, 0.0, 0.0)
    command = make('geometry_msgs/Twist', forward, make('geometry_msgs/Vector3', 0.0, 0.0, 0.0))
    for tick in range(100):
        robot.send('/odom', odometry(START + tick / 10, Pose(0, 0), 0.0), START + tick / 10)
        robot.send('/cmd_vel', command, START + tick / 10)
    log(robot, 10, 'controller_server', 'Failed to make progress', ERROR)
    status(robot, 10, (1, 0, ABORTED), action=NAVIGATE)
    [incident] = [one for one in robot.episodes() if one.importance >= 0.8]
    [stall] = robot.episodes(labels=['stuck'])
    assert (incident.outcome, stall.links) == ('failed', (('part_of', incident.id),))


@pytest.mark.parametrize(('x', 'other'), [(20, 9), (40, 50)], ids=['named', 'unnamed'])
def test_the_next_stops_of_a_patrol_are_no_fix(robot, x, other):
    navigate(robot, 1, 0, x, ABORTED)
    navigate(robot, 2, 10, other, SUCCEEDED)
    navigate(robot, 3, 20, 0, SUCCEEDED)
    robot.perception.finish()
    assert robot.memory.lesson('navigation').fix is None
    navigate(robot, 4, 30, x + 0.3, SUCCEEDED)
    robot.perception.finish()
    robot.memory.consolidate()
    assert robot.memory.lesson('navigation').fix.attributes['goal_id'] == name(4)
    assert robot.memory.procedures() == []


@pytest.mark.parametrize(('x', 'steps'), [(40, [['open door']]), (50, [])])
def test_what_was_done_before_a_success_at_the_same_goal_is_a_fix(robot, x, steps):
    navigate(robot, 1, 0, 40, ABORTED)
    status(robot, 6, (2, 6, EXECUTING), action='/open_door')
    status(robot, 8, (2, 6, SUCCEEDED), action='/open_door')
    navigate(robot, 3, 10, x, SUCCEEDED)
    robot.perception.finish()
    robot.memory.consolidate()
    assert [one.steps for one in robot.memory.procedures()] == steps


def test_two_docks_are_told_apart_by_where_the_robot_was(robot):
    for number, (x, ending) in enumerate([(9, ABORTED), (20, SUCCEEDED)], 1):
        t = 10 * number
        status(robot, t, (number, t, EXECUTING))
        stand(robot, t + 5, x)
        if ending == ABORTED:
            log(robot, t + 5, 'docking_server', 'Failed dock detection', ERROR)
        status(robot, t + 5, (number, t, ending))
    assert [goal.text for goal in goals(robot)] == [
        'dock robot at bay failed after 5.0 s: Failed dock detection',
        'dock robot at cage succeeded after 5.0 s',
    ]
    by_place = robot.memory.outcomes('dock').by_place
    assert {place: counts(of) for place, of in by_place.items()} == {
        'bay': (0, 1, 0),
        'cage': (1, 0, 0),
    }
    assert robot.memory.lesson('dock').fix is None


def test_the_way_to_a_docks_staging_pose_is_a_step_of_docking(robot):
    status(robot, 0, (1, 0, EXECUTING))
    log(robot, 0.01, 'docking_server', 'Attempting to dock robot at north_dock.')
    navigate(robot, 2, 0.1, 40, ABORTED)
    log(robot, 5.2, 'docking_server', 'Navigation request to staging pose failed.', ERROR)
    status(robot, 5.2, (1, 0, ABORTED))
    [goal] = goals(robot)
    assert goal.text == (
        'dock robot at north_dock failed after 5.2 s: Navigation request to staging pose failed; '
        'on the way: no valid path'
    )
    assert goal.target == Pose(40, 0)
    assert list(robot.memory.outcomes().by_place) == ['north_dock']


def test_a_tour_that_succeeds_keeps_the_waypoints_that_it_missed(robot):
    status(robot, 0, (1, 0, EXECUTING), action=WAYPOINTS)
    navigate(robot, 2, 1, 20, ABORTED)
    log(robot, 6.1, 'waypoint_follower', 'Failed to process waypoint 0, moving to next.')
    navigate(robot, 3, 7, 9, SUCCEEDED)
    status(robot, 12.1, (1, 0, SUCCEEDED), action=WAYPOINTS)
    [tour] = robot.episodes(subject='follow waypoints')
    assert tour.text == 'follow waypoints succeeded after 12.1 s; missed 1 waypoint: cage'
    assert tour.attributes['missed_waypoints'] == '0' and tour.valence < 0
    assert counts(robot.memory.outcomes('navigation')) == (1, 1, 0)
    assert counts(robot.memory.outcomes(place='bay')) == (1, 0, 0)


@pytest.mark.parametrize(
    ('missed', 'told'),
    [
        (2, 'missed 1 waypoint'),
        (SimpleNamespace(index=2, goal=pose_stamped(0, Pose(9, 0))), 'missed 1 waypoint: bay'),
        (
            SimpleNamespace(waypoint_index=2, waypoint_pose=pose_stamped(0, Pose(40, 1))),
            'missed 1 waypoint: (40.0, 1.0)',
        ),
    ],
    ids=['humble', 'jazzy', 'kilted'],
)
def test_a_result_names_the_waypoints_that_were_missed(robot, missed, told):
    status(robot, 0, (1, 0, EXECUTING), action=WAYPOINTS)
    status(robot, 9, (1, 0, SUCCEEDED), action=WAYPOINTS)
    robot.perception.finish()
    robot.perception.sense(Actions).add_result(name(1), SimpleNamespace(missed_waypoints=[missed]))
    [tour] = goals(robot)
    assert tour.text.endswith(told) and tour.valence < 0
    assert tour.attributes['missed_waypoints'] == '2'


def test_any_server_that_aborts_a_goal_for_a_newer_one_has_preempted_it(robot):
    status(robot, 0, (1, 0, EXECUTING), action=ARM)
    status(robot, 5, (1, 0, EXECUTING), (2, 5, EXECUTING), action=ARM)
    status(robot, 5.05, (1, 0, ABORTED), (2, 5, EXECUTING), action=ARM)
    status(robot, 9, (2, 5, ABORTED), (3, 9, EXECUTING), action=ARM)
    assert [goal.outcome for goal in goals(robot)] == ['canceled', 'failed', '']


def test_a_result_can_say_that_a_goal_was_replaced(robot):
    status(robot, 0, (1, 0, EXECUTING), action=ARM)
    status(robot, 5, (1, 0, ABORTED), action=ARM)
    robot.perception.finish()
    result = SimpleNamespace(error_code=-1, error_string='Goal preempted by new incoming action.')
    robot.perception.sense(Actions).add_result(name(1), result)
    [goal] = goals(robot)
    assert (goal.outcome, goal.importance) == ('canceled', pytest.approx(0.4))
    assert counts(robot.memory.outcomes()) == (0, 0, 1)


def test_a_log_on_the_wall_clock_reaches_the_goals_of_a_slow_simulation(robot):
    for number, (t, wall) in enumerate([(0, 0), (10, 40), (20, 50)], 1):
        status(robot, t, (number, t, EXECUTING), action=NAVIGATE)
        text = 'Begin navigating from current location (0.00, 0.00) to (9.00, 0.00)'
        stamp = header(START + 86_400 + wall).stamp
        line = make('rcl_interfaces/Log', stamp, INFO, 'bt_navigator', text, '', '', 0)
        robot.send('/rosout', line, START + t + 0.01)
        status(robot, t + 5, (number, t, ABORTED), action=NAVIGATE)
    assert [goal.subject for goal in goals(robot)] == ['bay'] * 3


def feedback(robot, t, action, kind, number):
    message = SimpleNamespace(
        __msgtype__=f'nav2_msgs/action/{kind}_FeedbackMessage',
        goal_id=identity(number),
        feedback=None,
    )
    robot.send(f'{action}/_action/feedback', message, START + t)


def test_renamed_servers_are_known_by_their_types(robot):
    robot = Robot(robot.memory)
    status(robot, 0, (1, 0, EXECUTING), action='/move')
    feedback(robot, 0, '/move', 'NavigateToPose', 1)
    begin(robot, 0.01, 9)
    status(robot, 1, action='/reverse')
    feedback(robot, 1, '/reverse', 'BackUp', 2)
    status(robot, 1, (2, 1, EXECUTING), action='/reverse')
    status(robot, 2, (2, 1, ABORTED), action='/reverse')
    status(robot, 5, (1, 0, ABORTED), action='/move')
    assert [one.text for one in goals(robot)] == [
        'navigation to bay failed after 5.0 s; recoveries: back up'
    ]


@pytest.mark.parametrize('action', ['/nav_to_pose', '/site/r1/navigate_to_pose'])
def test_a_remapped_navigator_and_its_log_are_one_goal(robot, action):
    robot = Robot(robot.memory)
    status(robot, 0, (1, 0, EXECUTING), action=action)
    begin(robot, 0.01, 9)
    status(robot, 5, (1, 0, ABORTED), action=action)
    log(robot, 5, 'bt_navigator', 'Goal failed', ERROR)
    assert [one.text for one in goals(robot)] == ['navigation to bay failed after 5.0 s']


def test_a_goal_whose_first_status_was_not_recorded_keeps_its_steps(robot):
    robot = Robot(robot.memory)
    robot.perception.choose({f'{NAVIGATE}/_action/status': 'action_msgs/msg/GoalStatusArray'})
    for n in range(2, 6):
        feedback(robot, n - 0.5, NAVIGATE, 'NavigateToPose', 1)
        feedback(robot, n, NAVIGATE, 'NavigateToPose', 1)
        status(robot, n, (n, n, EXECUTING), action=PLANNER)
        status(robot, n + 0.1, (n, n, ABORTED), action=PLANNER)
    status(robot, 6, (1, -20, ABORTED), action=NAVIGATE)
    assert [one.text for one in goals(robot)] == [
        'navigate to pose failed after 26.0 s: planning failed'
    ]


def test_the_log_of_foxy_gives_goals_too(robot):
    robot = Robot(robot.memory)
    log(robot, 0, 'bt_navigator', 'Begin navigating from current location to (9.00, 0.00)')
    log(robot, 1, 'recoveries_server', 'Attempting spin')
    log(robot, 5, 'bt_navigator', 'Navigation failed', ERROR)
    assert [one.text for one in goals(robot)] == [
        'navigation to bay failed after 5.0 s; recoveries: spin'
    ]
