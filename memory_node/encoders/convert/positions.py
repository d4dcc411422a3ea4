"""Position embeddings for a smaller grid of patches than a tower was trained on.

A tower may use a few positions as registers: their rows hold what it gathers, not their patch.
It goes astray if they are smeared, so each moves whole to the nearest cell.
"""

import math
from collections.abc import Sequence

import numpy as np

from memory_node.encoders.convert.layers import Weights

Cell = tuple[int, int]  # A row and a column


def shrunk(positions: Weights, side: int, registers: Sequence[Cell]) -> tuple[Weights, list[int]]:
    """Return the positions of a grid of `side` patches a side, and where the registers are now.

    Registers lie on the left or right edge, and not in the middle rows.
    """
    trained = math.isqrt(len(positions))
    given = positions.reshape(trained, trained, -1)
    if side == trained:
        return positions, [row * side + column for row, column in registers]
    smooth, middle = given.copy(), given[trained // 2 - 1 : trained // 2 + 1].mean(axis=0)
    for row, column in registers:
        inner = column - 1 if column else 1
        smooth[row, column] = given[row, inner] + middle[column] - middle[inner]
    centres = np.linspace(0, trained - 1, side)[:, None]
    shares = np.maximum(0, 1 - np.abs(centres - np.arange(trained)))
    grid = np.einsum('ai,bj,ijc->abc', shares, shares, smooth, optimize=True).reshape(side**2, -1)
    taken: list[int] = []
    for row, column in registers:
        distances = np.abs((np.arange(side) + 0.5) / side - (row + 0.5) / trained)
        cells = np.argsort(distances, kind='stable') * side + (side - 1 if column else 0)
        taken.append(next(int(cell) for cell in cells if cell not in taken))
        grid[taken[-1]] = given[row, column]
    return grid, taken
