import pytest

from memory_node import Config
from memory_node.bags.ingest import ingest

EVENTS = {
    'neato_fsm': [
        'Obstacle near: 0.39 m ahead',
        'Obstacle cleared',
        'Obstacle near: 0.29 m ahead on the left',
        'Obstacle cleared',
    ],
    'plotjuggler_battery_imu': [
        'IMU on /imu is implausible: it reads gravity as 263.3 m/s²',
        'Battery critically low: 8%',
    ],
    'robot_localization_test1': [
        'Strong vibration: shaking at 3.4 m/s² RMS',
        'Vibration ended: 1.0 m/s² RMS',
    ],
}


@pytest.mark.parametrize('name', EVENTS)
def test_a_public_bag_gives_its_events(name, shared_data, store, open_memory):
    ingest(shared_data / 'bags' / name, store, Config(text_model='none', image_model='none'))
    hits = open_memory().recall(kinds='event', k=100).hits
    assert sorted(hit.episode.text for hit in hits) == sorted(EVENTS[name])
