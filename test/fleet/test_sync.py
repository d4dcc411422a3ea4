"""The protocol, between real stores in one process."""

import itertools
import os
import random
import shutil

import pytest
from robot import scenery
from rows import record_of, row_of

from memory_node import Pose
from memory_node.errors import NotFoundError
from memory_node.memory import engine_of
from memory_node.storage import layout, values
from memory_node.storage.layout import Table
from memory_node.storage.record import ELSEWHERE
from memory_node.storage.write_queue import Write

NOW = 1_750_000_000.0


def vector_spaces(memory, episode_id):
    with engine_of(memory).reader.snapshot() as snapshot:
        return set(snapshot.vectors(row_of(memory, episode_id)))


def held(memory):
    hits = memory.recall(order='earliest', k=10_000, reinforce=False).hits
    assert len(hits) == len(memory)
    return {hit.episode.id: hit.episode for hit in hits}


def texts(memory):
    return sorted(episode.text for episode in held(memory).values())


def notes(count, **fields):
    return [{'text': f'Saw pallet {n} in aisle {n % 7}', **fields} for n in range(count)]


def evict(memory, *ids):
    core = engine_of(memory)
    for id in ids:
        core.writer.discard(id)


def test_an_episode_arrives_whole_with_its_id_and_the_fleet_then_falls_quiet(fleet):
    a, b = fleet.robot('a', map_id='hall'), fleet.robot('b', map_id='yard')
    id = a.remember(
        'Pallet across the aisle',
        pose=Pose(3, 4, yaw=1),
        geo=(48, 11),
        labels=['pallet'],
        attributes={'load': 'bricks'},
        embedding=[3, 4],
    )
    fleet.run(5)
    assert b.get(id) == a.get(id) and b.get(id).pose.map_id == 'hall'
    assert b.recall('pallet').hits[0].episode.id == id
    assert b.nearest([3, 4]) == [(id, pytest.approx(1, abs=1e-3))]
    assert b.recall(near=Pose(3, 4)).count == 0
    before = fleet.messages.total()
    fleet.run(20)
    assert fleet.messages.total() - before <= 2 * 5  # Hellos alone


def test_a_third_robot_relays_episodes_amendments_and_forgetting(fleet):
    a, b, c = map(fleet.robot, 'abc')
    fleet.only((a, b), (b, c))
    kept, wrong = a.remember('spill'), a.remember('mistake')
    fleet.run(8)
    assert texts(c) == ['mistake', 'spill']
    c.amend(kept, labels='mopped')
    c.forget(wrong)
    fleet.run(8)
    assert texts(a) == ['spill'] and a.get(kept).labels == ('mopped',)


@pytest.mark.parametrize('mine', ['sender', 'receiver'])
def test_either_robots_filters_keep_an_episode_from_passing(fleet, mine):
    filters = {'sync_min_importance': 0.6, 'sync_kinds': ['note'], 'sync_namespaces': 'site'}
    a = fleet.robot('a', **(filters if mine == 'sender' else {}))
    b = fleet.robot('b', **(filters if mine == 'receiver' else {}))
    passing = {'importance': 0.6, 'ns': 'site'}
    first = a.remember('passes', **passing)
    a.remember('another kind', **passing, kind='event')
    a.remember('private', **passing | {'ns': 'a'})
    slight = a.remember('slight', **passing | {'importance': 0.3})
    fleet.run(3)
    assert texts(b) == ['passes']
    a.amend(slight, importance=0.9)
    a.amend(first, importance=0.1)
    fleet.run(3)
    assert texts(b) == ['passes', 'slight'] and b.get(first).importance == 0.1


@pytest.mark.parametrize('widened', 'ab')
def test_a_wider_filter_brings_what_the_narrow_one_left(fleet, widened):
    robots = {n: fleet.robot(n, sync_min_importance=0.9 * (n == widened)) for n in 'ab'}
    robots['a'].remember('slight')
    fleet.run(3)
    assert not len(robots['b'])
    fleet.stop(robots[widened])
    robots[widened] = fleet.robot(widened)
    fleet.run(5)
    assert texts(robots['b']) == ['slight']


def test_conflicts_resolve_alike_in_every_order_of_arrival(fleet):
    sources = [fleet.robot(name) for name in 'abc']
    shared = sources[0].remember('crate', attributes={'seen': 'once'})
    fleet.run(3)
    fleet.only()
    for memory, value in zip(sources, ('open', 'blocked', 'flooded'), strict=True):
        if memory is not sources[0]:
            memory.remember('so that all three reports have one sequence number')
        memory.remember(subject='corridor', state=value, stamp=NOW)
        memory.remember(
            kind='place', subject='dock', pose=Pose(sources.index(memory), 0), stamp=NOW
        )
        memory.amend(shared, reasoning=value, labels=value, attributes={'seen': value})
    listeners = []
    for number, order in enumerate(itertools.permutations(sources)):
        listeners.append(listener := fleet.robot(f'listener{number}'))
        for source in order:
            fleet.only((source, listener))
            fleet.run(6)
        fleet.leave(listener)
    fleet.heal()
    fleet.run(10)
    answers = {
        (m.state('corridor').value, m.recall(near='dock', radius=0.1).hits[0].episode.id)
        for m in (*sources, *listeners)
    }
    assert len(answers) == 1
    assert all(held(memory) == held(sources[0]) for memory in (*sources, *listeners))
    assert sorted(sources[0].get(shared).labels) == ['blocked', 'flooded', 'open']


def test_an_amendment_made_after_seeing_another_wins(fleet):
    a, b = map(fleet.robot, 'ab')
    id = a.remember('door')
    for turn, memory in enumerate((a, b, a, b)):
        fleet.run(3)
        memory.amend(id, reasoning=f'turn {turn}')
        fleet.run(3)
        assert a.get(id).reasoning == b.get(id).reasoning == f'turn {turn}'


@pytest.mark.parametrize('seed', range(3))
def test_robots_converge_through_loss_partitions_and_restarts(fleet, seed):
    pick = random.Random(seed)
    robots = {name: fleet.robot(name) for name in 'abcd'}
    fleet.loss = 0.2
    made, forgotten = set(), set()
    for step in range(150):
        name = pick.choice('abcd')
        memory, roll = robots[name], pick.random()
        some = pick.choice(list(held(memory)) or [''])
        if roll < 0.35 or not some:
            state = {'subject': 'door', 'state': pick.choice(['open', 'shut']), 'stamp': NOW}
            made.add(memory.remember(f'step {step}', durable=False, **state))
        elif roll < 0.75:
            field = pick.choice(['text', 'reasoning', 'labels'])
            memory.amend(some, durable=False, **{field: f'by {name} at {step}'})
        elif roll < 0.82:
            memory.forget(some)
            forgotten.add(some)
        elif roll < 0.86:
            fleet.stop(memory)
            robots[name] = fleet.robot(name)
        else:
            fleet.only(*pick.sample(list(itertools.combinations(robots.values(), 2)), 3))
        fleet.run(0.5)
    fleet.heal()
    fleet.run(200)
    assert all(held(memory) == held(robots['a']) for memory in robots.values())
    assert held(robots['a']).keys() == made - forgotten
    assert len({memory.state('door').value for memory in robots.values()}) == 1


def test_catching_up_costs_what_was_missed_whatever_the_store_holds(fleet):
    def cost(stored, missed):
        a, b = fleet.robot(f'a{stored}-{missed}'), fleet.robot(name := f'b{stored}-{missed}')
        a.remember_many(notes(stored), durable=False)
        fleet.run(10)
        fleet.stop(b)
        a.remember_many(notes(missed), durable=False)
        fleet.stop(a)
        fleet.sent.clear()
        a, b = fleet.robot(f'a{stored}-{missed}'), fleet.robot(name)
        fleet.run(6)
        assert len(b) == stored + missed
        fleet.leave(a)
        fleet.leave(b)
        return fleet.sent.total()

    small, large, more = cost(10, 20), cost(1500, 20), cost(10, 200)
    assert large < 1.1 * small and 6 * small < more < 10 * small


def test_neither_a_forgotten_nor_an_evicted_episode_comes_back(fleet):
    a, b = map(fleet.robot, 'ab')
    ours, wrong = a.remember('ours'), a.remember('wrong')
    theirs = b.remember('theirs')
    fleet.run(3)
    fleet.only()
    evict(a, ours, theirs)
    a.forget(wrong)
    for id in (ours, theirs, wrong):
        b.amend(id, labels='offered again')
    fleet.stop(a)
    a = fleet.robot('a')
    fleet.heal()
    fleet.run(10)
    assert (texts(a), texts(b)) == ([], ['ours', 'theirs'])


def test_a_store_that_evicts_for_its_budget_takes_nothing_twice(fleet):
    large, small = fleet.robot('large'), fleet.robot('small', disk_budget_mb=1)
    large.remember_many([{'text': f'{n} ' + 'filler ' * 400} for n in range(400)], durable=False)
    for _ in range(15):
        fleet.run(1)
        small.flush()
    assert small.stats()['evicted'] and fleet.figure(small, 'new') == len(large) == 400
    fleet.stop(small)
    small = fleet.robot('small', sync_min_importance=0.1)  # Other terms: all is offered again.
    fleet.run(10)
    assert fleet.figure(small, 'new') == fleet.figure(small, 'peers_ahead') == 0


def test_what_a_full_store_refused_comes_once_there_is_room(fleet):
    a, b = fleet.robot('a'), fleet.robot('b', disk_budget_mb=1, eviction='none')
    a.remember_many([{'text': f'{n} ' + 'filler ' * 400} for n in range(300)], durable=False)
    for _ in range(12):
        fleet.run(1)
        b.flush()
    assert len(b) < 300 and 'no room' in fleet.replicas[b].problem
    fleet.stop(b)
    b = fleet.robot('b', disk_budget_mb=20)
    fleet.run(20)
    assert len(b) == 300


def test_a_robot_that_may_not_forget_does_not_obey_a_peer(fleet):
    a, b = fleet.robot('a'), fleet.robot('b', allow_forget=False)
    id = a.remember('evidence')
    fleet.run(3)
    a.forget(id)
    b.amend(id, labels='kept')
    fleet.run(5)
    assert (texts(a), texts(b)) == ([], ['evidence'])


def test_attachments_stay_behind_until_they_are_asked_for(fleet):
    a, b, c = map(fleet.robot, 'abc')
    log = os.urandom(100_000)
    id = a.remember('bump', attachments={'log': log, 'empty': b''})
    fleet.run(5)
    assert b.get(id).attachments == {} and b.get(id).attributes == {ELSEWHERE: 'log, empty'}
    assert fleet.sent.total() < 5000
    with pytest.raises(NotFoundError):
        b.attachment(id, 'log')
    fleet.fetch(b, id, 'log', 'empty')
    assert b.get(id) == a.get(id) and b.attachment(id, 'log') == log
    fleet.only((b, c))
    fleet.fetch(c, id, 'log')
    assert c.attachment(id, 'log') == log


def test_a_request_for_what_nobody_holds_ends(fleet):
    a, b = map(fleet.robot, 'ab')
    id = a.remember('bump', attachments={'log': b'lost'})
    fleet.run(3)
    evict(a, id)
    fleet.fetch(b, id, 'log')
    assert b.get(id).attributes == {ELSEWHERE: 'log'}


def test_two_robots_may_attach_at_once_and_replace_a_vector(fleet):
    a, b = (fleet.robot(name, sync_attachments=True) for name in 'ab')
    id = a.remember('bump', attachments={'log': b'first'}, embedding=[1, 0, 0])
    fleet.run(3)
    a.amend(id, attachments={'log': b'by a', 'a': b'1'}, embedding=[0, 1, 0])
    b.amend(id, attachments={'log': b'by b', 'b': b'2'}, embedding=[0, 0, 1])
    fleet.run(10)
    data = [[memory.attachment(id, name) for name in ('log', 'a', 'b')] for memory in (a, b)]
    assert data[0] == data[1] and data[0][1:] == [b'1', b'2']
    winner = [0, 1, 0] if data[0][0] == b'by a' else [0, 0, 1]
    assert a.nearest(winner) == b.nearest(winner) == [(id, pytest.approx(1, abs=1e-3))]


def test_the_cap_holds_and_records_go_before_attachments(fleet):
    a = fleet.robot('a', sync_bandwidth_kb=4)
    others = [fleet.robot(name, sync_attachments=True) for name in 'bc']
    fleet.only(*((a, other) for other in others))
    log = os.urandom(60_000)
    first = a.remember('with a log', attachments={'log': log})
    a.remember_many(notes(300), durable=False)
    while not all(fleet.figure(other, 'attachments') for other in others):
        fleet.run(1)
        assert fleet.now < 200 and fleet.sent[a] <= 4096 * (fleet.now + 1)
        assert all(len(m) == 301 for m in others if fleet.figure(m, 'attachments'))
    assert fleet.now > 30 and all(other.attachment(first, 'log') == log for other in others)


def test_a_peer_with_the_same_models_takes_vectors_and_one_with_others_embeds(fleet, models):
    a, same = (fleet.robot(name, **models) for name in ('a', 'same'))
    blind = fleet.robot('blind')
    seen = a.remember('Water is dripping from a pipe', image=scenery(1))
    unseen = blind.remember('A forklift blocks the gate', image=scenery(2))
    a.flush()
    fleet.only((a, same), (a, blind))
    for _ in range(2):
        fleet.run(8)
        a.flush()
    assert blind.stats()['spaces'] == {}
    assert a.recall(image=scenery(2)).hits[0].episode.id == unseen
    assert a.recall('vehicle at the entrance').hits[0].episode.id == unseen
    assert same.recall(image=scenery(1)).hits[0].episode.id == seen
    assert vector_spaces(same, seen) == vector_spaces(a, seen)
    assert same.recall(image=scenery(2)).hits[0].episode.id == unseen
    assert fleet.figure(same, 'attachments') == 0 and fleet.figure(a, 'attachments') == 1


def recover(memory, clock, times):
    for _ in range(times):
        clock.time += 5000
        memory.remember('Docking failed: lost marker', subject='dock', outcome='failed')
        clock.time += 20
        memory.remember('Docked after backing up 0.5 m', subject='dock', outcome='succeeded')
    memory.consolidate()


def test_a_procedure_is_shared_and_kept_current_but_its_approval_is_not(fleet, clock):
    a, b = (fleet.robot(name, clock=clock) for name in 'ab')
    recover(a, clock, 3)
    id = a.procedures()[0].id
    a.approve(id, 'automatic', bounds={'max_speed': '0.2 m/s'})
    fleet.run(5)
    assert [(p.id, p.level, p.bounds) for p in b.procedures()] == [(id, 'suggested', {})]
    recover(a, clock, 1)
    fleet.run(5)
    recover(b, clock, 1)
    fleet.run(5)
    assert [(p.id, p.successes) for p in b.procedures()] == [(id, 5)]
    assert a.procedures()[0].level == 'automatic'
    assert a.outcomes('dock').failed == b.outcomes('dock').failed == 5


def test_two_robots_that_conclude_the_same_keep_one_each(fleet, clock):
    a, b = (fleet.robot(name, clock=clock) for name in 'ab')
    for memory in (a, b):
        recover(memory, clock, 2)
    fleet.run(5)
    assert len(a.procedures()) == len(b.procedures()) == 1 and len(a) == len(b) == 9


def test_a_key_is_one_robots_own(fleet):
    a, b = map(fleet.robot, 'ab')
    a.remember('by a', key='first round')
    fleet.run(3)
    b.remember('by b', key='first round')
    fleet.run(3)
    assert texts(a) == texts(b) == ['by a', 'by b']


def test_simulated_and_real_runs_mix_only_where_that_is_asked_for(fleet, clock):
    real, mixing = fleet.robot('real'), fleet.robot('mixing', sync_mix_simulated=True)
    simulated = fleet.robot('simulated', use_sim_time=True, clock=clock)
    real.remember('real')
    simulated.remember('simulated')
    fleet.run(8)
    assert (texts(real), texts(simulated)) == (['real'], ['simulated'])
    assert texts(mixing) == ['real', 'simulated']
    assert fleet.figure(real, 'peers_on_other_clock') == 1


def test_a_clock_that_is_set_later_corrects_the_stamps_on_every_robot(fleet, clock):
    clock.time = 12.0
    a, b, c = fleet.robot('a', clock=clock), fleet.robot('b'), fleet.robot('c')
    fleet.only((a, b), (b, c))
    id = a.remember('before the clock was set')
    fleet.run(8)
    assert c.get(id).stamp == 12.0
    clock.time = NOW
    a.recall('clock')
    fleet.run(8)
    assert c.get(id).stamp == a.get(id).stamp == pytest.approx(NOW, abs=60)
    assert c.recall(since=NOW - 60).count == 1


@pytest.mark.parametrize('run', ['', 'run-0-1a2b3c4d'])
def test_one_robots_odometry_is_never_compared_with_anothers(fleet, open_memory, tmp_path, run):
    a, b = map(fleet.robot, 'ab')
    here = Pose(1, 1, frame='odom', map_id=run)
    ours = b.remember('ours', pose=here)
    theirs = a.remember('theirs', pose=here)
    fleet.run(3)
    b.flush()
    assert b.get(theirs).pose.frame == 'odom'
    for memory in (b, open_memory(path=tmp_path / 'b', read_only=True)):
        assert [hit.episode.id for hit in memory.recall(near=here).hits] == [ours]


def test_where_a_peer_was_is_not_where_this_robot_has_looked(fleet):
    a, b = map(fleet.robot, 'ab')
    id = a.remember('pallet', pose=Pose(30, 30))
    fleet.run(3)
    assert 'has been there' in a.recall('ladder', near=Pose(30, 30)).summary
    assert 'never been there' in b.recall('ladder', near=Pose(30, 30)).summary
    evict(b, id)
    assert 'never been there' in b.recall('ladder', near=Pose(30, 30)).summary


def test_robots_whose_stores_began_as_copies_still_sync(fleet, tmp_path):
    with fleet.robot('a', join=False) as first:
        first.remember('from the factory')
    shutil.copytree(tmp_path / 'a', tmp_path / 'b')
    a, b, c = map(fleet.robot, 'abc')
    a.remember('by a')
    b.remember('by b')
    fleet.run(5)
    assert texts(a) == texts(b) == texts(c) == ['by a', 'by b', 'from the factory']


def test_a_robot_gets_back_its_own_episode_that_never_reached_its_disk(fleet, tmp_path):
    a, b = fleet.robot('a', commit_period=3600), fleet.robot('b')
    a.remember('on disk')
    shutil.copytree(tmp_path / 'a', tmp_path / 'after a kill')
    id = a.remember('only in RAM', durable=False, pose=Pose(5, 5))
    fleet.run(3)
    fleet.leave(a)
    a = fleet.robot('after a kill')
    a.remember('later')
    fleet.run(5)
    assert texts(a) == texts(b) == ['later', 'on disk', 'only in RAM']
    assert 'has been there' in a.recall('ladder', near=a.get(id).pose).summary


def test_a_change_that_was_numbered_anew_after_a_repair_keeps_its_number(open_memory):
    with open_memory() as memory:
        id = memory.remember('a pallet')
        lost = values.pack(record_of(memory, id) | {'change': 2**60})  # Of a run that is missing
        engine_of(memory)._store.queue.push(Write([(Table.EPISODES, layout.slot_key(0), lost)]))
    memory = open_memory()
    engine = engine_of(memory)
    engine.writer.records.begin()
    engine.writer.records.reindex(row_of(memory, id))
    ((number, _, row),), until = engine.reader.records.changes(0, 10)
    assert (row.id, number) == (id, until)


def test_an_erasure_reaches_a_peer_that_was_away_and_does_not_come_back(fleet):
    a, b = fleet.robot('a'), fleet.robot('b')
    a.remember_many([{'text': 'Ann came'}, {'text': 'a pallet'}])
    left = b.remember('Ann left')
    fleet.run(10)
    fleet.only()
    assert a.erase('Ann', yes=True).count == 2
    b.amend(left, labels=['late'])
    fleet.heal()
    fleet.run(20)
    assert texts(a) == texts(b) == ['a pallet']


def test_a_peers_image_of_a_private_place_is_not_kept(fleet):
    a, b = fleet.robot('a'), fleet.robot('b', sync_attachments=True, no_image_places=['ward'])
    b.remember('ward', kind='place', pose=Pose(10, 10))
    ids = [a.remember('a look', image=scenery(at), pose=Pose(at, at)) for at in (1, 10)]
    fleet.run(30)
    assert [list(b.get(id).attachments) for id in ids] == [['image'], []]
