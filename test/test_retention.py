import numpy as np
import pytest

from memory_node import retention
from memory_node.index.uses import Bonds, WorkingMemory
from memory_node.retention import base_level

DAY = retention.DAY


def test_spreading_has_the_tutorials_values():
    strengths = [retention.link_strength(fan, 1.6) for fan in (2, 3, 4, 5)]
    assert strengths == pytest.approx([0.9068528, 0.5013877, 0.2137057, 0])


def test_the_two_traces_have_their_reference_values():
    quick, slow = retention.traces(np.array([1.0, 7, 30]))
    assert quick == pytest.approx([0.860708, 0.349938, 0.011109], abs=1e-6)
    assert slow == pytest.approx([0.074099, 0.339679, 0.468744], abs=1e-6)


def test_retention_is_exponential_and_never_above_one():
    left = retention.retained(np.array([-5.0, 10, 20]), np.full(3, 10.0))
    assert left == pytest.approx([1, np.exp(-1), np.exp(-2)])


def test_order_is_directed_and_fades_with_the_gap():
    shares = retention.by_order(np.array([10, 10, 10, 600]), np.array([1, -1, 2, 1]))
    assert shares[0] > shares[1] > shares[2] > shares[3] > 0


def test_bonds_form_on_the_third_recall_are_bounded_and_decay():
    bonds = Bonds()
    for _ in range(2):
        bonds.strengthen([1, 2], 0)
    assert bonds.of(1, 0) == {}
    bonds.strengthen([1, 2], 0)
    assert list(bonds.of(1, 0)) == [2] and list(bonds.of(2, 0)) == [1]
    assert bonds.of(1, 30 * DAY) == {}
    for other in range(2, 40):
        for _ in range(20):
            bonds.strengthen([1, other], 0)
    assert len(bonds.of(1, 0)) <= 8 and sum(bonds.of(1, 0).values()) == pytest.approx(2)


def test_working_memory_holds_seven_for_five_minutes():
    in_mind = WorkingMemory()
    for number in range(10):
        in_mind.hold(number, 0)
    assert (list(in_mind.items(299)), in_mind.items(300)) == ([3, 4, 5, 6, 7, 8, 9], {})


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
