"""Starts an install's commands as systemd and an MCP client do: `python unattended.py PREFIX`."""

import configparser
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import rclpy
from rclpy.duration import Duration
from std_msgs.msg import String

from memory_node import Config, Memory

NO_MODELS = {'text_model': 'none', 'image_model': 'none'}


def bare_environment(**more):
    """Return systemd's PATH, and what keeps the traffic on this computer."""
    local = {'ROS_DOMAIN_ID': os.environ['ROS_DOMAIN_ID']}
    local['ROS_AUTOMATIC_DISCOVERY_RANGE'] = 'LOCALHOST'
    return {'PATH': '/usr/local/bin:/usr/bin:/bin'} | local | more


@contextmanager
def service(unit, command, store, **environment):
    """Run the unit's ExecStart, and stop it with its KillSignal."""
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(unit.read_text())
    section = parser['Service']
    settings = NO_MODELS | {'store': store, 'commit_period': 60.0}
    arguments = [word for name, value in settings.items() for word in ('-p', f'{name}:={value}')]
    variables = {'${MEMORY_NODE}': [command], '$ROS_ARGS': arguments}
    words = [part for w in shlex.split(section['ExecStart']) for part in variables.get(w, [w])]
    env = bare_environment(HOME=str(store.parent), **environment)
    with subprocess.Popen(words, env=env, cwd=store.parent) as node:
        try:
            yield
        finally:
            node.send_signal(signal.Signals[section['KillSignal']])
    assert node.returncode == 0


def publish(text):
    """Return as soon as the node's middleware has a note."""
    context = rclpy.Context()
    context.init(args=[])
    node = rclpy.create_node('talker', context=context)
    try:
        publisher, until = node.create_publisher(String, '/notes', 1), time.monotonic() + 90
        while not publisher.get_subscription_count():
            assert time.monotonic() < until, 'the node did not subscribe'
            time.sleep(0.05)
        publisher.publish(String(data=text))
        assert publisher.wait_for_all_acked(Duration(seconds=30))
    finally:
        node.destroy_node()
        context.try_shutdown()


def texts(store):
    with Memory.open(store, Config(**NO_MODELS), read_only=True) as memory:
        return {hit.episode.text for hit in memory.recall(order='latest').hits}


def remember_by_mcp(memctl, store, text):
    import mcp
    from anyio.from_thread import start_blocking_portal

    settings = [word for name, value in NO_MODELS.items() for word in ('--set', f'{name}={value}')]
    command = mcp.StdioServerParameters(
        command=str(memctl), args=['mcp', '--store', str(store), *settings], env=bare_environment()
    )
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(mcp.Client(command)) as llm,
    ):
        result = portal.call(llm.call_tool, 'remember', {'text': text})
    assert not result.is_error and json.loads(result.content[0].text)['id'], result.content


def main(prefix):
    from tf2_msgs.msg import TFMessage

    unit = prefix / 'share/memory_node/systemd/memory_node@.service'
    rclpy.init(args=[])  # The middleware loads a type's libraries by name.
    rclpy.create_node('transforms').create_publisher(TFMessage, '/tf', 1).publish(TFMessage())
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, 'robot.mem')
        with service(unit, prefix / 'bin/memory_node', store):
            publish('First note')
            remember_by_mcp(prefix / 'bin/memctl', store, 'Through the node')
            publish('Last note')
        assert texts(store) == {'First note', 'Through the node', 'Last note'}, texts(store)
    rclpy.shutdown()
    print("The unit's command and the MCP server ran with a bare environment")


if __name__ == '__main__':
    main(Path(sys.argv[1]))
