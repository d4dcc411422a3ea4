import numpy as np
import pytest

from memory_node.encoders.manifest import read_manifest
from memory_node.encoders.process.image_tower import patch_grid, pixels, resize


def test_pixels_are_ordered_and_scaled_as_the_manifest_says(tiny):
    red = np.full((5, 7, 3), (0, 0, 255), np.uint8)
    usual = pixels(red, read_manifest(tiny.image(mean=0.5, std=[0.5, 0.25, 1])))
    assert usual.shape == (1, 3, 8, 8)
    assert usual[0, :, 0, 0] == pytest.approx([1, -2, -0.5], abs=1e-5)
    other = pixels(red, read_manifest(tiny.image(layout='nhwc', channels='bgr')))
    assert other[0, 0, 0] == pytest.approx([0, 0, 1], abs=1e-5)


def test_crop_keeps_the_middle_and_stretch_keeps_all(tiny):
    image = np.zeros((100, 300, 3), np.uint8)
    image[:, 100:200] = 255
    assert pixels(image, read_manifest(tiny.image(fit='crop'))).min() == pytest.approx(1)
    assert pixels(image, read_manifest(tiny.image())).mean() == pytest.approx(1 / 3, abs=0.03)


def test_fine_stripes_shrink_to_grey_without_moire():
    stripes = np.zeros((90, 90, 1), np.uint8)
    stripes[:, ::2] = 200
    assert np.abs(resize(stripes, 32, 32)[:, 2:-2] - 100).max() < 3


@pytest.mark.parametrize(
    ('size', 'grid'),
    [
        ((480, 640), (15, 20)),
        ((1080, 1920), (13, 23)),
        ((500, 500), (17, 17)),
        ((640, 480), (20, 15)),
        ((375, 1242), (7, 23)),
        ((1, 5000), (1, 24)),
    ],
)
def test_a_grid_has_the_shape_of_its_image_within_the_limits(size, grid):
    assert patch_grid(*size, 300, 24) == grid
