"""ACT-R base-level activation, in Petrov's (2006) constant-space form."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
DECAY = 0.5


def base_level(
    newest: Floats, first: Floats, uses: Floats, decay: float = DECAY, floor: float = 1.0
) -> Floats:
    """Return `ln(sum(age ** -decay))` over each item's uses, knowing only some of their ages.

    Args:
        newest: One row an item, with the ages of its newest uses, newest first. Entries past
            the item's number of uses are ignored.
        first: The age of each item's first use.
        uses: How many uses each has had. Those not in `newest` count as evenly spread.
        decay: ACT-R's d.
        floor: The least age, which also absorbs a clock that ran backwards.
    """
    kept = newest.shape[1]
    ages = np.maximum(newest, floor)
    strength = np.where(np.arange(kept) < uses[:, None], ages**-decay, 0).sum(axis=1)
    near = ages[:, -1]
    far = np.maximum(first, near * (1 + 1e-6))
    mean = (far ** (1 - decay) - near ** (1 - decay)) / ((1 - decay) * (far - near))
    level: Floats = np.log(strength + np.maximum(uses - kept, 0) * mean)
    return level
