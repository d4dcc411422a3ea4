"""Topics that say where the robot is."""

import re
from typing import Any

from memory_node.perception.rigid import Rigid
from memory_node.perception.scene import Offer, Reader, Sense

_TYPES = (
    'nav_msgs/msg/Odometry',
    'geometry_msgs/msg/PoseStamped',
    'geometry_msgs/msg/PoseWithCovarianceStamped',
)
_NOT_THE_ROBOT = re.compile(
    r'goal|target|setpoint|initial|waypoint|command|cmd|desired|staging|dock|clicked|lookahead'
    r'|tag|marker|aruco|object|detect|grasp|effector|home|origin'
)


class Place(Sense):
    """Where the robot is."""

    def readers(self, offer: Offer) -> list[Reader] | str:
        """Take poses, but not those whose name says that they are of something else."""
        if offer.type_name not in _TYPES:
            return []
        if not offer.named and _NOT_THE_ROBOT.search(offer.topic.lower()):
            return "not the robot's own pose"
        return [PoseReader(offer.topic, self.scene)]


class PoseReader(Reader):
    """Odometry, PoseStamped and PoseWithCovarianceStamped."""

    def read(self, message: Any) -> None:
        """Pass the pose on. It is no episode itself."""
        pose = getattr(message.pose, 'pose', message.pose)
        sample = Rigid.of(pose.position, pose.orientation)
        unnamed = 'odom' if hasattr(message, 'twist') else 'map'
        frame = message.header.frame_id.lstrip('/') or unnamed
        self.scene.whereabouts.add(self.topic, frame, self.time_of(message), sample)
