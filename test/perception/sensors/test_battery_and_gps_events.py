import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from perception.sensors.sensor_messages import battery, fix, incidents, labels, play, run, texts
from robot import START


@pytest.mark.parametrize('full', [1, 100])
def test_a_battery_runs_down_in_either_scale(robot, full):
    play(robot, '/battery', battery, np.arange(30, -1, -3) / 100 * full, 0.1)
    low, critical = robot.episodes()
    assert (low.text, critical.text) == ('Battery low: 18%', 'Battery critically low: 9%')
    assert low.importance < 0.8 <= critical.importance
    assert low.attributes == {'percent': '18', 'voltage': '24'}


@pytest.mark.parametrize('unknown', [-0.01, math.nan, math.inf, 255.0, 0.0])
def test_an_unknown_charge_is_not_an_empty_battery(robot, unknown):
    play(robot, '/battery', battery, [unknown, 0.8, unknown, 0.8], 1)
    assert labels(robot) == []
    assert robot.perception.counts['/battery'].skipped == {'charge unknown': 2}


def test_a_slightly_overfull_battery_does_not_change_the_scale(robot):
    play(robot, '/battery', battery, [1.02, 1.0, 0.98], 1)
    assert labels(robot) == []


def test_one_wild_reading_does_not_change_the_scale_for_good(robot):
    play(robot, '/battery', battery, [0.8, 100.0, 0.8, 0.8], 1)
    assert labels(robot) == []


def test_a_noisy_charge_at_the_threshold_is_low_once(robot):
    play(robot, '/battery', battery, [0.21, 0.19] * 100, 1)
    assert labels(robot) == ['battery_low']


def test_charging_is_told_from_start_to_end(robot):
    readings = [(0.18, 2), *((level / 100, 1) for level in range(18, 100)), (1, 4), (1, 2)]
    play(robot, '/battery', lambda stamp, reading: battery(stamp, *reading), readings, 1)
    assert [text.split(':')[0] for text in texts(robot)] == [
        f'Battery {words}' for words in ('low', 'charging', 'recovered', 'full', 'off charge')
    ]


@pytest.mark.parametrize('rate', [10, 1 / 30])
def test_a_sudden_drop_is_told_once(robot, rate):
    play(robot, '/battery', battery, [0.8] * 5 + [0.55] * 5, rate)
    assert texts(robot) == ['Battery dropped suddenly: from 80% to 55%']


def test_px4_battery_and_gps_are_understood(robot):
    def status(stamp, left):
        kind = 'px4_msgs/msg/BatteryStatus'
        return SimpleNamespace(__msgtype__=kind, connected=True, remaining=left, voltage_v=14.0)

    def gps(stamp, fix_type):
        return SimpleNamespace(__msgtype__='px4_msgs/msg/SensorGps', fix_type=fix_type)

    play(robot, '/fmu/out/battery_status', status, [-1.0, 0.22, 0.18], 1)
    play(robot, '/fmu/out/vehicle_gps_position', gps, [3, 1], 1, start=3)
    assert texts(robot) == ['Battery low: 18%', 'GPS fix lost']


@pytest.mark.parametrize('lost', [(-1, 48.0), (0, math.nan)], ids=['status', 'NaN'])
def test_a_fix_is_lost_and_regained(robot, lost):
    readings = [(0,)] * 3 + [lost] * 5 + [(2,)] * 4
    play(robot, '/fix', lambda stamp, reading: fix(stamp, *reading), readings, 1)
    events = robot.episodes()
    assert [event.text for event in events] == ['GPS fix lost', 'GPS fix regained after 5 s']
    assert [event.stamp - START for event in events] == [3, 8]


def test_a_flickering_fix_is_one_outage(robot):
    play(robot, '/fix', fix, [0, -1] * 100 + [0], 5)
    assert labels(robot) == ['gps_lost', 'gps_regained']


def test_a_fix_that_was_never_there_is_not_lost(robot):
    play(robot, '/fix', fix, [-1] * 4 + [0] * 4, 1)
    assert texts(robot) == ['GPS has no fix yet', 'GPS fix acquired after 4 s']


@pytest.mark.parametrize(('lasts', 'load'), [(1, -6), (3, math.nan), (20, -6)])
@pytest.mark.parametrize('sagged', [0.3, 0.05])
def test_sags_are_one_note_and_do_not_hide_a_real_drop(robot, lasts, load, sagged):
    def gauge(stamp, t):
        if t >= 200:
            return battery(stamp, 0.08)
        return (
            battery(stamp, sagged, 2, load) if 10 <= t % 40 < 10 + lasts else battery(stamp, 0.45)
        )

    run(robot, 260, 2, battery=gauge)
    note, *others = robot.episodes()
    assert (note.attributes['fault'], note.seen_count) == ('sags', 5)
    assert {(one.text, one.stamp - START) for one in others} == {
        ('Battery dropped suddenly: from 45% to 8%', 200),
        ('Battery critically low: 8%', 200),
    }


def test_a_gauge_is_learnt_from_its_first_long_sag(robot):
    run(robot, 200, 2, battery=lambda stamp, t: battery(stamp, 0.3 if 10 <= t % 40 < 20 else 0.45))
    assert sorted(labels(robot)) == ['battery_drop', 'sensor_fault']


def test_a_gauge_that_starts_from_nothing_is_not_an_empty_battery(robot):
    play(robot, '/battery', battery, [0.02, 0.15, 0.4, 0.55] + [0.6] * 9, 1)
    assert labels(robot) == []


def test_a_spike_upwards_is_no_drop(robot):
    play(robot, '/battery', battery, [0.5] * 3 + [0.9] + [0.5] * 9, 1)
    assert labels(robot) == []


def test_a_drop_that_silences_the_battery_is_stored_without_a_flush(robot):
    play(robot, '/battery', battery, [0.6] * 5 + [0.05], 1)
    for second in (11, 13):
        robot.perception.tick(START + second)
    assert robot.memory.recall(labels='battery_low').count == 1


def test_a_battery_that_drains_fast_is_critical_in_time(robot):
    play(robot, '/battery', battery, np.arange(60, 4, -1) / 100, 1)
    assert [(one.text, one.stamp - START) for one in robot.episodes()] == [
        ('Battery low: 19%', 41),
        ('Battery critically low: 9%', 51),
    ]


@pytest.mark.parametrize(('other', 'count'), [(0.08, 1), (0.02, 2)])
def test_one_battery_on_two_topics_is_one_incident(robot, other, count):
    run(
        robot,
        3,
        1,
        a=lambda stamp, t: battery(stamp, 0.09),
        b=lambda stamp, t: battery(stamp, other),
    )
    assert len(incidents(robot)) == count


def test_packs_that_share_a_topic_are_told_apart(robot):
    def either(stamp, second):
        return replace(battery(stamp, 0.08 if second % 2 else 0.9), location=f'id{second % 2}')

    play(robot, '/mavros/battery', either, range(30), 1)
    assert [one.text for one in robot.episodes()] == ['Battery id1 critically low: 8%']


@pytest.mark.parametrize(('was_present', 'count'), [(True, 0), (False, 1)])
def test_a_battery_that_is_taken_out_is_not_empty(robot, was_present, count):
    def reading(stamp, second):
        is_in = second < 10
        return replace(battery(stamp, 0.8 if is_in else 0.01), present=is_in and was_present)

    play(robot, '/battery', reading, range(30), 1)
    assert len(robot.episodes(labels='battery_low')) == count
