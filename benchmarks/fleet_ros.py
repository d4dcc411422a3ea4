"""Real nodes with sync on and off. They get a network of their own, whose packets are counted."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.fleet import NO_MODELS, PERIOD, episodes
from memory_node.ros.client import MemoryClient
from memory_node.ros.process import NodeProcess

_SECONDS = 30
_SETTLE = 12


def compare(sizes: list[int]) -> None:
    """Print the table from within a new network namespace, which has no way out."""
    setup = 'ip link set lo up multicast on && ip route add default dev lo && exec "$@"'
    program = f'from {__name__} import _table; _table({sizes})'
    inside = ['sh', '-c', setup, 'sh', sys.executable, '-c', program]
    # Discovery that is confined to localhost brings shared memory, which would not be counted.
    network = {'ROS_AUTOMATIC_DISCOVERY_RANGE': 'SUBNET', 'FASTDDS_BUILTIN_TRANSPORTS': 'UDPv4'}
    command = ['unshare', '--map-root-user', '--net', *inside]
    sys.exit(subprocess.run(command, env=os.environ | network, check=False).returncode)


def _table(sizes: list[int]) -> None:
    print('| Robots | Sync | IP bytes a second | Packets a second | CPU | Episodes on each |')
    print('|---|---|---|---|---|---|')
    for robots in sizes:
        for topic in ('', '/fleet'):
            _measure(robots, topic)


def _counters(nodes: list[NodeProcess]) -> list[float]:
    """Return the bytes and the packets so far, and the nodes' seconds of CPU."""
    lines = Path('/proc/net/dev').read_text().splitlines()
    loopback = next(line.partition(':')[2].split() for line in lines if 'lo:' in line)
    stats = (Path(f'/proc/{node.process.pid}/stat').read_text().split() for node in nodes)
    ticks = sum(int(stat[13]) + int(stat[14]) for stat in stats)
    return [int(loopback[0]), int(loopback[1]), ticks / os.sysconf('SC_CLK_TCK')]


def _measure(robots: int, topic: str) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        nodes, clients = [], []
        for number in range(robots):
            parameters = {**NO_MODELS, 'store': str(folder / str(number)), 'sync_topic': topic}
            parameters['topics'] = '/unused'  # Else each reads every robot's /diagnostics.
            name = f'robot{number}'
            nodes.append(stack.enter_context(NodeProcess(parameters, '-r', f'__node:={name}')))
            nodes[-1].wait_until_active(f'/{name}')
            clients.append(stack.enter_context(MemoryClient(f'/{name}', timeout=60)))
        time.sleep(_SETTLE)
        recorded = episodes(robots * _SECONDS // PERIOD, seed=1)
        before, started = _counters(nodes), time.monotonic()
        for number, episode in enumerate(recorded):
            clients[number % robots].remember(durable=False, **episode)
            time.sleep(max(0, started + (number + 1) * PERIOD / robots - time.monotonic()))
        share = robots * (time.monotonic() - started)
        size, packets, cpu = (
            (b - a) / share for a, b in zip(before, _counters(nodes), strict=True)
        )
        time.sleep(5)
        least = min(client.recall(order='latest', k=1).count for client in clients)
        print(
            f'| {robots} | {"On" if topic else "Off"} | {size:,.0f} | {packets:.0f} | '
            f'{100 * cpu:.1f}% | {least} of {len(recorded)} |',
            flush=True,
        )
