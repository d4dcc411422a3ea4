"""A sound flight has no incident, and one that goes wrong has one for each thing that did."""

import pytest
from perception.sensors.sensor_messages import G, imu, run
from perception.sensors.test_imu_events import RATE, at_rest
from robot import START, Robot

from memory_node.episode import Link

RC_LOST = {'manual_control_signal_lost': True}


def take_off(px4, shake):
    px4.run(2, shake=0.05).run(3, armed=True, shake=0.8).run(0.5, shake=shake)
    return px4.run(5, landed=False, climb=2.0).run(8, climb=0.0)


def land(px4):
    return px4.run(5, climb=-2.0).run(2, landed=True).run(4, armed=False, reason=6, shake=0.05)


@pytest.mark.parametrize('detector', [True, False])
@pytest.mark.parametrize('shake', [3, 9])
def test_a_sound_flight_shakes_without_an_event(make_px4, detector, shake):
    px4 = take_off(make_px4(detector=detector), shake)
    land(px4.run(4, shake=shake / 3).run(2, shake=shake * 1.6).run(4, shake=shake))
    events = px4.robot.episodes(kinds='event')
    assert [one.labels for one in events] == [('takeoff',), ('landing',)]


@pytest.mark.parametrize(('usual', 'risen'), [(1, 5), (3, 8), (6, 15)])
def test_a_lasting_rise_in_flight_is_one_spell_of_vibration(px4, usual, risen):
    began = START + take_off(px4, usual).t
    land(px4.run(12, shake=risen))
    [spell] = px4.events('vibration')
    assert spell.stamp == pytest.approx(began, abs=0.3)
    measured = [float(spell.attributes[name]) for name in ('usual', 'rms')]
    assert measured == pytest.approx([usual, risen], rel=0.15)
    assert (len(px4.events('vibration_ended')), px4.events('impact')) == (1, [])


@pytest.mark.parametrize(('settings', 'shake'), [({}, 25), ({'vibration_threshold': 4}, 6)])
def test_a_flight_that_shakes_too_much_from_the_start_is_told(make_px4, settings, shake):
    assert len(take_off(make_px4(settings), shake).events('vibration')) == 1


@pytest.mark.parametrize('state', [{'armed': False}, {'armed': True, 'vehicle_type': 3}])
def test_a_disarmed_aircraft_and_a_rover_have_no_rotors_to_blame(px4, state):
    assert len(px4.run(5, shake=0.05, **state).run(4, shake=4).events('vibration')) == 1


def test_an_aircraft_known_only_by_its_preset_may_shake_too(open_memory):
    robot = Robot(open_memory(preset='drone'))
    samples = [*at_rest(3), *at_rest(14, (0, 0, G), 2), *at_rest(6, (0, 0, G), 6)]
    run(robot, 23, RATE, imu=lambda stamp, t: imu(stamp, samples[round(t * RATE)]))
    [spell] = robot.episodes()
    assert (spell.labels, spell.stamp) == (('vibration',), pytest.approx(START + 17, abs=0.3))


def test_a_blow_in_a_shaking_flight_is_an_impact(px4):
    land(take_off(px4, 5).run(5, jolts=[45, -30, 18]))
    assert [one.labels for one in px4.incidents()] == [('impact',)]


def test_a_failsafe_that_ends_a_flight_is_one_incident(px4):
    px4.take_off().run(30, failsafe=True, mode=5, flags=RC_LOST).land()
    [incident], [flight] = px4.incidents(), px4.flights()
    assert incident.text == 'Failsafe: RC signal lost. Flight mode: return'
    assert (flight.outcome, flight.links) == ('failed', (Link('caused_by', incident.id),))
    assert [one.id for one in px4.robot.episodes() if one.importance >= 0.8] == [incident.id]


def test_a_flat_battery_and_its_failsafe_are_one_incident(px4):
    px4.take_off()
    for percent in range(14, 8, -1):
        px4.run(6).publish(
            'battery_status', 'BatteryStatus', remaining=percent / 100, connected=True, voltage_v=14
        )
    px4.run(2).run(3, failsafe=True, mode=18, flags={'battery_warning': 2}).land()
    assert [one.text for one in px4.incidents()] == [
        'Failsafe: battery critical. Flight mode: land. Battery critically low: 9%'
    ]


def test_a_crash_is_one_incident(px4):
    take_off(px4, 3).run(1, failures=1).run(1, jolts=[300, -150, 60], height=0.0)
    px4.run(2, landed=True, failures=0).run(4, armed=False, reason=6)
    [incident], [flight] = px4.incidents(), px4.flights()
    assert incident.labels == ('impact',)
    assert incident.text.endswith('. Failure in flight: attitude failure (roll)')
    assert (flight.outcome, flight.links) == ('failed', (Link('caused_by', incident.id),))


def test_the_fall_after_a_kill_is_part_of_the_failed_flight(px4):
    take_off(px4, 3).run(1.25, armed=False, reason=8, climb=-8.0, shake=0.05)
    px4.run(4, jolts=[300, -150, 60], landed=True)
    [incident], [impact] = px4.incidents(), px4.events('impact')
    assert 'motors stopped in the air by the kill switch' in incident.text
    assert impact.links == (Link('part_of', incident.id),)


def test_firmware_without_the_failure_detectors_bits_still_fails_the_flight(px4):
    px4.run(1, has_failure_bits=False).take_off().run(2, flags={'fd_critical_failure': True})
    px4.run(1, flags={}).land()
    assert [one.attributes['cause'] for one in (*px4.incidents(), *px4.flights())] == [
        'attitude or altitude limit exceeded'
    ] * 2
