"""The keyframes in which an object was seen, which tell two like things from two views of one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from memory_node.objects.looks import Corners

_OVERLAP = 0.2  # Of the smaller of two boxes


def view_of(time: float, box: Corners) -> list[int]:
    """Return a keyframe's time and a box in it, in few bytes."""
    return [round(time * 100) % 2**16, *(round(edge * 100) for edge in box)]


def reach(radius: Any) -> Any:
    """Return a view's share of how far apart two views of one thing may have placed it."""
    return 1.5 * radius + 0.2


def seen_apart(views: Sequence[Any], others: Sequence[Any]) -> bool:
    """Tell whether any keyframe shows two objects side by side."""
    try:
        ours, theirs = (np.array(one, float).reshape(-1, 5) for one in (views, others))
    except (TypeError, ValueError):  # An import may hold anything.
        return False
    rows, columns = np.nonzero(ours[:, :1] == theirs[:, 0])
    a, b = ours[rows, 1:], theirs[columns, 1:]
    shared = (np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])).clip(0).prod(axis=1)
    smaller = np.minimum(*((box[:, 2:] - box[:, :2]).prod(axis=1) for box in (a, b)))
    return bool((shared < _OVERLAP * smaller).any())
