"""Real nodes that sync over DDS."""

import json
import os
import subprocess
import sys
from array import array
from contextlib import ExitStack
from pathlib import Path

import pytest
import rclpy
from peer import Peer
from waiting import until

from memory_node import msg
from memory_node.fleet import wire
from memory_node.ros.client import MemoryClient
from memory_node.ros.process import NodeProcess
from memory_node.ros.sync import LETTERS

NO_MODELS = {'text_model': 'none', 'image_model': 'none'}
NOW = 1_750_000_000.0

# Runs beside a node, on its network. It takes calls as lines of JSON.
PLANNER = """
import json, sys
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from memory_node.errors import TimedOutError, UnavailableError
from memory_node.ros.client import MemoryClient

name = sys.argv[1]
rclpy.init()
node, reports = rclpy.create_node(f'planner_of_{name}'), []
client = MemoryClient(f'/{name}', timeout=30)

def wait():
    while True:
        try:
            return client.recall(order='latest', k=1, reinforce=False).count
        except (TimedOutError, UnavailableError):
            pass

def figures():
    reports.clear()
    listening = node.create_subscription(
        DiagnosticArray, '/diagnostics', lambda report: reports.extend(report.status), 10
    )
    while not (found := [one for one in reports if one.name == f'{name}: sync']):
        rclpy.spin_once(node, timeout_sec=1)
    node.destroy_subscription(listening)
    return {pair.key: int(pair.value) for pair in found[-1].values}

calls = {
    'wait': wait,
    'figures': figures,
    'remember': lambda episodes: [client.remember(durable=False, **one) for one in episodes],
    'amend': lambda id, fields: client.amend(id, **fields),
    'forget': client.forget,
    'flush': client.flush,
    'state': lambda subject: client.state(subject).value,
    'attachment': lambda id, name: client.attachment(id, name).decode(),
    'attach': lambda id, name, text: client.amend(id, attachments={name: text.encode()}),
}
for line in sys.stdin:
    call, *arguments = json.loads(line)
    print('=' + json.dumps(calls[call](*arguments)), flush=True)
"""


class Robot:
    """A node and its planner, each started through `prefix`."""

    def __init__(self, name, folder, prefix=(), **environment):
        self.name, self.store = name, folder / name
        self.prefix, self.environment = prefix, environment
        self.node = self.planner = None

    def start(self):
        parameters = NO_MODELS | {'store': self.store, 'sync_topic': '/fleet', 'commit_period': 0.2}
        parameters['topics'] = '/unused'  # A warning on /rosout would be one more episode.
        options = [word for pair in parameters.items() for word in ('-p', '{}:={}'.format(*pair))]
        node = ['-m', 'memory_node.ros.main', '--ros-args', '-r', f'__node:={self.name}', *options]
        self.node = self._python(*node)
        pipes = {'stdin': subprocess.PIPE, 'stdout': subprocess.PIPE, 'text': True}
        self.planner = self._python('-c', PLANNER, self.name, **pipes)

    def kill(self):
        for process in filter(None, (self.node, self.planner)):
            with process:
                process.kill()

    def __call__(self, *call):
        print(json.dumps(call), file=self.planner.stdin, flush=True)
        return json.loads(next(line for line in self.planner.stdout if line[0] == '=')[1:])

    def _python(self, *arguments, **options):
        command = [*self.prefix, sys.executable, *arguments]
        return subprocess.Popen(command, env=os.environ | self.environment, **options)


class Namespaces:
    """A network namespace for each robot, joined by a bridge in one more. None has a way out."""

    def __init__(self, stack, folder):
        self._stack = stack
        self._hub = self._holder(['unshare', '--map-root-user', '--net'])
        self._ip(self._hub, 'link add hub type bridge mcast_snooping 0', 'link set hub up')
        self.robots = [self._robot(name, n, folder) for n, name in enumerate('abc', 1)]

    def cut_off(self, robot):
        self._ip(self._hub, f'link set to_{robot.name} nomaster')

    def reconnect(self, robot):
        self._ip(self._hub, f'link set to_{robot.name} master hub')

    def _robot(self, name, number, folder):
        pid = self._holder([*self._inside(self._hub), 'unshare', '--net'])
        cable = f'link add to_{name} type veth peer name eth0 netns {pid}'
        self._ip(self._hub, cable, f'link set to_{name} master hub up')
        address = f'address add 192.0.2.{number}/24 dev eth0'
        self._ip(pid, 'link set lo up', address, 'link set eth0 up', 'route add default dev eth0')
        # Shared memory would reach across the partition.
        network = {'FASTDDS_BUILTIN_TRANSPORTS': 'UDPv4', 'ROS_AUTOMATIC_DISCOVERY_RANGE': 'SUBNET'}
        prefix = [*self._inside(pid), 'env', '-u', 'ROS_LOCALHOST_ONLY']
        return Robot(name, folder, prefix, **network)

    def _holder(self, command):
        """Start a process that keeps a namespace in being until its input closes."""
        pipes = {'stdin': subprocess.PIPE, 'stdout': subprocess.PIPE}
        holder = subprocess.Popen([*command, 'sh', '-c', 'echo && exec cat'], **pipes)
        if not self._stack.enter_context(holder).stdout.readline():
            raise subprocess.CalledProcessError(holder.wait(), command)
        return holder.pid

    def _inside(self, pid):
        return ['nsenter', f'--target={pid}', '--user', '--net', '--preserve-credentials']

    def _ip(self, pid, *commands):
        for command in commands:
            subprocess.run([*self._inside(pid), 'ip', *command.split()], check=True)


class Domains:
    """Needs no rights: a robot is cut off by starting it again in another ROS domain."""

    def __init__(self, stack, folder):
        self.robots = [Robot(name, folder) for name in 'abc']

    def cut_off(self, robot):
        self._move(robot, ROS_DOMAIN_ID=str(90 + int(os.environ['ROS_DOMAIN_ID']) % 10))

    def reconnect(self, robot):
        self._move(robot)

    def _move(self, robot, **environment):
        robot('flush')
        robot.kill()
        robot.environment = environment
        robot.start()
        robot('wait')


def notes(name, count):
    return [{'text': f'{name} saw pallet {n} in the north corridor'} for n in range(count)]


def networks():
    """Namespaces where this user can make them; else a skip that says why, and domains."""
    try:
        with ExitStack() as stack:
            Namespaces(stack, Path())
    except (OSError, subprocess.CalledProcessError) as error:
        reason = f'bridged network namespaces cannot be made here: {error}'
        return [pytest.param(Namespaces, marks=pytest.mark.skip(reason=reason)), Domains]
    return [Namespaces]


@pytest.mark.parametrize('kind', networks())
def test_three_nodes_converge_after_a_partition_and_a_kill(kind, ros_domain, tmp_path, open_memory):
    with ExitStack() as stack:
        network = kind(stack, tmp_path)
        robots = a, b, c = network.robots
        with open_memory(path=a.store) as memory:
            old = memory.remember_many(notes('earlier', 1000))
        for robot in robots:
            stack.callback(robot.kill)
            robot.start()
        until(lambda: all(robot('wait') == 1000 for robot in robots), 120)
        whole_store = until(lambda: (f := c('figures'))['new'] == 1000 and f['bytes_received'])
        until(lambda: all(robot('figures')['peers_ahead'] == 0 for robot in robots))

        network.cut_off(c)
        new = [id for robot in robots for id in robot('remember', notes(robot.name, 10))]
        for robot, value in zip(robots, ('open', 'flooded', 'blocked'), strict=True):
            new += robot('remember', [{'subject': 'corridor', 'state': value, 'stamp': NOW}])
            robot('amend', old[0], {'reasoning': value, 'labels': [value]})
        c('forget', old[1])
        a('attach', new[0], 'log', 'the whole story')
        until(lambda: a('wait') == b('wait') == 1022)
        b('flush')
        b.kill()
        new += a('remember', notes('meanwhile', 10))
        assert (c('wait'), c('state', 'corridor')) == (1010, 'blocked')

        before = c('figures')['bytes_received'] if kind is Namespaces else 0
        b.start()
        network.reconnect(c)
        expected = {*old, *new} - {old[1]}
        until(lambda: all(robot('wait') == len(expected) for robot in robots), 120)
        until(lambda: all(robot('figures')['peers_ahead'] == 0 for robot in robots))
        caught_up = c('figures')['bytes_received'] - before
        assert caught_up < whole_store / 5 and b('figures')['bytes_received'] < whole_store / 5
        assert [robot('attachment', new[0], 'log') for robot in robots] == ['the whole story'] * 3
        readers = [open_memory(path=robot.store, read_only=True) for robot in robots]

        def stored(memory):
            hits = memory.recall(order='earliest', k=10_000).hits
            return sorted((hit.episode for hit in hits), key=lambda episode: episode.id)

        until(lambda: stored(readers[0]) == stored(readers[1]) == stored(readers[2]))
        assert [episode.id for episode in stored(readers[0])] == sorted(expected)
        assert len(readers[0].get(old[0]).labels) == 3
        assert len({robot('state', 'corridor') for robot in robots}) == 1
        assert [robot('figures')['refused'] for robot in robots] == [0, 0, 0]


@pytest.fixture
def peer(ros_domain):
    context = rclpy.Context()
    context.init(args=[])
    peer = Peer(context)
    yield peer
    peer.close()
    context.try_shutdown()


def test_bad_messages_are_refused_and_counted_on_diagnostics(peer, store):
    parameters = NO_MODELS | {'store': str(store), 'sync_topic': '/fleet'}
    with NodeProcess(parameters) as node, MemoryClient(timeout=60) as client:
        node.wait_until_active()
        inbox = f'/fleet/run_{client.remember("ours")[:16]}'
        publisher = peer.node.create_publisher(msg.Sync, inbox, LETTERS)
        sender = '0123456789abcdef'
        records = b'\x96\x01\xa7records\x01\x01\x91\x92\x81\xa2id\x01\x80\x90'
        letters = [
            msg.Sync(sender=sender, data=array('B', b'\xc1')),
            msg.Sync(sender=sender, data=array('B', records)),
            msg.Sync(sender='nobody', data=array('B', wire.encode(wire.LineageRequest()))),
            b'\0\1\0\0\xff\xff\xff\x7f',
            msg.Sync(sender=sender, data=array('B', bytes(wire.MAX_BYTES + 1))),
        ]
        for count, letter in enumerate(letters, 1):
            publisher.publish(letter)
            until(lambda count=count: peer.values('sync').get('refused') == str(count))
        status = peer.statuses['memory_node: sync']
        assert status.level == status.WARN and 'the limit is' in status.message
        assert client.recall(order='latest').count == 1
        assert node.stop() == 0 and 'Traceback' not in node.log()


def test_sync_is_off_unless_a_topic_is_named(peer, store):
    with NodeProcess(NO_MODELS | {'store': str(store)}):
        until(lambda: 'episodes' in peer.values('store'))
        topics = until(lambda: peer.node.get_topic_names_and_types())
        assert not [name for name, types in topics if 'memory_node/msg/Sync' in types]
        assert 'memory_node: sync' not in peer.statuses


def test_a_topic_that_ros_refuses_is_named(ros_domain, store):
    with NodeProcess(NO_MODELS | {'store': str(store), 'sync_topic': 'my fleet'}) as node:
        until(lambda: "sync_topic must be a ROS topic such as /fleet, not 'my fleet'" in node.log())
