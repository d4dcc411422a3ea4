"""`situation` and `story`, against drives whose truth is known."""

import json
import math
import uuid
from pathlib import Path

import numpy as np
import pytest
from perception.sensors.sensor_messages import battery, fix, imu
from robot import START, Robot, pose_stamped

from memory_node import Config, Geo, InvalidInputError, Pose, Stay
from memory_node.bags.ingest import ingest
from memory_node.derived.logbook import Logbook
from memory_node.derived.track import Track
from memory_node.export.importing import import_into
from memory_node.export.writing import export
from memory_node.memory import engine_of
from memory_node.simulation import PATROL_SETTINGS, script, write_patrol
from memory_node.simulation.messages import header, make, transform

NO_MODELS = {'text_model': 'none', 'image_model': 'none'}
NAV2 = Path(__file__).parents[1] / 'data' / 'nav2_warehouse'
approx = pytest.approx


def about(t, within=0.5):
    return approx(START + t, abs=within)


@pytest.fixture
def memory(open_memory, clock):
    return open_memory(clock=clock)


def drive(memory, *waypoints, start=START, period=0.25, **frame):
    """Follow (time, x, y) waypoints, sampled as perception samples them."""
    times, xs, ys = np.array(waypoints, float).T
    for t in np.arange(times[0], times[-1] + 1e-9, period).tolist():
        pose = Pose(float(np.interp(t, times, xs)), float(np.interp(t, times, ys)), **frame)
        engine_of(memory).writer.add_pose(start + t, pose, None)


def place(memory, name, x, y=0, extent=1):
    memory.remember(kind='place', subject=name, pose=Pose(x, y), extent=extent)


def status(robot, t, action, number, accepted, state):
    goal = make('unique_identifier_msgs/UUID', np.frombuffer(uuid.UUID(int=number).bytes, np.uint8))
    info = make('action_msgs/GoalInfo', goal, header(START + accepted).stamp)
    message = make('action_msgs/GoalStatusArray', [make('action_msgs/GoalStatus', info, state)])
    robot.send(f'/{action}/_action/status', message, START + t)


def test_an_empty_memory_claims_nothing(memory):
    place(memory, 'bay', 0)
    now, story = memory.situation(), memory.story()
    assert (now.pose, now.battery, now.doing, now.recording) == (None, None, [], False)
    assert (story.since, story.distance, story.senses) == (None, None, ())
    assert story.unvisited == story.unchecked == ['bay']
    assert story.summary == 'Nothing is recorded for that time.'
    for bad in (lambda: memory.story(since=2, until=1), lambda: memory.situation(math.nan)):
        with pytest.raises(InvalidInputError):
            bad()


def test_a_drive_with_only_poses_tells_where_and_how_far(memory, open_memory, clock):
    robot = Robot(memory)
    for t in np.arange(0, 600.1, 0.5).tolist():
        robot.send('/tf', transform(START + t, Pose(t / 10, 0), 'base_link'), START + t)
    robot.perception.finish()
    memory.close()
    clock.time = START + 4200
    memory = open_memory(clock=clock, read_only=True)
    then, now = memory.situation(START + 300), memory.situation()
    assert (then.pose.x, then.pose_stamp) == (approx(30, abs=0.1), START + 300)
    assert (now.pose.x, now.pose_stamp, now.recording) == (approx(60), about(600), False)
    assert now.summary == 'I was last at (60.0, 0.0) in map, 60 min ago.'
    assert memory.situation(START + 700).pose is memory.situation(START - 5).pose is None
    assert memory.story().summary == 'No incident is recorded. I travelled 60 m in 10 min.'
    part = memory.story(since=START + 100, until=START + 130)
    assert (part.distance, part.duration, part.senses) == (approx(3, rel=0.02), 30, ('pose',))


@pytest.mark.parametrize(('metres', 'speed'), [(1.1, 0.1), (5.3, 0.5), (40, 2), (900, 25)])
def test_a_straight_drive_is_measured_though_the_track_is_thinned(memory, metres, speed):
    drive(memory, (0, 0, 0), (metres / speed, metres, 0), (metres / speed + 1, metres, 0))
    assert memory.story().distance == approx(metres, rel=0.01)


def test_jumps_frames_and_restarts_are_not_travel(memory, open_memory, clock):
    drive(memory, (0, 0, 0), (10, 5, 0), (10.25, 8, 0), (20.25, 13, 0), (200, 13, 0))
    drive(memory, (200.25, 30, 0), (210.25, 35, 0))  # Relocalised as it stood
    drive(memory, (210.5, 0, 0), (220.5, 5, 0), frame='odom')
    memory.close()
    memory = open_memory(clock=clock)
    drive(memory, (300, 50, 0), (310, 55, 0))
    place(memory, 'skipped', 21)
    story = memory.story()
    assert (story.distance, story.duration) == (approx(25), approx(230.5))
    assert story.stays == []
    assert memory.situation(START + 190).pose.x == approx(13)
    assert memory.situation(START + 260).pose is None


def test_a_noisy_pose_that_stands_still_goes_nowhere(memory):
    for at, (x, y) in enumerate(np.random.default_rng(0).normal(0, 0.03, (4000, 2)).tolist()):
        engine_of(memory).writer.add_pose(START + at / 4, Pose(x, y), None)
    assert memory.story().distance < 0.5


def test_stays_include_standing_still_and_places_that_are_named_later(memory, open_memory, clock):
    drive(memory, (0, 0, 0), (100, 0, 0), (110, 9.2, 0), (7300, 9.2, 0), (7310, 19.2, 0))
    drive(memory, (7310, 19.2, 0), (7400, 19.2, 0))
    assert memory.story().stays == []
    for name, x in (('dock', 0), ('bay', 10), ('attic', 50)):
        place(memory, name, x)
    corners = json.dumps([[17, -1], [21, -1], [21, 1], [17, 1]])
    memory.remember(kind='place', subject='aisle', attributes={'polygon': corners})
    memory.close()
    memory = open_memory(clock=clock)
    story = memory.story()
    assert story.stays == [
        Stay('dock', START, about(101.1, 0.2), False),
        Stay('bay', about(109.8, 0.2), about(7301.8, 0.2), False),
        Stay('aisle', about(7307.8, 0.2), START + 7400, True),
    ]
    assert (story.unvisited, story.unchecked) == (['attic'], [])
    assert (
        'I was in bay (120 min), dock (101 s) and aisle (92 s). I was not in attic.'
        in story.summary
    )
    middle = memory.story(since=START + 1000, until=START + 2000)
    assert (middle.stays, middle.distance) == ([Stay('bay', START + 1000, START + 2000, True)], 0)
    assert memory.situation(START + 7000).place == 'bay'


def test_flicker_at_an_edge_is_one_stay_and_leaving_is_not(memory):
    place(memory, 'bay', 0, extent=2)
    drive(memory, *((8 * n, 1.6 + 0.8 * (n % 2), 0) for n in range(7)), (58, 8, 0), (68, 0, 0))
    assert memory.story().visits == {'bay': 2}


def test_a_place_is_not_ruled_out_without_a_position_in_its_frame(memory):
    place(memory, 'bay', 0)
    drive(memory, (0, 0, 0), (20, 5, 0), frame='odom')
    story = memory.story()
    assert story.unchecked == ['bay'] and 'bay' not in story.summary


def test_a_long_story_keeps_its_totals_and_each_places_first_stay(memory):
    place(memory, 'gate', -6)
    place(memory, 'bay', 0)
    drive(memory, (-7, -6, 0), *((10 * n, 6 * (n % 2), 0) for n in range(1200)), period=1)
    story = memory.story()
    assert (story.visits, len(story.stays)) == ({'gate': 1, 'bay': 600}, approx(502, abs=1))
    assert story.stays[0].place == 'gate' and story.distance == approx(7200, rel=0.01)
    assert memory.story() == story  # Now from what it kept of each hour


def test_a_robot_with_only_gps_has_a_story(memory):
    robot, degrees = Robot(memory), 1 / 111_195
    memory.remember(kind='place', subject='barn', geo=Geo(48 + 200 * degrees, 11), extent=20)
    for t in range(101):
        robot.send('/fix', fix(START + t, 0, 48 + 2 * t * degrees), START + t)
    robot.perception.finish()
    story, then = memory.story(), memory.situation(START + 50)
    assert (story.distance, story.senses) == (approx(200, rel=0.02), ('gps',))
    assert story.stays == [Stay('barn', about(90, 1.5), START + 100, True)]
    assert (then.pose, then.geo.latitude) == (None, approx(48 + 100 * degrees, abs=2 * degrees))


def test_gps_adds_distance_only_where_there_is_no_pose(memory):
    for t in range(101):
        pose, geo = Pose(t, 0) if t <= 40 else None, Geo(48 + t / 111_195, 11)
        engine_of(memory).writer.add_pose(START + t, pose, geo)
    assert memory.story().distance == approx(100, rel=0.01)


def test_the_battery_is_known_at_any_time_and_survives_an_export(memory, open_memory, store, clock):
    robot = Robot(memory)
    for t in range(0, 1001, 2):
        charge = float(np.interp(t, (0, 600, 1000), (0.9, 0.3, 0.7)))
        robot.send('/battery', battery(START + t, charge, 1 if t > 600 else 2), START + t)
        robot.send('/tool/battery', battery(START + t, 0.99), START + t)
    robot.perception.finish()
    memory.close()
    export(store, store.with_name('export'))
    import_into(store.with_name('new'), store.with_name('export'), Config(**NO_MODELS))
    clock.time = START + 5000
    memory = open_memory(path=store.with_name('new'), clock=clock)
    early, late, now = (memory.situation(t) for t in (START + 300, START + 800, None))
    assert (early.battery, early.charging) == (approx(0.6, abs=0.02), False)
    assert (late.battery, late.charging) == (approx(0.5, abs=0.031), True)
    assert (now.battery, now.battery_stamp) == (approx(0.7), START + 1000)
    assert memory.situation(START + 1030).battery is None
    story = memory.story()
    charges = story.battery_start, story.battery_end, story.battery_lowest
    assert charges == approx((0.9, 0.7, 0.3), abs=0.011)
    assert memory.story(until=START + 300).battery_lowest == approx(0.6, abs=0.02)


def test_no_impact_is_claimed_only_for_the_time_that_the_imu_was_heard(memory):
    robot = Robot(memory)
    for t in np.arange(0, 100, 0.05).tolist():
        robot.send('/pose', pose_stamped(START + t, Pose(0, 0)), START + t)
        if t < 40:
            robot.send('/imu', imu(START + t, (40 * (abs(t - 10) < 0.01), 0, 9.8)), START + t)
    memory.remember('Front bumper pressed', kind='event', labels=['bumper'], stamp=START + 12)
    robot.perception.finish()
    assert [one.stamp for one in memory.story().impacts] == [about(10), START + 12]
    assert 'felt no impact. ' in memory.story(since=START + 20, until=START + 39).summary
    assert 'no impact in the 20 s of 80 s' in memory.story(since=START + 20).summary
    deaf = memory.story(since=START + 50)
    assert deaf.senses == ('pose',) and 'impact' not in deaf.summary


def test_running_goals_are_told_before_they_are_stored(memory, clock):
    robot = Robot(memory)
    status(robot, 0, 'deliver', 1, 0, 1)
    status(robot, 5, 'spin', 2, 5, 1)
    robot.perception.tick(START + 6)
    clock.time = START + 6
    assert [(one.subject, one.id) for one in memory.situation().doing] == [
        ('deliver', ''),
        ('spin', ''),
    ]
    assert len(memory.situation(START + 3).doing) == 1
    status(robot, 8, 'spin', 2, 5, 6)
    robot.perception.tick(START + 10)
    robot.perception.finish()  # It stores the running goal, too.
    clock.time = START + 10
    now = memory.situation()
    assert ([one.subject for one in now.doing], now.last_action.subject) == (['deliver'], 'spin')
    status(robot, 20, 'deliver', 1, 0, 4)
    robot.perception.finish()
    clock.time = START + 20
    then, story = memory.situation(START + 6), memory.story()
    assert ([one.subject for one in then.doing], then.last_action) == (['deliver', 'spin'], None)
    assert memory.situation().doing == []
    assert (story.outcomes.failed, story.goals.failed, story.goals.succeeded) == (1, 0, 1)
    assert memory.story(until=START + 15).outcomes.by_subject.keys() == {'spin'}


def test_a_callers_episodes_give_positions_and_stays_but_no_distance(memory, clock):
    place(memory, 'kitchen', 10, extent=2)
    for t, x in ((0, 0), (20, 9), (50, 11), (60, 20)):
        memory.remember(
            'a note', stamp=START + t, pose=Pose(x, 0), target=Pose(10, 0) if x > 10 else None
        )
    clock.time = START + 1000
    then, story = memory.situation(START + 25), memory.story()
    assert (then.pose.x, then.pose_stamp, then.place) == (9, START + 20, 'kitchen')
    assert (memory.situation().pose.x, memory.situation(START + 500).pose) == (20, None)
    assert story.stays == [Stay('kitchen', START + 20, START + 50, False)]
    assert (story.since, story.until, story.distance) == (START, START + 60, None)


def test_only_a_report_that_differs_is_a_change(memory):
    reports = ('lamp', 'on'), ('lamp', 'on'), ('lift', 'blocked'), ('lamp', 'off')
    for t, (subject, state) in enumerate(reports):
        memory.remember(subject=subject, state=state, stamp=START + t)
    assert [one.state for one in memory.story().changes] == ['blocked', 'off']
    assert memory.story(since=START + 2.5).change_count == 1


def test_a_store_without_a_logbook_answers_from_its_track(open_memory, clock, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Logbook, 'hear', lambda *_: None)
        with open_memory(clock=clock) as memory:
            for t, x in (
                *((t, t / 2) for t in range(21)),
                *((t, t / 2 - 30) for t in range(100, 111)),
            ):
                with engine_of(memory).reader.snapshot() as snapshot:
                    snapshot.view(Track).add_position(START + t, Pose(x, 0))
            memory.remember('Parked', stamp=START + 400)
    memory = open_memory(clock=clock)
    place(memory, 'bay', 25)
    story = memory.story()
    assert (story.distance, story.duration, story.senses) == (approx(15), 400, ('pose',))
    assert (story.battery_start, story.stays) == (
        None,
        [Stay('bay', about(108), START + 400, True)],
    )
    assert memory.situation(START + 300).place == 'bay'


def test_setting_the_clock_moves_the_story(memory, open_memory, clock):
    memory.close()
    clock.time = 100.0
    memory = open_memory(clock=clock)
    drive(memory, (0, 0, 0), (20, 10, 0), start=80.0)
    engine_of(memory).writer.add_battery('/battery', 100.0, 0.5, None)
    clock.time = START
    assert (memory.situation().battery, memory.situation(START - 10).pose.x) == (
        0.5,
        approx(5, abs=0.3),
    )
    drive(memory, (0.25, 10, 0), (20.25, 20, 0))
    story = memory.story()
    assert (story.since, story.duration, story.distance) == (
        about(-20),
        approx(40, abs=1),
        approx(20),
    )


def test_a_bag_that_loops_or_is_read_twice_is_driven_once(memory, open_memory, clock):
    for _ in range(2):
        drive(memory, (0, 0, 0), (100, 50, 0))
        engine_of(memory).writer.begin_epoch()
    assert memory.story().distance == approx(50)
    memory.close()
    memory = open_memory(clock=clock)
    drive(memory, (0, 0, 0), (100, 50, 0))
    assert (memory.story().distance, memory.story().duration) == (approx(50), 100)


def test_a_simulated_run_and_another_namespace_are_kept_apart(open_memory, clock):
    with open_memory(clock=clock, ns='sim') as memory:
        drive(memory, (0, 0, 0), (10, 5, 0))
    memory = open_memory(clock=clock)
    drive(memory, (100, 0, 0), (110, 2, 0))
    assert (memory.story().distance, memory.story(namespaces='sim').distance) == approx((2, 5))
    assert (
        memory.scoped('guest').story().distance is memory.scoped('guest').situation().pose is None
    )


def test_a_track_that_was_cut_is_not_complete(open_memory, clock):
    memory = open_memory(clock=clock, disk_budget_mb=4)
    place(memory, 'gate', 0)
    drive(memory, (0, 0, 0), (5000, 5000, 0), period=1)
    memory.flush()
    story = memory.story()
    assert not story.complete and 'gate' not in story.summary and story.distance < 5000
    assert memory.story(since=START + 4900).complete


def test_a_robot_that_stands_seldom_writes_its_logbook(memory, monkeypatch):
    written, write = [], Logbook.write
    drive(memory, (0, 0, 0), (10, 0, 0))
    monkeypatch.setattr(Logbook, 'write', lambda *given: written.append(write(*given)))
    drive(memory, (10, 0, 0), (3610, 0, 0), period=1)
    assert len(written) == 12


def test_the_patrols_story_is_that_of_its_script(tmp_path, store, open_memory):
    write_patrol(tmp_path / 'patrol')
    ingest(tmp_path / 'patrol', store, Config(**PATROL_SETTINGS | NO_MODELS))
    memory = open_memory(read_only=True)
    story = memory.story()
    assert story.distance == approx(46.4, rel=0.02)
    assert story.duration == approx(script.DURATION, abs=0.5)
    assert [one.subject for one in story.incidents] == ['impact', 'dock']
    assert (story.impact_count, story.goals.succeeded, story.goals.failed) == (1, 1, 1)
    assert (story.battery_start, story.battery_end) == (0.26, 0.18)
    assert story.senses == ('battery', 'imu', 'pose', 'scan')
    assert story.summary.startswith('2 incidents: "Impact')
    for t in range(1, int(script.DURATION)):
        got, true = memory.situation(script.START + t).pose, script.ROUTE.at(t).pose
        assert math.dist((got.x, got.y), (true.x, true.y)) < 0.4


def test_a_nav2_run_is_told_by_its_goals_and_not_by_their_steps(store, open_memory):
    truth = json.loads((NAV2 / 'truth.json').read_text())
    ingest(NAV2, store, Config(**NO_MODELS))
    memory = open_memory()
    for one in truth['places']:
        place(memory, one['name'], one['x'], one['y'], one['extent'])
    story = memory.story()
    assert (story.goals.succeeded, story.goals.failed, story.goals.canceled) == (5, 1, 2)
    assert story.summary.startswith('2 incidents: "navigation to (14.3, 10.3) failed')
    assert '"Stuck' in story.summary and story.incident_count == 2
    assert story.unvisited == ['tool cage'] and story.stays[-1].ongoing
    for goal in truth['goals']:
        during = memory.situation((goal['start'] + goal['end']) / 2)
        assert during.doing[0].attributes['goal_id'] == goal['id']
        if goal['status'] == 'succeeded':
            assert memory.situation(goal['end']).place == goal['place']
