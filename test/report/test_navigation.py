"""Getting about the page: by its address, by touch and by keyboard."""

import pytest
from pages import count, mark_of, settled, titles, told
from robot import START

from memory_node import Geo, Pose

PHONE = {'width': 390, 'height': 800, 'touch': True}
IS_SPOT_SHOWN = """() => {
  const [x, y] = mapView.project(...spotOn(mapView.chosen, mapView.key));
  const { left, top } = byId('map').getBoundingClientRect();
  return document.elementFromPoint(left + x, top + y) === byId('map');
}"""


@pytest.fixture
def ids(memory):
    """A row of sixty notes, a minute apart, between two incidents."""
    notes = ({'text': f'Box {n}', 'stamp': START + 60 * n, 'pose': Pose(n, 0)} for n in range(60))
    memory.remember_many(notes)
    severe = {'kind': 'event', 'importance': 0.9}
    return {
        'Bump': memory.remember('Bump', stamp=START + 600.5, pose=Pose(0, 30), **severe),
        'Stuck': memory.remember('Stuck', stamp=START + 3000, pose=Pose(59, -30), **severe),
    }


def focus(page):
    return settled(page).evaluate('document.activeElement.dataset.id ?? document.activeElement.id')


def touch(page, *steps):
    """Put fingers on the map, move them through the other steps, and lift them."""
    box, device = page.locator('#map').bounding_box(), page.context.new_cdp_session(page)
    for at, fingers in enumerate([*steps, []]):
        kind = 'touchStart' if at == 0 else 'touchMove' if fingers else 'touchEnd'
        points = [{'x': box['x'] + x, 'y': box['y'] + y} for x, y in fingers]
        device.send('Input.dispatchTouchEvent', {'type': kind, 'touchPoints': points})
        page.evaluate('new Promise(requestAnimationFrame)')


def test_the_address_holds_the_view_for_another_time_zone_and_a_reload(ids, either, visit):
    page = either()
    page.select_option('#kind', 'event')
    page.fill('#since', '2025-06-15 15:10')
    page.fill('#words', 'bump')
    page.click('#incidents .row')
    assert 'since=2025-06-15T15:10:00.000Z' in page.url and f'id={ids["Bump"]}' in page.url
    page.reload()
    copy = visit(page.url, zone='Asia/Tokyo')
    for one, since in ((page, '2025-06-15 15:10:00'), (copy, '2025-06-16 00:10:00')):
        assert titles(one) == ['Bump'] and told(one, '#detail .headline') == 'Bump'
        shown = [one.input_value(field) for field in ('#kind', '#words', '#since')]
        assert shown == ['event', 'bump', since]


def test_back_and_forward_show_the_filters_that_they_apply(ids, either):
    def state():
        return page.input_value('#kind'), page.input_value('#words'), count(page)

    page = either()
    page.select_option('#kind', 'event')
    page.locator('#words').press_sequentially('stuck')
    page.click('#episodes .row')
    page.go_back()
    assert state() == ('event', 'stuck', '1 of 62') and page.is_hidden('#detail')
    page.go_back()
    assert state() == ('event', '', '2 of 62')
    page.go_back()
    assert state() == ('', '', '62')
    page.go_forward()
    assert state() == ('event', '', '2 of 62')


def test_the_address_holds_the_map_s_pan_and_zoom(ids, either, visit):
    page = either()
    fitted, steps = mark_of(page, 'Bump'), page.evaluate('history.length')
    for key in ('+', '+', 'ArrowLeft'):
        page.press('#map', key)
    steered = pytest.approx(mark_of(page, 'Bump'), abs=0.5)
    page.wait_for_url('**at=*')
    assert steered != fitted and page.evaluate('history.length') == steps
    page.reload()
    assert mark_of(page, 'Bump') == steered
    page.click('#incidents .row')  # The map goes to it, and is then panned away again.
    for _ in range(30):
        settled(page).press('#map', 'ArrowUp')
    page.wait_for_function('() => viewInAddress().at === view.at')
    copy = visit(page.url)
    assert mark_of(copy, 'Stuck') == pytest.approx(mark_of(page, 'Stuck'), abs=0.5)
    page.go_back()
    assert mark_of(page, 'Bump') == steered
    page.click('#fit')
    assert mark_of(page, 'Bump') == fitted and 'at=' not in page.url


def test_a_view_of_the_earth_is_in_degrees(memory, either, visit):
    memory.remember('A gate', geo=Geo(50, 8))
    memory.remember('A barn', geo=Geo(50.001, 8.001))
    page = visit(either().url + '#map=gps&at=50.001,8.001,3')
    middle = dict(zip('xy', page.evaluate('mapView.size.map((side) => side / 2)'), strict=True))
    assert mark_of(page, 'A barn') == pytest.approx(middle)
    page.click('#zoom-in')
    page.wait_for_url('**at=50.001,8.001,4.8')


def test_an_address_of_what_is_not_there_says_so(ids, either, visit):
    page = visit(either().url + '#kind=dream&id=0000000000000001-7&until=never&map=moon&at=1,x')
    assert 'evicted' in told(page) and 'the kind “dream”' in told(page, '#episodes')
    assert page.input_value('#kind') == 'dream' and '“never”' in told(page, '#time-problem')


def test_on_a_phone_incidents_come_first_and_an_open_one_shows_its_spot(ids, either):
    page = either(**PHONE)
    first = page.locator('#incidents .row').first
    assert first.bounding_box()['y'] < PHONE['height'] / 2
    first.tap()
    assert told(page, '#detail .headline') == 'Stuck'
    page.wait_for_function(IS_SPOT_SHOWN)
    page.tap('#close')
    assert page.is_hidden('#detail') and page.evaluate('mapView.chosen.text') == 'Stuck'


def test_one_tap_on_a_dot_is_one_action(ids, either):
    page = either(**PHONE)
    page.evaluate('window.clicks = []; addEventListener("click", (e) => clicks.push(e.target.id))')
    before = page.evaluate('history.length')
    page.tap('#map', position=mark_of(page, 'Stuck'))  # Low down, where the detail opens
    assert told(page, '#detail .headline') == 'Stuck'
    assert page.evaluate('[clicks, history.length]') == [['map'], before + 1]


def test_the_map_is_dragged_and_pinched_by_touch(ids, either):
    page = either(**PHONE)
    page.locator('#map').scroll_into_view_if_needed()
    was, scrolled = mark_of(page, 'Bump'), page.evaluate('scrollY')
    touch(page, [(100, 100)], [(120, 130)], [(140, 160)])
    assert mark_of(page, 'Bump') == pytest.approx({'x': was['x'] + 40, 'y': was['y'] + 60}, abs=1)
    scale = page.evaluate('mapView.view.scale')
    touch(page, *([(180 - apart, 150), (180 + apart, 150)] for apart in (30, 45, 60)))
    assert page.evaluate('mapView.view.scale') == pytest.approx(2 * scale, rel=0.05)
    assert page.is_hidden('#detail') and page.evaluate('scrollY') == scrolled


def test_the_keyboard_opens_an_incident_in_a_few_keys_and_comes_back(ids, either):
    page = either()
    for key in ('Tab', 'Enter', 'ArrowDown'):
        page.keyboard.press(key)
    assert focus(page) == ids['Bump'] and '#' not in page.url
    page.keyboard.press('Enter')
    assert focus(page) == 'detail' and told(page, '#detail .headline') == 'Bump'
    page.keyboard.press('Tab')
    assert focus(page) == 'close'
    page.keyboard.press('Enter')
    assert focus(page) == ids['Bump'] and page.is_hidden('#detail')
    assert page.locator('#episodes .row[tabindex="0"]').count() == 1


def test_the_keyboard_pans_the_map_and_the_map_follows_the_choice(ids, either):
    page = either()
    for key in ('Tab', 'Tab', 'Enter'):
        page.keyboard.press(key)
    was = mark_of(page, 'Bump')
    page.keyboard.press('ArrowRight')
    assert mark_of(page, 'Bump') == pytest.approx({'x': was['x'] - 30, 'y': was['y']})
    for _ in range(5):
        page.keyboard.press('+')
    page.click('#incidents .row')
    settled(page).wait_for_function(IS_SPOT_SHOWN)
    page.keyboard.press('Escape')
    page.press('#map', 'Enter')
    assert told(page, '#detail .headline') == 'Stuck'
