import math
from types import SimpleNamespace

import numpy as np
import pytest
from perception.sensors.sensor_messages import G, imu, labels, play
from robot import START

RATE = 100


def at_rest(seconds, gravity=(0, 0, G), noise=0.02):
    shake = np.random.default_rng(0).normal(0, noise, (int(seconds * RATE), 3))
    return shake + gravity


def leaning(degrees):
    return 0, G * math.sin(math.radians(degrees)), G * math.cos(math.radians(degrees))


@pytest.mark.parametrize(
    ('gravity', 'unit'),
    [
        ((0, 0, G), 1),
        ((0, 0, -G), 1),
        ((0, G, 0), 1),
        (leaning(40), 1),
        ((0, 0, 0), 1),
        ((0, 0, G), G),
    ],
    ids=['upright', 'upside down', 'on its side', 'askew', 'no gravity', 'in g'],
)
def test_a_ringing_blow_is_one_impact_with_its_peak(robot, gravity, unit):
    samples = at_rest(6, gravity)
    samples[300:305, 0] += (18, 31.2, -25, 19, -16)
    play(robot, '/imu', imu, samples / unit, RATE)
    [impact] = robot.episodes()
    assert impact.text.startswith('Impact: 31.2 m/s²')
    assert (impact.kind, impact.labels) == ('event', ('impact',))
    assert impact.stamp == pytest.approx(START + 3, abs=0.001)
    assert float(impact.attributes['acceleration']) == pytest.approx(31.2, abs=0.1)
    assert impact.importance >= 0.8 and impact.valence < 0


def test_an_impact_that_silences_the_sensor_is_stored(robot):
    play(robot, '/imu', imu, [*at_rest(1), (60, 0, G)], RATE)
    robot.perception.tick(START + 1.5)
    robot.perception.tick(START + 1.7)
    assert robot.memory.recall('impact').verdict == 'found'


def test_a_flood_of_impacts_is_counted_and_keeps_the_hardest(robot):
    samples = at_rest(41)
    samples[100::100, 0] += 20
    samples[3000, 0] += 15
    play(robot, '/imu', imu, samples, RATE)
    impacts = robot.episodes()
    assert len(impacts) < 16
    assert sum(impact.seen_count for impact in impacts) == 40
    assert any('35.0' in impact.text for impact in impacts)


def test_values_that_are_not_numbers_are_skipped(robot):
    samples = at_rest(3)
    samples[[0, 100]], samples[150, 1], samples[200, 0] = math.nan, math.inf, 30
    play(robot, '/imu', imu, samples, RATE)
    assert labels(robot) == ['impact']
    assert robot.perception.counts['/imu'].skipped.total() == 3


def test_tilt_is_told_as_it_grows_and_when_it_ends(robot):
    angles = np.repeat([0, 38, 80, 40, 0], 2 * RATE)
    play(robot, '/imu', imu, map(leaning, angles), RATE)
    events = robot.episodes()
    assert [event.attributes['tilt_deg'][:2] for event in events[:3]] == ['38', '80', '40']
    assert [event.importance >= 0.8 for event in events] == [False, True, False, False]
    assert events[-1].labels == ('tilt_ended',)


def test_without_gravity_tilt_comes_from_the_orientation(robot):
    rolls = np.repeat([180, 140], 2 * RATE)
    play(robot, '/imu', lambda stamp, roll: imu(stamp, (0, 0, 0), roll), rolls, RATE)
    assert [event.text for event in robot.episodes()] == ['Tilt: leaning 40° from level']


def test_hard_braking_is_not_tilt(robot):
    play(robot, '/imu', imu, [*at_rest(2), *at_rest(2, (-7, 0, G)), *at_rest(2)], RATE)
    assert labels(robot) == []


def test_a_flight_with_banking_and_rotor_shake_is_one_spell_of_vibration(robot):
    samples = np.vstack([at_rest(3), at_rest(40, noise=5), at_rest(8)])
    rolls = np.zeros(len(samples))
    rolls[300:4300] = 40 * np.sin(np.arange(4000) / RATE)
    play(robot, '/imu', lambda t, pair: imu(t, *pair), zip(samples, rolls, strict=True), RATE)
    found = labels(robot)
    assert [label for label in found if label != 'impact'] == ['vibration', 'vibration_ended']
    assert found.count('impact') <= 1


def test_vibration_that_doubles_is_told_again(robot):
    samples = at_rest(12)
    samples[:, 2] += np.repeat([0, 4, 12], 4 * RATE) * np.sin(np.arange(12 * RATE) * 1.3)
    play(robot, '/imu', imu, samples, RATE)
    first, second = robot.episodes(labels='vibration')
    assert float(first.attributes['rms']) == pytest.approx(4 / math.sqrt(2), rel=0.1)
    assert float(second.attributes['rms']) == pytest.approx(12 / math.sqrt(2), rel=0.1)
    assert first.stamp == pytest.approx(START + 4, abs=0.3)


def test_raw_and_filtered_topics_of_one_sensor_give_one_impact(robot):
    for at, sample in enumerate([*at_rest(1), (30, 0, G), *at_rest(1)]):
        for topic in ('/imu/data', '/imu/data_raw'):
            robot.send(topic, imu(START + at / RATE, sample), START + at / RATE)
    assert labels(robot) == ['impact']


def test_px4_accelerometer_gives_impacts(robot):
    def combined(stamp, sample):
        return SimpleNamespace(
            __msgtype__='px4_msgs/msg/SensorCombined', accelerometer_m_s2=np.float32(sample)
        )

    rest = at_rest(1, (0, 0, -G))
    play(robot, '/fmu/out/sensor_combined', combined, [*rest, (0, 0, -50), *rest], RATE)
    assert labels(robot) == ['impact']
