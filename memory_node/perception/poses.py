"""Topics that say where the robot is."""

from typing import Any

from memory_node.perception.rigid import Rigid
from memory_node.perception.scene import Reader


class PoseReader(Reader):
    """Odometry, PoseStamped and PoseWithCovarianceStamped."""

    def read(self, message: Any) -> None:
        """Pass the pose on. It is no episode itself."""
        pose = getattr(message.pose, 'pose', message.pose)
        sample = Rigid.of(pose.position, pose.orientation)
        unnamed = 'odom' if hasattr(message, 'twist') else 'map'
        frame = message.header.frame_id.lstrip('/') or unnamed
        self.scene.whereabouts.add(self.topic, frame, self.time_of(message), sample)
