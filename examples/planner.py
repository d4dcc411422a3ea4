"""A planner that checks the memory before it acts, and records how it went.

    ros2 run memory_node memory_node --ros-args -p store:=/tmp/example.mem &
    python examples/planner.py    # meets a blocked corridor, and fails to dock twice
    python examples/planner.py    # goes round, and docks at the first try

`Robot` is a toy. Put your own navigation and docking behind its two calls.
"""

import sys

from memory_node import MemoryNodeError
from memory_node.ros.client import MemoryClient

CORRIDORS = ('north corridor', 'south corridor')  # The shorter first
SKILLS = ('slowing down', 'backing up')


class Robot:
    """Its north corridor is blocked, and it sees the dock's marker only after backing up."""

    def drive(self, corridor: str) -> bool:
        """Return whether it got through."""
        return corridor != 'north corridor'

    def dock(self, steps: list[str]) -> str:
        """Take the steps and dock. Return what went wrong, if anything."""
        return '' if 'backing up' in steps else 'lost the marker'


def drive(memory: MemoryClient, robot: Robot) -> bool:
    """Take the first corridor that is not known to be blocked."""
    for corridor in CORRIDORS:
        state = memory.state(corridor)
        if state.value == 'blocked':  # After ten minutes it is 'unknown', and is tried again.
            print(f'Avoiding it: {state.summary}')
            continue
        found = 'clear' if robot.drive(corridor) else 'blocked'
        memory.remember(f'The {corridor} is {found}', subject=corridor, state=found, valid_for=600)
        print(f'The {corridor} is {found}')
        if found == 'clear':
            return True
    return False


def advice(memory: MemoryClient) -> tuple[list[str], str]:
    """Return the steps that the memory favours for docking, and the id of their source."""
    for procedure in memory.procedures('dock'):
        # Remembered steps are only words. Follow those that an operator cleared, and we can do.
        cleared = procedure.level in ('approved', 'automatic') and not procedure.bounds
        if cleared and set(procedure.steps) <= set(SKILLS):
            print(f'Following a procedure: {procedure.summary}')
            return procedure.steps, procedure.id
    lesson = memory.lesson('dock')
    if lesson and lesson.fix and (steps := [s for s in SKILLS if s in lesson.fix.text]):
        print(f'Following a lesson: {lesson.summary}')
        return steps, lesson.fix.id
    return [], ''


def dock(memory: MemoryClient, robot: Robot) -> bool:
    """Try the advice, and then each skill."""
    advised, source = advice(memory)
    for steps in (advised, *([skill] for skill in SKILLS if [skill] != advised)):
        error = robot.dock(steps)
        how = f' after {" and ".join(steps)}' if steps else ''
        told = f'Docking failed{how}: {error}' if error else f'Docked{how}'
        followed = source if steps is advised else ''
        memory.remember(
            told,
            subject='dock',
            outcome='failed' if error else 'succeeded',
            links=[('follows', followed)] if followed else [],
        )
        if followed:
            memory.feedback(followed, helped=not error)
        print(told)
        if not error:
            return True
    return False


def main() -> int:
    robot = Robot()
    try:
        with MemoryClient() as memory:
            return 0 if drive(memory, robot) and dock(memory, robot) else 1
    except MemoryNodeError as error:
        print(f'planner: {error}', file=sys.stderr)
        return 1


if __name__ == '__main__':
    sys.exit(main())
