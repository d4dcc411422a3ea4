"""Which topics say where the robot is."""

import re

from memory_node.perception import selection
from memory_node.perception.place.readers import (
    FixReader,
    PoseReader,
    TransformReader,
    is_vouched_for,
)
from memory_node.perception.scene import Offer, Reader, Scene, Sense

_POSES = (
    'nav_msgs/msg/Odometry',
    'geometry_msgs/msg/PoseStamped',
    'geometry_msgs/msg/PoseWithCovarianceStamped',
)
_TRANSFORMS = ('tf2_msgs/msg/TFMessage', 'tf/msg/tfMessage')
_FIX = 'sensor_msgs/msg/NavSatFix'
_NOT_THE_ROBOT = re.compile(
    r'goal|target|setpoint|initial|waypoint|command|cmd|desired|staging|dock|clicked|lookahead'
    r'|tag(?!e)|marker|aruco|object|detect|grasp|effector|home|origin|datum|base_?station'
)
# MAVROS, under whatever namespace: what it is told, and second copies of what it tells
_MAVROS_EXTRA = re.compile(
    r'/(vision_pose/pose(_cov)?|fake_gps/.*|global_position/local|local_position/pose_cov)$'
    r'|mavros/(mocap|odometry)/'
)
_RAW_FIX = '/global_position/raw/fix'


class Place(Sense):
    """Where the robot is."""

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._tf_namespace = ''

    def readers(self, offer: Offer) -> list[Reader] | str:
        """Take tf, poses and fixes, but not those whose name says that they are of another."""
        kind: type[Reader]
        if offer.type_name in _TRANSFORMS:
            kind, objection = TransformReader, self._against_transforms(offer)
        elif offer.type_name in _POSES or offer.type_name == _FIX:
            kind = FixReader if offer.type_name == _FIX else PoseReader
            objection = _against_position(offer)
        else:
            return []
        if objection and not is_vouched_for(offer.topic, self.scene.config):
            return objection
        return [kind(offer.topic, self.scene)]

    def tick(self) -> None:
        """Let the sources be weighed again."""
        self.scene.whereabouts.tick(self.scene.now)

    def _against_transforms(self, offer: Offer) -> str:
        namespace, _, name = offer.topic.rpartition('/')
        if name not in ('tf', 'tf_static'):
            return 'not named tf or tf_static'
        if not namespace:
            return ''
        # Robots with a tf topic each use the same frame names, so only one can be followed.
        named = (
            topic.rpartition('/')[0]
            for topic, type_name in sorted(offer.others.items())
            if type_name in _TRANSFORMS and selection.is_named(topic, self.scene.config.topics)
        )
        ours = self._tf_namespace = self._tf_namespace or next(filter(None, named), namespace)
        return '' if namespace == ours else f"another robot's tf; {ours}/tf is followed"


def _against_position(offer: Offer) -> str:
    topic = offer.topic
    if _NOT_THE_ROBOT.search(topic.lower()):
        return "not the robot's own pose"
    if _MAVROS_EXTRA.search(topic):
        return "not the autopilot's own estimate"
    fused = topic.removesuffix(_RAW_FIX) + '/global_position/global'
    return f'{fused} is used instead' if topic.endswith(_RAW_FIX) and fused in offer.others else ''
