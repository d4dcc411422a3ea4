"""One run of the image encoder's child process, seen from the parent."""

import contextlib
import os
import signal
import socket
import subprocess
import sys

from memory_node.encoders import wire
from memory_node.errors import MemoryNodeError, ModelError
from memory_node.validation import Vector

NICENESS = 10
HUNG_SECONDS = 180.0
ENGINE_BUILD_SECONDS = 1800.0
_EXIT_SECONDS = 2.0
# The parent's sys.path replaces the child's, so that both run the same copy of the package.
_PROGRAM = (
    'import sys; sys.path[:] = sys.argv[4:]; '
    'from memory_node.encoders.worker import main; main(*map(int, sys.argv[1:4]))'
)


class Child:
    """A low-priority process that runs the image model. Each lane serves one thread at a time.

    Linux kills it when the thread that made it ends, so that thread must outlive it.
    """

    def __init__(self, setup: wire.Setup) -> None:
        self.loaded: dict[str, wire.Loaded] = {}
        self.answered = False
        self._hung = False
        self._channels: dict[str, socket.socket] = {}
        with contextlib.ExitStack() as their_ends:
            descriptors = []
            for lane in wire.LANES:
                self._channels[lane], theirs = socket.socketpair()
                descriptors.append(their_ends.enter_context(theirs).fileno())
                wire.send(self._channels[lane], setup)
            self._process = _start(descriptors)
        self.pid = self._process.pid

    def alive(self) -> bool:
        return self._process.poll() is None

    def fate(self) -> str:
        """Say how it ended."""
        status = self._process.returncode
        if self._hung or status is None:
            return 'stopped answering and was killed'
        return f'was killed by signal {-status}' if status < 0 else f'exited with status {status}'

    def ask(self, lane: str, request: wire.Request) -> Vector:
        """Return the vector, or raise the child's error, or `ModelError` if it died or hung."""
        channel = self._channels[lane]
        try:
            channel.settimeout(HUNG_SECONDS)
            wire.send(channel, request)
            while isinstance(reply := wire.receive(channel), wire.Building | wire.Loaded):
                channel.settimeout(ENGINE_BUILD_SECONDS if self._slow(reply) else HUNG_SECONDS)
                if isinstance(reply, wire.Loaded):
                    self.loaded[lane] = reply
        except (OSError, EOFError) as error:
            self._hung |= isinstance(error, TimeoutError)
            self.kill()
            raise ModelError(f"the image model's process {self.fate()}") from None
        if isinstance(reply, MemoryNodeError):
            raise reply
        self.answered = True
        vector: Vector = reply
        return vector

    def kill(self) -> None:
        """End it, which also wakes the threads in `ask`. It holds nothing that needs saving."""
        self._process.kill()
        for channel in self._channels.values():
            with contextlib.suppress(OSError):
                channel.shutdown(socket.SHUT_RDWR)
        with contextlib.suppress(subprocess.TimeoutExpired):  # It may be stuck in a GPU driver.
            self._process.wait(_EXIT_SECONDS)

    def __del__(self) -> None:
        # Not in kill(): another thread may be about to use a descriptor whose number is reused.
        for channel in self._channels.values():
            channel.close()

    @staticmethod
    def _slow(reply: wire.Building | wire.Loaded) -> bool:
        # With dynamic shapes TensorRT builds its engine on the first run, after the load.
        return isinstance(reply, wire.Building) or reply.provider == 'tensorrt'


def _start(descriptors: list[int]) -> 'subprocess.Popen[bytes]':
    arguments = map(str, [os.getpid(), *descriptors, *sys.path])
    # The mask is inherited, which covers the time before the child can ignore Ctrl-C itself.
    # A session of its own would too, but under Linux's autogroups that cancels its niceness.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        process = subprocess.Popen(
            [sys.executable, '-c', _PROGRAM, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=descriptors,
            env={**os.environ, 'OPENBLAS_NUM_THREADS': '1', 'OMP_NUM_THREADS': '1'},
        )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    with contextlib.suppress(OSError):
        niceness = os.getpriority(os.PRIO_PROCESS, 0) + NICENESS
        os.setpriority(os.PRIO_PROCESS, process.pid, niceness)
    return process
