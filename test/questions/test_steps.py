"""Questions about what went on inside the goals of a real Nav2 run."""

import json
from pathlib import Path

import pytest

from memory_node import Config, Memory, Pose
from memory_node.bags.ingest import ingest

BAG = Path(__file__).parents[1] / 'data' / 'nav2_warehouse'
TRUTH = json.loads((BAG / 'truth.json').read_text())
HELD = TRUTH['goals'][5]


@pytest.fixture(scope='module')
def ask(tmp_path_factory):
    store = tmp_path_factory.mktemp('warehouse')
    config = Config(text_model='none', image_model='none', region_model='none')
    with Memory.open(store, config, clock=lambda: TRUTH['goals'][0]['start'] - 60) as memory:
        for place in TRUTH['places']:
            at = Pose(place['x'], place['y'])
            memory.remember(kind='place', subject=place['name'], target=at, extent=place['extent'])
    ingest(BAG, store, config)
    with Memory.open(store, config, clock=lambda: TRUTH['goals'][-1]['end'] + 5) as memory:
        yield lambda question: memory.ask(question, reinforce=False)


def test_recoveries_are_counted_and_not_the_goals_that_had_them(ask):
    answer = ask('How many times did you spin?')
    assert (answer.verdict, answer.count) == ('found', 3)


def test_a_step_has_its_own_time_and_place(ask):
    spin = ask('When was the last spin?').hits[0].episode
    assert HELD['held_from'] < spin.stamp < HELD['held_until'] < spin.last_seen < HELD['end'] - 10
    assert (spin.pose.x, spin.pose.y) == pytest.approx((8.4, 5.2), abs=0.1)


def test_a_goals_failure_is_not_that_of_its_recovery(ask):
    answer = ask('Did any spin fail?')
    assert (answer.verdict, answer.summary) == ('none', 'No. It ran 3 times, and never failed.')


def test_a_failed_goal_is_told_with_where_the_robot_was_and_where_it_was_going(ask):
    summary = ask('Where did the navigation fail?').summary
    assert summary.startswith('In loading bay, at (11.8, 1.7)') and 'to tool cage' in summary


def test_the_errors_that_a_goal_took_in_are_still_found(ask):
    answer = ask('What was the last error?')
    assert answer.verdict == 'found' and 'controller error: failed to make' in answer.summary


def test_a_word_that_no_step_shows_lowers_the_verdict(ask):
    assert ask('Did you spin the turntable?').verdict == 'uncertain'


def test_a_place_that_was_never_reached_was_tried(ask):
    answer = ask("Why couldn't you get to the tool cage?")
    assert answer.verdict == 'found' and 'no valid path' in answer.summary


@pytest.mark.parametrize(
    ('question', 'opening'),
    [
        ('Where did it go after leaving the charger the second time?', 'aisle 2'),
        ('Where did it go after leaving the charger the first time?', 'loading bay'),
        ('Which place were you in before this one?', 'aisle 2'),
        ('How far is the charger from the loading bay?', '10.0 m'),
    ],
)
def test_places_are_told_in_their_order_and_apart(ask, question, opening):
    answer = ask(question)
    assert answer.verdict == 'found' and answer.summary.startswith(opening)


def test_an_occasion_that_was_not_looked_for_lowers_the_verdict(ask):
    assert ask('When did you get stuck the second time?').verdict == 'uncertain'


def test_recoveries_are_counted_as_nav2_counts_them(ask):
    answer = ask('How many recoveries on the tool cage job?')
    assert (answer.verdict, answer.count) == ('found', TRUTH['goals'][1]['recoveries'])


def test_the_way_to_a_place_is_the_time_of_a_trip_there(ask):
    assert 'was canceled' in ask('Why did you stop on the way to the loading bay?').summary
    stuck = ask('When did you get stuck on the way to the charger?')
    assert stuck.verdict == 'found'
    assert HELD['held_from'] < stuck.hits[0].episode.stamp < HELD['held_until']


def test_the_last_trip_and_this_stay_are_not_the_whole_shift(ask):
    assert 6.6 < float(ask('How far did you drive on the last trip?').summary.split()[0]) < 8
    so_far = ask('How long have you been at the loading bay?')
    assert float(so_far.summary.split()[1]) < 10


def test_a_trip_that_did_not_finish_may_have_been_replaced(ask):
    answer = ask('Why did the first trip to the charger not finish?')
    assert 'canceled for a newer goal' in answer.summary
