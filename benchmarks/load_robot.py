"""A busy robot for `benchmarks.load`. It drives the simulated patrol, over and over.

It prints `ready`, starts on a line of input, and after `seconds` prints what it planted as JSON.
"""

import heapq
import json
import sys
import time
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
import rclpy
from sensor_msgs.msg import Image, Imu, LaserScan
from tf2_msgs.msg import TFMessage

from memory_node.simulation import messages, script, sensors
from memory_node.simulation.sensors import SimulatedCamera

TOPICS = {
    '/camera/image_raw': (Image, 30),
    '/imu': (Imu, 200),
    '/tf': (TFMessage, 50),
    '/scan': (LaserScan, 10),
}
_LAP = script.CORRIDOR_CLEAR  # Driven there and back, which keeps away from the dock
_VIEWS_A_SECOND = 5
_BEAMS = 720
_EVENT_PERIOD = 20.0  # Rare enough that the limit on floods holds none back in a few minutes
_IMPACT_AT, _OBSTACLE_AT, _OBSTACLE_FOR = 6.0, 12.0, 1.0


class Robot:
    """Makes each topic's message for a time since the start."""

    def __init__(self, seconds: float) -> None:
        camera, views = SimulatedCamera(), int(min(seconds, _LAP) * _VIEWS_A_SECOND) + 1
        self._views = [camera.render(index / _VIEWS_A_SECOND) for index in range(views)]
        self._noise = np.random.default_rng(0)
        self._grain = self._noise.integers(0, 6, (7, 480, 640, 3), np.uint8)
        self.planted = {'impact': 0, 'obstacle': 0}

    def message(self, topic: str, index: int, stamp: float) -> Any:
        """Return a topic's message of that number."""
        rate = TOPICS[topic][1]
        along = _LAP - abs(index / rate % (2 * _LAP) - _LAP)
        phase = index % round(_EVENT_PERIOD * rate) / rate
        if topic == '/imu':
            felt = self._noise.normal((0, 0, 9.81), 0.05)
            felt[0] += 30 * (phase == _IMPACT_AT)
            self.planted['impact'] += phase == _IMPACT_AT
            return messages.imu(stamp, felt.tolist())
        if topic == '/tf':
            return messages.transform(stamp, script.ROUTE.at(along).pose, 'base_link')
        if topic == '/scan':
            ranges = sensors.scan_ranges(script.ROUTE.at(along).pose, along).clip(1)
            ranges = ranges.repeat(_BEAMS // sensors.SCAN_BEAMS)
            if 0 <= phase - _OBSTACLE_AT < _OBSTACLE_FOR:
                ranges[350:370] = 0.3
            self.planted['obstacle'] += phase == _OBSTACLE_AT + _OBSTACLE_FOR / 2
            return messages.laser_scan(stamp, ranges)
        view = cv2.resize(self._views[int(along * _VIEWS_A_SECOND)], (640, 480))
        return messages.image(stamp, np.asarray(cv2.add(view, self._grain[index % 7]), np.uint8))


def _turns(topic: str, seconds: float) -> Iterator[tuple[float, str, int]]:
    rate = TOPICS[topic][1]
    return ((index / rate, topic, index) for index in range(int(seconds * rate)))


def main(seconds: float, listeners: float = 2) -> None:
    """Publish, on time, once every topic has so many listeners."""
    rclpy.init()
    node, robot = rclpy.create_node('robot'), Robot(seconds)
    outlets = {t: node.create_publisher(kind, t, rate) for t, (kind, rate) in TOPICS.items()}
    while any(outlet.get_subscription_count() < listeners for outlet in outlets.values()):
        time.sleep(0.1)
    print('ready', flush=True)
    input()
    start = time.time()
    for due, topic, index in heapq.merge(*(_turns(topic, seconds) for topic in TOPICS)):
        message = robot.message(topic, index, start + due)
        data = bytes(messages.TYPES.serialize_cdr(message, message.__msgtype__))
        time.sleep(max(0, start + due - time.time()))
        outlets[topic].publish(data)
    print(json.dumps(robot.planted), flush=True)
    sys.stdin.read()


if __name__ == '__main__':
    main(*map(float, sys.argv[1:]))
