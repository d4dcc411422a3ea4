"""A robot learns the site from a real archive."""

import pytest
from archive.archives import column, memctl, push, result_of
from detector_scenes import Scene, pallet

from benchmarks.simulated_site import START
from memory_node import Memory, Pose
from memory_node.archive import database
from memory_node.archive.pulling import Puller
from memory_node.archive.session import Session
from memory_node.memory import engine_of
from memory_node.query import EVERYTHING


class Robot:
    def __init__(self, name, memory, dsn):
        self.name, self.memory, self.dsn = name, memory, dsn
        self._puller = Puller(Session(engine_of(memory), None), simulated=False)

    def push(self):
        self.memory.flush()
        return push(self.dsn, self.memory, self.name).counts['episodes']

    def pull(self):
        with database.connect(self.dsn) as connection:
            self._puller.pull(connection)

    def see(self, thing, x, y):
        self.memory.remember(f'a {thing}', subject=thing, target=Pose(x, y), pose=Pose(0, 0))

    def held(self):
        with engine_of(self.memory).reader.snapshot() as snapshot:
            return snapshot.count_by('kind', EVERYTHING.where(tracked=True))


@pytest.fixture
def robot(open_memory, tmp_path, clock, dsn):
    def make(name, dsn=dsn, **settings):
        clock.time += 1
        memory = open_memory(path=tmp_path / name, clock=clock, ns=name, **settings)
        return Robot(name, memory, dsn)

    return make


def learn_to_dock(memory, clock):
    for _ in range(3):
        clock.time += 5000
        memory.remember('Docking failed: lost marker', subject='dock', outcome='failed')
        clock.time += 20
        memory.remember('Docked after backing up 0.5 m', subject='dock', outcome='succeeded')
    memory.consolidate()
    return memory.procedures()[0]


def test_a_new_robot_starts_with_the_site_and_with_no_approval(robot, clock, dsn):
    old, new = robot('old'), robot('new')
    procedure = learn_to_dock(old.memory, clock)
    old.memory.approve(procedure.id, 'automatic', bounds={'max_speed': '0.2 m/s'})
    old.memory.remember(kind='place', subject='dock 2', target=Pose(9, 9))
    for state in ('open', 'closed'):
        clock.time += 1
        old.memory.remember(subject='door 3', state=state)
    old.memory.remember(subject='battery', state='low')
    old.see('ladder', 5, 6)
    old.push()
    new.pull()
    assert new.held() == {'place': 1, 'state': 1, 'object': 1, 'procedure': 1}
    assert (new.memory.state('door 3').value, new.memory.state('battery').known) == (
        'closed',
        False,
    )
    assert new.memory.locate('ladder', near='dock 2', radius=10).count == 1
    assert [(p.steps, p.level) for p in new.memory.procedures()] == [(procedure.steps, 'suggested')]

    new.memory.approve(procedure.id, 'automatic', bounds={'max_speed': '0.1 m/s'})
    assert new.push() == 0
    assert set(column(dsn, 'robot')) == {'old'}
    assert not any(b'max_speed' in record for record in column(dsn, 'record'))
    new.memory.remember('Docking failed: lost marker', subject='dock', outcome='failed')
    assert new.memory.lesson('dock').procedure.id == procedure.id
    assert new.memory.scoped('new').lesson('dock').procedure is None


def test_it_follows_changes_and_what_is_forgotten(robot, clock, dsn):
    one, two, late = robot('one'), robot('two'), robot('late')
    place = one.memory.remember(kind='place', subject='dock 2', target=Pose(9, 9))
    one.memory.remember(subject='door 3', state='open')
    one.push()
    two.pull()
    clock.time += 10
    late.memory.remember(subject='door 3', state='closed')
    clock.time += 10
    newest = one.memory.remember(subject='door 3', state='open')
    one.memory.amend(place, extent=7)
    for pushing in (one, late):
        pushing.push()
        two.pull()
        assert two.memory.state('door 3').value == 'open'
    assert two.memory.get(place).extent == 7
    two.memory.amend(place, labels=['busy'])
    assert two.push() == 1
    assert column(dsn, '(robot, labels[1])', "kind = 'place'") == [('one', 'busy')]
    for id in (place, newest):
        one.memory.forget(id)
    one.push()
    two.pull()
    assert (two.memory.state('door 3').value, 'place' in two.held()) == ('closed', False)


def test_what_a_robot_fetches_and_keeps_does_not_grow_with_the_fleet(robot, link):
    costs, early = [], robot('early')
    for size in (2, 8):
        for n in range(size):
            one = robot(f'robot-{size}-{n}')
            one.memory.remember(kind='place', subject='dock 2', target=Pose(9, 9))
            one.memory.remember(subject='door 3', state='closed')
            one.see('ladder', 5.3 + n / 100, 6.5)
            one.push()
            one.memory.close()
            early.pull()
        link.received = 0
        (new := robot(f'new-{size}', link.dsn)).pull()
        assert new.held() == early.held() == {'place': 1, 'state': 1, 'object': 1}
        costs.append(link.received)
    assert costs[1] < 1.1 * costs[0]


def test_odd_text_stays_text_from_a_robot_through_the_archive_to_another(robot, dsn):
    odd = 'x\'); DROP TABLE memory.episodes; -- "%s{0}\\ <b>\0'
    one, two = robot('one', map_id=odd), robot('two', map_id=odd)
    fields = {'subject': f'door {odd}', 'ns': odd, 'labels': [odd], 'attributes': {odd: odd}}
    ids = [
        one.memory.remember(odd, state=odd, **fields),
        one.memory.remember(odd, kind='place', target=Pose(1, 1), **fields),
    ]
    push(dsn, one.memory, odd)
    two.pull()
    with Memory.open_archive(dsn, engine_of(two.memory).config) as archive:
        for id in ids:
            assert two.memory.get(id) == archive.get(id) == one.memory.get(id)
        found = archive.recall(robots=[odd], namespaces=[odd], labels=[odd], kinds='state')
        assert [hit.robot for hit in found.hits] == [odd]


@pytest.mark.parametrize('then', [(), (pallet(3, 1.6),)], ids=['gone', 'moved'])
@pytest.mark.parametrize('step', [1, -1], ids=['in turn', 'pushed late'])
def test_a_thing_that_one_robot_saw_leave_has_left_for_all(robot, dsn, clock, then, step):
    one, two, three, early = map(robot, ('one', 'two', 'three', 'early'))

    def look(who, seconds, *things, scene=None):
        scene = scene or Scene(who.memory)
        scene.time = clock.time = clock.time + 100
        scene.stand(seconds, *things).locate()
        return scene

    def seen_by_all():
        (new := robot(f'new {clock.time}')).pull()
        for each in (one, early):
            each.pull()
        with Memory.open_archive(dsn, engine_of(new.memory).config, clock=clock) as archive:
            answers = [m.locate('pallet') for m in (archive, one.memory, early.memory, new.memory)]
        return [[round(h.episode.target.y, 1) for h in a.hits[: a.count]] for a in answers]

    clock.time = START
    watching = look(two, 3, pallet())
    look(one, 3, pallet())
    look(two, 10, *then, scene=watching)
    for each in (one, two)[::step]:
        each.push()
        early.pull()
    assert seen_by_all() == [[thing.y for thing in then]] * 4
    look(three, 3, pallet())  # Another is put there.
    three.push()
    assert [sorted(found) for found in seen_by_all()] == [[0, *(thing.y for thing in then)]] * 4


def test_it_takes_nothing_of_another_map_or_of_a_simulator(robot):
    for name, settings in (('a', {'map_id': 'mill'}), ('b', {'map_id': 'yard'})):
        (one := robot(name, **settings)).see('ladder', 1, 1)
        one.push()
    simulated = robot('c', use_sim_time=True)
    simulated.memory.remember(subject='door 3', state='open')
    simulated.push()
    (new := robot('new', map_id='yard')).pull()
    assert new.held() == {'object': 1}
    assert new.memory.locate('ladder').hits[0].episode.ns == 'b'


def test_memctl_pulls_into_a_new_store(robot, dsn, store):
    (old := robot('old')).see('ladder', 5, 6)
    old.push()
    words = 'archive', 'pull', '--archive', dsn, '--store', store
    assert [result_of(memctl(*words))['new'] for _ in range(2)] == [1, 0]
