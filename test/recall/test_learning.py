import pytest

from memory_node import Config, InvalidInputError, Pose
from memory_node.memory import engine_of
from memory_node.simulation.script import SIGHTINGS
from memory_node.simulation.sensors import SimulatedCamera

DAY = 86_400


@pytest.fixture
def memory(open_memory, clock):
    return open_memory(clock=clock)


def hit(memory, id):
    hits = memory.recall(order='latest', k=1000, reinforce=False).hits
    return next(hit for hit in hits if hit.episode.id == id)


def ranked(memory, text, **more):
    return [hit.episode.text for hit in memory.recall(text, reinforce=False, **more).hits]


def apart(memory, clock, *texts):
    """Store texts so far apart in time that order links none of them."""
    return memory.remember_many(
        {'text': text, 'stamp': clock.time - DAY - 3600 * at} for at, text in enumerate(texts)
    )


def test_importance_failure_rarity_and_kind_slow_decay_and_pinned_never_fades(memory, clock):
    routine = memory.remember_many([{'text': 'all quiet'}] * 50)[0]
    slower = [
        memory.remember('a rare thing'),
        *(memory.remember_many([{'text': 'all quiet', **more}])[0] for more in (
            {'importance': 0.75}, {'kind': 'action'}, {'outcome': 'failed'},
        )),
    ]  # fmt: skip
    pinned = memory.remember('all quiet', pinned=True)
    fresh = {id: hit(memory, id).salience for id in (routine, *slower)}
    clock.time += 14 * DAY
    left = {id: hit(memory, id).salience / fresh[id] for id in fresh}
    assert all(left[routine] < left[id] < 1 for id in slower)
    assert hit(memory, pinned).salience == 1


def test_spaced_use_counts_and_a_burst_counts_about_once(memory, clock):
    once, burst, spaced = memory.remember_many({'text': t} for t in ('once', 'burst', 'spaced'))
    for _ in range(3):
        clock.time += DAY
        memory.recall('spaced')
    for _ in range(100):
        memory.recall('burst')
    memory.recall('once')
    clock.time += 60 * DAY
    assert hit(memory, burst).salience == pytest.approx(hit(memory, once).salience)
    assert hit(memory, spaced).salience > 1.2 * hit(memory, once).salience


def test_feedback_reorders_and_outlasts_a_restart(open_memory, clock):
    with open_memory(clock=clock) as memory:
        good, plain, bad = apart(memory, clock, 'detour good', 'detour plain', 'detour bad')
        memory.feedback(plain, helped=True)
        memory.feedback(good, helped=False)
    memory = open_memory(clock=clock)
    assert ranked(memory, 'detour') == ['detour plain', 'detour bad', 'detour good']
    assert hit(memory, good).reliability < hit(memory, bad).reliability
    assert hit(memory, plain).reliability == hit(memory, bad).reliability


def test_corroboration_raises_reliability_contradiction_lowers_it_and_recall_neither(memory, clock):
    id = memory.remember(subject='gate', state='shut')
    alone = hit(memory, id)
    for _ in range(5):
        clock.time += 100
        memory.recall('gate')
    assert hit(memory, id).reliability == alone.reliability
    memory.remember(subject='gate', state='shut')
    backed = hit(memory, id)
    memory.remember(subject='gate', state='open')
    assert hit(memory, id).reliability < alone.reliability < backed.reliability
    assert [one.confidence for one in (alone, backed, hit(memory, id))] == ['medium', 'high', 'low']


def test_seeing_a_thing_again_corroborates_only_at_the_same_place(memory):
    id = memory.remember('puddle', pose=Pose(0, 0))
    alone = hit(memory, id).reliability
    memory.remember('puddle', pose=Pose(30, 0))
    assert hit(memory, id).reliability == alone
    memory.remember('puddle', pose=Pose(1, 0))
    assert hit(memory, id).reliability > alone


@pytest.mark.parametrize('link', ['explicit', 'order', 'recalled together'])
@pytest.mark.parametrize('weight', [0, 0.5])
def test_what_belongs_with_a_hit_comes_up_but_is_no_match(open_memory, clock, link, weight):
    settings = {'clock': clock, 'association_weight': weight, 'activation_weight': 0}
    with open_memory(**settings) as memory:
        *_, mop, spill = apart(memory, clock, *(f'other {n}' for n in range(20)), 'mop', 'spill')
        if link == 'explicit':
            memory.amend(mop, links={'caused_by': spill})
        elif link == 'order':
            memory.amend(mop, stamp=memory.get(spill).stamp + 10)
        else:
            for id in (mop, spill):
                memory.amend(id, labels=['cleaning'])
            for _ in range(3):
                memory.recall('cleaning')
    answer = open_memory(**settings).recall('spill', k=30)
    drawn = [hit.episode.text for hit in answer.hits if hit.parts.get('association')]
    assert (answer.hits[0].episode.id, answer.count) == (spill, 1)
    assert (drawn, answer.hits[1].episode.id == mop) == (['mop'], True) if weight else not drawn


def test_what_was_just_recalled_biases_the_next_recall_for_a_while(open_memory, clock):
    memory = open_memory(clock=clock, activation_weight=0.001)
    for at, subject in enumerate(('lift', 'ramp')):
        memory.remember(f'jam at {subject}', subject=subject, stamp=clock.time - DAY * (at + 1))
    memory.remember('wet floor', subject='ramp', stamp=clock.time - 9 * DAY)
    memory.recall('wet floor')
    assert ranked(memory, 'jam')[0] == 'jam at ramp'
    clock.time += 301
    assert ranked(memory, 'jam')[0] == 'jam at lift'


def test_a_drive_raises_the_importance_of_what_matches_it(open_memory, models):
    memory = open_memory(drives=['leaks=0.8', 'fire=0.8', 'traffic cones'], **models)
    texts = ('Oil leak by the press', 'Flames and smoke', 'No leak found', 'Lunch')
    ids = [memory.remember(text, durable=durable) for text in texts for durable in (True, False)]
    cone, barrels = (SimulatedCamera().render(SIGHTINGS[at].time) for at in (3, 0))
    ids += [memory.remember(image=cone), memory.remember(image=barrels)]
    memory.flush()
    importances = [memory.get(id).importance for id in ids]
    assert importances == pytest.approx([0.9] * 4 + [0.5] * 4 + [0.75, 0.5])
    with pytest.raises(InvalidInputError, match='words=weight'):
        Config(drives='leaks=high')


def test_a_trend_that_turns_bad_is_a_warning_until_it_recovers(open_memory, clock):
    def dock(memory, *outcomes):
        for outcome in outcomes:
            clock.time += 60
            memory.remember(subject='dock', outcome=outcome, pose=Pose(0, 0))

    with open_memory(clock=clock) as memory:
        memory.remember(kind='place', subject='bay', pose=Pose(0, 0))
        dock(memory, *['succeeded'] * 50, 'failed', 'failed')
        assert memory.stats()['warnings'] == []
        dock(memory, 'failed')
    memory = open_memory(clock=clock)
    assert memory.outcomes('dock').trend < 0 < 0.9 < memory.outcomes('dock').success_rate
    assert sorted(memory.stats()['warnings']) == [
        'actions at bay failed 3 of the last 5 times',
        'dock failed 3 of the last 5 times',
    ]
    dock(memory, 'succeeded', 'succeeded')
    assert memory.stats()['warnings'] == []


def test_reminders_are_of_this_place_and_this_task(memory, clock):
    for days, x in ((1, 0), (2, 1), (20, 0), (1, 50)):
        memory.remember(
            subject='dock', outcome='failed', pose=Pose(x, 0), stamp=clock.time - days * DAY
        )
    memory.remember(subject='ramp', state='blocked', target=Pose(3, 0))
    assert (
        memory.reminders(Pose(0, 0)).summary == 'ramp is blocked; dock failed here twice this week.'
    )
    assert memory.reminders(Pose(20, 0)).verdict == 'none'
    assert 'dock failed elsewhere 3 times' in memory.reminders(Pose(20, 0), doing='docking').summary


def test_presets_for_the_job_and_the_computer_combine():
    config = Config(preset='Drone, pi')
    assert (config.near_radius, config.provider, config.commit_period) == (20, 'cpu', 10)
    assert Config(preset='keep everything').eviction == 'none'
    with pytest.raises(InvalidInputError, match="did you mean 'warehouse'"):
        Config(preset='warehose')


def test_no_caller_can_forge_a_procedure_or_an_approval(memory):
    with pytest.raises(InvalidInputError, match='consolidate'):
        memory.remember('do this', kind='procedure')
    with pytest.raises(InvalidInputError, match='approve'):
        memory.amend(memory.remember('x'), attributes={'approval_level': 'automatic'})


def test_the_bonds_of_an_episode_go_with_it_and_stay_gone(open_memory):
    def bonded(memory):
        with engine_of(memory).reader._local() as snapshot:
            return {
                number for bond in snapshot.catalog.index.uses.bonds.all() for number in bond[:2]
            }

    with open_memory() as memory:
        ids = memory.remember_many({'text': f'pallet {n}'} for n in range(3))
        memory.recall('pallet')
        assert len(bonded(memory)) == 3
        engine_of(memory).writer.discard(ids[0])
        left = bonded(memory)
    assert len(left) == 2 and bonded(open_memory()) == left
