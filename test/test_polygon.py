import json
import math

import cv2
import numpy as np
import pytest

from memory_node import Geo, InvalidInputError, Pose
from memory_node.geometry import distance
from memory_node.polygon import Polygon, carried

U = [(0, 0), (9, 0), (9, 9), (7, 9), (7, 2), (2, 2), (2, 9), (0, 9)]


@pytest.mark.parametrize('corners', [U, U[::-1], [*U, U[0]], [(0, 0), (5, 1), (2, 7)]])
def test_distances_agree_with_opencv(corners):
    polygon = Polygon.of(corners, Pose(0, 0))
    points = np.random.default_rng(0).uniform(-3, 12, (500, 2)).round(0 if corners is U else 2)
    outline = np.float32(corners)
    expected = [max(0, -cv2.pointPolygonTest(outline, tuple(point), True)) for point in points]
    assert polygon.distances(*points.T) == pytest.approx(expected, abs=2e-3)
    assert polygon.distance(polygon.centre) == 0
    assert all(distance(polygon.centre, at) <= polygon.extent + 1e-9 for at in polygon.positions)


def test_a_polygon_on_the_earth_may_span_the_date_line():
    corners = [(60, 179.999), (60, -179.999), (60.001, -179.999), (60.001, 179.999)]
    field = Polygon.of(corners, Geo(0, 0))
    assert field.distance(Geo(60.0005, 180, 120)) == 0
    assert field.distance(Geo(60.0005, -179.998)) == pytest.approx(55.6, abs=0.2)
    assert field.distance(Geo(60.0005, 0), 10) == math.inf
    assert field.distance(Pose(60.0005, 180)) is None


def test_a_path_meets_a_polygon_between_its_points():
    polygon = Polygon.of(U, Pose(0, 0))
    assert polygon.meets(np.array([(-1.0, 5), (4, 5)]))
    assert not polygon.meets(np.array([(4.0, 12), (4, 3)]))


@pytest.mark.parametrize(
    ('corners', 'cause'),
    [
        ([(0, 0), (1, 1), (0, 0)], 'at least 3'),
        ([(0, 0), (4, 4), (4, 0), (0, 4)], 'crosses'),
        ([(0, 0), (1, 1), (2, 2)], 'no area'),
        ([(0, 0), (1, 1), (2, 'x')], 'must be a number'),
        ([(0, 0), (1, 1), (2, math.nan)], 'finite'),
        ([0, 0, 1, 1, 2, 0], r'a corner must be \[x, y\]'),
        (7, 'must be a list'),
    ],
)
def test_what_is_no_polygon_is_refused_with_the_cause(corners, cause):
    with pytest.raises(InvalidInputError, match=cause):
        carried({'polygon': json.dumps(corners)}, None)
