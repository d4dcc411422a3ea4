"""What the names of topics and frames say about which body they are of."""

import re
from functools import lru_cache

BASE_FRAMES = ('base_link', 'base_footprint')

_NOT_THE_ROBOT = re.compile(
    r'goal|target|setpoint|initial|waypoint|command|cmd|desired|staging|dock|clicked|lookahead'
    r'|tag(?!e)|marker|aruco|object|detect|grasp|effector|home|origin|datum|base_?station'
)
_ANOTHER_BODY = re.compile(
    r'person|people|human(?!oid)|pedestrian|obstacle|gripper|gimbal|cartesian|fiducial'
    r'|(?<![a-z])(arm|ee|eef|tcp|tool|flange|wrist|hand|head|face|ptu|ptz)(?![a-z])'
)
_HEIGHT = re.compile(r'(?<![a-z])(depth|pressure|baro(meter)?|alt(itude|imeter)?|height)(?![a-z])')
_LOCALISER = re.compile(r'amcl|filtered|fused|ekf|ukf|locali[sz]|local_position|robot|base|ndt')
_FUSED = re.compile(r'filtered|fused|ekf|global_position(/global|_v\d+)?$')
_SURVEYED = re.compile(
    r'mocap|vicon|vrpn|optitrack|natnet|qualisys|ground_?truth|gazebo|uwb'
    r'|(?<![a-z])(gps|gnss|rtk|utm|earth|ecef|gt)(?![a-z])'
)
_SELF_STARTED = re.compile(r'odom|slam|loam|vins|msckf|init|start|(?<![a-z])[lv]i?v?o(?![a-z])')
_ON_A_BODY = re.compile(
    r'(^|[/_])(link|base|footprint|optical|cam(era)?|laser|lidar|imu|tool)_?\d*(_frame)?$'
)
_VEHICLE = re.compile(
    r'bot|^(tb|r|cf|px4)[\d_]|uav|ugv|auv|usv|agv|amr|drone|rover|vehicle|husky|jackal'
)
_DEVICE = re.compile(
    r'controller|driver|node|odom|slam|camera|realsense|t265|lidar|laser'
    r'|(?<![a-z])(cam|zed[mx]?|oak|imu|gps|gnss)(?![a-z])'
)
# Words for a way of finding a pose, or for a part that any robot may have. Any other word in a
# pose topic's name may be the name of a body.
_GENERIC = re.compile(
    r'(pose|poses|position|odom|odometry|stamped|with|cov|covariance|current|estimated?|estimator'
    r'|estimation|state|local|global|map|mapping|mapped|world|filter|filtered|fused|fusion|ekf|ukf'
    r'|amcl|mcl|ndt|icp|pcl|slam|toolbox|locali[sz](ation|er)|dead|reckoning|wheels?|encoders?'
    r'|drive|diff|diffbot|ackermann|mecanum|steering|velocity|controller|platform|mobile|base|link'
    r'|footprint|body|chassis|robot|node|driver|client|data|raw|out|output|sample|nav|enu|ned'
    r'|visual|vision|inertial|vio|lio|livo|vo|vslam|fast|sam|loam|aft|to|init|incremental|vins'
    r'|propagate|ov|msckf|odomimu|poseimu|orb|rtabmap|kiss|dlio|glim|ros|rf2o|laser|lidar|scan'
    r'|matcher|camera|cam|zed|zedx|zedm|t265|realsense|oak|stereo|rgbd|imu|ins|dvl|gps|gnss|rtk'
    r'|utm|uwb|front|rear|back|left|right|frame|optical|sensors?|tracking|mavros|mocap|vicon|vrpn'
    r'|optitrack|natnet|qualisys|ground|truth|groundtruth|gt|gazebo|sim|model)'
)
_SENSOR = re.compile(r'(cam|camera|zed|oak|lidar|laser|imu|gps|gnss|slam|lio|ekf|odom)\d+i?')


def is_base(frame: str) -> bool:
    """Tell whether a frame has the usual name of a robot's base, with or without a prefix."""
    return frame.rpartition('/')[2] in BASE_FRAMES


def is_not_the_robot(topic: str) -> bool:
    """Tell whether a topic is named like a goal, a command or a detection, and need not be read."""
    return bool(_NOT_THE_ROBOT.search(topic.lower()))


def is_of_another_body(name: str) -> bool:
    """Tell whether a name is that of a goal, a tracked thing or a limb."""
    return is_not_the_robot(name) or bool(_ANOTHER_BODY.search(name.lower()))


def is_height(topic: str) -> bool:
    """Tell whether a topic is named like a depth sensor's or an altimeter's."""
    return bool(_HEIGHT.search(topic.lower()))


def is_localiser(topic: str) -> bool:
    """Tell whether a topic is named like an estimate of the robot's own pose."""
    return bool(_LOCALISER.search(topic.lower()))


def is_fused(topic: str) -> bool:
    """Tell whether a topic is named like the output of a filter over several sensors."""
    return bool(_FUSED.search(topic))


def is_on_a_body(frame: str) -> bool:
    """Tell whether a frame is named like a link or a sensor, which no world is."""
    return bool(_ON_A_BODY.search(frame.lower()))


def is_vehicle(name: str) -> bool:
    """Tell whether a part of a namespace is named like a robot."""
    return bool(_VEHICLE.search(name.lower())) and bool(body_words(name))


def may_be_a_robot(name: str) -> bool:
    """Tell whether a part of a namespace could be a robot's name, and is no device's or node's."""
    is_part = _DEVICE.search(name.lower()) or is_of_another_body(name)
    return bool(body_words(name)) and not is_part


def restarts(frame: str, topic: str, *, likely: bool) -> bool:
    """Tell whether a world frame starts wherever the robot does. `likely` decides if names cannot.

    `world` may be a motion capture room's, or that of a visual odometry.
    """
    frame, both = frame.lower(), f'{frame} {topic}'.lower()
    if 'map' in frame or _SURVEYED.search(both):
        return False
    return likely or bool(_SELF_STARTED.search(both))


def without(name: str, own: frozenset[str]) -> str:
    """Return a topic or a frame without the parts that are the robot's own names."""
    return '/'.join(part for part in name.split('/') if part not in own)


@lru_cache(maxsize=1024)
def body_words(name: str) -> frozenset[str]:
    """Return the words of a name that may say which body it is of: `cart` in /vicon/cart/pose."""
    words = re.findall(r'[a-z0-9]+', name.lower())
    return frozenset(w for w in words if not (_GENERIC.fullmatch(w) or _SENSOR.fullmatch(w)))
