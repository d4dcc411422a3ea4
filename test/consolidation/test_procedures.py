import pytest

from benchmarks import planner
from memory_node.errors import InvalidInputError
from memory_node.memory import engine_of

LOST = 'Docking failed: lost marker'
FIXED = 'Docked after backing up 0.5 m and slowing down'
BOUNDS = {'max_speed': '0.2 m/s'}


class Robot:
    def __init__(self, memory, clock):
        self.memory, self.clock = memory, clock

    def act(self, text='', outcome='succeeded', subject='dock', wait=20, **fields):
        self.clock.time += wait
        return self.memory.remember(text, subject=subject, outcome=outcome, durable=False, **fields)

    def fail(self, text=LOST, **fields):
        return self.act(text, 'failed', **{'wait': 5000, **fields})

    def recover(self, times=1, failure=LOST, fix=FIXED, **fields):
        for _ in range(times):
            self.fail(failure, **fields)
            self.act(fix, **fields)

    def relapse(self):
        self.fail()
        self.act('Docking failed after backing up 0.4 m and slowing down: lost marker', 'failed')

    def learn(self):
        self.memory.consolidate()
        return self.memory.procedures()

    def evict(self, ids):
        core = engine_of(self.memory)
        for id in ids:
            core.writer.discard(id)


@pytest.fixture
def robot(open_memory, clock):
    return Robot(open_memory(clock=clock), clock)


def test_a_fix_is_observed_at_first_and_suggested_once_repeated(robot):
    robot.recover(2)
    (first,) = robot.learn()
    assert (first.level, first.successes, first.trigger) == ('observed', 2, LOST)
    assert first.steps == ['backing up 0.5 m', 'slowing down']
    assert LOST in first.checks[0] and FIXED in first.checks[1]
    robot.recover(fix='Docked after backing up 0.6 m and slowing down')
    (later,) = robot.learn()
    assert (later.id, later.level, later.successes) == (first.id, 'suggested', 3)
    assert {robot.memory.get(id).outcome for id in later.evidence} == {'failed', 'succeeded'}
    assert robot.memory.lesson('dock').procedure == later


@pytest.mark.parametrize(
    ('fields', 'steps'),
    [
        ({'text': 'Docked', 'reasoning': 'wipe lens, then back up'}, ['wipe lens', 'back up']),
        ({'text': 'Cleaned the lens and docked'}, ['Cleaned the lens']),
        ({'text': 'Retried with the lamp on: docked'}, ['the lamp on']),
        ({'text': 'Docked by reversing', 'reasoning': 'it was too close'}, ['reversing']),
        ({'text': 'dock succeeded after 12.3 s'}, None),
        ({'text': 'Docked on the second attempt'}, None),
    ],
)
def test_steps_are_read_from_what_the_retry_says(robot, fields, steps):
    robot.fail()
    robot.act(**fields)
    assert [one.steps for one in robot.learn()] == ([steps] if steps else [])


def test_what_an_ordinary_success_says_too_is_no_step(robot):
    robot.act('Reached the charger', reasoning='battery at 12%')
    robot.fail()
    robot.act('Reached the charger', reasoning='battery at 9%')
    assert robot.learn() == []


def test_actions_between_a_failure_and_its_retry_are_its_steps(robot):
    for seconds in (3.1, 12.5, 40.0):
        robot.fail(f'dock failed after {seconds} s: error 903, lost sight of the dock')
        robot.act(subject='back up')
        robot.act(subject='clear costmap')
        robot.act(f'dock succeeded after {seconds} s')
    (found,) = robot.learn()
    assert (found.steps, found.level) == (['back up', 'clear costmap'], 'suggested')


def test_the_usual_round_of_work_is_no_fix(robot):
    for lap in range(30):
        robot.act(outcome='failed' if lap % 5 == 4 else 'succeeded')
        robot.act(subject='deliver')
    assert robot.learn() == []


def test_links_pick_the_steps_out_and_bridge_a_long_wait(robot):
    failure = robot.fail()
    robot.act(subject='report status')
    step = robot.act('Operator cleaned the marker', '', '', links=[('caused_by', failure)])
    robot.act('Docked', wait=20_000, links=[('follows', step)])
    assert [one.steps for one in robot.learn()] == [['Operator cleaned the marker']]


def test_a_success_hours_later_is_no_retry(robot):
    robot.fail()
    robot.act(FIXED, wait=20_000)
    assert robot.learn() == []


def test_corrections_say_what_did_not_work_and_what_had_to_follow(robot):
    robot.recover(fix='Docked after wiping the lens')
    for _ in range(2):
        robot.fail()
        robot.act('Tried wiping the lens, still failed', 'failed')
        robot.act(FIXED)
    best, worse = robot.learn()
    assert best.corrections == ['Did not work: wiping the lens']
    assert (worse.successes, worse.failures) == (1, 2)
    assert worse.corrections == ['Had to follow: backing up 0.5 m, then slowing down']


def test_a_procedure_is_offered_for_related_failures_only(robot):
    robot.recover(3, subject='dock 1')
    robot.recover(3, 'error 905, no current', 'Docked after wiggling', subject='dock 1')
    robot.learn()

    def offered(*subject, **asked):
        return [one.steps[-1] for one in robot.memory.procedures(*subject, **asked)]

    assert offered('dock 2', failure='the marker was lost at 1.2 m') == ['slowing down']
    assert offered(failure='error 905') == ['wiggling']
    assert len(offered('dock')) == 2
    assert offered('dock 1', failure='battery empty') == []
    assert offered('dock 1', failure='error 906, no current') == []
    assert offered('pick') == offered('dock 1', namespaces='other') == []


def test_failures_lower_an_approval_at_once_and_successes_never_restore_it(robot):
    robot.recover(5)
    (found,) = robot.learn()
    granted = robot.memory.approve(found.id, 'automatic', bounds=BOUNDS)
    assert (granted.level, granted.bounds) == ('automatic', BOUNDS)
    robot.relapse()
    assert robot.memory.procedures('dock')[0].level == 'approved'
    assert robot.learn()[0].level == 'approved'
    robot.relapse()
    assert robot.memory.procedures('dock')[0].level == 'suggested'
    robot.recover(10)
    (later,) = robot.learn()
    assert (later.level, later.bounds, later.failures) == ('suggested', {}, 2)
    assert robot.memory.approve(found.id, 'approved').level == 'approved'


def test_an_attempt_that_links_to_a_procedure_is_a_use_of_it(robot):
    robot.recover(3)
    (found,) = robot.learn()
    robot.memory.approve(found.id, 'approved')
    robot.fail('Docking failed', links=[('follows', found.id)])
    for (now,) in (robot.memory.procedures(), robot.learn(), robot.learn()):
        assert (now.level, now.failures) == ('suggested', 1)


@pytest.mark.parametrize(
    ('level', 'bounds'), [('automatic', {}), ('automatic', {'speed': ' '}), ('trusted', BOUNDS)]
)
def test_a_bad_approval_is_refused(robot, level, bounds):
    robot.recover()
    with pytest.raises(InvalidInputError):
        robot.memory.approve(robot.learn()[0].id, level, bounds=bounds)


def test_counts_survive_eviction_repeated_cycles_and_a_restart(robot, open_memory):
    gone = []
    for _ in range(230):
        failure = robot.fail()
        gone += [robot.act(subject='back up')]
        robot.act(subject='clear costmap')
        robot.act('Docked')
    before = robot.learn()
    robot.evict([*gone, failure])
    assert robot.learn() == before and before[0].successes == 230
    robot.memory.close()
    assert Robot(open_memory(clock=robot.clock), robot.clock).learn() == before


def test_daily_cycles_conclude_the_same_as_one(open_memory, clock, tmp_path):
    results = []
    for daily in (True, False):
        robot = Robot(open_memory(path=tmp_path / str(daily), clock=clock), clock)
        for _ in range(3):
            robot.relapse()
            robot.act('Docked after wiping the lens')
            robot.recover(2)
            if daily:
                robot.learn()
        results.append([(p.summary, p.corrections) for p in robot.learn()])
    assert results[0] == results[1] and len(results[0]) == 2


def test_a_forgotten_procedure_does_not_return_in_other_words(robot):
    robot.recover(3)
    (found,) = robot.learn()
    robot.memory.forget(found.id)
    robot.evict(found.evidence)
    robot.recover(3, fix='Docked after backing up gently and slowing down')
    assert robot.learn() == []


def test_a_planner_that_takes_advice_fails_half_as_often():
    failed = {name: planner.last_tenth(1, name, 'actions', 240)[0] for name in ('random', 'both')}
    assert failed['both'] <= failed['random'] / 2
