"""The page says what happened when and where, and speaks only for what it holds."""

import pytest
from pages import NO_MODELS, count, mark_of, settled, titles, told, write_bumper_bag
from robot import START
from tracked import add_object

from memory_node import Config, Pose
from memory_node.bags.ingest import ingest
from memory_node.cli.arguments import parse_time
from memory_node.episode import CONSEQUENCE
from memory_node.memory import engine_of

COLOUR_AT = """({ x, y }) => {
  const pixel = byId('map').getContext('2d').getImageData(x, y, 1, 1).data;
  const hex = `#${(pixel[0] << 16 | pixel[1] << 8 | pixel[2]).toString(16).padStart(6, '0')}`;
  return [...COLOURS].find(([, colour]) => colour === hex)?.[0];
}"""
COUNTS = """() => {
  const texts = [];
  byId('map').getContext('2d').fillText = (text) => texts.push(text);
  mapView.draw();
  return texts.filter(Number.isInteger);
}"""


def part(page, heading):
    """Return the text of each row under a heading of the detail."""
    told(page)
    return page.locator(f'#detail .part:has(h3:text-is("{heading}")) .row').all_text_contents()


def goal(memory, text, start, end, outcome, x, **fields):
    timed = {'stamp': START + start, 'last_seen': START + end}
    memory.remember(text, kind='action', outcome=outcome, pose=Pose(x, 0), **timed, **fields)


def test_a_goal_is_a_span_and_is_before_only_once_it_has_ended(memory, either):
    goal(memory, 'To the bay', 0, 5, 'canceled', 1)
    goal(memory, 'To the charger', 8, 46, 'succeeded', 9)
    memory.remember('Stuck', importance=0.9, stamp=START + 14, pose=Pose(5, 0))
    page = either()
    page.click('#incidents .row')
    ((before,), (running,)) = part(page, 'Before'), part(page, 'Under way at the time')
    assert 'To the bay' in before and 'ended 9 s before' in before
    assert 'began 6 s before, ended 32 s later' in running
    assert '15:06:48 to 15:07:26 · ended at (9.0, 0.0)' in running
    lengths = page.evaluate('timelineView.marks.map((mark) => mark.length)')
    assert lengths[1] / lengths[0] == pytest.approx(38 / 5)
    page.click('#detail .part .row:has-text("To the charger")')
    assert '6 s into it' in part(page, 'What happened during it')[0]


def test_colour_follows_the_outcome_and_stacked_dots_are_counted(memory, either):
    for x, outcome in enumerate(('succeeded', 'failed', 'canceled')):
        goal(memory, outcome, x, x + 1, outcome, 5 * x, target=Pose(5, 9), labels=[CONSEQUENCE])
    stuck = {'text': 'Stuck', 'importance': 0.9, 'pose': Pose(5, 5)}
    memory.remember_many(stuck | {'stamp': START + 9 + n} for n in range(19))
    memory.remember(**stuck | {'text': 'Stuck again', 'stamp': START + 30})
    page = either()
    tones = [
        page.evaluate(COLOUR_AT, mark_of(page, o)) for o in ('succeeded', 'failed', 'canceled')
    ]
    assert tones == ['succeeded', 'failed or incident', 'canceled']
    assert page.evaluate(COUNTS) == [20]
    page.click('#map', position=mark_of(page, 'Stuck again'))
    assert '19 more at this spot' in told(page)


def test_an_object_is_not_hidden_by_its_sightings_or_counted_with_them(memory, either):
    for x in (0, 9, 9.05):
        add_object(memory, 'mug', x, 0, stamp=START)
    seen = {'kind': 'observation', 'pose': Pose(0, 0), 'last_seen': START + 54}
    memory.remember_many(seen | {'text': f'Saw mug {n}', 'stamp': START + n} for n in range(3))
    memory.flush()
    page = either()
    spot = mark_of(page, 'Saw mug 0')
    assert page.evaluate(COUNTS) == [2] and page.evaluate(COLOUR_AT, spot) == 'object'
    page.click('#map', position=spot)
    assert told(page, '#detail .headline') == 'mug' and '3 more at this spot' in told(page)
    assert 'seen 2025-06-15 15:06:40 to 15:07:34' in told(page, '#episodes')


def test_the_robot_is_marked_where_its_track_ends(memory, either):
    for step in range(20):
        engine_of(memory).writer.add_pose(
            START + step, Pose(step, 0, map_id='ab'[step // 10]), None
        )
    memory.remember('Upstairs', pose=Pose(1, 0, map_id='a'), stamp=START)
    memory.close()
    page = either()

    def ends():
        return [end['point'][1] for end in settled(page).evaluate('mapView.layers().ends')]

    assert ends() == []
    page.select_option('#frame', label='map (b)')
    assert ends() == [19] and 'robot at 2025-06-15 15:06:59' in page.inner_text('#legend')
    page.fill('#until', '2025-06-15 15:06:55')
    assert ends() == [15]


def test_it_names_the_topics_that_were_not_read_and_spans_the_track(store, tmp_path, either):
    write_bumper_bag(tmp_path / 'bag')
    ingest(tmp_path / 'bag', store, Config(**NO_MODELS), topics=('auto', '/note'))
    page = either()
    assert '2 episodes · over 63 s' in told(page, '#about')
    assert page.inner_text('#unread') == 'Topics that were not read: /bump'
    assert 'may have been missed, since /bump was not read' in told(page, '#incidents')


def test_a_real_robot_s_unread_bumper_is_named(store, shared_data, show):
    ingest(shared_data / 'bags' / 'neato_fsm', store, Config(**NO_MODELS))
    page = show()
    assert '/bump was not read' in told(page, '#incidents')
    assert page.evaluate('span[1] - span[0]') == pytest.approx(63, abs=1.5)


def test_an_empty_store_says_what_to_do_and_nothing_of_failures(memory, either):
    page = either()
    assert 'says nothing of failures' in told(page, '#incidents')
    assert 'memctl ingest' in told(page, '#episodes')
    page.fill('#words', 'pallet')
    page.click('#gallery')
    page.click('#map')
    assert count(page) == '0'


def test_a_span_with_no_incident_tells_of_those_outside_it(memory, show, serve, visit):
    memory.remember('Crash', outcome='failed', stamp=START)
    memory.remember('Calm', stamp=START + 100)
    said = told(show('--since', str(START + 50)), '#incidents')
    assert 'among the 1 episode here' in said and '1 incident at other times' in said
    assert 'the store has 2' in told(show('--since', str(START + 500)), '#episodes')
    page = visit(f'{serve()}#since={START + 50}')
    assert count(page, 'incidents') == '0 of 1'
    assert 'passes the filters: from 2025-06-15 15:07:30' in told(page, '#incidents')


def test_a_mistyped_namespace_is_named(memory, show, serve, visit, capsys):
    memory.remember('Crash', outcome='failed', ns='site')
    page = show('--namespace', 'sight')
    assert "the store has 'site'" in ' '.join(capsys.readouterr().out.split())
    assert 'Nothing is in the namespace “sight”' in told(page, '#incidents')
    for one in (page, visit(f'{serve()}#ns=sight')):
        assert 'nothing in the namespace “sight”. Check the spelling' in told(one, '#notice')


def test_rows_give_the_value_the_thing_s_position_and_the_gap(memory, either):
    for at, state in enumerate(('shut', 'open')):
        memory.remember('Checked', subject='gate', state=state, stamp=START + at)
    memory.remember('A pallet', pose=Pose(1, 1), target=Pose(7, 3), stamp=START + 5401)
    page = either()
    page.click('#states summary')
    page.wait_for_selector('#states details .row')
    assert page.locator('#states details .badge').all_text_contents() == ['open', 'shut']
    row = page.locator('#episodes .row').first
    assert 'at (7.0, 3.0)' in row.text_content() and '(1.0, 1.0)' not in row.text_content()
    row.click()
    assert '90 min before' in part(page, 'Before')[-1] and 'Robot at(1.0, 1.0)' in told(page)
    assert page.evaluate('spotOn(mapView.chosen, mapView.key)') == [7, 3]


def test_times_are_read_as_memctl_reads_them_or_refused_in_sight(open_memory, clock, either):
    memory = open_memory(clock=clock, use_sim_time=True)
    for text, at in (('Old', -3600), ('Early', 0), ('Late', 30)):
        memory.remember(text, stamp=START + at)
    page = either()
    for typed in ('15m', '1.5h ago', '2025-06-15T17:06:50+02:00', '2025-06-15T15:00Z', f'{START}'):
        page.fill('#since', typed)
        assert page.evaluate('filter.since') == parse_time(typed, START + 30), typed
    page.fill('#since', '15:07')
    page.press('#since', 'Enter')
    assert titles(page) == ['Late'] and page.input_value('#since') == '2025-06-15 15:07:00'
    for typed, why in (('2025-06-31', '30 days'), ('31 June', 'not a time'), ('25:00', 'of day')):
        page.fill('#since', typed)
        assert why in page.inner_text('#time-problem') and count(page) == '3'
    page.fill('#since', '15:07')
    page.fill('#until', '15:00')
    assert told(page, '#time-problem') == 'From is later than To.'
    page.click('#reset')
    assert page.is_hidden('#time-problem') and count(page) == '3'


def test_a_search_finds_other_forms_of_a_word_or_says_what_it_sought(memory, either):
    memory.remember_many({'text': text} for text in ('A pallet fell', 'Battery low', 'Two shelves'))
    page = either()
    for typed, found in (
        ('pallets', 'A pallet fell'),
        ('the falling pallet?', 'A pallet fell'),
        ('batteries', 'Battery low'),
        ('shelf', 'Two shelves'),
    ):
        page.fill('#words', typed)
        assert titles(page) == [found], typed
    page.fill('#words', 'giraffes')
    assert 'None of the 3 passes the filters: the words “giraffes”' in told(page, '#episodes')
