import pytest

STANDBY, ACTIVE, CRITICAL, TERMINATED = 3, 4, 5, 8
ON_GROUND, IN_AIR = 1, 2


def ardupilot_takes_off(mavros):
    return mavros.run(2).run(3, armed=True).run(5, system=ACTIVE, climb=2.0).run(5, climb=0.0)


def px4_takes_off(mavros):
    mavros.run(2, mode='POSCTL', landed_state=ON_GROUND).run(3, armed=True, system=ACTIVE)
    return mavros.run(5, landed_state=IN_AIR, climb=2.0).run(5, climb=0.0)


def test_px4_flies_from_its_landed_state(mavros):
    px4_takes_off(mavros).run(5, mode='AUTO.LAND', climb=-2.0).run(2, landed_state=ON_GROUND)
    [flight] = mavros.run(3, armed=False, system=STANDBY).flights()
    assert flight.text == 'flight succeeded after 15.0 s'
    assert mavros.states('flight mode') == ['POSCTL', 'AUTO.LAND']
    assert mavros.states('motors') == ['disarmed', 'armed', 'disarmed']


def test_a_heartbeat_may_tell_of_the_disarming_before_the_landing_is_told(mavros):
    px4_takes_off(mavros).run(4, armed=False, system=STANDBY, landed_state=ON_GROUND)
    assert [one.outcome for one in mavros.flights()] == ['succeeded']


def test_ardupilot_flies_from_its_heartbeat_alone(mavros):
    ardupilot_takes_off(mavros).run(2, mode='LAND', climb=-2.0)
    [flight] = mavros.run(4, armed=False, system=STANDBY, climb=0.0).flights()
    assert flight.text == 'flight succeeded after 12.0 s'


def test_a_climb_is_a_take_off_where_none_is_reported(mavros):
    mavros.run(2).run(8, armed=True, system=ACTIVE)
    assert mavros.flights() == []
    mavros.run(5, climb=2.0).run(6, climb=-2.0).run(4, armed=False, system=STANDBY)
    [flight] = mavros.flights()
    assert flight.outcome == 'succeeded'
    assert float(flight.attributes['duration']) == pytest.approx(11, abs=1)


def test_a_climb_of_a_vehicle_never_seen_on_the_ground_is_no_take_off(mavros):
    [flight] = mavros.run(8, armed=True, system=ACTIVE, height=20.0).run(5, climb=2.0).flights()
    assert flight.text.endswith('Its take-off was not seen')


def test_a_rover_does_not_fly(mavros):
    mavros.run(2, mode='HOLD').run(2, armed=True).run(20, mode='AUTO', system=ACTIVE, climb=1.0)
    assert (mavros.flights(), mavros.states('drone')) == ([], [])


def test_a_failsafe_has_the_autopilots_words_and_its_return_fails_the_flight(mavros):
    ardupilot_takes_off(mavros).say('Radio Failsafe').run(3, system=CRITICAL, mode='RTL')
    mavros.say('Radio Failsafe Cleared').run(20, system=ACTIVE).run(6, climb=-2.0)
    [flight] = mavros.run(4, armed=False, system=STANDBY).flights()
    assert [one.text for one in mavros.events('failsafe')] == [
        'Failsafe: Radio Failsafe. Flight mode: RTL'
    ]
    assert (flight.outcome, flight.attributes['cause']) == ('failed', 'failsafe (Radio Failsafe)')


def test_a_failsafe_without_words_invents_no_cause(mavros):
    px4_takes_off(mavros).say('Failsafe activated').run(3, system=CRITICAL, mode='AUTO.RTL')
    [failsafe] = mavros.events('failsafe')
    assert failsafe.text == 'Failsafe: its cause was not reported. Flight mode: AUTO.RTL'


def test_a_crash_fails_the_flight(mavros):
    ardupilot_takes_off(mavros).run(5, climb=-2.0).say('Crash: Disarming: AngErr=94>30')
    [flight] = mavros.run(4, armed=False, system=STANDBY).flights()
    assert flight.text == 'flight failed after 15.0 s: Crash: Disarming: AngErr=94>30'


def test_a_kill_in_the_air_fails_the_flight_though_it_disarms_on_the_ground(mavros):
    px4_takes_off(mavros).run(3, system=TERMINATED, climb=-8.0).run(2, landed_state=ON_GROUND)
    [flight] = mavros.run(3, armed=False).flights()
    assert flight.outcome == 'failed'
    assert 'in the air by the kill switch' in flight.text


def test_a_lost_link_is_neither_a_disarming_nor_a_landing(mavros):
    px4_takes_off(mavros).run(10, connected=False, armed=False, mode='', landed_state=None)
    assert [one.outcome for one in mavros.flights()] == ['']
    assert mavros.states('motors') == ['disarmed', 'armed']
