import math
from types import SimpleNamespace

import numpy as np
import pytest
from perception.sensors.sensor_messages import (
    G,
    driving,
    imu,
    incidents,
    labels,
    mount,
    mounted,
    play,
    run,
    texts,
)
from robot import START

from memory_node import Pose
from memory_node.simulation.messages import odometry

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


def stream(samples, **fields):
    return lambda stamp, t: imu(stamp, samples[round(t * RATE)], **fields)


@pytest.mark.parametrize('flip', [-327.68, 163.84, 40.96, 20.48, -2 * 9.80665, 4 * 9.80665, 111])
@pytest.mark.parametrize('every', [140, 9])
def test_bad_samples_are_one_note_and_do_not_hide_a_blow(robot, flip, every):
    samples = at_rest(12)
    for at in range(0, 900, every):
        samples[at, at % 3] += flip
    samples[1000:1003, 0] += (28, -17, 8)
    play(robot, '/imu', imu, samples, RATE)
    note, impact = robot.episodes()
    assert (note.labels, note.attributes['fault']) == (('sensor_fault',), 'spikes')
    assert note.seen_count >= 6 and note.importance < 0.8
    assert (impact.text[:12], impact.stamp) == ('Impact: 28.0', pytest.approx(START + 10))


@pytest.mark.parametrize('axes', [slice(3), 0], ids=['one reading twice', 'one bit twice'])
def test_bad_samples_in_pairs_are_no_impacts(robot, axes):
    samples = at_rest(8)
    for at in range(200, 800, 200):
        samples[at : at + 2, axes] = -327.68
    play(robot, '/imu', imu, samples, RATE)
    assert labels(robot) == ['sensor_fault']


def test_a_blow_that_is_clipped_at_the_sensors_range_is_no_flipped_bit(robot):
    samples = at_rest(3)
    samples[200:202, 0] = 4 * 9.80665
    play(robot, '/imu', imu, samples, RATE)
    assert labels(robot) == ['impact']


def test_a_robot_that_drives_may_take_one_blow_of_a_bits_size(robot):
    samples = at_rest(10)
    samples[200::200, 0] += 20.48
    run(robot, 10, RATE, odom=driving(0.5), imu=stream(samples))
    assert labels(robot) == ['impact', 'sensor_fault']


def test_turning_over_quickly_is_one_incident(robot):
    play(robot, '/imu', imu, map(leaning, np.clip(np.arange(-600, 900, 3), 0, 180)), RATE)
    assert [one.labels for one in incidents(robot)] == [('tilt',)]


def test_a_fall_is_one_incident_that_tells_of_its_blow_and_its_tilt(robot):
    samples = np.vstack([at_rest(3), at_rest(3, leaning(90))])
    samples[300:303, 1] += (40, -25, 12)
    play(robot, '/imu', imu, samples, RATE)
    [incident], [tilt] = incidents(robot), robot.episodes(labels='tilt')
    assert incident.text.startswith('Impact') and incident.text.endswith(f'. {tilt.text}')
    assert tilt.links == (('part_of', incident.id),)


def test_a_bounce_and_the_harder_blow_after_it_are_one_incident(robot):
    samples = at_rest(4)
    samples[200:202, 0] += (20, -12)
    samples[230:232, 0] += (60, -35)
    play(robot, '/imu', imu, samples, RATE)
    assert [one.text[:12] for one in incidents(robot)] == ['Impact: 60.0']


def test_a_crash_in_one_sample_is_believed_if_it_spins_the_robot(robot):
    samples, gyro = at_rest(3), at_rest(3, (0, 0, 0))
    samples[200] += (110, 40, 0)
    gyro[200:205, 2] += (4, 3, 2, 1, 0.5)
    pairs = zip(samples, gyro, strict=True)
    play(robot, '/imu', lambda stamp, pair: imu(stamp, pair[0], gyro=pair[1]), pairs, RATE)
    assert labels(robot) == ['impact']


def test_a_violent_blow_that_rings_is_believed(robot):
    samples = at_rest(3)
    samples[200:203, 0] += (156.9, -90, 30)
    play(robot, '/imu', imu, samples, RATE)
    assert [text[:13] for text in texts(robot)] == ['Impact: 156.9']


@pytest.mark.parametrize(('speed', 'impacts'), [(0, 2), (0.5, 9)])
def test_lone_jolts_that_go_on_while_the_robot_stands_are_the_sensors(robot, speed, impacts):
    samples = at_rest(20)
    samples[200::200, 0] += 30
    run(robot, 20, RATE, odom=driving(speed), imu=stream(samples))
    assert len(incidents(robot)) == impacts


@pytest.mark.parametrize('gravity', [1000, 16384, 2 * G])
def test_an_imu_in_raw_units_is_noted_and_still_feels_a_blow(robot, gravity):
    samples = at_rest(8)
    samples[600:602, 0] += (30, -20)
    play(robot, '/imu', imu, samples * gravity / G, RATE)
    note, impact = robot.episodes()
    assert note.attributes['fault'] == 'scale'
    assert float(impact.attributes['acceleration']) == pytest.approx(30, abs=0.2)


@pytest.mark.parametrize('gravity', [-G, 0], ids=['gravity', 'no gravity'])
@pytest.mark.parametrize('delay', [0, 3])
def test_a_filter_that_converges_is_no_tilt(robot, gravity, delay):
    samples, gyro = at_rest(20, (0, 0, gravity)), at_rest(20, (0, 0, 0), 0.002)

    def converging(stamp, t):
        at = round(t * RATE)
        return imu(stamp, samples[at], 180 * np.clip((t - delay) / 15, 0, 1), gyro[at])

    run(robot, 20, RATE, imu=converging)
    assert labels(robot) == []


def test_a_fall_that_the_gyro_confirms_is_a_tilt_without_gravity(robot):
    samples = at_rest(6, (0, 0, 0))

    def falling(stamp, t):
        rate = math.pi if 3 <= t < 3.5 else 0.001
        return imu(stamp, samples[round(t * RATE)], 90 * np.clip(2 * t - 6, 0, 1), (rate, 0, 0))

    run(robot, 6, RATE, imu=falling)
    assert texts(robot) == ['Dangerous tilt: tipped over 90° from level']


def test_an_imu_on_a_joint_that_turns_is_no_tilt(robot):
    def angle(t):
        return 80 * np.clip(t - 2, 0, 1)

    run(
        robot,
        6,
        50,
        tf=lambda stamp, t: mounted(stamp, 'imu', roll=angle(t)),
        imu=lambda stamp, t: imu(stamp, leaning(angle(t))),
    )
    assert labels(robot) == []


def test_a_bump_and_a_fall_on_two_imus_are_one_incident_each(robot):
    soft, hard = at_rest(9), at_rest(9)
    soft[200:203, 0] += 20
    hard[205:208, 0] += 30
    soft[500:] = hard[500:] = leaning(80)
    run(robot, 9, RATE, base=stream(soft), camera=stream(hard, frame='camera'))
    impact, tilt = robot.episodes()
    assert (impact.text[:12], tilt.labels) == ('Impact: 30.0', ('tilt',))
    assert impact.attributes['also_on'] == tilt.attributes['also_on'] == '/camera'


@pytest.mark.parametrize(
    ('where', 'gravity', 'push', 'side'),
    [
        ({}, G, (-30, 0, 0), 'ahead'),
        ({'yaw': 180}, G, (-30, 0, 0), 'behind'),
        ({'roll': 180}, -G, (0, 30, 0), 'on the left'),
        ({}, G, (0, 0, 30), 'from below'),
        ({}, -G, (0, 30, 0), None),
        (None, G, (-30, 0, 0), None),
    ],
)
def test_the_side_of_an_impact_needs_tf_that_agrees_with_gravity(robot, where, gravity, push, side):
    if where is not None:
        mount(robot, 'imu', **where)
    samples = at_rest(3, (0, 0, gravity))
    samples[200:202] += np.outer((1, -0.7), push)
    play(robot, '/imu', imu, samples, RATE)
    [impact] = robot.episodes()
    assert impact.attributes.get('direction') == side
    assert impact.text.endswith(side or 'collision')


def land_state(stamp, t):
    return SimpleNamespace(__msgtype__='mavros_msgs/msg/ExtendedState', landed_state=1 + (t < 4))


def descent(stamp, t):
    return odometry(stamp, Pose(0, 0, max(0, 2 - t / 2), frame='odom'))


@pytest.mark.parametrize(
    'sign', [{'mavros__extended_state': land_state}, {'mavros__odom': descent}]
)
@pytest.mark.parametrize(
    ('at', 'push', 'count'),
    [(4, (0, 0, 35), 0), (4, (0, 0, 120), 1), (3, (35, 0, 0), 1), (7, (0, 0, 35), 1)],
    ids=['landing', 'crash', 'wall', 'on the ground'],
)
def test_a_landing_is_no_impact(robot, sign, at, push, count):
    samples = at_rest(8)
    samples[at * RATE : at * RATE + 3] += push
    run(robot, 8, RATE, **sign, imu=stream(samples))
    assert len(robot.episodes(labels='impact')) == count


@pytest.mark.parametrize(
    ('felt', 'count'), [((0, 0, 2 * G), 0), (leaning(70), 0), (leaning(175), 1)]
)
def test_a_steep_bank_is_no_tilt_but_lying_inverted_is(robot, felt, count):
    run(
        robot,
        3.9,
        RATE,
        mavros__extended_state=land_state,
        imu=lambda stamp, t: imu(stamp, felt, 65) if t > 2 else imu(stamp, (0, 0, G), 0),
    )
    assert len(robot.episodes(labels='tilt')) == count
