"""What the report and the live page both show, in headless Chromium."""

import json

import pytest
from pages import HOSTILE, count, learn_a_procedure, mark_of, titles, told
from robot import START, scenery
from tracked import add_change, add_object

from memory_node import Geo, Pose, images
from memory_node.memory import engine_of


def on_the_map(page):
    return sorted(page.evaluate('mapView.marks.map((mark) => mark.episode.text)'))


def click_mark(page, view, canvas, text):
    page.click(canvas, position=mark_of(page, text, view))


def fits_the_window(page):
    return page.evaluate('document.documentElement.scrollWidth <= innerWidth')


def test_stored_text_stays_text_in_every_field(memory, either):
    for at, text in enumerate(HOSTILE):
        names = dict.fromkeys(('kind', 'subject', 'state', 'ns', 'source', 'reasoning'), text)
        lists = {'labels': [text], 'rejected': [text], 'links': [('evidence', text)]}
        frames = {f'frame {text} -1.00s': images.encode(scenery(0)), text: text.encode()}
        pose = Pose(at, 0, frame=text, map_id=text)
        fields = {'attributes': {text: text}, 'attachments': frames, 'pose': pose}
        memory.remember(text, stamp=START - at, outcome='failed', **names, **lists, **fields)
    page = either()
    assert titles(page) == titles(page, 'incidents') == HOSTILE
    assert sorted(titles(page, 'states')) == sorted(HOSTILE)
    for at, text in enumerate(HOSTILE):
        page.locator('#episodes .row').nth(at).dispatch_event('click')
        assert told(page, '#detail .headline') == text
        assert page.locator('#detail dd').all_text_contents().count(text) == 7
    assert page.locator('script').count() == 2
    assert page.locator('img:not([src^="data:image/jpeg"], [src^="api/image?"])').count() == 0
    page.fill('#words', '</script><script>alert(1)')
    assert titles(page) == HOSTILE[:1]


def test_words_kind_namespace_and_time_filter_every_view(memory, either):
    notes = [
        ('Pallet in the Café', 'event', 'real'),
        ('Pallet moved', 'note', 'real'),
        ('Pallet fell', 'event', 'sim'),
        ('Spill', 'event', 'real'),
    ]
    for at, (text, kind, ns) in enumerate(notes):
        memory.remember(text, kind=kind, ns=ns, stamp=START + 3600 * at, pose=Pose(at, at))
    page = either()
    page.fill('#words', 'PALLET')
    assert count(page) == '3 of 4'
    page.select_option('#kind', 'event')
    assert titles(page) == ['Pallet fell', 'Pallet in the Café']
    page.select_option('#namespace', 'sim')
    assert titles(page) == on_the_map(page) == ['Pallet fell']
    assert page.evaluate('timelineView.marks.length') == 1
    page.click('#reset')
    page.fill('#words', 'cafe pall')
    assert titles(page) == ['Pallet in the Café']
    page.click('#reset')
    page.fill('#since', '2025-06-15 16:00')
    page.fill('#until', '2025-06-15 17:06')
    assert titles(page) == ['Pallet fell', 'Pallet moved']
    page.fill('#until', 'soon')
    assert page.get_attribute('#until', 'aria-invalid') == 'true' and count(page) == '3 of 4'
    page.click('#reset')
    box = page.locator('#timeline').bounding_box()
    page.mouse.move(box['x'] + box['width'] * 0.2, box['y'] + 10)
    page.mouse.down()
    page.mouse.move(box['x'] + box['width'] * 0.5, box['y'] + 10)
    page.mouse.up()
    assert titles(page) == ['Pallet moved']
    click_mark(page, 'timelineView', '#timeline', 'Pallet moved')
    assert told(page, '#detail .headline') == 'Pallet moved'


def test_the_map_draws_one_frame_at_a_time(memory, either):
    memory.remember('Ground floor', pose=Pose(1, 1, map_id='ground'))
    memory.remember('Upstairs', pose=Pose(1, 1, map_id='first'))
    memory.remember('Seen', pose=Pose(9, 9, map_id='ground'), target=Pose(2, 2, frame='shelf'))
    memory.remember('East', geo=Geo(-17, -179.9995))
    memory.remember('West', geo=Geo(-17.0001, 179.9995))
    memory.remember('Nowhere')
    page = either()
    assert on_the_map(page) == ['Ground floor', 'Seen']
    for name, drawn in (
        ('map (first)', ['Upstairs']),
        ('shelf', ['Seen']),
        ('GPS', ['East', 'West']),
    ):
        page.select_option('#frame', label=name)
        assert on_the_map(page) == drawn
    east, west = page.evaluate('mapView.marks.map((mark) => mark.x / mapView.view.scale)')
    assert east - west == pytest.approx(106.3, abs=0.5)  # Metres, across the date line
    click_mark(page, 'mapView', '#map', 'West')
    assert 'longitude 179.999500' in told(page) and 'Strength now' in told(page)


def test_the_map_has_the_track_the_route_and_what_is_blocked(memory, show):
    for step in range(100):
        engine_of(memory).writer.add_pose(START + step, Pose(step / 2, 0), None)
    memory.remember(kind='place', subject='dock', pose=Pose(49, 0), stamp=START)
    drive = {'stamp': START, 'last_seen': START + 99, 'pose': Pose(49.5, 0)}
    memory.remember('Drove', subject='go', outcome='succeeded', **drive)
    memory.remember(subject='aisle', state='blocked', target=Pose(20, 0), stamp=START)
    memory.remember(subject='lift', state='broken', valid_for=5, stamp=START)
    memory.close()  # The track is saved now and then, and here.
    page = show()
    layers = page.evaluate('mapView.layers()')
    assert [len(track) for track in layers['tracks']] == [100] and len(layers['routes']) == 1
    assert [area['name'] for area in layers['areas']] == ['dock', 'aisle: blocked']
    assert page.locator('#states .badge').all_text_contents() == ['blocked', 'unknown']
    page.click('#episodes .row:has-text("Drove")')
    assert 'it crosses aisle' in told(page)


def test_an_incident_has_its_frames_in_order_its_sensors_and_its_reason(memory, show):
    frames = {f'frame /cam {at:+.2f}s': images.encode(scenery(at + 5)) for at in (1, -2, -1)}
    jolt = [[0, 0, 30 if n == 501 else 9.8] for n in range(1000)]
    series = {'name': 'acceleration', 'unit': 'g', 'times': list(range(1000)), 'values': jolt}
    window = json.dumps({'series': [series]}).encode()
    attachments = frames | {'window': window}
    memory.remember(
        'Bump', importance=0.9, reasoning='Too fast', image=scenery(1), attachments=attachments
    )
    memory.remember('Routine', image=scenery(2))
    page = show()
    assert titles(page, 'incidents') == ['Bump']
    offsets = page.locator('#incidents .tile').all_text_contents()
    assert offsets == ['\u22122.0 s', '\u22121.0 s', 'moment', '+1.0 s']
    page.click('#gallery')
    assert page.locator('#episodes .tile').count() == 2
    page.click('#incidents .tile')
    source = page.get_attribute('#incidents .tile img', 'src')
    assert page.get_attribute('#detail .large', 'src') == source
    decoded = 'async (image) => (await image.decode(), image.naturalWidth)'
    assert page.eval_on_selector('#detail .large', decoded) == 160
    assert 'Too fast' in told(page) and 'acceleration: 9.8 to 30 g' in told(page)
    page.keyboard.press('Escape')
    assert page.is_hidden('#detail')


def test_an_object_is_shown_in_its_best_frame_with_its_changes(memory, either):
    frame = memory.remember(image=scenery(0), stamp=START)
    seen = {'links': [('evidence', frame)], 'attributes': {'box': '0.25 0.5 0.75 1'}}
    mug = add_object(memory, 'mug', 1, 2, stamp=START + 2, **seen)
    add_object(memory, HOSTILE[0], 4, 4, state='gone', stamp=START + 1)
    add_object(memory, 'kite', target=None, pose=Pose(5, 6), stamp=START)
    add_change(memory, mug, 'moved', attributes={'from': '7 8 0'}, stamp=START + 3)
    memory.flush()
    page = either()
    assert titles(page, 'objects') == ['mug', HOSTILE[0], 'kite'] and count(page) == '1'
    assert page.locator('#objects .badge').all_text_contents() == ['present', 'gone', 'present']
    assert 'seen from (5.0, 6.0)' in page.text_content('#objects .row:has-text("kite")')
    drawn = page.evaluate('mapView.marks.map((mark) => mark.episode.subject)')
    assert sorted(drawn) == [HOSTILE[0], 'mug', 'mug']
    page.click('#changes .row')
    assert 'Moved from(7.0, 8.0)' in told(page)
    page.click('#detail .part .row:has-text("present")')
    assert told(page, '#detail .headline') == 'mug'
    page.eval_on_selector('#detail-body > .boxed img', '(image) => image.decode()')
    image, box = (
        page.locator(f'#detail-body > .boxed {part}').bounding_box() for part in ('img', '.box')
    )
    assert (box['x'] - image['x']) / image['width'] == pytest.approx(0.25, abs=0.01)
    assert (box['y'] - image['y']) / image['height'] == pytest.approx(0.5, abs=0.01)
    assert box['width'] / image['width'] == pytest.approx(0.5, abs=0.01)
    assert 'The mug moved' in told(page)
    page.fill('#words', 'kite')
    assert (count(page, 'objects'), count(page, 'changes')) == ('1 of 3', '0 of 1')


def test_what_sleep_concluded_is_shown_with_its_evidence(open_memory, clock, either):
    memory = open_memory(clock=clock)
    learn_a_procedure(memory, clock)
    insight = memory.recall(kinds='insight', order='latest').hits[0].episode
    memory.amend(insight.id, links=[('evidence', '0000000000000001-1')])
    page = either()
    card = page.locator('#insights .card', has_text=insight.text)
    card.locator('summary').click()
    card.locator('details .more').click()
    assert card.locator('details button.row').count() == len(insight.links)
    assert 'forgotten' in card.text_content()
    assert page.locator('#procedures li').all_text_contents() == ['backing up']
    assert 'worked 20 of 20 times' in page.text_content('#procedures')
    card.locator('details button.row').first.click()
    assert 'Is evidence for' in told(page)


def test_a_small_laptop_has_room_for_the_map(memory, either):
    kinds = ('observation', 'event', 'action', 'note', 'dream')
    memory.remember_many({'text': kind, 'kind': kind, 'pose': Pose(0, 0)} for kind in kinds)
    assert either(width=1024, height=650).locator('#map').bounding_box()['height'] > 300


def test_it_fits_a_phone_whatever_the_text(memory, either):
    name = 'W' * 250
    fields = {'subject': name, 'state': name, 'ns': name, 'kind': name, 'outcome': 'failed'}
    memory.remember(name * 200, reasoning=name, pose=Pose(0, 0, frame=name), stamp=5, **fields)
    page = either(width=360)
    assert fits_the_window(page)
    page.click('#episodes .row')
    assert name in told(page)
    assert page.eval_on_selector('#detail-body', '(body) => body.scrollWidth <= body.clientWidth')


def test_ten_thousand_episodes_are_all_searched_but_drawn_a_page_at_a_time(memory, show):
    memory.remember_many(
        {'text': f'Box n{n}x', 'stamp': START + n, 'pose': Pose(n % 100, n // 100)}
        for n in range(10_000)
    )
    page = show()
    assert count(page) == '10,000' and page.evaluate('mapView.marks.length') == 10_000
    assert page.locator('*').count() < 1500
    page.click('#episodes .more')
    assert len(titles(page)) == 100
    page.fill('#words', 'n17x')
    assert titles(page) == ['Box n17x']
    page.fill('#words', '')
    page.focus('#episodes .row >> nth=-1')  # Which scrolls the list
    page.evaluate('new Promise(requestAnimationFrame)')
    page.fill('#words', 'box')
    assert (
        len(titles(page)) == 50
        and page.eval_on_selector('#episodes .list', 'e => e.scrollTop') == 0
    )
    assert page.locator('#episodes .row[tabindex="0"] .title').all_text_contents() == ['Box n9999x']
