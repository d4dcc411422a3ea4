"""The patrol's detector: noisy boxes around what the camera sees, as vision_msgs."""

from typing import Any

import numpy as np
from rosbags.typesys import get_types_from_msg

from memory_node.simulation import messages
from memory_node.simulation.messages import make
from memory_node.simulation.sensors import CameraView

_MAX_RANGE = 7.0
_MISSED = 0.1  # The share of sightings
_JITTER = 1.0  # In pixels
_CLASSES = {
    'barrels': 'barrel',
    'cone': 'traffic cone',
    'dock': 'charging station',
    'extinguisher': 'fire extinguisher',
}
_DEFINITIONS = {
    'Point2D': 'float64 x\nfloat64 y',
    'Pose2D': 'Point2D position\nfloat64 theta',
    'BoundingBox2D': 'Pose2D center\nfloat64 size_x\nfloat64 size_y',
    'ObjectHypothesis': 'string class_id\nfloat64 score',
    'ObjectHypothesisWithPose': (
        'ObjectHypothesis hypothesis\ngeometry_msgs/PoseWithCovariance pose'
    ),
    'Detection2D': (
        'std_msgs/Header header\nObjectHypothesisWithPose[] results\nBoundingBox2D bbox\nstring id'
    ),
    'Detection2DArray': 'std_msgs/Header header\nDetection2D[] detections',
}
for _name, _text in _DEFINITIONS.items():
    messages.TYPES.register(get_types_from_msg(_text, f'vision_msgs/msg/{_name}'))


class SimulatedDetector:
    """Gives classes and boxes alone: no position and no identity."""

    def __init__(self) -> None:
        self._noise = np.random.RandomState(0)
        origin = make('geometry_msgs/Point', 0.0, 0.0, 0.0)
        unturned = make('geometry_msgs/Quaternion', 0.0, 0.0, 0.0, 1.0)
        pose = make('geometry_msgs/Pose', origin, unturned)
        self._no_pose = make('geometry_msgs/PoseWithCovariance', pose, np.zeros(36))

    def detect(self, stamp: float, view: CameraView) -> Any:
        """Return the Detection2DArray of a view."""
        header, found = messages.header(stamp, 'camera'), []
        for number, name in enumerate(view.names):
            rows, columns = np.nonzero(view.owners == number)
            is_near = len(rows) and view.depth[rows[0], columns[0]] <= _MAX_RANGE
            if is_near and self._noise.rand() >= _MISSED:
                edges = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
                box = _box(*self._noise.normal(edges, _JITTER).tolist())
                score = self._noise.uniform(0.7, 0.95)
                guess = make('vision_msgs/ObjectHypothesis', _CLASSES.get(name, name), score)
                result = make('vision_msgs/ObjectHypothesisWithPose', guess, self._no_pose)
                found.append(make('vision_msgs/Detection2D', header, [result], box, ''))
        return make('vision_msgs/Detection2DArray', header, found)


def _box(left: float, top: float, right: float, bottom: float) -> Any:
    middle = make('vision_msgs/Point2D', (left + right) / 2, (top + bottom) / 2)
    centre = make('vision_msgs/Pose2D', middle, 0.0)
    return make('vision_msgs/BoundingBox2D', centre, abs(right - left), abs(bottom - top))
