import uuid

from memory_node import Pose
from memory_node.simulation.script import SIGHTINGS
from memory_node.simulation.sensors import SimulatedCamera

ENDS = {'s': 'succeeded', 'f': 'failed', 'c': 'canceled'}


def attempt(memory, ends, subject='dock', start=0, **more):
    return memory.remember_many(
        {'subject': subject, 'outcome': ENDS[end], 'stamp': start + at, **more}
        for at, end in enumerate(ends)
    )


def test_a_lesson_is_the_latest_run_of_failures_and_its_fix(memory):
    ids = attempt(memory, 'fsffcfss')
    attempt(memory, 'ff', 'undock', start=50)
    lesson = memory.lesson('Docking')
    assert (lesson.failure.id, [e.id for e in lesson.tried]) == (ids[2], [ids[3], ids[5]])
    assert lesson.fix.id == ids[6]
    assert memory.lesson('undock').fix is None


def test_what_never_failed_has_no_lesson_and_a_prefix_names_a_subject(memory):
    attempt(memory, 'ss', 'pick')
    attempt(memory, 'fs', 'dock robot')
    assert memory.lesson('pick') is None and memory.lesson('fly') is None
    assert memory.lesson('dock').subject == 'dock robot'


def test_rates_by_subject_and_place_outlast_eviction_and_a_restart(open_memory):
    with open_memory(disk_budget_mb=1, eviction='oldest') as memory:
        memory.remember(kind='place', subject='Bay 2', pose=Pose(10, 0), extent=2, stamp=0)
        attempt(memory, 'fffs', pose=Pose(11, 0))
        attempt(memory, 'ssssc', pose=Pose(50, 0))
        attempt(memory, 'f', 'pick', pose=Pose(9, 0))
        before = memory.outcomes()
        memory.remember_many([{'attachments': {'a': bytes(50_000)}}] * 40)
        assert memory.recall(kinds='action').count == 0
    memory = open_memory()
    assert memory.outcomes() == before
    assert memory.outcomes('dock').success_rate == 5 / 8
    assert memory.outcomes('dock', place='bay 2').success_rate == 1 / 4
    assert memory.outcomes(place='Bay 2').by_subject['pick'].failed == 1


def test_an_outcome_counts_once_however_it_arrives_and_not_once_forgotten(memory):
    goal = uuid.uuid4()
    id = memory.remember(goal_id=goal.bytes, reasoning='the way was shorter')
    for _ in range(2):
        assert memory.remember(goal_id=str(goal), subject='dock', outcome='failed') == id
    assert (memory.outcomes('dock').failed, memory.get(id).kind) == (1, 'action')
    memory.amend(id, outcome='canceled')
    assert (memory.outcomes().failed, memory.outcomes().canceled) == (0, 1)
    memory.forget(id)
    assert memory.outcomes().canceled == 0


def test_like_attempts_have_the_goal_and_the_place(memory):
    attempt(memory, 'ffs', pose=Pose(0, 0), text='approach in glare')
    attempt(memory, 'sss', pose=Pose(40, 0))
    attempt(memory, 'ss', 'pick', pose=Pose(0, 0))
    answer = memory.attempts('dock', near=Pose(1, 0))
    assert (answer.count, answer.outcomes.failed, answer.outcomes.succeeded) == (3, 2, 1)
    assert memory.attempts('glare').count == 3
    assert memory.attempts('dock', near=Pose(20, 0)).verdict == 'none'


def test_like_attempts_have_the_scene(open_memory, models):
    memory, camera = open_memory(**models), SimulatedCamera()
    scenes = [camera.render(SIGHTINGS[at].time) for at in (2, 6)]
    for start, (scene, ends) in zip((0, 100), zip(scenes, ('ff', 'ss'), strict=True), strict=True):
        memory.remember(image=scene, stamp=start - 1)
        attempt(memory, ends, start=start)
    memory.flush()
    firsts = [memory.attempts('dock', image=scene).hits[0].episode.outcome for scene in scenes]
    assert firsts == ['failed', 'succeeded']
