import shutil
from collections import Counter

import pytest
from bags.made_bags import cut

from memory_node.bags.decoder import Decoder
from memory_node.bags.ingest import ingest
from memory_node.bags.reader import Bag
from memory_node.config import Config
from memory_node.errors import InvalidInputError

COUNTS = {
    'alltypes_mcap': 188,
    'amber_soccer_images': 2,
    'ctu_compressed': 4,
    'ctu_compressedDepth': 1,
    'ctu_raw': 4,
    'evo_nav2_turtlebot': 8197,
    'neato_fsm': 3127,
    'plotjuggler_battery_imu': 4695,
    'rb2_nometa_split_mcap': 3177,
    'rb2_nometa_zstd_message': 1127,
    'rb2_service_events': 10,
    'rb2_split_db3': 6074,
    'rb2_talker_mcap': 20,
    'rb2_talker_mcap/talker.mcap': 20,
    'rb2_zstd_file': 775,
    'rb2_zstd_message': 1127,
    'robot_localization_test1': 16806,
}
UNREADABLE = {
    'neato_fsm': {'no type definition': 602},
    'rb2_service_events': {'service event': 8},
}


@pytest.mark.parametrize('name', COUNTS)
def test_a_public_bag_is_read_in_full(shared_data, name):
    bag, decoder = Bag(shared_data / 'bags' / name), Decoder()
    times, unreadable = [], Counter()
    for raw in bag.messages():
        times.append(raw.log_time_ns)
        if why := decoder.why_not(raw.topic):
            unreadable[why] += 1
        else:
            assert decoder.decode(raw).__msgtype__ == raw.topic.type_name
    assert (len(times), bag.warnings) == (COUNTS[name], [])
    assert times == sorted(times)
    assert unreadable == UNREADABLE.get(name, {})


def test_the_public_mcap_that_is_not_ros_is_refused(shared_data):
    with pytest.raises(InvalidInputError, match='json, not ROS'):
        Bag(shared_data / 'bags' / 'lichtblick_camera')


def test_the_public_empty_bag_says_so(shared_data):
    assert '0 messages' in Bag(shared_data / 'bags' / 'rb2_empty').warnings[0]


@pytest.mark.parametrize(
    'name', ['neato_fsm/finite-state-controller_0.db3', 'evo_nav2_turtlebot/nav2_turtlebot.mcap']
)
def test_half_of_a_public_bag_gives_about_half_of_its_messages_unchanged(
    shared_data, tmp_path, name
):
    path = shared_data / 'bags' / name
    whole = set(Bag(path).messages())
    half = set(Bag(cut(shutil.copyfile(path, tmp_path / 'half'), 0.5)).messages())
    assert half < whole
    assert len(half) > 0.45 * len(whole)


def test_every_public_bag_is_ingested_in_full_or_refused_in_one_line(shared_data, tmp_path):
    config, refused = Config(text_model='none', image_model='none'), {}
    for path in sorted(one for one in (shared_data / 'bags').iterdir() if one.is_dir()):
        try:
            tally = ingest(path, tmp_path / path.name, config)
        except InvalidInputError as error:
            refused[path.name] = len(str(error).splitlines())
            continue
        read = sum(topic.read for topic in tally.topics.values())
        assert read == COUNTS.get(path.name, Bag(path).counts.total()), path.name
        reasons = {reason for topic in tally.topics.values() for reason in topic.skipped}
        assert not [r for r in reasons if r.startswith(('malformed', 'refused by'))], path.name
    assert refused == {'lichtblick_camera': 1}
