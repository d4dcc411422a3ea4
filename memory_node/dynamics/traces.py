"""Two traces: a quick one that fades and feeds a slow one.

`dr1/dt = -mu1 r1` and `dr2/dt = alpha r1 - mu2 r2`, solved in closed form, so that nothing
depends on how often anything runs.
"""

import numpy as np

from memory_node.dynamics.activation import Floats

MU1, MU2, ALPHA = 0.15, 0.005, 0.08  # Per day


def traces(days: Floats) -> tuple[Floats, Floats]:
    """Return both traces, some days after they stood at 1 and 0."""
    elapsed = np.maximum(days, 0)
    quick = np.exp(-MU1 * elapsed)
    return quick, ALPHA * (np.exp(-MU2 * elapsed) - quick) / (MU1 - MU2)
