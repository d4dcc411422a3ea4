"""What the node makes of a replayed bag is what `ingest` makes of the file."""

from pathlib import Path

import pytest
from robot import START, scenery

from memory_node import Config
from memory_node.bags.ingest import ingest
from memory_node.ros.replay import replay
from memory_node.simulation import PATROL_SETTINGS, messages, write_patrol
from memory_node.simulation.messages import BagWriter


def story(memory):
    kinds = ['event', 'state', 'action', 'note']
    episodes = [hit.episode for hit in memory.recall(kinds=kinds, order='earliest', k=200).hits]
    return sorted(episodes, key=lambda one: one.source)


def gist(episode):
    """A goal's text has its duration, which is measured by when its status arrived."""
    text = '' if episode.kind == 'action' else episode.text
    return episode.source, episode.subject, episode.state, episode.outcome, episode.labels, text


def test_the_patrol_gives_the_same_events_states_and_outcomes(
    start_node, client, open_memory, tmp_path
):
    bag, other = tmp_path / 'patrol', tmp_path / 'ingested'
    start_node(use_sim_time=True, **PATROL_SETTINGS)
    write_patrol(bag)
    replay(bag, rate=12)
    client.flush()
    ingest(bag, other, Config(text_model='none', image_model='none', **PATROL_SETTINGS))
    live, read = story(client), story(open_memory(path=other))
    assert {one.kind for one in read} == {'event', 'state', 'action', 'note'}
    assert list(map(gist, live)) == list(map(gist, read))
    for heard, filed in zip(live, read, strict=True):
        if filed.kind == 'event':  # The others are timed by their arrival.
            assert heard.stamp == pytest.approx(filed.stamp, abs=1e-3)
            assert (heard.pose.frame, heard.pose.x) == ('map', pytest.approx(filed.pose.x, abs=0.3))


def test_a_quick_run_of_different_photos_is_all_stored(start_node, client, tmp_path):
    start_node(use_sim_time=True)
    with BagWriter(tmp_path / 'bag') as bag:
        for index in range(20):
            frame = messages.image(START + index / 10, scenery(index))
            bag.add('/camera/image_raw', frame.__msgtype__, START + index / 10, frame)
    replay(tmp_path / 'bag')
    client.flush()
    assert client.recall(kinds='observation').count == 20


def test_nav2s_goals_have_the_same_destinations_and_causes(
    start_node, client, open_memory, tmp_path
):
    bag, other = Path(__file__).parents[1] / 'data' / 'nav2_warehouse', tmp_path / 'ingested'
    start_node(use_sim_time=True)
    replay(bag, rate=8)
    client.flush()
    ingest(bag, other, Config(text_model='none', image_model='none'))

    def goals(memory):
        hits = memory.recall(kinds='action', order='earliest', k=200).hits
        return [
            (one.outcome, one.target and (one.target.x, one.target.y), one.attributes.get('cause'))
            for one in (hit.episode for hit in hits)
        ]

    assert goals(client) == goals(open_memory(path=other))
    assert goals(client)[1] == ('failed', (14.3, 10.3), 'no valid path')
