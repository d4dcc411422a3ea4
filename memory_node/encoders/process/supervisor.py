"""The parent's side of the child process: starting it, calling it, and restarting it."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
import time

from memory_node.encoders.process import worker
from memory_node.errors import MemoryNodeError, ModelError
from memory_node.validation import Vector

NICENESS = 10
HUNG_SECONDS = 180.0
ENGINE_BUILD_SECONDS = 1800.0
_EXIT_SECONDS = 2.0
# The parent's sys.path replaces the child's, so that both run the same copy of the package.
_PROGRAM = (
    'import sys; sys.path[:] = sys.argv[4:]; '
    'from memory_node.encoders.process.worker import main; main(*map(int, sys.argv[1:4]))'
)
FIRST_PAUSE_SECONDS = 1.0
MAX_PAUSE_SECONDS = 60.0
WARNING_SECONDS = 600.0
CLOSED = 'the image encoder is closed'


class ChildProcess:
    """A low-priority process that runs the image model. One caller at a time for each lane.

    Linux kills it when the thread that made it ends, so that thread must outlive it.
    """

    def __init__(self, setup: worker.Setup) -> None:
        self.loaded: dict[str, worker.Loaded] = {}
        self.answered = False
        self._hung = False
        self._channels: dict[str, socket.socket] = {}
        with contextlib.ExitStack() as their_ends:
            descriptors = []
            for lane in worker.LANES:
                self._channels[lane], theirs = socket.socketpair()
                descriptors.append(their_ends.enter_context(theirs).fileno())
                worker.send(self._channels[lane], setup)
            self._process = _start(descriptors)
        self.pid = self._process.pid

    def alive(self) -> bool:
        return self._process.poll() is None

    def exit_reason(self) -> str:
        """Describe how the process ended."""
        status = self._process.returncode
        if self._hung or status is None:
            return 'stopped answering and was killed'
        return f'was killed by signal {-status}' if status < 0 else f'exited with status {status}'

    def embed(self, request: worker.Request) -> Vector:
        """Return the vector, or raise the child's error, or `ModelError` if it died or hung."""
        channel = self._channels[worker.LANE_OF[request.tower]]
        try:
            channel.settimeout(HUNG_SECONDS)
            worker.send(channel, request)
            while isinstance(reply := worker.receive(channel), worker.Building | worker.Loaded):
                # With dynamic shapes TensorRT builds its engine on the first run, after the load.
                building = isinstance(reply, worker.Building) or reply.provider == 'tensorrt'
                channel.settimeout(ENGINE_BUILD_SECONDS if building else HUNG_SECONDS)
                if isinstance(reply, worker.Loaded):
                    self.loaded[request.tower] = reply
        except (OSError, EOFError) as error:
            self._hung |= isinstance(error, TimeoutError)
            self.kill()
            raise ModelError(f"the image model's process {self.exit_reason()}") from None
        if isinstance(reply, MemoryNodeError):
            raise reply
        self.answered = True
        vector: Vector = reply
        return vector

    def kill(self) -> None:
        """Kill it, which also wakes the threads in `embed`. It holds nothing that needs saving."""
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


class Supervisor:
    """Starts the child on demand. Restarts back off exponentially until a child answers."""

    def __init__(self, setup: worker.Setup) -> None:
        self._setup = setup
        self._lock = threading.Lock()
        self._child: ChildProcess | None = None
        self._closed = False
        self._exits = 0
        self._exited_at = 0.0
        self._exit_reason = ''
        self._pause = 0.0

    def current(self) -> ChildProcess | None:
        """Return the child if one is running."""
        with self._lock:
            return self._poll()

    def running(self) -> ChildProcess:
        """Return the child, started if need be, or raise `ModelError` during a pause."""
        with self._lock:
            if self._closed:
                raise ModelError(CLOSED)
            if child := self._poll():
                return child
            if (left := self._exited_at + self._pause - time.monotonic()) > 0:
                raise ModelError(
                    f"the image model's process {self._exit_reason}; it may restart in {left:.1f} s"
                )
            try:
                self._child = ChildProcess(self._setup)
            except OSError as error:
                self._record_exit(f'could not start: {error}', answered=False)
                raise ModelError(f"the image model's process {self._exit_reason}") from None
            return self._child

    def warnings(self) -> list[str]:
        with self._lock:
            settled = self._poll() and time.monotonic() > self._exited_at + WARNING_SECONDS
            if not self._exits or settled:
                return []
            return [
                f"the image model's process {self._exit_reason}, and is restarted when needed "
                f'(restarts so far: {self._exits})'
            ]

    def close(self) -> None:
        with self._lock:
            self._closed = True
            child, self._child = self._child, None
        if child:
            child.kill()

    def _poll(self) -> ChildProcess | None:
        if self._child and not self._child.alive():
            self._record_exit(self._child.exit_reason(), self._child.answered)
            self._child = None
        return self._child

    def _record_exit(self, reason: str, answered: bool) -> None:
        if answered or not self._exits:
            self._pause = 0.0
        else:
            self._pause = min(max(2 * self._pause, FIRST_PAUSE_SECONDS), MAX_PAUSE_SECONDS)
        self._exits += 1
        self._exited_at, self._exit_reason = time.monotonic(), reason
