import subprocess
import sys

import numpy as np
import pytest

from memory_node import (
    Config,
    Geo,
    InvalidInputError,
    LimitError,
    Link,
    ModelError,
    NotFoundError,
    Pose,
    StoreError,
)

NAN = float('nan')


def test_importing_loads_neither_ros_nor_a_model():
    heavy = "{'rclpy', 'onnxruntime', 'tokenizers', 'cv2'}"
    code = f'import sys, memory_node; print(sorted({heavy} & set(sys.modules)))'
    assert subprocess.check_output([sys.executable, '-c', code], text=True).strip() == '[]'


def test_every_field_comes_back_after_a_restart(open_memory):
    given = {
        'stamp': 1_750_000_000.123456,
        'kind': 'event',
        'reasoning': 'the way was shorter',
        'rejected': ('south corridor',),
        'pose': Pose(1, 2, 3, yaw=0.5, frame='floor2', map_id='site'),
        'geo': Geo(48.1, 11.5, 520),
        'target': Pose(4, 5),
        'extent': 0.0,
        'subject': 'north corridor',
        'state': 'blocked',
        'valid_for': 60.0,
        'outcome': 'failed',
        'labels': ('pallet', 'wood'),
        'attributes': {'shift': 'night'},
        'importance': 0.0,
        'confidence': 0.25,
        'valence': -1.0,
        'pinned': True,
        'ns': 'site',
        'source': 'planner',
        'links': (Link('caused_by', 'another-1'),),
        'last_seen': 1_750_000_005.0,
        'seen_count': 3,
    }
    with open_memory() as memory:
        id = memory.remember('Pallet 托盘', attachments={'clip': (b'abc', 'audio/wav')}, **given)
    memory = open_memory()
    episode = memory.get(id)
    assert {name: getattr(episode, name) for name in given} == given
    assert (episode.text, episode.attachments) == ('Pallet 托盘', {'clip': 'audio/wav'})
    assert memory.attachment(id, 'clip') == b'abc'


def test_a_picture_comes_back_in_its_colours(memory):
    red = np.full((48, 64, 3), (0, 0, 255), np.uint8)
    id = memory.remember(image=red)
    assert memory.get(id).kind == 'observation'
    assert np.abs(memory.image(id).astype(int) - red).max() <= 3


def test_a_key_makes_a_write_safe_to_repeat(open_memory):
    with open_memory() as memory:
        first = memory.remember('once', key='k')
        assert memory.remember_many([{'text': 'twice', 'key': 'k'}]) == [first]
    memory = open_memory()
    assert memory.remember('thrice', key='k') == first
    assert len(memory) == 1


def test_an_amendment_adds_to_lists_and_replaces_the_rest(open_memory):
    with open_memory() as memory:
        id = memory.remember('docking', labels=['dock'], attributes={'a': '1'}, pinned=True)
        memory.amend(id, labels='retry', attributes={'b': '2'}, reasoning='glare', pinned=False)
        memory.amend(id, attachments={'later': b'frame'})
        assert memory.recall('glare').count == 1
    memory = open_memory()
    episode = memory.get(id)
    assert (episode.labels, episode.attributes) == (('dock', 'retry'), {'a': '1', 'b': '2'})
    assert (episode.reasoning, episode.pinned) == ('glare', False)
    assert memory.attachment(id, 'later') == b'frame'


def test_a_forgotten_id_never_names_the_next_episode_in_its_slot(open_memory):
    with open_memory() as memory:
        old = memory.remember('secret', embedding=[1, 0], attachments={'a': b'x' * 9000})
        memory.forget(old)
        new = memory.remember('public')
    memory = open_memory()
    with pytest.raises(NotFoundError, match='unknown id'):
        memory.get(old)
    assert memory.get(new).attachments == {}
    assert memory.recall('secret').verdict != 'found'
    assert memory.nearest([1, 0]) == []


@pytest.mark.parametrize(
    ('arguments', 'error', 'cause'),
    [
        ({}, InvalidInputError, 'empty'),
        ({'text': '  '}, InvalidInputError, 'empty'),
        ({'text': 5}, InvalidInputError, 'must be a string'),
        ({'text': '\ud800'}, InvalidInputError, 'Unicode'),
        ({'text': 'x' * 70_000}, LimitError, 'limit is 65536'),
        ({'text': 'x', 'stamp': NAN}, InvalidInputError, 'stamp.*NaN'),
        ({'text': 'x', 'stamp': 1.7e18}, InvalidInputError, 'seconds'),
        ({'text': 'x', 'importance': 2}, InvalidInputError, 'from 0 to 1'),
        ({'text': 'x', 'outcome': 'faild'}, InvalidInputError, "did you mean 'failed'"),
        ({'text': 'x', 'lables': ['a']}, InvalidInputError, "did you mean 'labels'"),
        ({'text': 'x', 'pose': 'here'}, InvalidInputError, 'must be a Pose'),
        ({'text': 'x', 'links': [('near', 'a')]}, InvalidInputError, 'link type'),
        ({'embedding': [1, NAN]}, InvalidInputError, 'NaN'),
        ({'embedding': [0, 0]}, InvalidInputError, 'zeros'),
        ({'embedding': [1, 2, 3]}, InvalidInputError, 'dimension 3.*dimension 2'),
        ({'image': b'not a picture'}, InvalidInputError, 'image'),
        ({'image': b'\xff\xd8\xff\xe0\x00'}, InvalidInputError, 'image'),
        ({'image': np.zeros((4, 4, 3))}, InvalidInputError, 'uint8'),
        ({'image': b'\x89PNG\r\n\x1a\n' + b'\0' * 8 + b'\0\1\0\0' * 2}, LimitError, 'pixels'),
        ({'attachments': {'a': 'text'}}, InvalidInputError, 'bytes'),
    ],
)
def test_a_bad_episode_is_refused_by_cause_and_stores_nothing(memory, arguments, error, cause):
    memory.remember(embedding=[1, 0])
    with pytest.raises(error, match=cause):
        memory.remember(**arguments)
    with pytest.raises(error, match=cause):
        memory.remember_many([{'text': 'fine'}, arguments])
    assert len(memory) == 1


@pytest.mark.parametrize(
    ('arguments', 'cause'),
    [
        ({}, 'empty'),
        ({'text': 'x', 'order': 'newest'}, 'unknown order'),
        ({'text': 'x', 'order': 'nearest'}, 'needs near'),
        ({'text': 'x', 'radius': 3}, 'needs near'),
        ({'near': Pose(0, 0), 'radius': NAN}, 'NaN'),
        ({'text': 'x', 'k': 0}, 'k must be'),
        ({'text': 'x', 'k': 10**9}, 'limit'),
        ({'since': 5, 'until': 4}, 'after'),
        ({'embedding': [1, 2, 3]}, 'dimension'),
        ({'text': 'x', 'space': 'clip'}, 'without an embedding'),
    ],
)
def test_a_bad_query_is_refused_by_cause(memory, arguments, cause):
    memory.remember(embedding=[1, 0])
    with pytest.raises(InvalidInputError, match=cause):
        memory.recall(**arguments)


def test_a_pose_refuses_nan():
    with pytest.raises(InvalidInputError, match=r'pose y.*NaN'):
        Pose(0, NAN)


def test_without_models_it_stores_recalls_and_says_so(open_memory, tmp_path):
    memory = open_memory(model_dir=tmp_path / 'none', text_model='minilm', image_model='siglip')
    picture = np.zeros((8, 8, 3), np.uint8)
    id = memory.remember('pallets in the aisle', image=picture)
    memory.flush()
    answer = memory.recall('pallet')
    assert (answer.verdict, answer.hits[0].episode.id) == ('found', id)
    assert 'no text model' in answer.skipped[0]
    assert 'memctl models' in memory.stats()['warnings'][0]
    with pytest.raises(ModelError, match='memctl models'):
        memory.recall(image=picture)


def test_a_closed_memory_says_so(memory):
    memory.close()
    with pytest.raises(StoreError, match='closed'):
        memory.recall('x')


def test_settings_come_from_the_caller_then_the_preset():
    config = Config(preset='pi', keyframe_max_side=640, commit_period=1, topics='/camera')
    assert (config.provider, config.keyframe_max_side) == ('cpu', 640)
    assert (config.commit_period, config.topics) == (1.0, ('/camera',))
    with pytest.raises(InvalidInputError, match="did you mean 'disk_budget_mb'"):
        Config(disk_budget=5)
