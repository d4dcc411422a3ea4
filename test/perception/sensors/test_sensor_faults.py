import math

import numpy as np
import pytest
from perception.sensors.sensor_messages import (
    G,
    battery,
    driving,
    fix,
    imu,
    labels,
    run,
    scan,
    sonar,
    texts,
)
from robot import START

NOISE = np.random.default_rng(0).normal(0, 0.02, (2000, 360))


def noisy_imu(stamp, t):
    return imu(stamp, NOISE[round(t * 20) % 2000, :3] + (0, 0, G))


def noisy_scan(stamp, t):
    return scan(stamp, 3 + NOISE[round(t * 20) % 2000])


SENSORS = {
    'imu': noisy_imu,
    'scanner': noisy_scan,
    'gps': lambda stamp, t: fix(stamp, 0, 48 + t * 9e-6),
    'battery': lambda stamp, t: battery(stamp, 0.8),
    'range sensor': lambda stamp, t: sonar(stamp, 2.0),
}


def silent(maker, start, end):
    return lambda stamp, t: None if start <= t < end else maker(stamp, t)


@pytest.mark.parametrize('subject', SENSORS)
def test_a_sensor_that_falls_silent_is_one_note_with_its_duration(robot, subject):
    run(robot, 60, 4, odom=driving(1), sensor=silent(SENSORS[subject], 10, 50))
    [note] = robot.episodes()
    assert (note.subject, note.attributes['fault'], note.importance) == (subject, 'silent', 0.5)
    assert (note.stamp - START, note.last_seen - START) == pytest.approx((10, 50), abs=0.6)
    assert note.pose.x == pytest.approx(10, abs=0.6)
    assert float(note.attributes['duration']) == pytest.approx(40, abs=0.6)
    assert ('gps_lost' in note.labels) == (subject == 'gps')


def test_a_sensor_that_keeps_dropping_out_is_one_note(robot):
    run(robot, 100, 4, imu=noisy_imu, scan=lambda s, t: noisy_scan(s, t) if t % 20 < 10 else None)
    assert [(one.text, one.seen_count) for one in robot.episodes()] == [
        ('Laser scanner on /scan fell silent', 5)
    ]


def test_a_pause_in_all_topics_and_their_end_are_no_silence(robot):
    streams = {'odom': driving(1), 'imu': noisy_imu, 'fix': SENSORS['gps']}
    run(robot, 10, 4, **streams)
    run(robot, 10, 4, start=500, **streams)
    for tenth in range(5100, 6000):
        robot.perception.tick(START + tenth / 10)
    assert labels(robot) == []


def test_a_sensor_that_reports_rarely_is_not_silent(robot):
    run(robot, 400, 1, odom=driving(1), battery=lambda s, t: None if t % 60 else battery(s, 0.8))
    assert labels(robot) == []


def test_a_receiver_that_said_it_had_no_fix_is_not_also_silent(robot):
    run(robot, 30, 2, odom=driving(1), fix=silent(lambda s, t: fix(s, -(t > 9)), 10, 30))
    assert texts(robot) == ['GPS fix lost']


def test_two_topics_of_one_scanner_fall_silent_in_one_note(robot):
    stops = silent(noisy_scan, 5, 30)
    run(robot, 20, 4, odom=driving(1), scan=stops, scan_filtered=stops)
    assert [one.attributes['also_on'] for one in robot.episodes()] == ['/scan_filtered']


@pytest.mark.parametrize(
    ('maker', 'speed', 'text'),
    [
        (lambda s, t: noisy_imu(s, min(t, 4)), 0, 'IMU on /x is frozen: it repeats one reading'),
        (lambda s, t: noisy_imu(s, 0), 1, 'IMU on /x is frozen: it repeats one reading'),
        (lambda s, t: imu(s, (0, 0, 0)), 0, 'IMU on /x reads only zeros'),
        (lambda s, t: imu(s, (math.nan,) * 3), 0, 'IMU on /x gives no valid acceleration'),
        (lambda s, t: noisy_scan(s, 0), 1, 'Laser scanner on /x is frozen: it repeats one scan'),
        (lambda s, t: scan(s, np.zeros(360)), 0, 'Laser scanner on /x gives no valid range'),
    ],
)
def test_a_dead_sensor_is_one_note_and_is_not_taken_to_work(robot, maker, speed, text):
    run(robot, 20, 20, odom=driving(speed), x=maker)
    assert texts(robot) == [text]
    assert robot.memory.story(since=START + 15).senses == ('pose',)


@pytest.mark.parametrize(
    ('speed', 'told'), [(0, []), (1, ['GPS on /fix is frozen: it repeats one fix'])]
)
def test_a_fix_that_stays_while_the_robot_drives_is_frozen(robot, speed, told):
    run(robot, 40, 1, odom=driving(speed), fix=lambda s, t: fix(s, 0))
    assert texts(robot) == told


def test_an_imu_that_seemed_dead_still_feels_a_blow(robot):
    run(robot, 10, 20, imu=lambda s, t: imu(s, (30 * (8 <= t < 8.1), 0, 0)))
    assert labels(robot) == ['sensor_fault', 'impact']


def test_simulated_sensors_with_no_noise_are_not_frozen(robot):
    corridor = 1 / np.maximum(abs(np.sin(np.radians(np.arange(360)))), 0.01)
    ideal = {'imu': lambda s, t: imu(s, (0, 0, G)), 'scan': lambda s, t: scan(s, corridor)}
    run(robot, 20, 20, odom=driving(1), **ideal)
    assert labels(robot) == []


def test_an_imu_that_wakes_from_zeros_feels_no_impact(robot):
    def waking(stamp, t):
        return imu(stamp, (NOISE[round(t * 20), :3] + (0, 0, G)) * (t > 8) * 100)

    run(robot, 10, 20, imu=waking)
    assert labels(robot) == ['sensor_fault']
