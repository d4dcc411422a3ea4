import math
import tracemalloc
from types import SimpleNamespace

import pytest
from robot import START, Robot, pose_stamped

from memory_node import Config, InvalidInputError, Memory, Pose
from memory_node.perception.localization.resolver import PoseResolver
from memory_node.simulation.messages import header, make, odometry, string

LEFT = math.pi / 2
STILL = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)
TF = 'tf2_msgs/msg/TFMessage'


def tf(stamp, *edges):
    """Each edge is (parent, child, x), then y and yaw if they are not 0."""
    transforms = []
    for parent, child, *numbers in edges:
        x, y, yaw = (*numbers, 0, 0)[:3]
        transform = make(
            'geometry_msgs/Transform',
            make('geometry_msgs/Vector3', float(x), float(y), 0.0),
            make('geometry_msgs/Quaternion', *Pose(0, 0, yaw=yaw).orientation),
        )
        transforms.append(
            make('geometry_msgs/TransformStamped', header(stamp, parent), child, transform)
        )
    return make('tf2_msgs/TFMessage', transforms)


def send_tf(robot, t, *edges, topic='/tf', ahead=0.0):
    robot.send(topic, tf(START + t + ahead, *edges), START + t)


def send_odom(robot, t, x, **more):
    robot.send('/odom', odometry(START + t, Pose(x, 0, frame='odom'), **more), START + t)


def here(robot):
    pose = robot.perception.here()
    return pose and (pose.frame, round(pose.x, 3), round(pose.y, 3))


@pytest.mark.parametrize(
    ('topic', 'prefix', 'map_prefix'),
    [('/tf', '', ''), ('/tf', '/', '/'), ('/r1/tf', '', ''), ('/tf', 'r1/', '')],
)
def test_an_episode_gets_the_map_pose_of_its_own_moment(robot, topic, prefix, map_prefix):
    odom, foot, base = (prefix + name for name in ('odom', 'base_footprint', 'base_link'))
    robot.send(topic + '_static', tf(0, (foot, base, 0.5)), START)
    send_tf(robot, 0, (map_prefix + 'map', odom, 10, 20, LEFT), (odom, foot, 0), topic=topic)
    robot.send('/notes', string('bump'), START + 0.25)
    send_tf(robot, 0.5, (odom, foot, 2), topic=topic)
    pose = robot.episodes()[0].pose
    assert (pose.frame, pose.map_id) == ('map', '')
    assert (pose.x, pose.y, pose.yaw) == pytest.approx((10, 21.5, LEFT))


def test_the_tf_message_of_ros_1_is_read(robot):
    transforms = tf(START, ('/map', '/base_link', 3)).transforms
    robot.send('/tf', SimpleNamespace(__msgtype__='tf/msg/tfMessage', transforms=transforms), START)
    assert here(robot) == ('map', 3, 0)


@pytest.mark.parametrize('clock', [0, 100 - START], ids=['our clock', 'simulated clock'])
@pytest.mark.parametrize('ahead', [0, 1, 10])
def test_a_slow_or_future_dated_correction_is_held(robot, ahead, clock):
    send_tf(robot, 0, ('map', 'odom', 100), ahead=ahead + clock)
    for t in range(300):
        send_tf(robot, t, ('odom', 'base_link', t), ahead=clock)
        if t in (0, 299):
            assert here(robot) == ('map', 100 + t, 0)


def test_a_dead_base_transform_gives_no_pose_though_the_rest_goes_on(robot):
    send_tf(robot, 0, ('odom', 'base_footprint', 4))
    for t in range(10):
        send_tf(robot, t, ('map', 'odom', t), ('base_footprint', 'base_link', 0))
    assert here(robot) is None


def test_mounts_alone_are_no_pose(robot):
    send_tf(robot, 0, ('map', 'odom', 0), ('odom', 'chassis', 0), topic='/tf_static')
    send_tf(robot, 0, ('chassis', 'base_link', 0), ('base_link', 'wheel', 1))
    assert here(robot) is None


def test_without_a_map_the_pose_keeps_its_frame_and_a_reset_is_one_new_run(robot):
    for step, x in enumerate([0, 5, 10, 0, 5]):
        t = step * 0.6
        send_tf(robot, t, ('odom', 'base_link', x))
        robot.send('/notes', string(f'note {step}'), START + t)
        send_odom(robot, t + 0.01, x)
    poses = [episode.pose for episode in robot.episodes()]
    assert [(pose.frame, pose.x) for pose in poses] == [('odom', x) for x in (0, 5, 10, 0, 5)]
    assert poses[0].map_id == poses[2].map_id != poses[3].map_id == poses[4].map_id
    assert [e.text for e in robot.episodes(near=Pose(5, 0, frame='odom'), radius=1)] == ['note 4']


def test_no_pose_is_blended_across_a_reset_and_the_old_correction_lapses(robot):
    send_tf(robot, 0, ('map', 'odom', 100), ('odom', 'base_link', 10))
    robot.send('/notes', string('before'), START + 0.1)
    send_tf(robot, 0.2, ('odom', 'base_link', 0))
    assert robot.episodes()[0].pose == Pose(110, 0)
    assert here(robot) == ('odom', 0, 0)


def test_an_odometry_topic_is_carried_into_the_map_by_tf(robot):
    send_tf(robot, 0, ('map', 'odom', 10, 20, LEFT))
    send_odom(robot, 30, 3)
    assert here(robot) == ('map', 10, 23)


@pytest.mark.parametrize('on_tf', [False, True])
def test_a_silent_localiser_is_carried_forward_by_odometry(robot, on_tf):
    robot.send('/amcl_pose', pose_stamped(START, Pose(10, 20, yaw=LEFT)), START)
    for step in range(7000):  # More than a trail holds
        t, x = step / 50, 5 + min(step / 50, 0.2)
        send_tf(robot, t, ('odom', 'base_link', x)) if on_tf else send_odom(robot, t, x)
    assert here(robot) == ('map', 10, 20.2)
    send_tf(robot, 140, ('odom', 'base_link', 0)) if on_tf else send_odom(robot, 140, 0)
    assert here(robot) == ('odom', 0, 0)


def test_the_child_frame_of_odometry_is_the_robot_if_there_is_no_base_link(robot):
    send_odom(robot, 0, 1, child='body')
    send_tf(robot, 10, ('map', 'odom', 100), ('odom', 'body', 2))
    assert here(robot) == ('map', 102, 0)


def test_the_frames_can_be_named(store):
    config = Config(map_frame='/site', base_frame='hull', text_model='none', image_model='none')
    with Memory.open(store, config) as memory:
        robot = Robot(memory)
        send_tf(robot, 0, ('site', 'odom', 1), ('odom', 'hull', 2), ('hull', 'base_link', 4))
        assert here(robot) == ('site', 3, 0)
    with pytest.raises(InvalidInputError, match='map_frame'):
        Config(map_frame='/')


def test_a_map_that_is_not_above_the_robot_is_still_reached(robot):
    send_tf(robot, 0, ('world', 'map', 1), ('world', 'odom', 5), topic='/tf_static')
    send_tf(robot, 0, ('odom', 'base_link', 2))
    assert here(robot) == ('map', 6, 0)


def test_a_pose_in_a_frame_of_the_robot_is_of_something_else(robot):
    send_tf(robot, 0, ('odom', 'base_link', 2), ('base_link', 'camera', 0))
    robot.send('/person', pose_stamped(START, Pose(9, 9, frame='camera')), START)
    assert here(robot) == ('odom', 2, 0)


def test_a_cycle_or_a_bad_transform_spoils_nothing_else(robot):
    send_tf(robot, 0, ('a', 'a', 1), ('map', 'odom', 1), ('odom', 'base_link', 2))
    send_tf(robot, 0, ('odom', 'base_link', math.nan), ('base_link', 'map', 7))
    assert here(robot) == ('map', 3, 0)
    assert robot.perception.counts['/tf'].skipped == {
        'transform does not join two frames': 1,
        'pose is not finite': 1,
    }


def test_a_frame_goes_to_another_parent_once_the_first_falls_silent(robot):
    for t in range(10):
        send_tf(robot, t / 10, ('odom', 'base_link', 1), ('map', 'base_link', 50))
    assert here(robot) == ('odom', 1, 0)
    send_tf(robot, 2, ('map', 'base_link', 50))
    assert here(robot) == ('map', 50, 0)


def test_only_one_robots_tf_is_followed(robot):
    reasons = robot.perception.choose(dict.fromkeys(['/a/tf', '/a/tf_static', '/b/tf', '/tf'], TF))
    assert [topic for topic, why in reasons.items() if why] == ['/b/tf']


def test_a_point_seen_by_a_camera_is_located_like_the_robot():
    poses = PoseResolver(Config(), lambda frame, run: None)
    poses.add_static('base_link', 'optical', (0.2, 0, 1, -0.5, 0.5, -0.5, 0.5))
    assert poses.locate('optical', (0, 0, 2), START) is None
    poses.add('/odom', 'odom', START, (5, 5, 0, *Pose(0, 0, yaw=LEFT).orientation))
    seen = poses.locate('/optical', (1, 0, 2), START)
    assert (seen.x, seen.y, seen.z) == pytest.approx((6, 7.2, 1))
    assert (seen.frame, seen.map_id) == ('odom', poses.pose(START).map_id)
    poses.add_transform('map', 'odom', START, (100, *STILL[1:]))
    seen = poses.locate('optical', (1, 0, 2), START)
    assert (seen.frame, seen.map_id, seen.x) == ('map', '', pytest.approx(106))
    assert poses.locate('unknown', (1, 0, 2), START) is None
    assert poses.locate('optical', (math.nan, 0, 2), START) is None


def test_starting_afresh_keeps_the_static_transforms_only():
    poses = PoseResolver(Config(), lambda frame, run: None)
    poses.add_static('map', 'odom', (100, *STILL[1:]))
    poses.add_transform('odom', 'base_link', START, STILL)
    fresh = poses.static_copy()
    assert fresh.pose(START) is None
    fresh.add_transform('odom', 'base_link', START, STILL)
    assert fresh.pose(START) == Pose(100, 0)


def test_endless_new_frames_take_no_more_memory(robot):
    def track(steps):
        for step in steps:
            objects = [('map', f'object_{step}_{n}', n) for n in range(10)]
            for edge in [('odom', 'base_link', 2), *objects]:
                send_tf(robot, step / 10, edge)
        return tracemalloc.get_traced_memory()[0]

    send_tf(robot, 0, ('map', 'odom', 1))
    tracemalloc.start()
    try:
        early, late = track(range(210)), track(range(210, 620))
    finally:
        tracemalloc.stop()
    assert late < 1.3 * early
    assert here(robot) == ('map', 3, 0)


@pytest.mark.parametrize(
    ('topics', 'topic', 'taken'),
    [
        (['/dock/pose'], '/dock/pose', True),
        (['/dock/*'], '/dock/pose', False),
        (['/goal_pose'], '/goal_pose', False),
    ],
)
def test_a_doubtful_pose_topic_is_the_robots_only_if_named_in_full(store, topics, topic, taken):
    with Memory.open(store, Config(topics=topics, text_model='none', image_model='none')) as memory:
        perception = Robot(memory).perception
        perception.choose({topic: 'geometry_msgs/msg/PoseStamped'})
        perception.feed(topic, pose_stamped(START, Pose(1, 2)), START)
        assert perception.here() == (Pose(1, 2) if taken else None)
