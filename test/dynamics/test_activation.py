import numpy as np
import pytest

from memory_node.dynamics.activation import base_level


@pytest.mark.parametrize(
    ('ages', 'kept', 'decay', 'expected'),
    [
        ([7, 10], 2, 0.8, -0.99610789),
        ([11], 2, 0.5, -1.19894764),
        ([10, 40, 70, 90, 100], 5, 0.5, -0.224052),
        ([10, 40, 70, 90, 100], 1, 0.5, -0.079016),
        ([10, 40, 70, 90, 100], 2, 0.5, -0.172111),
        ([4, 4, 4], 1, 0.5, np.log(1.5)),
        ([-5], 1, 0.5, 0.0),
    ],
)
def test_the_base_level_has_its_reference_values(ages, kept, decay, expected):
    newest = np.array([(ages + [1] * kept)[:kept]], float)
    level = base_level(newest, np.array([ages[-1]], float), np.array([len(ages)], float), decay)
    assert level[0] == pytest.approx(expected, abs=1e-6)
