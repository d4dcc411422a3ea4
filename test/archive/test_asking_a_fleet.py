"""Questions to an archive of several robots."""

import asyncio
import json
import re
import time
from contextlib import closing
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pytest

from benchmarks import archived
from memory_node import Config, InvalidInputError, Memory, NotFoundError, Pose, StoreError
from memory_node.archive import database, nearest, schema, searching
from memory_node.archive.storing import Item, Parcel, store
from memory_node.cli.access import Archive, StoreSession
from memory_node.cli.main import main
from memory_node.cli.mcp_replies import ReplyBudget
from memory_node.episode import OBJECT_MAP
from memory_node.memory import engine_of
from memory_node.query import EVERYTHING
from memory_node.questions import polls
from memory_node.storage.record import to_disk

NOW = time.time()
NO_MODELS = Config(text_model='none', image_model='none')


@pytest.fixture
def fleet(open_memory, tmp_path, dsn):
    """Pushes each robot's episodes, each with its age in seconds, and opens the archive."""
    opened = []

    def make(settings=lambda robot: {}, **episodes):
        for robot, listed in episodes.items():
            memory = open_memory(path=tmp_path / robot, clock=lambda: NOW, **settings(robot))
            memory.remember_many({'stamp': NOW - age, **fields} for age, fields in listed)
            archived.push(memory, dsn, robot)
        opened.append(Memory.open_archive(dsn, NO_MODELS, clock=lambda: NOW))
        return opened[-1]

    yield make
    for archive in opened:
        archive.close()


@pytest.fixture
def two(fleet):
    def docking(outcome, took):
        return {'subject': 'dock', 'outcome': outcome, 'last_seen': NOW - took}

    return fleet(
        amr_01=[
            (900, {'text': 'a red pallet', 'pose': Pose(1, 1)}),
            (800, {'subject': 'battery', 'state': 'low'}),
            (700, {'subject': 'north corridor', 'state': 'blocked'}),
            (650, docking('failed', 600)),
        ],
        spot=[
            (500, {'text': 'a red pallet', 'pose': Pose(9, 9)}),
            (400, {'subject': 'battery', 'state': 'full'}),
            (300, {'subject': 'north corridor', 'state': 'clear'}),
            (660, docking('succeeded', 200)),
        ],
    )


def test_each_hit_names_its_robot_and_a_question_may_be_of_one(two):
    assert [hit.robot for hit in two.recall('pallet', order='latest').hits] == ['spot', 'amr_01']
    assert two.recall('pallet', robots='amr_01').count == 1
    assert two.recall(robots=['spot']).count == 4
    assert (two.outcomes('dock').failed, two.outcomes('dock', robots='spot').failed) == (1, 0)
    assert two.stats()['robots'] == {'amr_01': 4, 'spot': 4}
    with pytest.raises(NotFoundError, match='amr_01'):
        two.recall('pallet', robots='amr_02')


def test_a_robots_own_state_is_not_mixed_with_anothers_but_the_sites_is_one(two):
    assert not two.state('battery').known
    assert 'amr_01: low' in two.state('battery').summary
    assert (two.state('battery', robots='amr_01').value) == 'low'
    assert not any(hit.superseded for hit in two.recall(subject='battery').hits)
    corridor = two.state('north corridor')
    assert (corridor.value, corridor.previous) == ('clear', 'blocked')
    assert [hit.superseded for hit in two.recall(subject='north corridor').hits] == [False, True]


def test_one_robots_success_neither_fixes_nor_contains_anothers_failure(two):
    assert two.lesson('dock').fix is None
    story = two.story()
    assert (story.goals.failed, story.goals.succeeded, story.distance) == (1, 1, None)


@pytest.mark.parametrize(
    ('question', 'verdict', 'robot'),
    [
        ('Where did you last see a pallet?', 'found', 'spot'),
        ('Where did you last spot a pallet?', 'found', 'spot'),
        ('Has any robot seen a pallet?', 'found', 'spot'),
        ('Which robot saw a pallet?', 'found', 'spot'),
        ('Which robot failed to dock?', 'found', 'amr_01'),
        ('Where did amr_01 last see a pallet?', 'found', 'amr_01'),
        ('Did AMR 1 see a pallet?', 'found', 'amr_01'),
        ('amr_01, where did you see a pallet?', 'found', 'amr_01'),
        ("Is amr_01's battery low?", 'found', 'amr_01'),
        ('Is the battery of spot full?', 'found', 'spot'),
        ('Did spot fail to dock?', 'none', None),
        ('Is the north corridor blocked?', 'found', 'spot'),
        ('Where did the robot last see a pallet?', 'uncertain', None),
        ('Did the robot fail to dock?', 'uncertain', None),
        ('Is the battery low?', 'uncertain', None),
        ('When was the battery last low?', 'uncertain', None),
        ('Where are you?', 'uncertain', None),
        ('How far did you drive?', 'uncertain', None),
        ('How fast did you go?', 'uncertain', None),
        ('Did spot dock before amr_01 saw a pallet?', 'uncertain', None),
    ],
)
def test_a_question_names_its_robot_or_is_unsure_if_that_matters(two, question, verdict, robot):
    answer = two.ask(question)
    assert answer.verdict == verdict, answer
    assert robot is None or answer.hits[0].robot == robot


def test_questions_about_the_robots_are_put_to_each(fleet):
    def history(failures, battery, *notes):
        ended = ['succeeded', *['failed'] * failures]
        docked = [(900 - n, {'subject': 'dock', 'outcome': how}) for n, how in enumerate(ended)]
        state = (50, {'subject': 'battery', 'state': battery})
        return [*docked, state, *((100, {'text': one}) for one in notes)]

    archive = fleet(
        amr_01=history(1, 'low', 'a ladder'), amr_02=history(3, 'full'), amr_03=history(0, 'full')
    )
    expected = {
        'Which robot failed most?': ('found', 'The most: amr_02. By robot: amr_02 3, amr_01 1,'),
        'Which robot has the fewest failures?': ('found', 'The fewest: amr_03.'),
        'How many times did each robot fail to dock?': ('found', 'By robot: amr_02 3, amr_01 1,'),
        'How many robots failed to dock?': ('found', '2 of 3 robots: amr_02, amr_01.'),
        'Which robot never failed to dock?': ('found', '1 of 3 robots: amr_03.'),
        "Which robots didn't see the ladder?": ('found', '2 of 3 robots: amr_02, amr_03.'),
        'List the robots that never saw a ladder': ('found', '2 of 3 robots: amr_02, amr_03.'),
        'Can you tell me how many AMRs failed to dock?': ('found', '2 of 3 robots'),
        'Which robots had trouble docking?': ('found', '2 of 3 robots: amr_02, amr_01.'),
        'Which robot failed twice?': ('uncertain', 'Memory compares'),
        'Who saw the ladder?': ('found', '1 of 3 robots: amr_01.'),
        'Did all the robots see the ladder?': ('found', 'No: not amr_02, amr_03.'),
        'Did amr 1 and amr 2 see the ladder?': ('found', 'No: not amr_02.'),
        'Did amr 1 and amr 2 fail to dock?': ('found', 'Yes: 2 of 2 robots'),
        'Did amr 1 or amr 2 see the ladder?': ('found', 'Yes:'),
        'Did any robot other than amr 1 see the ladder?': ('none', 'No.'),
        'Did amr two see the ladder?': ('none', 'No.'),
        'Did robot 1 see the ladder?': ('found', 'Yes:'),
        'Which robots have a low battery?': ('found', '1 of 3 robots: amr_01.'),
        'How many times did amr 9 get stuck?': ('uncertain', '"amr 9" is not one of the robots'),
        'Did another robot see the ladder?': ('uncertain', '"another robot" was not understood'),
        'Did only amr 1 see the ladder?': ('uncertain', 'Memory compares'),
        'Which robot has the best success rate?': ('uncertain', 'Memory compares'),
        'Where was the robot 2 minutes ago?': ('uncertain', 'There are 3 robots'),
    }
    answers = {question: archive.ask(question) for question in expected}
    told = {q: (a.verdict, a.summary[: len(expected[q][1])]) for q, a in answers.items()}
    assert told == expected


def test_too_many_robots_to_ask_each_leave_it_open(two, monkeypatch):
    monkeypatch.setattr(polls, 'MAX_POLLED', 1)
    assert two.ask('Which robot failed most?').verdict == 'uncertain'


def test_all_that_happened_at_a_place_in_a_season_is_told(fleet):
    spring = NOW - datetime(date.today().year - 1, 4, 15).timestamp()
    there = {'pose': Pose(9, 9)}
    archive = fleet(
        r1=[
            (spring, {'kind': 'place', 'subject': 'dock 2', 'target': Pose(9, 9)}),
            (spring, {'subject': 'dock', 'outcome': 'failed', **there}),
        ],
        r2=[(spring, {'text': 'an oil spill', **there}), (60, {'text': 'a cone', **there})],
    )
    answer = archive.ask(f'What happened at dock 2 in the spring of {date.today().year - 1}?')
    assert answer.verdict == 'found' and 'cone' not in answer.summary
    assert {hit.robot for hit in answer.hits} == {'r1', 'r2'}


def test_one_thing_that_two_robots_saw_on_one_map_is_one_object(fleet):
    def mug(x):
        return 60, {'text': 'a mug', 'subject': 'mug', 'target': Pose(x, 3), 'pose': Pose(x, 1)}

    archive = fleet(
        lambda robot: {'ns': robot, 'map_id': 'annex' if robot == 'r3' else 'hall'},
        r3=[(999, mug(3)[1])],
        r1=[mug(3), mug(20)],
        r2=[mug(3.1)],
    )
    assert archive.locate('mug').count == 3
    assert archive.locate('mug', near=Pose(3, 3)).count == 1  # On the map that was last used
    assert archive.locate('mug', robots='r2').hits[0].robot == 'r2'


def test_a_count_that_stops_early_says_so(fleet, monkeypatch):
    archive = fleet(r1=[(age, {'text': 'a cone'}) for age in range(30)])
    monkeypatch.setattr(searching, 'MAX_COUNTED', 20)
    answer = archive.recall('cone', order='latest')
    assert (answer.verdict, answer.count, answer.complete) == ('found', 20, False)
    assert 'more than 20' in answer.summary
    assert answer.hits[0].episode.stamp == NOW
    assert archive.ask('How many times did you see a cone?').verdict == 'uncertain'


def test_nothing_is_sure_of_a_time_whose_episodes_were_evicted_unsent(two, dsn):
    assert two.recall('giraffe').verdict == 'none'
    with database.connect(dsn) as connection:
        connection.execute(
            "UPDATE memory.stores SET lost_until = %s WHERE robot = 'spot'", [NOW - 99]
        )
    assert two.recall('giraffe').verdict == 'uncertain'
    assert two.recall('giraffe', since=NOW - 50).verdict == 'none'
    assert two.recall('giraffe', robots='amr_01').verdict == 'none'


def test_indexed_vectors_are_found_as_a_scan_finds_them(fleet, dsn, monkeypatch):
    random = np.random.default_rng(0)
    vectors = random.normal(size=(40, 24)).repeat(50, 0) + 0.2 * random.normal(size=(2000, 24))
    kinds = ('note', 'event')
    archive = fleet(r1=[(n, {'embedding': v, 'kind': kinds[n % 2]}) for n, v in enumerate(vectors)])

    def answers():
        near = [archive.nearest(vectors[n], 5, kinds='event') for n in (1, 700, 1500)]
        return near, archive.recall(embedding=vectors[7], order='earliest').count

    exact = answers()
    monkeypatch.setattr(schema, 'INDEXED_FROM', 1000)
    monkeypatch.setattr(nearest, '_MIN_COMPARED', 0)
    with database.connect(dsn) as connection:
        assert (schema.tend(connection), schema.tend(connection)) == (['custom'], [])
        connection.execute('ANALYZE')
    assert answers() == exact
    assert exact[1] == 50


def test_it_goes_on_after_the_server_has_dropped_it(two, dsn):
    assert len(two) == 8
    with database.connect(dsn) as connection:
        others = 'datname = current_database() AND pid <> pg_backend_pid()'
        connection.execute(
            f'SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {others}'
        )
    assert len(two) == 8


def test_it_refuses_changes_and_a_store_refuses_robots(two, memory):
    with pytest.raises(StoreError, match='read-only'):
        two.remember('a note')
    with pytest.raises(InvalidInputError, match='archive'):
        memory.recall('pallet', robots='spot')


def test_memctl_gives_the_same_json_and_one_line_for_an_empty_database(
    dsn, fleet, tmp_path, capsys
):
    def run(*words):
        status = main([*words, '--json', '--set', 'text_model=none', '--set', 'image_model=none'])
        out, err = capsys.readouterr()
        return err if status else json.loads(out)

    assert run('recall', 'cone', '--archive', dsn).count('\n') == 1
    assert 'malformed' in run('recall', 'cone', '--archive', '')
    fleet(r1=[(60, {'text': 'a cone'})])
    ours = run('ask', 'Did you see a cone?', '--store', str(tmp_path / 'r1'))
    theirs = run('ask', 'Did you see a cone?', '--archive', dsn, '--robot', 'r1')
    assert (theirs.keys(), theirs['verdict']) == (ours.keys(), 'found')
    assert theirs['hits'][0]['episode'] == ours['hits'][0]['episode']
    assert (ours['hits'][0]['robot'], theirs['hits'][0]['robot']) == ('', 'r1')


def test_the_documented_sql_runs(two, dsn):
    page = (Path(__file__).parents[2] / 'docs/archive-sql.md').read_text()
    blocks = re.findall(r'```sql\n(.*?)```', page, re.S)
    with database.connect(dsn) as connection:
        failures, rates = (connection.execute(block).fetchall() for block in blocks)
    assert [row[1:] for row in failures] == [('amr_01', 1)]
    assert rates == [('', 0.5)]


def test_a_planner_asks_by_robot_through_mcp(two, dsn):
    tools = pytest.importorskip('memory_node.cli.mcp_tools', reason='the extra "mcp" is absent')

    def call(tool, **arguments):
        return json.loads(asyncio.run(server.call_tool(tool, arguments)).content[0].text)

    with closing(StoreSession(Archive(dsn), NO_MODELS, None, ())) as session:
        server = tools.server(session, ReplyBudget(2000, 0), read_only=True)
        assert call('recall', text='pallet', robots=['amr_01'])['episodes'][0]['robot'] == 'amr_01'
        assert call('state', subject='battery', robots=['spot'])['value'] == 'full'
        assert call('state', subject='battery')['verdict'] == 'uncertain'
        assert call('situation')['verdict'] == 'uncertain'


def test_a_thing_is_gone_if_the_robot_that_looked_last_says_so(dsn, fleet):
    def mug(origin, age, state, seen_count, **more):
        fields = {'kind': 'object', 'source': OBJECT_MAP, 'subject': 'mug', 'labels': ['mug']}
        fields |= {'target': Pose(3, 3), 'extent': 0.1, 'state': state, 'seen_count': seen_count}
        record = to_disk(fields) | {'id': f'{origin << 50:016x}-1', 'stamp': NOW - age, **more}
        return [Item(record)], {origin << 50: {}}

    archive = fleet(r1=[(1, {'text': 'a cone'})])
    with database.connect(dsn) as connection:
        store(connection, Parcel('r1', 'a', *mug(1, 500, 'present', 90)))
        missed = {'missed_at': NOW - 300}
        store(connection, Parcel('r2', 'a', *mug(2, 900, 'gone', 5, tracking=missed)))
        assert (archive.locate('mug').verdict, archive.locate('mug').count) == ('none', 0)
        store(connection, Parcel('r1', 'a', *mug(1, 100, 'present', 91)))
        assert (archive.locate('mug').verdict, archive.locate('mug').count) == ('found', 1)


def test_a_state_of_the_site_changes_whichever_robot_reports_it(fleet):
    def door(age, state):
        return age, {'subject': 'north door', 'state': state}

    def battery(age, state):
        return age, {'subject': 'battery', 'state': state}

    archive = fleet(
        amr_01=[door(900, 'open'), battery(800, 'low'), door(300, 'open'), battery(200, 'low')],
        amr_02=[door(700, 'shut'), battery(600, 'full'), door(100, 'open')],
    )
    changes = archive.story(since=NOW - 500).changes
    assert [(one.subject, one.state, NOW - one.stamp) for one in changes] == [
        ('north door', 'open', 300)
    ]


def test_what_outlasts_the_end_of_a_span_is_ordered_by_its_start(fleet):
    def lasting(text, began, ended):
        return began, {'text': text, 'last_seen': NOW - ended}

    spans = ('long', 90_000, 10), ('brief', 600, 400), ('ended', 700, 550), ('early', 900, 800)
    archive = fleet(amr_01=[*(lasting(*one) for one in spans), lasting('later', 300, 200)])
    by_then = EVERYTHING.where(until=NOW - 500)
    with engine_of(archive).reader.snapshot() as snapshot:
        newest, oldest = (
            [one.text for one in snapshot.read(snapshot.select(by_then, order, 3))]
            for order in ('newest', 'oldest')
        )
    assert (newest, oldest) == (['brief', 'long', 'ended'], ['early', 'ended', 'long'])


@pytest.mark.parametrize(
    ('since', 'until', 'counts'),
    [
        (None, 350, {'amr_01': 4, 'spot': 3}),
        (850, None, {'amr_01': 3, 'spot': 4}),
        (750, 250, {'amr_01': 2, 'spot': 4}),
        (450, 350, {'spot': 2}),
    ],
)
def test_a_count_is_the_same_for_a_long_span_and_a_short_one(two, since, until, counts):
    span = EVERYTHING.where(since=since and NOW - since, until=until and NOW - until)
    with engine_of(two).reader.snapshot() as snapshot:
        assert snapshot.count_by('robot', span) == counts
        assert snapshot.count(span) == len(snapshot.select(span)) == sum(counts.values())
