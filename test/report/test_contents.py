"""What goes into a report. These need no browser."""

import json

import pytest
from pages import NO_MODELS, write_bumper_bag
from robot import START, scenery
from tracked import add_change, add_object, add_unnamed

from memory_node import Config, Geo, Pose, images
from memory_node.bags.ingest import ingest
from memory_node.memory import engine_of
from memory_node.query import Filters
from memory_node.report.contents import IN_A_FILE, IN_A_WINDOW, gather, window


def texts(contents):
    return [episode.get('text') for episode in contents['episodes']]


def test_a_namespace_keeps_the_others_out_of_the_file(memory, write_report):
    hidden = memory.remember(
        'Secret', ns='secret', subject='secret door', state='blocked', pose=Pose(0, 0)
    )
    memory.remember(kind='place', subject='secret room', ns='secret', pose=Pose(1, 1))
    memory.remember('Public', kind='insight', ns='site', links=[('evidence', hidden)])
    status, out = write_report('--namespace', 'site')
    assert status == 0 and 'Public' in out.read_text() and 'secret' not in out.read_text().lower()


def test_a_span_of_time_keeps_what_still_stands(memory):
    cited = memory.remember('Cited', stamp=START)
    memory.remember('Old', stamp=START + 1)
    memory.remember('Was open', subject='door', state='open', stamp=START + 2)
    memory.remember('Is shut', subject='door', state='shut', stamp=START + 3)
    memory.remember('Concluded', kind='insight', links=[('evidence', cited)], stamp=START + 4)
    memory.remember('New', stamp=START + 100)
    contents = gather(memory, Filters(since=START + 50))
    assert texts(contents) == ['Cited', 'Is shut', 'Concluded', 'New']


def test_a_span_of_time_has_its_named_objects_with_their_best_frames(memory):
    frame = memory.remember('Frame', image=scenery(0), stamp=START)
    add_object(memory, 'mug', stamp=START + 60, links=[('evidence', frame)])
    add_change(memory, add_object(memory, 'box', stamp=START), 'gone', stamp=START + 70)
    add_object(memory, 'old', stamp=START)
    add_object(memory, 'cat', tentative=True)
    add_object(memory, 'secret', ns='secret')
    add_unnamed(memory)
    contents = gather(memory, Filters(since=START + 50, namespaces='default'))
    assert [thing['subject'] for thing in contents['objects']] == ['mug', 'box']
    assert [change['text'] for change in contents['changes']] == ['The box gone']
    assert texts(contents) == ['Frame'] and not contents['states']


def test_too_many_episodes_leave_out_the_oldest_routine(memory, monkeypatch):
    monkeypatch.setattr('memory_node.report.contents.IN_A_FILE', IN_A_FILE._replace(episodes=3))
    memory.remember('Crash', importance=0.8, stamp=START)
    memory.remember_many({'text': f'Box {n}', 'stamp': START + n} for n in range(1, 6))
    contents = gather(memory, Filters())
    assert texts(contents) == ['Crash', 'Box 4', 'Box 5'] and contents['left_out']['episodes'] == 3


def test_images_stop_at_their_budget_and_incidents_keep_theirs(memory, monkeypatch):
    monkeypatch.setattr('memory_node.report.media.BUDGET_BYTES', 20_000)
    memory.remember('Crash', outcome='failed', importance=0.1, image=scenery(0))
    memory.remember_many({'image': scenery(n)} for n in range(30))
    contents = gather(memory, Filters())
    sizes = [len(e['image']) for e in contents['episodes'] if 'image' in e]
    assert 'image' in contents['episodes'][0] and sum(sizes) < 20_000 + max(sizes)
    assert 0 < contents['left_out']['pictures'] == 31 - len(sizes)


@pytest.mark.parametrize(
    'series',
    [
        b'\xff',
        b'[]',
        b'{"series": [3]}',
        b'{"series": [{"name": "", "times": [0], "values": [NaN]}]}',
    ],
)
def test_attachments_that_only_have_the_names_of_ours_are_passed_over(memory, series):
    broken = images.encode(scenery(0))[:30]
    memory.remember('Odd', importance=1, attachments={'window': series, 'frame a +1.00s': broken})
    (episode,) = gather(memory, Filters())['episodes']
    assert not episode.keys() & {'traces', 'frames'}


def test_odometry_runs_and_gps_gaps_are_not_joined(open_memory):
    for run in range(2):
        with open_memory() as memory:
            for at in (0, 10, 500, 510):
                pose, stamp = Pose(at, run, frame='odom'), START + 1000 * run + at
                engine_of(memory).writer.add_pose(stamp, pose, None)
                memory.remember('Here', pose=pose, geo=Geo(50, at / 1e4), stamp=stamp, source='/a')
    maps = gather(open_memory(), Filters())['maps']
    drawn = [(one.get('frame'), [len(track['points']) for track in one['tracks']]) for one in maps]
    assert drawn == [('odom', [4]), (None, [2, 2, 2, 2]), ('odom', [4])]


def test_the_command_says_what_it_wrote(memory, write_report, capsys):
    memory.remember('Pallet')
    _, out = write_report('--json')
    said = json.loads(capsys.readouterr().out)
    assert (said['episodes'], said['bytes']) == (1, out.stat().st_size)


def test_a_failure_names_its_cause(open_memory, store, write_report, tmp_path, capsys):
    status, out = write_report()
    assert status == 1 and str(store) in capsys.readouterr().err
    assert not out.exists() and not store.exists()
    open_memory().remember('Pallet')
    assert write_report(out=store / 'data.mdb')[0] == 1 and '.html' in capsys.readouterr().err
    assert write_report(out=tmp_path / 'no' / 'a.html')[0] == 1
    assert 'cannot write' in capsys.readouterr().err


def test_a_polygon_is_on_the_map_with_its_corners(memory):
    corners = [(0, 0), (9, 0), (0, 2)]
    memory.remember(kind='place', subject='aisle', attributes={'polygon': json.dumps(corners)})
    (area,) = gather(memory, Filters())['maps'][0]['areas']
    assert area['corners'] == corners


def test_a_window_is_bounded_and_reaches_old_incidents_places_and_words(memory, monkeypatch):
    limits = IN_A_WINDOW._replace(episodes=10, each=2)
    monkeypatch.setattr('memory_node.report.contents.IN_A_WINDOW', limits)
    memory.remember('Dock', kind='place', pose=Pose(0, 0), stamp=START)
    memory.remember('A ladder', stamp=START + 1)
    memory.remember_many(
        {'text': f'Crash {n}', 'outcome': 'failed', 'stamp': START + 2 + n} for n in range(5)
    )
    memory.remember_many({'text': f'Box {n}', 'stamp': START + 10 + n} for n in range(50))
    shown = window(memory, Filters(words='ladders'))
    assert texts(shown) == ['Dock', 'A ladder', 'Crash 3', 'Crash 4'] + [
        f'Box {n}' for n in range(44, 50)
    ]
    assert [one['text'] for one in shown['episodes'] if one.get('worded')] == ['A ladder']
    assert (shown['left_out']['episodes'], shown['whole_since']) == (47, START + 53)
    assert shown['held'] == {'episodes': 57, 'incidents': 5}
    assert shown['passing'] == {'episodes': 1, 'incidents': 0}


def test_a_topic_that_a_second_ingest_read_is_no_longer_unread(store, tmp_path, open_memory):
    def unread_after(*topics):
        ingest(tmp_path / 'bag', store, Config(**NO_MODELS), topics=topics)
        with open_memory(read_only=True) as memory:
            return [topic.name for topic in gather(memory, Filters())['unread']]

    write_bumper_bag(tmp_path / 'bag')
    assert unread_after('/odom') == ['/bump', '/note']
    assert unread_after('/note') == ['/bump']
