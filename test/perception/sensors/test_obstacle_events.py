import array
import math

import numpy as np
import pytest
from perception.sensors.sensor_messages import driving, labels, mount, play, run, scan, sonar, texts
from robot import START

AHEAD, LEFT = slice(175, 186), slice(265, 276)


@pytest.fixture(autouse=True)
def scanner_faces_forwards(robot):
    mount(robot, 'laser')


def room(*things):
    ranges = np.full(360, 3.0)
    for beams, distance in things:
        ranges[beams] = distance
    return ranges


@pytest.mark.parametrize(('beams', 'words'), [(AHEAD, 'ahead'), (LEFT, 'on the left')])
def test_an_obstacle_comes_and_goes(robot, beams, words):
    play(robot, '/scan', scan, [room()] * 10 + [room((beams, 0.32))] * 20 + [room()] * 20, 10)
    near, cleared = robot.episodes()
    assert (near.text, cleared.text) == (f'Obstacle near: 0.32 m {words}', 'Obstacle cleared')
    assert (near.stamp - START, cleared.stamp - START) == pytest.approx((1, 3))


@pytest.mark.parametrize(
    ('value', 'range_min', 'told'),
    [
        (math.inf, 0.1, []),
        (-math.inf, 0.1, ['Obstacle near: closer than 0.10 m ahead']),
        (-math.inf, 0.0, ['Obstacle near: too close to measure ahead']),
        (math.nan, 0.1, []),
        (0.0, 0.0, []),
        (-1.0, 0.0, []),
        (0.05, 0.1, []),
    ],
)
def test_special_ranges_follow_rep_117(robot, value, range_min, told):
    scans = [room()] * 5 + [room((AHEAD, value))] * 5
    play(robot, '/scan', lambda stamp, ranges: scan(stamp, ranges, range_min), scans, 10)
    assert texts(robot) == told


@pytest.mark.parametrize(('value', 'cleared'), [(math.inf, True), (math.nan, False), (0, False)])
def test_no_return_clears_an_obstacle_and_an_invalid_scan_does_not(robot, value, cleared):
    scans = [room()] * 5 + [room((AHEAD, 0.3))] * 5 + [np.full(360, value)] * 20
    play(robot, '/scan', scan, scans, 10)
    assert labels(robot) == ['obstacle'] + ['obstacle_cleared'] * cleared


def test_speckles_are_no_obstacle(robot):
    scans = [room()] * 5 + [room((90, 0.2), (200, 0.3))] * 9 + [room((AHEAD, 0.2)), room(), []]
    play(robot, '/scan', scan, scans, 10)
    assert labels(robot) == []


@pytest.mark.parametrize('varies', [0, 1])
def test_the_robots_own_body_neither_is_an_obstacle_nor_hides_one(robot, varies):
    body = (slice(0, 40), 0.18)
    scans = [room(body)] * 30 + [room(body, (LEFT, 0.4))] * 5
    play(robot, '/scan', scan, [s[: 360 - at % 3 * varies] for at, s in enumerate(scans)], 10)
    assert texts(robot) == ['Obstacle near: 0.40 m on the left']


def test_a_wall_beside_the_start_is_not_taken_for_the_body_for_ever(robot):
    wall = room((AHEAD, 0.4))
    play(robot, '/scan', scan, [wall] * 10 + [room()] * 15 + [wall] * 5, 10)
    assert [event.stamp - START for event in robot.episodes()] == [2.5]


def test_ranges_may_be_an_array_as_rclpy_gives_them(robot):
    def as_rclpy(stamp, ranges):
        message = scan(stamp, ranges)
        message.ranges = array.array('f', ranges)
        return message

    play(robot, '/scan', as_rclpy, [room()] * 5 + [room((AHEAD, 0.3))] * 5, 10)
    assert labels(robot) == ['obstacle']


def test_a_range_that_hovers_at_the_threshold_is_one_obstacle(robot):
    play(robot, '/sonar', sonar, [2.0, *np.random.default_rng(0).normal(0.5, 0.04, 600)], 10)
    assert labels(robot) == ['obstacle']


@pytest.mark.parametrize('last', [0.2, math.inf])
def test_a_flood_of_changes_is_counted_and_ends_in_the_true_condition(robot, last):
    play(robot, '/sonar', sonar, ([0.2] * 10 + [3.0] * 10) * 50 + [last] * 10, 5)
    events = robot.episodes()
    assert len(events) < 22
    assert events[-1].labels == ('obstacle' if last < 1 else 'obstacle_cleared',)
    assert sum(event.seen_count for event in events) == 100 + (last < 1)


def test_the_final_condition_is_stored_without_a_flush(robot):
    play(robot, '/sonar', sonar, ([0.2] * 2 + [3.0] * 7) * 8 + [0.2] * 2, 5)
    for second in range(15, 50):
        robot.perception.tick(START + second)
    latest = robot.memory.recall(order='latest').hits[0].episode
    assert (latest.labels, latest.stamp) == (('obstacle',), pytest.approx(START + 14.4))


def test_a_ranger_that_tf_does_not_place_is_one_event_and_a_named_altimeter_none(robot):
    play(robot, '/lidar', sonar, [0.12, 0.1, -math.inf, math.nan, 0.0] * 100, 20)
    assert labels(robot) == ['obstacle']
    assert 'height' in robot.perception.choose({'/down': 'sensor_msgs/msg/Range'})['/down']


@pytest.mark.parametrize(
    ('where', 'beams', 'side', 'bearing'),
    [
        ({'yaw': 180}, np.r_[:6, 355:360], 'ahead', 0),
        ({'yaw': 180}, LEFT, 'on the right', -90),
        ({'roll': 180}, LEFT, 'on the right', -90),
        ({'yaw': 90}, AHEAD, 'on the left', 90),
    ],
)
def test_the_side_is_the_robots(robot, where, beams, side, bearing):
    mount(robot, 'laser', **where)
    play(robot, '/scan', scan, [room()] * 5 + [room((beams, 0.3))] * 5, 10)
    [near] = robot.episodes()
    assert near.text == f'Obstacle near: 0.30 m {side}'
    assert int(near.attributes['bearing_deg']) == bearing


def test_no_side_is_claimed_for_a_frame_that_tf_lacks(robot):
    def unmounted(stamp, ranges):
        message = scan(stamp, ranges)
        message.header.frame_id = 'lidar'
        return message

    play(robot, '/scan', unmounted, [room()] * 5 + [room((AHEAD, 0.3))] * 5, 10)
    [near] = robot.episodes()
    assert (near.text, near.attributes) == ('Obstacle near: 0.30 m from lidar', {'distance': '0.3'})


@pytest.mark.parametrize(
    ('topic', 'where', 'told'),
    [
        ('/sonar', {'yaw': 180}, ['Obstacle near: 0.20 m behind']),
        ('/sonar', {'pitch': -90}, ['Obstacle near: 0.20 m above']),
        ('/sonar', {'pitch': 90}, []),
        ('/sonar', {'pitch': 60}, []),
        ('/mavros/tfmini', {'pitch': 270}, []),
        ('/mavros/tfmini', {}, ['Obstacle near: 0.20 m ahead']),
    ],
)
def test_a_ranger_looks_where_tf_says_even_if_tf_is_a_little_late(robot, topic, where, told):
    play(robot, topic, sonar, [0.2] * 5, 10)
    mount(robot, 'sonar', **where)
    play(robot, topic, sonar, [0.2] * 20, 10, start=0.5)
    assert texts(robot) == told


@pytest.mark.parametrize(
    'name', ['rangefinder/rangefinder', 'rangefinder_pub', 'distance_sensor/lidarlite_pub']
)
def test_mavros_rangefinders_measure_height(robot, name):
    topic = f'/uas1/{name}'
    assert 'height' in robot.perception.choose({topic: 'sensor_msgs/msg/Range'})[topic]


def test_a_scanner_on_its_side_does_not_report_the_floor(robot):
    mount(robot, 'laser', roll=-90)
    floor = (LEFT, 0.3)
    play(
        robot, '/scan', scan, [room()] * 5 + [room(floor)] * 9 + [room(floor, (AHEAD, 0.4))] * 3, 10
    )
    assert texts(robot) == ['Obstacle near: 0.40 m ahead']


@pytest.mark.parametrize('unseen', [(0, 0.1), (3, 8)], ids=['at first', 'for long'])
def test_a_post_that_gives_no_return_stays_the_body(robot, unseen):
    def posts(stamp, t):
        post = slice(42, 48), math.inf if unseen[0] <= t < unseen[1] else 0.16
        return scan(stamp, room(post, (AHEAD, 0.3 if 12 <= t < 15 else 3)))

    run(robot, 20, 5, scan=posts)
    assert [(one.text, one.stamp - START) for one in robot.episodes()] == [
        ('Obstacle near: 0.30 m ahead', 12),
        ('Obstacle cleared', 15),
    ]


def test_a_post_that_travels_with_the_robot_becomes_the_body_and_a_wall_does_not(robot):
    def scene(stamp, t):
        post, wall = (
            (slice(42, 48), 0.16 if t >= 2 else 3),
            (slice(240, 300), 0.4 if t >= 10 else 3),
        )
        return scan(stamp, room(post, wall))

    run(robot, 20, 5, odom=driving(0.5), scan=scene)
    assert labels(robot) == ['obstacle', 'obstacle_cleared', 'obstacle']


def test_an_obstacle_that_stays_does_not_hide_another(robot):
    wall = (LEFT, 0.2)
    play(
        robot, '/scan', scan, [room()] * 5 + [room(wall)] * 30 + [room(wall, (AHEAD, 0.4))] * 50, 10
    )
    assert texts(robot) == ['Obstacle near: 0.20 m on the left', 'Obstacle near: 0.40 m ahead']
