"""An answer that rests on only some of very many episodes does not speak for all."""

from memory_node import Pose


def test_an_old_incident_behind_many_others_is_not_denied(open_memory, clock):
    memory = open_memory(clock=clock)
    memory.remember(kind='place', subject='cold store', pose=Pose(0, 0))
    failure = {'subject': 'lift', 'outcome': 'failed'}
    memory.remember_many(
        failure | {'stamp': clock.time - 900 + n, 'pose': Pose(50 * bool(n), 0)} for n in range(60)
    )
    assert memory.ask('Were there any incidents in the cold store?').verdict != 'none'


def test_a_count_of_more_actions_than_are_read_is_uncertain(open_memory, clock):
    memory = open_memory(clock=clock)
    failure = {'subject': 'lift', 'outcome': 'failed'}
    memory.remember_many(failure | {'stamp': clock.time - n} for n in range(2100))
    assert memory.ask('How many times did the lift fail?').verdict == 'uncertain'
    assert memory.ask('When did the lift last fail?').verdict == 'found'
