"""Real stores that sync with each other in one process, on a clock that a caller turns."""

import random
import time
from collections import Counter, deque
from collections.abc import Callable
from functools import partial

from memory_node import Memory
from memory_node.fleet.replica import Replica
from memory_node.memory import engine_of

_STEP = 0.1


class Radio:
    """Carries messages at once between the robots that `reaches` allows, less a share of `loss`.

    `sent`, `messages` and `cpu` are by robot. A hello counts once for each robot that gets it.
    """

    def __init__(self, loss: float = 0.0, seed: int = 0) -> None:
        self.now = 0.0
        self.loss = loss
        self.reaches: Callable[[Memory, Memory], bool] = lambda sender, receiver: True
        self.replicas: dict[Memory, Replica] = {}
        self.sent: Counter[Memory] = Counter()
        self.messages: Counter[Memory] = Counter()
        self.cpu: dict[Memory, float] = {}
        self._air: deque[tuple[int, Memory, bytes]] = deque()
        self._random = random.Random(seed)

    def join(self, *memories: Memory) -> None:
        """Turn sync on."""
        for memory in memories:
            send = partial(self._send, memory)
            self.replicas[memory] = Replica(engine_of(memory), send, lambda: self.now)
            self.cpu[memory] = 0.0

    def leave(self, memory: Memory) -> None:
        """Turn sync off."""
        self.replicas.pop(memory).close()

    def run(self, seconds: float) -> None:
        """Let time pass."""
        for _ in range(round(seconds / _STEP)):
            self.now += _STEP
            for memory in self.replicas:
                self._turn(memory)
            while self._air:
                origin, receiver, data = self._air.popleft()
                self._turn(receiver, origin, data)

    def _turn(self, memory: Memory, origin: int = 0, data: bytes = b'') -> None:
        started = time.thread_time()
        if data:
            self.replicas[memory].receive(origin, data)
        self.replicas[memory].step()
        self.cpu[memory] += time.thread_time() - started

    def _send(self, sender: Memory, to: int | None, data: bytes) -> None:
        for receiver, replica in self.replicas.items():
            meant = receiver is not sender and to in (None, replica.origin)
            if meant and self.reaches(sender, receiver):
                self.sent[sender] += len(data)
                self.messages[sender] += 1
                if self._random.random() >= self.loss:
                    self._air.append((self.replicas[sender].origin, receiver, data))
