"""The live page on an archive."""

import numpy as np
import pytest
from archive.archives import column, push
from pages import (
    HOSTILE,
    NO_MODELS,
    call,
    count,
    learn_a_procedure,
    served,
    titles,
    told,
    write_bumper_bag,
)
from report.conftest import browser, chromium, serve, visit  # noqa: F401
from robot import START, scenery
from tracked import add_object

from memory_node import Config, Pose
from memory_node.bags.ingest import ingest
from memory_node.cli.access import Archive
from memory_node.derived.occupancy import OccupancyMap, OccupancyMaps
from memory_node.memory import engine_of


@pytest.fixture
def fleet(open_memory, tmp_path, dsn):
    """Two robots that saw one mug, each with a battery and an opinion of the gate."""
    robots = {}
    for at, (robot, outcome, charge, gate) in enumerate(
        (('ann', 'succeeded', 'full', 'open'), ('bob', 'failed', 'low', 'shut'))
    ):
        memory = robots[robot] = open_memory(path=tmp_path / robot)
        stamp = START + 10 * at
        memory.remember(HOSTILE[at], subject='dock', outcome=outcome, image=scenery(0), stamp=stamp)
        memory.remember(subject='battery', state=charge, stamp=stamp + 1)
        memory.remember(subject='gate', state=gate, stamp=stamp + 2)
        add_object(memory, 'mug', 1 + at / 10, 2, stamp=stamp)
        memory.flush()
        push(dsn, memory, robot)
    return robots


def test_robots_are_compared_chosen_asked_and_followed(fleet, dsn, visit):  # noqa: F811
    def states():
        return page.locator('#states .card > .row .badge').all_text_contents()

    with served(Archive(dsn)) as url:
        page = visit(url)
        assert [row.split() for row in page.locator('#robots tbody tr').all_inner_texts()] == [
            ['bob', '3', '1', '0%', '0', '1', '0'],
            ['ann', '3', '0', '100%', '1', '0', '0'],
        ]
        assert titles(page, 'objects') == ['mug'] and states() == ['shut', 'full', 'low']
        page.click('#incidents .row')
        assert 'Robotbob' in told(page) and told(page, '#detail .headline') == HOSTILE[1]
        page.eval_on_selector('#detail .large', '(image) => image.decode()')
        page.select_option('#robot', 'ann')
        assert count(page) == '3 of 6' and states() == ['full', 'shut']
        page.fill('#question', 'Is the battery full?')
        page.press('#question', 'Enter')
        assert 'battery is full' in page.text_content('#answer .summary').lower()
        fleet['ann'].remember('A ladder', pose=Pose(0, 0))
        push(dsn, fleet['ann'], 'ann')
        page.wait_for_selector('#episodes .row:has-text("A ladder")')
        page.close()
        assert call(f'{url}api/window?robot=nobody')[1]['passing']['episodes'] == 0


def test_a_robot_has_its_own_track_map_span_and_unread_topics(
    fleet,
    dsn,
    open_memory,
    store,
    tmp_path,
    visit,  # noqa: F811
):
    write_bumper_bag(tmp_path / 'bag')
    ingest(tmp_path / 'bag', store, Config(**NO_MODELS), topics=('auto', '/note'))
    with open_memory(use_sim_time=True) as cat:
        in_odometry = cat.recall('shelf').hits[0].episode.pose
        with engine_of(cat).reader.snapshot() as snapshot:
            grid = OccupancyMap.of(np.zeros((4, 8), np.int8), 1.0, Pose(0, 0))
            snapshot.view(OccupancyMaps).update(in_odometry, grid)
    push(dsn, open_memory(use_sim_time=True), 'cat')
    fleet['ann'].remember(subject='lift', state='up', stamp=START + 90_000, pose=Pose(0, 0))
    push(dsn, fleet['ann'], 'ann')
    with served(Archive(dsn)) as url:
        page = visit(url)
        assert '/bump of cat' in told(page, '#unread')
        page.select_option('#robot', 'cat')
        assert 'since /bump was not read' in told(page, '#incidents')
        layers = page.evaluate('mapView.layers()')
        assert (len(layers['placed']), len(layers['tracks'])) == (2, 1)
        assert [end['robot'] for end in layers['ends']] == ['cat']
        assert page.evaluate('mapView.map.grid.size') == [8, 4]
        assert page.evaluate('span[1] - span[0]') == pytest.approx(63, abs=1)
        page.select_option('#robot', 'ann')
        assert 'not read' not in told(page, '#incidents') and page.is_hidden('#unread')
        assert not page.evaluate('mapView.layers().tracks')
        page.close()


def test_an_episode_is_forgotten_unless_that_is_switched_off(fleet, dsn, visit):  # noqa: F811
    (id,) = column(dsn, 'id', "outcome = 'failed'")
    for options, status in (({'read_only': True}, 403), ({'allow_forget': False}, 503)):
        with served(Archive(dsn), **options) as url:
            assert call(f'{url}api/forget', {'id': id})[0] == status
    with served(Archive(dsn)) as url:
        watcher, page = visit(url), visit(f'{url}#id={id}')
        page.click('.forgetting summary')
        assert 'at their next pull' in told(page, '.forgetting')
        page.click('.forgetting .danger')
        for one in (page, watcher):
            one.wait_for_selector('#incidents .empty', timeout=20_000)
            one.close()
    assert id not in column(dsn, 'id')


def test_places_and_approvals_are_said_to_stay_with_robots(dsn, open_memory, clock, visit):  # noqa: F811
    learn_a_procedure(memory := open_memory(clock=clock), clock)
    memory.remember('Here', pose=Pose(0, 0))
    push(dsn, memory)
    with served(Archive(dsn)) as url:
        page = visit(url)
        assert count(page, 'procedures') == '1' and not page.locator('.approval').count()
        assert "that robot's own page" in page.inner_text('#procedures')
        assert 'named on a robot' in page.inner_text('#places')
        page.click('#draw')
        assert 'named on a robot' in page.inner_text('#done') and page.is_hidden('#drawing')
        page.close()
        for path, body in (
            ('approve', {'id': memory.procedures()[0].id, 'level': 'approved'}),
            ('place', {'name': 'bay', 'frame': 'map', 'corners': [[0, 0], [1, 0], [0, 1]]}),
        ):
            status, reply, _ = call(f'{url}api/{path}', body)
            assert status == 503 and 'on a robot' in reply['error']
