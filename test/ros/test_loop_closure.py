"""A robot drives a loop with drifting odometry, and SLAM closes it, all over DDS."""

import math
import time

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped, TransformStamped
from nav_msgs.msg import Path
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage
from waiting import until

from memory_node import Pose

RADIUS, DRIFT = 4.0, 1.5  # Metres; odometry drifts along x
LAP, HALFWAY = 120, 60  # Steps, each too short to pass for an odometry reset
PERIOD = 0.025


def truth(step):
    angle = math.tau * step / LAP
    return RADIUS * math.sin(angle), RADIUS * (1 - math.cos(angle))


def measured(step):
    x, y = truth(step)
    return x + DRIFT * step / LAP, y


def tf(stamp, step, correction):
    edges = [('map', 'odom', (correction, 0.0)), ('odom', 'base_link', measured(step))]
    message = TFMessage()
    for parent, child, (x, y) in edges:
        edge = TransformStamped(header=Header(stamp=stamp, frame_id=parent), child_frame_id=child)
        edge.transform.translation.x, edge.transform.translation.y = x, y
        message.transforms.append(edge)
    return message


def optimised(stamps):
    path = Path(header=Header(frame_id='map'))
    for step, stamp in enumerate(stamps):
        pose = PoseStamped(header=Header(stamp=stamp))
        pose.pose.position.x, pose.pose.position.y = truth(step)
        path.poses.append(pose)
    return path


def image(stamp):
    pixels = np.random.default_rng(0).integers(256, size=(48, 64), dtype=np.uint8)
    header = Header(stamp=stamp, frame_id='camera')
    return Image(
        header=header, height=48, width=64, step=64, encoding='mono8', data=pixels.tobytes()
    )


@pytest.mark.parametrize('trajectory_topic', ['', '/slam/path'], ids=['jump', 'trajectory'])
def test_a_closure_moves_a_keyframe_and_leaves_an_explicit_pose(
    start_node, peer, client, trajectory_topic
):
    paths = peer.node.create_publisher(Path, '/slam/path', 1)
    start_node(trajectory_topic=trajectory_topic)
    poses, camera = peer.publisher(TFMessage, '/tf'), peer.publisher(Image, '/camera/image_raw')
    until(lambda: paths.get_subscription_count() or not trajectory_topic)
    drifted = Pose(*measured(HALFWAY))

    def drive(step, correction=0.0):
        time.sleep(PERIOD)
        stamp = peer.node.get_clock().now().to_msg()
        poses.publish(tf(stamp, step, correction))
        return stamp

    def keyframe_near(x, y):
        drive(LAP, correction)
        hits = client.recall(kinds='observation', near=Pose(x, y), radius=DRIFT / 6).hits
        return hits and hits[0].episode

    stamps, correction = [], 0.0
    for step in range(LAP + 1):
        stamps.append(drive(step))
        if step == HALFWAY:
            camera.publish(image(stamps[-1]))
            client.remember('a spill', pose=drifted)
    before = until(lambda: keyframe_near(*measured(HALFWAY)))

    if trajectory_topic:
        paths.publish(optimised(stamps))
    else:
        correction = -DRIFT
    after = until(lambda: keyframe_near(*truth(HALFWAY)))

    assert after.id == before.id
    assert (after.pose.x, after.pose.y) == pytest.approx(
        truth(HALFWAY), abs=0.02 if trajectory_topic else DRIFT / 6
    )
    assert client.recall('spill').hits[0].episode.pose == drifted


def test_a_relative_trajectory_topic_is_in_the_nodes_namespace(start_node, peer):
    paths = peer.node.create_publisher(Path, '/alice/slam/path', 1)
    start_node('-r', '__ns:=/alice', wait=False, trajectory_topic='slam/path')
    assert until(paths.get_subscription_count) == 1
