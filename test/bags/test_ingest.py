import argparse
import json

import pytest
from bags.made_bags import START_NS, STRING, cdr, write_mcap, write_mcap_topics
from rich.console import Console
from robot import START, scenery

from memory_node.bags.ingest import ingest
from memory_node.cli.bags import ingest as command
from memory_node.config import Config
from memory_node.engine.writer import EpisodeWriter
from memory_node.errors import InvalidInputError
from memory_node.geometry import Pose
from memory_node.memory import Memory
from memory_node.simulation import messages

NO_MODELS = Config(text_model='none', image_model='none')


def said(*texts):
    return [(START_NS + n * 10**10, cdr(messages.string(text))) for n, text in enumerate(texts)]


@pytest.fixture
def mixed_bag(tmp_path):
    first, last = said('the lift is broken', 'the gate is open')
    return write_mcap_topics(
        tmp_path / '[red]mixed.mcap',
        [
            ('/notes', STRING, '', [first, (START_NS + 1, b'\0\1\0\0\xff\xff\xff\xff'), last]),
            ('/[/bold]bump', 'acme/msg/Bump', '', [(START_NS, b'\0\1\0\0\0')]),
            ('/other', STRING, '', said('a forklift went by')),
        ],
    )


def run_command(bag, store, *options):
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    args = parser.parse_args([str(bag), *options], argparse.Namespace(store=store))
    return command.run(args, NO_MODELS)


def test_what_follows_a_damaged_message_is_stored_at_its_log_time(mixed_bag, tmp_path):
    ingest(mixed_bag, tmp_path / 'store', NO_MODELS)
    with Memory.open(tmp_path / 'store', NO_MODELS) as memory:
        episode = memory.recall('gate').hits[0].episode
    assert (episode.text, episode.stamp) == ('the gate is open', START_NS / 1e9 + 10)


def test_the_json_accounts_for_every_message(mixed_bag, tmp_path):
    data = json.loads(json.dumps(run_command(mixed_bag, tmp_path / 'store').data))
    assert (data['messages'], data['episodes']) == (5, 3)
    assert data['skipped'] == {'damaged message': 1, 'no type definition': 1}
    assert data['topics']['/notes'] == {
        'type': STRING,
        'messages': 3,
        'episodes': 2,
        'skipped': {'damaged message': 1},
    }


def test_names_in_the_table_are_not_markup(mixed_bag, tmp_path):
    console = Console(width=300)
    with console.capture() as shown:
        console.print(run_command(mixed_bag, tmp_path / '[red]store').shown)
    assert '/[/bold]bump' in shown.get()
    assert '[red]store' in shown.get()


def test_ingesting_twice_stores_nothing_twice(mixed_bag, tmp_path):
    ingest(mixed_bag, tmp_path / 'store', NO_MODELS)
    again = ingest(mixed_bag, tmp_path / 'store', NO_MODELS)
    assert (again.used, again.skipped['already stored']) == (0, 3)
    assert 'nothing new was stored: the store already holds what is in this bag' in again.warnings
    with Memory.open(tmp_path / 'store', NO_MODELS) as memory:
        assert len(memory) == 3


@pytest.mark.parametrize('pattern', ['oth*', '!/notes'])
def test_only_the_topics_asked_for_are_stored(mixed_bag, tmp_path, pattern):
    data = run_command(mixed_bag, tmp_path / 'store', '--topics', pattern).data
    assert (data['episodes'], data['topics']['/other']['episodes']) == (1, 1)
    assert sum(data['skipped'].values()) == 4


def test_progress_counts_up_to_the_messages_in_the_bag(mixed_bag, tmp_path):
    steps = []
    ingest(mixed_bag, tmp_path / 'store', NO_MODELS, on_progress=lambda *step: steps.append(step))
    assert steps[:5] == [('Reading', done, 5) for done in range(1, 6)]


@pytest.mark.parametrize('model', ['image', 'regions'])
@pytest.mark.parametrize('is_failing', [False, True])
def test_reading_waits_for_a_slow_model_but_not_for_one_that_fails(
    tmp_path, monkeypatch, model, is_failing
):
    with messages.BagWriter(tmp_path / 'bag') as bag:
        for n in range(60):
            frame = messages.image(START + 2 * n, scenery(n))
            bag.add('/c/image', frame.__msgtype__, START + 2 * n, frame)
    read, embedded, ahead = [0], [0.0], []

    def backlog_size(writer, of):
        embedded[0] = min(read[0], embedded[0] + 0.25 * (not is_failing))
        return round(read[0] - embedded[0]) if of == model else 0

    def on_progress(stage, done, total):
        read[0] = done
        ahead.append(done - embedded[0])

    monkeypatch.setattr(EpisodeWriter, 'backlog_size', backlog_size)
    monkeypatch.setattr(EpisodeWriter, 'errors', lambda _: ('', ['it failed'] * is_failing))
    report = ingest(tmp_path / 'bag', tmp_path / 'store', NO_MODELS, on_progress=on_progress)
    assert report.used == 60
    assert max(ahead) == 60 if is_failing else 16 <= max(ahead) <= 18


def test_a_refused_bag_or_topic_creates_no_store(mixed_bag, tmp_path):
    foreign = write_mcap(tmp_path / 'json.mcap', [(1, b'{}')], encoding='json')
    with pytest.raises(InvalidInputError, match='not ROS'):
        ingest(foreign, tmp_path / 'store', NO_MODELS)
    with pytest.raises(InvalidInputError, match='no topic fits /absent'):
        ingest(mixed_bag, tmp_path / 'store', NO_MODELS, topics=['/absent'])
    assert not (tmp_path / 'store').exists()


@pytest.mark.parametrize(
    ('kind', 'why'),
    [('nav_msgs/msg/Odometry', '/odom had no image'), ('acme/msg/Odd', 'every message was')],
)
def test_a_bag_that_gives_no_episode_says_why(tmp_path, kind, why):
    pose = cdr(messages.odometry(START_NS / 1e9, Pose(1, 2)))
    bag = write_mcap_topics(tmp_path / 'drive.mcap', [('/odom', kind, '', [(START_NS, pose)])])
    tally = ingest(bag, tmp_path / 'store', NO_MODELS)
    assert (tally.read, tally.used) == (1, 0)
    assert tally.warnings[0].startswith(f'nothing new was stored: {why}')


def test_a_bag_may_be_named_from_the_home_folder(mixed_bag, tmp_path, monkeypatch):
    monkeypatch.setenv('HOME', str(tmp_path))
    assert ingest(f'~/{mixed_bag.name}', tmp_path / 'store', NO_MODELS).used == 3


def test_the_pose_source_is_stated_and_is_no_warning(tmp_path):
    driven = [(START_NS, cdr(messages.odometry(START_NS / 1e9, Pose(1, 2))))]
    topics = [('/odom', 'nav_msgs/msg/Odometry', '', driven), ('/notes', STRING, '', said('oil'))]
    data = run_command(write_mcap_topics(tmp_path / 'a.mcap', topics), tmp_path / 'store').data
    assert (data['pose_source'], data['warnings']) == ('/odom, in map', [])


def test_an_empty_bag_is_reported_plainly(tmp_path):
    data = run_command(write_mcap(tmp_path / 'empty.mcap', []), tmp_path / 'store').data
    assert (data['messages'], data['episodes']) == (0, 0)
    assert 'the bag is empty: it holds 0 messages' in data['warnings']


@pytest.mark.parametrize('name', ['amber_soccer_images', 'ctu_raw', 'ctu_compressed'])
def test_a_public_camera_bag_gives_keyframes(shared_data, tmp_path, name):
    assert ingest(shared_data / 'bags' / name, tmp_path / 'store', NO_MODELS).used >= 1
