"""How often a simple planner fails at repeated tasks, with lessons and procedures on and off."""

import argparse
import random
import tempfile
from statistics import mean

from memory_node import Config, Memory

CAUSES = {
    'dock': ('lost the marker', 'contacts are dirty', 'error 905, no charge current'),
    'pick': ('gripper slipped', 'no grasp pose found', 'arm hit a joint limit'),
    'navigate': ('no valid path', 'localisation diverged', 'wheels spin on a wet floor'),
}
FIXES = (
    'back up',
    'clear costmap',
    'wipe lens',
    'lower speed',
    'spin in place',
    'reset driver',
    'raise torso',
    'wait for people',
    'switch lamp on',
    'tighten grip',
    'reload map',
    'shift sideways',
)
STYLES = ('text', 'reasoning', 'actions', 'links')
PLANNERS = ('random', 'lessons', 'procedures', 'both')
TROUBLE, RIGHT_FIX_WORKS, WRONG_FIX_WORKS = 0.5, 0.9, 0.05
RETRIES = 4
TASKS_A_DAY = 30


class Run:
    """One robot's tasks. Each cause of failure has its own fix, which the planner is not told."""

    def __init__(self, seed: int, planner: str, style: str) -> None:
        self.planner, self.style = planner, style
        self.time = 1_750_000_000.0
        # Apart, so that every planner meets the same tasks and the same trouble
        self._world, self._luck = random.Random(seed), random.Random(f'luck {seed}')
        causes = [cause for some in CAUSES.values() for cause in some]
        self._cures = dict(zip(causes, self._world.sample(FIXES, len(causes)), strict=True))

    def failures(self, tasks: int) -> list[tuple[int, bool]]:
        """Return each task's failed attempts, and whether it was given up."""
        config = Config(text_model='none', image_model='none')
        with (
            tempfile.TemporaryDirectory() as store,
            Memory.open(store, config, clock=lambda: self.time) as self._memory,
        ):
            results = []
            for number in range(1, tasks + 1):
                results.append(self._task())
                self.time += 900
                if number % TASKS_A_DAY == 0 and self.planner in ('procedures', 'both'):
                    self._memory.consolidate()
            return results

    def _task(self) -> tuple[int, bool]:
        subject = self._world.choice(sorted(CAUSES))
        cause = self._world.choice(CAUSES[subject])
        if self._world.random() >= TROUBLE:
            self._record(f'{subject} finished', subject=subject, outcome='succeeded')
            return 0, False
        # Asked before the new failure is stored, when the lesson is still the last one's
        remembered = self._lessons_fix(subject) if self.planner in ('lessons', 'both') else []
        told = f'{subject} failed after {self._luck.uniform(2, 40):.1f} s: {cause}'
        last = self._record(told, subject=subject, outcome='failed')
        advised = []
        if self.planner in ('procedures', 'both'):
            offered = self._memory.procedures(subject, failure=told)
            advised = [fix for one in offered for fix in FIXES if fix in ' '.join(one.steps)]
        fixes = dict.fromkeys([*advised, *remembered, *self._luck.sample(FIXES, len(FIXES))])
        for tried, fix in enumerate(list(fixes)[:RETRIES], 1):
            chance = RIGHT_FIX_WORKS if fix == self._cures[cause] else WRONG_FIX_WORKS
            worked = self._luck.random() < chance
            last = self._retry(subject, cause, fix, last, worked=worked)
            if worked:
                return tried, False
        return RETRIES + 1, True

    def _lessons_fix(self, subject: str) -> list[str]:
        lesson = self._memory.lesson(subject)
        if not lesson or not lesson.fix:
            return []
        said = f'{lesson.fix.text} {lesson.fix.reasoning}'
        if self.style in ('actions', 'links'):
            said = self._memory.context(lesson.fix.id, k=1, kinds='action').before[0].subject
        return [fix for fix in FIXES if fix in said]

    def _retry(self, subject: str, cause: str, fix: str, failure: str, *, worked: bool) -> str:
        fields: dict[str, object] = {'outcome': 'succeeded' if worked else 'failed'}
        how = f' after trying to {fix}' if self.style == 'text' else ''
        if self.style == 'reasoning':
            fields['reasoning'] = fix
        elif self.style == 'actions':
            self._record('', subject=fix, outcome='succeeded')
        elif self.style == 'links':
            step = self._record('', subject=fix, kind='action', links=[('caused_by', failure)])
            fields['links'] = [('follows', step)]
        text = f'{subject} finished{how}' if worked else f'{subject} failed{how}: {cause}'
        return self._record(text, subject=subject, **fields)

    def _record(self, text: str, **fields: object) -> str:
        self.time += 20
        return self._memory.remember(text, durable=False, **fields)


def last_tenth(seed: int, planner: str, style: str, tasks: int) -> tuple[float, float]:
    """Return the failed attempts a task, and the share of tasks given up, at the end of a run."""
    results = Run(seed, planner, style).failures(tasks)[-tasks // 10 :]
    return mean(failed for failed, _ in results), mean(lost for _, lost in results)


def main() -> None:
    """Print the figures, and fail if they miss their target."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--tasks', type=int, default=400)
    parser.add_argument('--seeds', type=int, default=4, help='each records in the next style')
    arguments = parser.parse_args()
    print(f'{"In the last tenth":18} failed attempts a task   tasks given up   by seed')
    means = {}
    for planner in PLANNERS:
        runs = [
            last_tenth(seed, planner, STYLES[seed % len(STYLES)], arguments.tasks)
            for seed in range(arguments.seeds)
        ]
        means[planner] = failed, lost = [mean(column) for column in zip(*runs, strict=True)]
        each = ' '.join(f'{run[0]:.2f}' for run in runs)
        print(f'{planner:18} {failed:22.2f} {lost:16.1%}   {each}')
    ratios = [ours / base for ours, base in zip(means['both'], means['random'], strict=True)]
    print(f'Both, against random: {ratios[0]:.2f} and {ratios[1]:.2f} (target: at most 0.5)')
    raise SystemExit(max(ratios) > 0.5)


if __name__ == '__main__':
    main()
