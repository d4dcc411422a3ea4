"""Autopilots that report as the real ones do: every topic, again and again."""

from types import SimpleNamespace

import numpy as np
import pytest
from robot import START, Robot, pose_stamped

from memory_node.geometry import Pose
from memory_node.simulation.messages import header

STEP = 0.25


class Autopilot:
    def __init__(self, robot):
        self.robot, self.t = robot, 0.0
        self.north = self.height = 0.0
        self.climb = 0.0

    def run(self, seconds, **changes):
        assert changes.keys() <= vars(self).keys()
        vars(self).update(changes)
        for _ in range(round(seconds / STEP)):
            self.height = max(self.height + self.climb * STEP, 0.0)
            self.report()
            self.t += STEP
        return self

    def send(self, topic, kind, **fields):
        self.robot.send(topic, SimpleNamespace(__msgtype__=kind, **fields), START + self.t)

    def flights(self):
        return self.robot.episodes(kinds=['action'])

    def events(self, label):
        return [one for one in self.robot.episodes(kinds=['event']) if label in one.labels]

    def incidents(self):
        self.robot.perception.finish()
        return self.robot.memory.story().incidents

    def states(self, subject):
        return [one.state for one in self.robot.episodes(kinds=['state']) if one.subject == subject]


class Px4(Autopilot):
    def __init__(self, robot, prefix='', suffix='', detector=True):
        super().__init__(robot)
        self.prefix, self.suffix, self.detector = prefix, suffix, detector
        self.armed = self.failsafe = False
        self.landed, self.mode, self.reason, self.takeoff_time = True, 2, 0, 0
        self.failures, self.vehicle_type = 0, 1
        self.flags = {}
        self.shake, self.jolts, self.has_failure_bits = None, [], True
        self.noise = np.random.default_rng(0)

    def publish(self, name, kind, **fields):
        topic, stamp = f'{self.prefix}/fmu/out/{name}{self.suffix}', int((40 + self.t) * 1e6)
        self.send(topic, f'px4_msgs/msg/{kind}', timestamp=stamp, **fields)

    def report(self):
        self.takeoff_time = self.armed * (self.takeoff_time or (not self.landed) * 1)
        place = {'position': (self.north, 0.0, -self.height), 'q': (1, 0, 0, 0), 'pose_frame': 1}
        self.publish('vehicle_odometry', 'VehicleOdometry', **place)
        where = {'lat': 47 + self.north * 1e-5, 'lon': 8.0, 'alt_ellipsoid': 400 + self.height}
        self.publish('vehicle_global_position', 'VehicleGlobalPosition', **where)
        self.publish(
            'vehicle_status',
            'VehicleStatus',
            arming_state=1 + self.armed,
            nav_state=self.mode,
            failsafe=self.failsafe,
            takeoff_time=self.takeoff_time,
            latest_disarming_reason=self.reason,
            vehicle_type=self.vehicle_type,
            **{'failure_detector_status': self.failures} if self.has_failure_bits else {},
        )
        if self.detector:
            self.publish('vehicle_land_detected', 'VehicleLandDetected', landed=self.landed)
        unused = {'gcs_connection_lost': True, 'offboard_control_signal_lost': True}
        self.publish('failsafe_flags', 'FailsafeFlags', **unused | self.flags)
        if self.shake is not None:
            self.feel()

    def feel(self):
        """Send an IMU's samples at 100 Hz: `shake` is their RMS, and `jolts` begin them."""
        samples = self.noise.normal((0, 0, -9.81), self.shake / 3**0.5, (25, 3))
        samples[: len(self.jolts), 0] += self.jolts
        self.jolts = []
        kind, topic = 'px4_msgs/msg/SensorCombined', f'{self.prefix}/fmu/out/sensor_combined'
        for at, sample in enumerate(samples):
            message = SimpleNamespace(__msgtype__=kind, accelerometer_m_s2=sample)
            send = self.robot.perception.feed if at else self.robot.send
            send(topic, message, START + self.t + at / 100)

    def take_off(self):
        """Lifts off 10 s after the call, and returns 10 s later, 10 m up and 30 m north."""
        self.run(2).run(8, armed=True).run(5, landed=False, climb=2.0)
        return self.run(5, climb=0.0, north=30.0)

    def land(self):
        """Touches down 5 s after the call."""
        self.run(5, climb=-2.0).run(2, landed=True)
        return self.run(4, armed=False, reason=6, failsafe=False)


class Mavros(Autopilot):
    def __init__(self, robot):
        super().__init__(robot)
        self.connected, self.armed, self.mode, self.system = True, False, 'GUIDED', 3
        self.landed_state = None

    def publish(self, name, kind, **fields):
        self.send(
            f'/mavros/{name}', f'mavros_msgs/msg/{kind}', header=header(START + self.t), **fields
        )

    def say(self, text):
        self.publish('statustext/recv', 'StatusText', severity=4, text=text)
        return self

    def report(self):
        now, pose = START + self.t, Pose(0, self.north, self.height)
        self.robot.send('/mavros/local_position/pose', pose_stamped(now, pose), now)
        if self.t % 1 == 0:
            state = {'connected': self.connected, 'armed': self.armed, 'mode': self.mode}
            self.publish('state', 'State', system_status=self.system, **state)
        if self.t % 1 == 0.5 and self.landed_state is not None:
            self.publish('extended_state', 'ExtendedState', landed_state=self.landed_state)


@pytest.fixture
def make_px4(open_memory):
    def make(settings=None, **options):
        return Px4(Robot(open_memory(clock=lambda: START + 1000, **settings or {})), **options)

    return make


@pytest.fixture
def px4(make_px4):
    return make_px4()


@pytest.fixture
def mavros(robot):
    return Mavros(robot)
