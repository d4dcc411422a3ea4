"""Fair timing of rivals in one process."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from statistics import median
from typing import Any


def pin_to_one_core() -> None:
    """Keep every thread of this process, and those it starts, on one core."""
    core = {max(os.sched_getaffinity(0))}
    for thread in os.scandir('/proc/self/task'):
        os.sched_setaffinity(int(thread.name), core)


def medians(
    rivals: Mapping[str, Callable[[Any], object]], inputs: Sequence[Any], rounds: int = 5
) -> dict[str, float]:
    """Return each rival's median seconds a call. They take turns, so that noise hits all alike."""
    samples: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, call in rivals.items():
            call(inputs[0])
            for argument in inputs:
                start = time.perf_counter()
                call(argument)
                samples[name].append(time.perf_counter() - start)
    return {name: median(times) for name, times in samples.items()}
