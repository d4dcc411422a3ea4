"""Sensor messages, and a way to send them as a stream."""

import math

import numpy as np
from robot import START

from memory_node import Pose
from memory_node.simulation.messages import header, make, odometry, transform
from memory_node.transform import IDENTITY, Transform

G = 9.81


def play(robot, topic, maker, values, rate, start=0.0):
    """Send `maker(stamp, value)` for each value, at `rate` a second."""
    for at, value in enumerate(values):
        stamp = START + start + at / rate
        (robot.perception.feed if at else robot.send)(topic, maker(stamp, value), stamp)


def run(robot, seconds, rate, start=0.0, **streams):
    """Send several topics side by side. Each is `maker(stamp, seconds)`, which may give None."""
    offered = set()
    for at in range(round(seconds * rate)):
        time = start + at / rate
        for name, maker in streams.items():
            if (message := maker(START + time, time)) is not None:
                send = robot.perception.feed if name in offered else robot.send
                send('/' + name.replace('__', '/'), message, START + time)
                offered.add(name)


def driving(speed, turn_rate=0.0):
    return lambda stamp, t: odometry(stamp, Pose(speed * t, 0, yaw=turn_rate * t, frame='odom'))


def mounted(stamp, frame, roll=0, pitch=0, yaw=0):
    """A transform of a frame on the base, turned by degrees."""
    turn = IDENTITY
    for axis, degrees in ((2, yaw), (1, pitch), (0, roll)):
        half = math.radians(degrees) / 2
        turn @= Transform((0, 0, 0), (*np.eye(3)[axis] * math.sin(half), math.cos(half)))
    return transform(stamp, turn.pose('base_link'), frame)


def mount(robot, frame, **where):
    robot.send('/tf_static', mounted(START, frame, **where), START)


def incidents(robot):
    return [episode for episode in robot.episodes() if episode.importance >= 0.8]


def labels(robot):
    return [episode.labels[0] for episode in robot.episodes(kinds='event')]


def texts(robot):
    return [episode.text for episode in robot.episodes()]


def vector(x=0.0, y=0.0, z=0.0):
    return make('geometry_msgs/Vector3', float(x), float(y), float(z))


def imu(stamp, acceleration, roll_deg=None, gyro=(0, 0, 0), frame='imu'):
    half = math.radians(roll_deg or 0) / 2
    turn = make('geometry_msgs/Quaternion', math.sin(half), 0.0, 0.0, math.cos(half))
    known = np.full(9, -1.0 if roll_deg is None else 0.0)
    fields = turn, known, vector(*gyro), np.zeros(9), vector(*acceleration), np.zeros(9)
    return make('sensor_msgs/Imu', header(stamp, frame), *fields)


def scan(stamp, ranges, range_min=0.1):
    step = math.tau / max(1, len(ranges))
    shape = -math.pi, math.pi - step, step, 0.0, 0.1, range_min, 10.0
    ranges = np.array(ranges, np.float32)
    return make('sensor_msgs/LaserScan', header(stamp, 'laser'), *shape, ranges, ranges[:0])


def sonar(stamp, distance):
    return make('sensor_msgs/Range', header(stamp, 'sonar'), 0, 0.3, 0.05, 4.0, distance, 0.0)


def battery(stamp, percentage, status=2, current=-1.0):
    figures, cells = (24.0, 20.0, current, *[math.nan] * 3, percentage), np.zeros(0, np.float32)
    rest = status, 1, 0, True, cells, cells, '', ''
    return make('sensor_msgs/BatteryState', header(stamp), *figures, *rest)


def fix(stamp, status, latitude=48.0):
    status = make('sensor_msgs/NavSatStatus', status, 1)
    return make('sensor_msgs/NavSatFix', header(stamp), status, latitude, 11.0, 5.0, np.zeros(9), 0)


def diagnostics(stamp, level, name='left motor', hardware_id='m1', text='hot'):
    values = [make('diagnostic_msgs/KeyValue', 'text', '91')]
    status = make('diagnostic_msgs/DiagnosticStatus', level, name, text, hardware_id, values)
    return make('diagnostic_msgs/DiagnosticArray', header(stamp), [status])


def log(stamp, text, level=40, name='planner'):
    return make('rcl_interfaces/Log', header(stamp).stamp, level, name, text, 'a.cpp', 'run', 7)


def twist(speed, turn_rate=0.0):
    return make('geometry_msgs/Twist', vector(speed), vector(z=turn_rate))


def data(kind):
    """Return a maker of std_msgs, such as Bool."""
    return lambda stamp, value: make(f'std_msgs/{kind}', value)
