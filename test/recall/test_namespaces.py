import pytest

from memory_node import (
    InvalidInputError,
    LimitError,
    NotFoundError,
    Pose,
    UnavailableError,
    validation,
)


def texts(answer):
    return {hit.episode.text for hit in answer.hits}


def test_a_scoped_caller_writes_to_its_own_and_reads_what_it_is_given(memory):
    site = memory.remember('pallet at the site', ns='site', attachments={'a': b'1'})
    other = memory.remember('pallet of another', ns='other', attachments={'a': b'2'})
    with memory.scoped('robot', read='site') as robot:
        own = robot.remember('pallet of mine', links=[('follows', other), ('follows', site)])
    assert memory.get(own).ns == 'robot'
    assert texts(robot.recall('pallet')) == {'pallet at the site', 'pallet of mine'}
    assert texts(robot.ask('Where did I last see a pallet?')) == texts(robot.recall('pallet'))
    assert texts(robot.recall('pallet', namespaces='site')) == {'pallet at the site'}
    assert (len(robot), len(memory)) == (2, 3)
    assert [episode.id for episode in robot.context(own).chain] == [site]
    assert robot.attachment(site, 'a') == b'1'
    for call in (robot.get, robot.forget, robot.context, lambda id: robot.attachment(id, 'a')):
        with pytest.raises(NotFoundError):
            call(other)
    for refused in (
        lambda: robot.forget(site),
        lambda: robot.amend(site, labels='x'),
        lambda: robot.amend(own, ns='site'),
        lambda: robot.remember_many([{'text': 'x', 'ns': 'site'}]),
        lambda: robot.recall('pallet', namespaces='other'),
        lambda: robot.scoped('robot', read='other'),
        lambda: robot.scoped('site'),
    ):
        with pytest.raises(InvalidInputError, match='this caller'):
            refused()
    robot.forget(own)
    assert len(memory) == 2


def test_each_namespace_has_its_own_states_places_and_keys(memory):
    for ns, x, state in (('north', 0, 'open'), ('south', 50, 'shut')):
        site = memory.scoped(ns)
        site.remember(kind='place', subject='dock', pose=Pose(x, 0), key='dock')
        site.remember(f'crate in the {ns}', pose=Pose(x, 1))
        site.remember(subject='door', state=state)
    north = memory.scoped('north')
    assert (north.state('door').value, memory.state('door').value) == ('open', 'shut')
    assert texts(north.recall('crate', near='dock', order='latest')) == {'crate in the north'}
    assert north.recall('crate at the dock').verdict == 'found'
    assert north.recall('giraffe', near=Pose(50, 0)).visited is False
    north.remember('again', key='dock')
    assert len(memory) == 6
    stranger = memory.scoped('stranger')
    assert stranger.ask('Where is the dock?').hits == []
    assert stranger.ask('Any crate within 3 m of the dock?').hits == []
    with pytest.raises(NotFoundError, match='no place'):
        stranger.recall(near='dock')


def test_simulation_and_reality_answer_only_their_own_questions(open_memory):
    with open_memory() as real:
        real.remember(subject='ramp', state='clear', stamp=1)
    with open_memory(ns='sim/run4') as simulated:
        assert not simulated.state('ramp').known
        simulated.remember(subject='ramp', state='blocked', target=Pose(0, 0), stamp=2)
        simulated.remember('fell off the ramp', subject='climb', outcome='failed')
        assert simulated.state('ramp').value == 'blocked'
    real = open_memory()
    assert real.state('ramp').value == 'clear'
    assert (real.lesson('climb'), real.outcomes('climb').failed) == (None, 0)
    assert real.recall('fell').verdict == real.reminders(Pose(0, 0)).verdict == 'none'
    assert real.recall('fell', namespaces='sim/run4').verdict == 'found'


def test_forget_can_be_switched_off(open_memory):
    memory = open_memory(allow_forget=False)
    with pytest.raises(UnavailableError, match='allow_forget'):
        memory.forget(memory.remember('kept'))
    assert len(memory) == 1


def test_a_batch_has_a_limit(memory, monkeypatch):
    monkeypatch.setattr(validation, 'MAX_BATCH', 3)
    with pytest.raises(LimitError, match='at most 3'):
        memory.remember_many({'text': 'x'} for _ in range(4))
    assert len(memory) == 0


def test_a_caller_with_no_episodes_yet_is_not_reminded_of_what_others_found_blocked(open_memory):
    memory = open_memory()
    memory.remember(subject='aisle 3', state='blocked', target=Pose(1, 0), ns='other')
    assert memory.scoped('other').reminders(Pose(0, 0)).count == 1
    assert memory.scoped('task').reminders(Pose(0, 0)).count == 0
