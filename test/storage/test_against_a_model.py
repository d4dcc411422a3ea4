"""Random calls, made both on a store and on a dict that says what the store should hold."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from memory_node import Config, Memory, NotFoundError, Pose
from memory_node.memory import engine_of
from memory_node.storage.recovery.backup import back_up
from memory_node.storage.recovery.check import check
from memory_node.storage.recovery.repair import repair

ROUNDS = int(os.environ.get('MEMORY_NODE_ROUNDS', '1'))
CONFIG = Config(text_model='none', image_model='none', commit_period=3600)
WORDS = ('pallet', 'forklift', 'ladder', 'barrel')
LABELS = ('red', 'wet', 'tall')
ONE_CHUNK = 4096 - 21
SIZES = st.sampled_from(
    (0, 1, 2000, ONE_CHUNK - 1, ONE_CHUNK, ONE_CHUNK + 1, 3 * ONE_CHUNK, 50_000)
)
CHANGES = {
    'text': st.builds(lambda word, n: f'{word} ' * n, st.sampled_from(WORDS), st.integers(1, 1500)),
    'reasoning': st.text('é日\n\0 🙂', min_size=1, max_size=8),
    'labels': st.lists(st.sampled_from(LABELS), min_size=1, unique=True).map(tuple),
    'attributes': st.dictionaries(st.sampled_from('ab'), st.text(max_size=5), min_size=1),
    'importance': st.floats(0, 1),
    'pinned': st.booleans(),
    'pose': st.builds(Pose, st.integers(0, 9), st.integers(0, 9)),
    'attachments': st.dictionaries(
        st.sampled_from('xy'),
        st.builds(lambda byte, size: bytes([byte]) * size, st.integers(0, 255), SIZES),
        min_size=1,
    ),
    'embedding': st.integers(0, 999).map(lambda n: np.random.default_rng(n).normal(size=48)),
}
SOME = st.integers(0, 99)
holds_any = precondition(lambda self: self.model)


class StoreAndModel(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.path = self.folder / 'robot.mem'
        self.memory = Memory.open(self.path, CONFIG)
        self.model, self.keys, self.forgotten = {}, {}, []

    def teardown(self):
        self.memory.close()
        shutil.rmtree(self.folder)

    def pick(self, number):
        return list(self.model)[number % len(self.model)]

    @rule(
        fields=st.fixed_dictionaries(
            {'text': CHANGES['text'], 'stamp': st.integers(1, 20).map(lambda n: 1.75e9 + n)},
            optional={name: values for name, values in CHANGES.items() if name != 'text'},
        ),
        key=st.sampled_from((None, None, 'one', 'two')),
        durable=st.booleans(),
    )
    def remember(self, fields, key, durable):
        id = self.memory.remember(**fields, key=key, durable=durable)
        if self.keys.get(key) in self.model:
            assert id == self.keys[key]
            return
        assert id not in self.model and id not in self.forgotten
        self.model[id] = {'labels': (), 'attributes': {}, 'attachments': {}} | fields
        self.keys |= {key: id} if key else {}

    @holds_any
    @rule(number=SOME, changes=st.fixed_dictionaries({}, optional=CHANGES), durable=st.booleans())
    def amend(self, number, changes, durable):
        changes = changes or {'pinned': True}
        id = self.pick(number)
        self.memory.amend(id, **changes, durable=durable)
        was = self.model[id]
        self.model[id] = was | changes
        self.model[id]['labels'] = tuple(dict.fromkeys(was['labels'] + changes.get('labels', ())))
        for name in ('attributes', 'attachments'):
            self.model[id][name] = was[name] | changes.get(name, {})

    @holds_any
    @rule(number=SOME)
    def forget(self, number):
        self.forgotten.append(self.pick(number))
        self.memory.forget(self.forgotten[-1])
        del self.model[self.forgotten[-1]]

    @rule(through=st.sampled_from((None, None, back_up, repair)))
    def reopen(self, through):
        self.memory.close()
        assert not check(self.path).problems
        if through:
            through(self.path, self.folder / 'copy')
            shutil.rmtree(self.path)
            (self.folder / 'copy').rename(self.path)
        self.memory = Memory.open(self.path, CONFIG)

    @rule()
    def read_beside(self):
        self.memory.flush()
        with Memory.open(self.path, CONFIG, read_only=True) as reader:
            self.compare(reader)

    @invariant()
    def agree(self):
        self.compare(self.memory)

    def compare(self, memory):
        assert len(memory) == len(self.model)
        for id, fields in self.model.items():
            episode = memory.get(id)
            for name in fields.keys() - {'attachments', 'embedding'}:
                assert getattr(episode, name) == fields[name], name
            held = {name: memory.attachment(id, name) for name in episode.attachments}
            assert held == fields['attachments']
            if 'embedding' in fields:
                cosines = dict(memory.nearest(fields['embedding'], 100))
                assert cosines[id] > 0.99
                assert cosines.keys() == self.where(lambda other: 'embedding' in other)
        for id in self.forgotten:
            with pytest.raises(NotFoundError):
                memory.get(id)
        queries = [
            ({'text': WORDS[0]}, lambda fields: WORDS[0] in fields['text']),
            ({'labels': LABELS[0]}, lambda fields: LABELS[0] in fields['labels']),
            ({'since': 1.75e9 + 10}, lambda fields: fields['stamp'] >= 1.75e9 + 10),
            (
                {'near': Pose(0, 0), 'radius': 5.5},
                lambda fields: (
                    'pose' in fields and np.hypot(fields['pose'].x, fields['pose'].y) < 5.5
                ),
            ),
        ]
        for query, passes in queries:
            hits = memory.recall(**query, order='latest', k=100).hits
            assert {hit.episode.id for hit in hits} == self.where(passes), query

    def where(self, passes):
        return {id for id, fields in self.model.items() if passes(fields)}


class SealedStoreAndModel(StoreAndModel):
    """The same with index files, and with a reader that stays open and follows."""

    def __init__(self):
        super().__init__()
        self.follower = None

    def teardown(self):
        self.close_follower()
        super().teardown()

    def close_follower(self):
        if self.follower:
            self.follower.close()
        self.follower = None

    @rule(through=st.sampled_from((None, None, None, back_up, repair)))
    def reopen(self, through):
        self.close_follower()
        super().reopen(through)

    @holds_any
    @rule()
    def seal(self):
        engine_of(self.memory)._sealer._seal_if_due(0)  # With whatever is still queued
        assert (self.path / 'index' / 'manifest').exists()
        assert not self.memory.stats()['warnings']

    @rule()
    def follow(self):
        self.memory.flush()
        self.follower = self.follower or Memory.open(self.path, CONFIG, read_only=True)
        engine_of(self.follower).reader._reload_after = 0
        self.compare(self.follower)

    @rule(number=SOME)
    def lose_a_file(self, number):
        with engine_of(self.memory)._store.sealing:
            if files := sorted(self.path.glob('index/*')):
                files[number % len(files)].unlink()

    @rule(number=SOME)
    def damage_a_file(self, number):
        with engine_of(self.memory)._store.sealing:
            if files := sorted(self.path.glob('index/*.seg')):
                with files[number % len(files)].open('r+b') as file:
                    file.write(b'damage')

    @rule(number=SOME, steps=st.integers(0, 3), write=st.sampled_from(('remember', 'amend')))
    def write_while_rebuilding(self, number, steps, write):
        self.close_follower()
        self.memory.close()
        shutil.rmtree(self.path / 'index', ignore_errors=True)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr('memory_node.engine.loading.READ_AT_OPEN', 0)
            patch.setattr('memory_node.engine.rebuilding.Rebuilder.start', lambda self: None)
            self.memory = Memory.open(self.path, CONFIG)
        for _ in range(steps):
            engine_of(self.memory).reader.rebuilder._step(1)
        if write == 'amend' and self.model:
            self.amend(number, {'text': WORDS[0], 'embedding': np.ones(48)}, durable=False)
        else:
            self.remember({'text': WORDS[0], 'stamp': 1.75e9 + 20}, 'one', durable=False)

    @rule(word=st.sampled_from(WORDS))
    def erase(self, word):
        doomed = self.where(lambda fields: word in fields['text'])
        assert self.memory.erase(word, yes=True).count == len(doomed)
        self.forgotten += sorted(doomed)
        self.model = {id: fields for id, fields in self.model.items() if id not in doomed}

    @rule()
    def compact(self):
        engine_of(self.memory)._store.compact()


SETTINGS = settings(
    max_examples=15 * ROUNDS,
    stateful_step_count=30,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


def test_a_store_agrees_with_the_model():
    run_state_machine_as_test(StoreAndModel, settings=SETTINGS)


def test_a_sealed_store_agrees_with_the_model(small_segments, monkeypatch):
    monkeypatch.setattr('memory_node.engine.loading._WATCH_SHARE', np.inf)
    run_state_machine_as_test(SealedStoreAndModel, settings=SETTINGS)
