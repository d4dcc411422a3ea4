"""What sync costs each robot of a fleet: `python -m benchmarks.fleet [--robots N ...] [--ros]`.

Each robot records a note every ten seconds and shares all of them. The stores and the protocol are
real and the radio is not, so the bytes are those of the messages alone. `--ros` runs real nodes.
"""

import argparse
import random
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks import notes
from benchmarks.radio import Radio
from memory_node import Config, Memory, Pose

PERIOD = 10
NO_MODELS = {'text_model': 'none', 'image_model': 'none'}
_SECONDS = 60


def episodes(count: int, seed: int) -> list[dict[str, Any]]:
    """Return notes with poses."""
    pick = random.Random(seed)
    return [
        {'text': text, 'pose': Pose(pick.uniform(0, 80), pick.uniform(0, 50))}
        for text in notes.warehouse(count, seed)
    ]


def _joined(stack: ExitStack, robots: int) -> tuple[Radio, list[Memory]]:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    config = Config(**NO_MODELS, disk_budget_mb=256)
    fleet = [stack.enter_context(Memory.open(folder / str(n), config)) for n in range(robots)]
    radio = Radio()
    radio.join(*fleet)
    radio.run(10)
    return radio, fleet


def _reset(radio: Radio) -> None:
    radio.sent.clear()
    radio.messages.clear()
    radio.cpu = dict.fromkeys(radio.cpu, 0.0)


def _row(name: str, radio: Radio, seconds: float) -> str:
    share = len(radio.replicas) * seconds
    return (
        f'| {len(radio.replicas)} | {name} | {radio.sent.total() / share:,.0f} | '
        f'{radio.messages.total() / share:.1f} | {100 * sum(radio.cpu.values()) / share:.2f}% |'
    )


def steady(robots: int) -> None:
    """Print the cost of a fleet that is idle, and of one that records."""
    with ExitStack() as stack:
        radio, fleet = _joined(stack, robots)
        _reset(radio)
        radio.run(20)
        print(_row('Idle', radio, 20))
        _reset(radio)
        recorded, started = episodes(robots * _SECONDS // PERIOD, seed=1), radio.now
        for number, episode in enumerate(recorded):
            fleet[number % robots].remember(durable=False, **episode)
            radio.run(started + (number + 1) * PERIOD / robots - radio.now)
        print(_row('Recording', radio, _SECONDS), flush=True)
        radio.run(3)
        assert all(len(memory) == len(recorded) for memory in fleet)


def catching_up(robots: int, stored: int, missed: int) -> None:
    """Print what the whole fleet sends when one robot comes back, beyond what it does idle."""
    with ExitStack() as stack:
        radio, (away, *others) = _joined(stack, robots)

        def record(count: int, seed: int) -> None:
            for at, memory in enumerate(others):
                memory.remember_many(episodes(count, seed)[at :: len(others)], durable=False)
            radio.run(10)
            while any(radio.replicas[one].stats()['peers_ahead'] for one in others):
                radio.run(5)

        record(stored, seed=2)
        radio.reaches = lambda *pair: away not in pair
        record(missed, seed=3)
        radio.reaches = lambda *pair: True
        _reset(radio)
        radio.run(30)
        busy, cpu = radio.sent.total(), radio.cpu[away]
        assert len(away) == stored + missed
        _reset(radio)
        radio.run(30)
        sent, cpu = busy - radio.sent.total(), cpu - radio.cpu[away]
        print(f'| {stored:,} | {missed:,} | {sent:,} | {sent / missed:.0f} | {cpu:.2f} s |')


def main() -> None:
    """Print the tables of docs/performance.md."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--robots', type=int, nargs='+', default=[10], metavar='N')
    parser.add_argument('--ros', action='store_true', help='run real nodes, in a network namespace')
    args = parser.parse_args()
    if min(args.robots) < 2:
        parser.error('a fleet has at least 2 robots')
    if args.ros:
        from benchmarks import fleet_ros

        fleet_ros.compare(args.robots)
        return
    print('| Robots | | Bytes sent a second | Messages a second | CPU, of one core |')
    print('|---|---|---|---|---|')
    for robots in args.robots:
        steady(robots)
    print(f'\nOne of {args.robots[0]} robots comes back:\n')
    print(
        '| Stored | Missed | Bytes, whole fleet | Each episode | Its CPU |\n|---|---|---|---|---|'
    )
    for stored, missed in ((500, 100), (5000, 100), (500, 1000)):
        catching_up(args.robots[0], stored, missed)


if __name__ == '__main__':
    main()
