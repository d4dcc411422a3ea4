import pytest
from robot import START

from memory_node.episode import INCIDENT_IMPORTANCE
from memory_node.perception.flight.sense import Flights
from memory_node.perception.sensors.events import bad_event

RC_LOST = {'manual_control_signal_lost': True}


@pytest.mark.parametrize('names', [{}, {'prefix': '/px4_1', 'suffix': '_v1'}])
def test_a_flight_is_one_action_with_both_its_ends(make_px4, names):
    px4 = make_px4(**names).take_off().land()
    [flight] = px4.flights()
    assert (flight.subject, flight.outcome) == ('flight', 'succeeded')
    assert (flight.stamp, flight.last_seen) == pytest.approx((START + 10, START + 25), abs=0.01)
    assert flight.attributes['duration'] == '15.000'
    assert flight.attributes['start_geo'] == 'lat=47.0000000 lon=8.0000000'
    assert flight.attributes['end_pose'].startswith('x=0.00 y=30.00 z=0.00')
    assert (flight.pose.y, flight.geo.latitude) == pytest.approx((30, 47.0003))
    assert [one.pose.y for one in px4.events('takeoff') + px4.events('landing')] == [0, 30]
    assert px4.states('drone') == ['landed', 'airborne', 'landed']
    assert px4.states('motors') == ['disarmed', 'armed', 'disarmed']
    assert max(one.importance for one in px4.robot.episodes()) < INCIDENT_IMPORTANCE
    assert px4.robot.warnings == []


def test_without_the_land_detector_a_flight_ends_at_the_disarming(make_px4):
    [flight] = make_px4(detector=False).take_off().land().flights()
    assert (flight.outcome, flight.attributes['duration']) == ('succeeded', '17.000')


def test_without_the_land_detector_a_disarming_on_high_ground_has_no_outcome(make_px4):
    [flight] = make_px4(detector=False).take_off().run(4, armed=False, reason=4).flights()
    assert (flight.outcome, flight.attributes['duration']) == ('', '10.000')


def test_modes_are_states(px4):
    px4.run(1, mode=3).run(1, mode=24).run(1, mode=99).run(1, mode=5)
    assert px4.states('flight mode') == ['mission', 'external 2', 'number 99', 'return']
    assert px4.robot.memory.state('flight mode').value == 'return'


def test_a_bounce_is_no_new_flight_but_a_stop_is(px4):
    px4.take_off().run(0.5, landed=True).run(5, landed=False).run(5, landed=True)
    px4.run(5, landed=False).land()
    assert [one.attributes['duration'] for one in px4.flights()] == ['15.500', '10.000']


def test_arming_alone_and_a_rovers_drive_are_no_flights(px4):
    px4.run(2).run(10, armed=True).run(5, armed=False, reason=7)
    px4.run(2, vehicle_type=3).take_off().land()
    assert px4.flights() == []


def test_a_flight_is_stored_while_it_lasts_and_without_its_end_has_no_outcome(px4):
    memory = px4.take_off().robot.memory
    assert [hit.episode.text for hit in memory.recall(kinds=['action']).hits] == ['flight started']
    [flight] = px4.flights()
    assert (flight.outcome, flight.text) == ('', 'flight started, and its end was not seen')
    assert 'duration' not in flight.attributes
    assert not memory.state('drone').known
    assert [one.outcome for one in px4.land().flights()] == ['succeeded']


def test_a_landing_during_a_silence_was_not_seen(px4):
    px4.take_off().t += 60
    [flight] = px4.run(5, armed=False, landed=True, height=0.0).flights()
    assert (flight.outcome, px4.events('landing')) == ('', [])
    assert flight.last_seen == pytest.approx(START + 19.75, abs=0.01)


def test_a_flight_goes_on_through_a_silence(px4):
    px4.take_off().t += 60
    assert [one.attributes['duration'] for one in px4.land().flights()] == ['75.000']


def test_a_flight_met_in_the_air_has_no_duration(px4):
    [flight] = px4.run(5, armed=True, landed=False, height=10.0).land().flights()
    assert flight.text == 'flight succeeded. Its take-off was not seen'
    assert flight.attributes.keys() == {'end_pose', 'end_geo'}
    assert px4.events('takeoff') == []


@pytest.mark.parametrize(
    ('flags', 'cause'),
    [
        (RC_LOST, 'RC signal lost'),
        ({'battery_warning': 2}, 'battery critical'),
        ({'primary_geofence_breached': True}, 'geofence breached'),
        ({'local_position_invalid': True}, 'position estimate lost'),
    ],
)
def test_a_failsafe_is_one_incident_with_the_cause_that_came_with_it(px4, flags, cause):
    px4.take_off().run(0.5, failsafe=True, mode=4).run(5, flags=flags).run(5, mode=5).land()
    [failsafe], [flight] = px4.events('failsafe'), px4.flights()
    assert failsafe.text == f'Failsafe: {cause}. Flight mode: hold'
    assert failsafe.importance >= INCIDENT_IMPORTANCE
    assert (flight.outcome, flight.attributes['cause']) == ('failed', f'failsafe ({cause})')
    assert px4.states('failsafe') == ['inactive', 'active', 'inactive']
    assert len(px4.events('landing')) == 1


@pytest.mark.parametrize(
    ('mode', 'cause'), [(14, 'offboard signal lost'), (3, 'possibly ground station link lost')]
)
def test_a_lost_offboard_signal_is_a_cause_only_in_offboard_mode(px4, mode, cause):
    px4.take_off().run(5, mode=mode, flags={'offboard_control_signal_lost': False})
    px4.run(3, flags={}, failsafe=True, mode=5)
    assert [one.attributes['cause'] for one in px4.events('failsafe')] == [cause]


def test_a_second_cause_is_a_second_incident(px4):
    px4.take_off().run(10, failsafe=True, mode=5, flags=RC_LOST)
    px4.run(3, mode=18, flags=RC_LOST | {'battery_warning': 3}).land()
    causes = [one.attributes['cause'] for one in px4.events('failsafe')]
    assert causes == ['RC signal lost', 'battery emergency']


def test_a_flight_that_goes_on_after_a_failsafe_succeeds(px4):
    px4.take_off().run(3, failsafe=True, mode=4, flags=RC_LOST)
    [flight] = px4.run(20, failsafe=False, mode=3, flags={}).land().flights()
    assert flight.text == 'flight succeeded after 38.0 s. On the way: failsafe (RC signal lost)'


def test_a_failsafe_on_the_ground_fails_no_flight(px4):
    px4.run(3, failsafe=True, flags=RC_LOST).run(1, failsafe=False, flags={})
    assert px4.events('failsafe') == []
    px4.take_off().run(5, climb=-2.0).run(1, landed=True).run(3, failsafe=True, flags=RC_LOST)
    assert [one.outcome for one in px4.flights()] == ['succeeded']


def test_a_flapping_failsafe_is_bounded_and_hides_no_other(px4):
    px4.take_off()
    for _ in range(40):
        px4.run(1.25, failsafe=True, flags=RC_LOST).run(0.5, failsafe=False, flags={})
    px4.run(2, failsafe=True, flags={'geofence_breached': True})
    causes = [one.attributes['cause'] for one in px4.events('failsafe')]
    assert len(causes) < 20
    assert 'geofence breached' in causes


@pytest.mark.parametrize('detector', [True, False])
@pytest.mark.parametrize(('reason', 'by'), [(8, ' by the kill switch'), (4, '')])
def test_motors_that_stop_in_the_air_fail_the_flight(make_px4, detector, reason, by):
    px4 = make_px4(detector=detector).take_off()
    px4.run(0.5, armed=False, reason=reason, climb=-8.0).run(4, landed=True)
    [flight] = px4.flights()
    assert flight.text == f'flight failed after 10.0 s: motors stopped in the air{by}'
    assert px4.events('landing') == []


@pytest.mark.parametrize(('reason', 'outcome'), [(2, 'succeeded'), (8, '')])
def test_motors_that_stop_at_touchdown_are_no_failure(px4, reason, outcome):
    px4.take_off().run(6, climb=-2.0).run(0.5, armed=False, reason=reason).run(4, landed=True)
    assert [one.outcome for one in px4.flights()] == [outcome]


def test_a_roll_over_is_an_incident_and_fails_the_flight(px4):
    px4.take_off().run(2, failures=1).run(1, failures=0).land()
    assert [one.text for one in px4.events('flight_failure')] == [
        'Failure in flight: attitude failure (roll)'
    ]
    assert [one.attributes['cause'] for one in px4.flights()] == ['attitude failure (roll)']


def test_a_users_rule_for_the_same_state_gives_nothing_twice(make_px4):
    rule = (
        "{topic: '*/fmu/out/vehicle_status*', field: arming_state, subject: motors, "
        'values: {1: disarmed, 2: armed}}'
    )
    px4 = make_px4({'states': [rule]}).take_off().land()
    assert px4.states('motors') == ['disarmed', 'armed', 'disarmed']
    assert (px4.states('flight mode'), len(px4.flights())) == (['position'], 1)


def test_one_autopilot_is_followed_through_one_bridge(robot):
    ours = {
        '/fmu/out/vehicle_status_v1': 'px4_msgs/msg/VehicleStatus',
        '/fmu/out/vehicle_odometry': 'px4_msgs/msg/VehicleOdometry',
    }
    others = {f'/drone2{topic}': kind for topic, kind in ours.items()}
    others['/mavros/state'] = 'mavros_msgs/msg/State'
    reasons = robot.perception.choose(ours | others)
    assert {topic for topic, why in reasons.items() if not why} == set(ours)


@pytest.mark.parametrize(('jolt', 'outcome'), [(35, 'succeeded'), (300, 'failed')])
def test_a_crash_is_no_landing(px4, jolt, outcome):
    context = px4.take_off().robot.perception.sense(Flights).context
    context.emit(
        '/imu', context.now, **bad_event('impact', 'impact', 'Hit', 0.9, acceleration=jolt)
    )
    assert [one.outcome for one in px4.land().flights()] == [outcome]


def test_a_failure_and_the_failsafe_that_follows_are_one_event(px4):
    px4.take_off().run(0.5, flags={'fd_motor_failure': True}).run(3, failsafe=True, mode=5)
    assert [one.attributes['cause'] for one in px4.events('failsafe')] == ['motor failure']
    assert px4.events('flight_failure') == []


def test_a_take_off_during_a_silence_was_not_seen(px4):
    px4.run(2).t += 60
    [flight] = px4.run(5, armed=True, landed=False, height=10.0).land().flights()
    assert flight.text == 'flight succeeded. Its take-off was not seen'
