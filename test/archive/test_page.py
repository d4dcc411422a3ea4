"""The live page on an archive."""

import pytest
from archive.archives import push
from pages import HOSTILE, NO_MODELS, call, count, served, titles, told, write_bumper_bag
from report.conftest import browser, chromium, serve, visit  # noqa: F401
from robot import START, scenery
from tracked import add_object

from memory_node import Config, Pose
from memory_node.bags.ingest import ingest
from memory_node.cli.access import Archive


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
            ['bob', '3', '1', '0', '1', '0', '0%'],
            ['ann', '3', '0', '1', '0', '0', '100%'],
        ]
        assert titles(page, 'objects') == ['mug'] and states() == ['shut', 'full', 'low']
        page.click('#incidents .row')
        assert 'Robotbob' in told(page) and told(page, '#detail .headline') == HOSTILE[1]
        page.eval_on_selector('#detail .large', '(image) => image.decode()')
        assert not page.locator('.forgetting').count() and page.is_hidden('#draw')
        page.select_option('#robot', 'ann')
        assert count(page) == '3 of 6' and states() == ['shut', 'full']
        page.fill('#question', 'Is the battery full?')
        page.press('#question', 'Enter')
        assert 'battery is full' in page.text_content('#answer .summary').lower()
        fleet['ann'].remember('A ladder', pose=Pose(0, 0))
        push(dsn, fleet['ann'], 'ann')
        page.wait_for_selector('#episodes .row:has-text("A ladder")')
        page.close()
        assert call(f'{url}api/forget', {'id': 'any'})[0] == 403
        assert call(f'{url}api/window?robot=nobody')[1]['passing']['episodes'] == 0


def test_a_robot_s_track_and_unread_topics_reach_the_page(fleet, dsn, open_memory, store, tmp_path):
    write_bumper_bag(tmp_path / 'bag')
    ingest(tmp_path / 'bag', store, Config(**NO_MODELS))
    push(dsn, open_memory(use_sim_time=True), 'cat')
    with served(Archive(dsn)) as url:
        ours, theirs = (call(f'{url}api/window?robot={robot}')[1] for robot in ('cat', 'ann'))
    assert ours['unread'][0][0] == '/bump' and not theirs['unread']
    tracks = [sum(len(one['tracks']) for one in window['maps']) for window in (ours, theirs)]
    assert tracks == [1, 0]
