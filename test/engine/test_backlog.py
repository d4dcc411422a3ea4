import threading

import numpy as np
import pytest
from robot import START, Robot, scenery
from waiting import until

from memory_node import Pose, TimedOutError
from memory_node.engine.embedding import Embedder
from memory_node.memory import engine_of
from memory_node.simulation import messages
from memory_node.simulation.script import SIGHTINGS
from memory_node.simulation.sensors import SimulatedCamera


def test_what_was_stored_without_a_model_is_embedded_once_there_is_one(open_memory, models):
    seen = SIGHTINGS[0]
    with open_memory() as memory:
        picture = memory.remember(image=SimulatedCamera().render(seen.time))
        note = memory.remember('Water is dripping from a pipe')
    reader = open_memory(read_only=True, **models)
    assert reader.stats()['backlog'] == 2
    assert reader.recall(seen.words).verdict == 'uncertain'
    memory = open_memory(**models)
    memory.flush()
    assert memory.stats()['backlog'] == 0
    assert memory.recall(seen.words).hits[0].episode.id == picture
    assert memory.recall('plumbing leak').hits[0].episode.id == note


def test_flush_times_out_by_name_and_the_work_goes_on(open_memory, models):
    memory = open_memory(**models)
    memory.remember(image=np.zeros((32, 32, 3), np.uint8))
    with pytest.raises(TimedOutError, match='wait for the image model'):
        memory.flush(timeout=0)
    memory.flush()
    assert memory.stats()['backlog'] == 0


def test_amended_text_is_embedded_again(open_memory, models):
    memory = open_memory(**models)
    id, _ = memory.remember_many([{'text': 'Goal ended'}, {'text': 'The floor was swept'}])
    before = memory.recall('plumbing leak', subject=None).hits
    memory.amend(id, reasoning='Water was dripping from a pipe')
    memory.flush()
    after = memory.recall('plumbing leak').hits[0]
    assert after.episode.id == id
    assert after.parts['vector'] > max(hit.parts['vector'] for hit in before) + 0.1


def test_the_backlog_of_a_moving_robot_is_bounded_under_a_slow_encoder(open_memory, monkeypatch):
    """The model takes 3 s of the robot's time for a picture, ten times what it should."""
    turns = threading.Semaphore(0)

    def embed(picture):
        turns.acquire()
        return {'slow': np.array([1, 0, 0, 0], np.float32)}

    job = 'image', 'has_image', 'slow', lambda slot: b'picture', embed
    monkeypatch.setattr(Embedder, '_jobs', lambda self: [self._job(*job)])
    memory = open_memory(max_backlog=20)
    robot, writer, lengths = Robot(memory, live=True), engine_of(memory).writer, []
    try:
        for tick in range(2400):
            now = START + tick / 10
            robot.send('/odom', messages.odometry(now, Pose(tick * 0.15, 0), 1.5), now)
            robot.send('/camera/image_raw', messages.image(now, scenery(tick // 2)), now)
            lengths.append(writer.backlog_size('image'))
            if tick % 30 == 29:
                turns.release()
                until(lambda: writer.backlog_size('image') < lengths[-1])
    finally:
        turns.release(10_000)
    assert 10 < max(lengths) <= 21
    assert len([one for one in robot.episodes() if one.stamp > START + 180]) >= 15
