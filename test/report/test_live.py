"""What only the live page does, in headless Chromium."""

import math
from itertools import combinations

import numpy as np
import pytest
from pages import HOSTILE, count, learn_a_procedure, settled, titles, told
from robot import START, scenery
from tracked import add_object

from memory_node import Geo, NotFoundError, Pose
from memory_node.derived.occupancy import OccupancyMap, OccupancyMaps
from memory_node.memory import engine_of
from memory_node.report.contents import IN_A_WINDOW

SHADE_AT = """(point) => {
  const [x, y] = mapView.project(...point);
  return byId('map').getContext('2d').getImageData(x, y, 1, 1).data[0];
}"""


def ask(page, question):
    page.fill('#question', question)
    page.press('#question', 'Enter')
    return page.text_content('#answer .verdict')


def draw(page, name, corners):
    """Draw an outline, given in the map's metres, and save it."""
    page.click('#draw')
    for corner in corners:
        x, y = page.evaluate('(point) => mapView.project(...point)', corner)
        page.click('#map', position={'x': x, 'y': y})
    page.fill('#place-name', name)
    page.press('#place-name', 'Enter')


def test_an_answer_has_its_verdict_its_call_its_box_and_its_spot(memory, serve, visit):
    frame = memory.remember(image=scenery(0), stamp=START, pose=Pose(0, 0))
    seen = {'links': [('evidence', frame)], 'attributes': {'box': '0.25 0.5 0.75 1'}}
    add_object(memory, 'mug', 3, 2, stamp=START, last_seen=START + 9, **seen)
    memory.remember('Saw a mug', kind='event', target=Pose(3.2, 2), stamp=START + 9.2)
    memory.flush()
    page = visit(serve())
    for question, call in (
        ('Where is the mug?', "locate('mug'"),
        ('When did I see a mug?', 'recall'),
    ):
        said = ask(page, question)
        assert said.startswith('found') and f'Understood as {call}' in said
        page.eval_on_selector('#answer figure img', '(image) => image.decode()')
        image, box = (
            page.locator(f'#answer figure {one}').bounding_box() for one in ('img', '.box')
        )
        assert (box['x'] - image['x']) / image['width'] == pytest.approx(0.25, abs=0.01)
        pins = page.evaluate('mapView.overlays[0].pins()')
        assert pins == [{'rank': 1, 'spot': pytest.approx([3, 2], abs=0.3)}]
    assert 'Saw a mug' in visit(page.url).text_content('#answer .verdict')
    assert not ask(page, f'Have I seen a giraffe {HOSTILE[2]}?').startswith('found')
    assert not page.evaluate('mapView.overlays[0].pins()') and not page.locator('#answer b').count()


def test_on_a_phone_the_map_follows_an_answer_and_shows_every_pin(memory, serve, visit):
    memory.remember('A crash', outcome='failed', pose=Pose(0, 0), stamp=START)
    memory.remember_many({'text': f'Spill {n}', 'pose': Pose(0, 50)} for n in range(3))
    page = visit(serve(), width=390, height=800, touch=True)
    ask(page, 'Where did I see a spill?')
    tops = [page.locator(part).bounding_box()['y'] for part in ('#answer', '#map', '#incidents')]
    assert tops == sorted(tops)
    heads = [(head['x'], head['y']) for head in page.evaluate('mapView.overlays[0].taken()')]
    assert len(heads) == 3 and min(y for _, y in heads) >= 9
    assert min(math.dist(*pair) for pair in combinations(heads, 2)) >= 18


def test_the_robot_s_own_map_is_drawn_the_right_way_round(memory, serve, visit):
    cells = np.zeros((4, 8), np.int8)
    cells[0, 7] = 100
    with engine_of(memory).reader.snapshot() as snapshot:
        grid = OccupancyMap.of(cells, 1.0, Pose(10, 20, yaw=np.pi / 2))
        snapshot.view(OccupancyMaps).update(Pose(0, 0), grid)
    memory.close()
    page = visit(serve())
    page.wait_for_function(f'() => ({SHADE_AT})([9.4, 27.4]) === 120')
    assert page.evaluate(SHADE_AT, [6.6, 27.4]) == page.evaluate(SHADE_AT, [9.4, 20.4]) == 255


def test_new_episodes_arrive_and_the_focus_stays(memory, serve, visit):
    first = memory.remember('First', pose=Pose(0, 0))
    page = visit(serve())
    page.focus('#episodes .row')
    second = memory.remember('Second', outcome='failed', pose=Pose(4, 4))
    page.wait_for_selector('#incidents .row')
    assert titles(page) == ['Second', 'First'] and page.evaluate('mapView.marks.length') == 2
    assert page.evaluate('document.activeElement.dataset.id') == first
    page.click('#incidents .row')
    assert 'Second' in told(page)
    memory.forget(second)
    page.wait_for_selector('#detail :text("was evicted or forgotten")')
    assert titles(page) == ['First']


def test_a_large_store_is_shown_a_window_at_a_time(memory, serve, visit, monkeypatch):
    limits = IN_A_WINDOW._replace(episodes=10, each=2)
    monkeypatch.setattr('memory_node.report.contents.IN_A_WINDOW', limits)
    oldest = memory.remember('A ladder', stamp=START, pose=Pose(1, 1))
    memory.remember_many({'text': f'Box {n}', 'stamp': START + n} for n in range(1, 40))
    page = visit(url := serve())
    assert count(page) == 'newest 10 of 40' and '30 episodes up to' in told(page, '#notice')
    pressed = "byId('older').click(), document.querySelector('#episodes small').textContent"
    assert page.evaluate(pressed) == 'loading…'
    assert titles(page) == [f'Box {n}' for n in range(30, 20, -1)]
    page.fill('#words', 'ladders')
    assert titles(page) == ['A ladder']
    page = visit(f'{url}#id={oldest}')
    assert 'Box 1' in told(page) and page.evaluate('spotOn(mapView.chosen, mapView.key)') == [1, 1]


def test_among_many_states_what_blocks_or_is_sought_is_kept(memory, serve, visit, monkeypatch):
    limits = IN_A_WINDOW._replace(episodes=10, each=2, states=1)
    monkeypatch.setattr('memory_node.report.contents.IN_A_WINDOW', limits)
    memory.remember(subject='lift', state='up', stamp=START)
    memory.remember(subject='aisle', state='blocked', stamp=START)
    memory.remember_many({'subject': f'door {n}', 'state': 'open'} for n in range(20))
    page = visit(serve())
    assert titles(page, 'states') == ['aisle']
    page.fill('#words', 'lift')
    assert titles(page, 'states') == ['lift']


def test_a_place_is_drawn_named_and_asked_about(open_memory, clock, serve, visit):
    with open_memory(clock=clock, use_sim_time=True) as memory:
        memory.remember('A spill', pose=Pose(2, 2, map_id='hall'))
        memory.remember('A ladder', pose=Pose(9, 9, map_id='hall'))
    page, name = visit(serve()), 'Tom\'s "bay" <b>'
    draw(page, name, [(3, 3), (3, 6), (6, 3), (6, 6)])
    assert 'crosses' in page.text_content('#drawing .problem:visible')
    page.click('#cancel')
    for rows, corners in enumerate(
        ([(8, 8), (9.4, 8), (9, 9.4)], [(1.7, 1.7), (5, 1.7), (1.7, 5)])
    ):
        draw(page, name, corners)  # The second replaces the first, though no time has passed.
        page.wait_for_selector(f'#places .row >> nth={rows}')
    assert titles(page, 'places') == [name] * 2
    assert page.evaluate('mapView.layers().areas.map((area) => area.name)') == [name]
    with open_memory(read_only=True) as memory:
        inside = memory.recall(near=name, kinds='note').hits
        assert [hit.episode.text for hit in inside] == ['A spill'] and memory.stats()['simulated']


def test_a_place_is_drawn_on_the_earth(open_memory, serve, visit):
    with open_memory() as memory:
        memory.remember('A gate', geo=Geo(50, 8))
        memory.remember('A barn', geo=Geo(50.001, 8.001))
    page = visit(serve())
    draw(page, 'yard', [(-3, -3), (30, -3), (-3, 30)])
    page.wait_for_selector('#places .row')
    hits = open_memory(read_only=True).recall(near='yard', kinds='note').hits
    assert [hit.episode.text for hit in hits] == ['A gate']


def test_a_procedure_is_approved_within_bounds(open_memory, clock, serve, visit):
    with open_memory(clock=clock) as memory:
        learn_a_procedure(memory, clock)
    page = visit(serve())
    page.click('#procedures .approval summary')
    page.select_option('#procedures select', 'automatic')
    page.click('#procedures .primary')
    assert 'needs bounds' in page.text_content('#procedures .problem:visible')
    page.fill('#procedures textarea', 'max_speed = 0.2 m/s')
    page.click('#procedures .primary')
    page.wait_for_selector('#procedures .badge:text("automatic")')
    (procedure,) = open_memory(read_only=True).procedures()
    assert (procedure.level, procedure.bounds) == ('automatic', {'max_speed': '0.2 m/s'})


def test_an_episode_is_forgotten_after_a_second_click(open_memory, serve, visit):
    with open_memory() as memory:
        id = memory.remember('A private matter')
    page = visit(f'{serve()}#id={id}', height=300)
    page.click('.forgetting summary')
    page.wait_for_function(
        "() => document.querySelector('.danger').getBoundingClientRect().bottom < 301"
    )
    page.click('.forgetting .danger')
    page.wait_for_selector('#episodes .empty')
    assert page.is_hidden('#detail')
    with pytest.raises(NotFoundError):
        open_memory(read_only=True).get(id)


def test_forgetting_is_not_offered_where_it_is_switched_off(memory, serve, visit):
    id = memory.remember('A pallet')
    page = visit(f'{serve(allow_forget=False)}#id={id}')
    assert 'allow_forget is false' in told(page) and not page.locator('.danger').count()


def test_robots_with_a_namespace_each_are_compared(memory, either):
    for ns, outcomes in (('ann', 'sssf'), ('bob', 'sffc')):
        names = {'s': 'succeeded', 'f': 'failed', 'c': 'canceled'}
        memory.remember_many({'text': ns, 'ns': ns, 'outcome': names[one]} for one in outcomes)
    memory.remember('Bump', ns='bob', importance=0.9)
    page = either()
    assert [row.split() for row in page.locator('#robots tbody tr').all_inner_texts()] == [
        ['bob', '5', '3', '33%', '1', '2', '1'],
        ['ann', '4', '1', '75%', '3', '1', '0'],
    ]
    page.click('#robots button:text("ann"), #robots button:has(:text("ann"))')
    assert titles(page) == ['ann'] * 4 and page.input_value('#namespace') == 'ann'


def test_a_read_only_page_offers_no_change(open_memory, clock, serve, visit):
    learn_a_procedure(memory := open_memory(clock=clock), clock)
    id = memory.remember('Here', pose=Pose(0, 0))
    page = visit(f'{serve(read_only=True)}#id={id}')
    assert 'read-only' in told(page, '#about') and count(page, 'procedures') == '1'
    assert page.is_hidden('#draw') and not page.locator('.approval, .forgetting').count()


def test_a_page_with_a_token_asks_for_it_once(memory, serve, visit):
    memory.remember('A secret', image=scenery(0))
    page = visit(serve(token='correct horse battery'), wait=False)
    page.fill('#token', 'wrong')
    page.press('#token', 'Enter')
    assert 'not the token' in page.text_content('#signing-in .problem:visible')
    assert 'A secret' not in page.content()
    page.fill('#token', 'correct horse battery')
    page.press('#token', 'Enter')
    settled(page).reload()
    assert titles(page) == ['A secret'] and page.evaluate('document.cookie') == ''
    page.eval_on_selector('#episodes img', '(image) => image.decode()')
