import math

import pytest
from robot import START, pose_stamped

from memory_node.geometry import Pose
from memory_node.perception.flight.sense import GIMBAL_FRAME, Flights
from memory_node.simulation.messages import make
from memory_node.transform import Transform

R = math.sqrt(0.5)
LEVEL, DOWN, RIGHT = (1, 0, 0, 0), (R, 0, -R, 0), (R, 0, 0, R)  # w, x, y, z in FRD
EAST, NORTH, SOUTH = (1, 0, 0), (0, 1, 0), (0, -1, 0)
C, S = math.cos(0.15), math.sin(0.15)
EAST_NOSE_DOWN = (R * C, R * S, -R * S, R * C)


def pointing(robot):
    pose = robot.perception.sense(Flights).context.poses.frame_pose(GIMBAL_FRAME, START)
    return pose and Transform((0, 0, 0), pose.orientation).apply((1, 0, 0))


@pytest.mark.parametrize(
    ('q', 'flags', 'direction'),
    [
        (LEVEL, 12, EAST),
        (DOWN, 12, (0, 0, -1)),
        (RIGHT, 12, SOUTH),
        (LEVEL, 16, NORTH),
        (RIGHT, 64, EAST),
        (LEVEL, 16 + 32, EAST),
    ],
)
def test_px4s_gimbal_points_the_same_way_however_the_body_leans(px4, q, flags, direction):
    place = {'position': (0, 0, -10), 'q': EAST_NOSE_DOWN, 'pose_frame': 1}
    px4.publish('vehicle_odometry', 'VehicleOdometry', **place)
    px4.publish('gimbal_status', 'GimbalDeviceAttitudeStatus', q=q, device_flags=flags)
    assert pointing(px4.robot) == pytest.approx(direction, abs=1e-6)


@pytest.mark.parametrize('protocol', ['gimbal_control', 'mount_control'])
def test_mavros_gimbal_is_in_mavlinks_axes(mavros, protocol):
    robot, q = mavros.robot, make('geometry_msgs/Quaternion', *RIGHT[1:], RIGHT[0])
    robot.send('/mavros/local_position/pose', pose_stamped(START, Pose(0, 0, 10)), START)
    if protocol == 'mount_control':
        robot.send('/mavros/mount_control/orientation', q, START)
    else:
        topic = 'gimbal_control/device/attitude_status'
        mavros.publish(topic, 'GimbalDeviceAttitudeStatus', q=q, flags=12)
    assert pointing(robot) == pytest.approx(SOUTH, abs=1e-6)


@pytest.mark.parametrize(
    ('q', 'axes'), [((math.nan, 0, 0, 0), 1), ((0, 0, 0, 0), 1), (LEVEL, 2)], ids=str
)
def test_an_invalid_attitude_or_an_unknown_north_gives_no_direction(px4, q, axes):
    px4.publish(
        'vehicle_odometry', 'VehicleOdometry', position=(0, 0, -9), q=LEVEL, pose_frame=axes
    )
    px4.publish('gimbal_status', 'GimbalDeviceAttitudeStatus', q=q, device_flags=64)
    assert pointing(px4.robot) is None
