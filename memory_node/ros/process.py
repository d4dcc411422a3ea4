"""The real node in a child process, for the demo, the tests and the benchmarks."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from memory_node.errors import UnavailableError
from memory_node.ros.client import MemoryClient

_START_WITHIN = 90.0
_STOP_WITHIN = 30.0


def keep_traffic_local(domain: int) -> None:
    """Confine this process's ROS, and its children's, to this computer and to one domain."""
    os.environ['ROS_DOMAIN_ID'] = str(domain)
    os.environ['ROS_AUTOMATIC_DISCOVERY_RANGE'] = 'LOCALHOST'
    for name in ('ROS_STATIC_PEERS', 'ROS_DISCOVERY_SERVER'):
        os.environ.pop(name, None)
    if os.environ.get('ROS_DISTRO') == 'humble':  # It knows no discovery range.
        os.environ['ROS_LOCALHOST_ONLY'] = '1'


class NodeProcess:
    """Starts `memory_node` with some parameters. Leaving the `with` block is a Ctrl-C."""

    def __init__(self, parameters: Mapping[str, Any], *ros_arguments: str) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix='memory_node-')
        file = Path(self._folder.name, 'parameters.yaml')
        file.write_text(yaml.safe_dump({'/**': {'ros__parameters': dict(parameters)}}))
        self._log = Path(self._folder.name, 'log')
        command = [sys.executable, '-m', 'memory_node.ros.main', '--ros-args']
        with self._log.open('wb') as log:
            self.process = subprocess.Popen(
                [*command, '--params-file', str(file), *ros_arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
            )

    def __enter__(self) -> 'NodeProcess':
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        self._folder.cleanup()

    def log(self) -> str:
        """Return what the node has printed."""
        return self._log.read_text(errors='replace')

    def wait_until_active(self, node: str = '/memory_node') -> None:
        """Return once the node answers.

        Raises:
            UnavailableError: It ended, or never came up.
        """
        until = time.monotonic() + _START_WITHIN
        with MemoryClient(node, timeout=1) as client:
            while self.process.poll() is None and time.monotonic() < until:
                try:
                    client.recall(order='latest', k=1, reinforce=False)
                except (UnavailableError, TimeoutError):
                    time.sleep(0.05)
                else:
                    return
        raise UnavailableError(f'the node did not start: {self.log().strip()[-500:]}')

    def stop(self) -> int:
        """Send Ctrl-C, and return the exit status."""
        self.process.send_signal(signal.SIGINT)
        try:
            return self.process.wait(_STOP_WITHIN)
        except subprocess.TimeoutExpired:
            self.process.kill()
            return self.process.wait()
