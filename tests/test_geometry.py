import numpy as np
import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from napari_hact.backbone.tiling import TiledNetwork, network_input
from napari_hact.images.grids import resize_nearest
from napari_hact.images.labels import touching
from napari_hact.images.picture import Picture
from napari_hact.images.tiling import tiles
from napari_hact.runtime.errors import InputError, MissingPixelSizeError

PICTURE = Picture(np.zeros((200, 300, 3), np.uint8), (0.5, 0.25))
lengths = st.integers(1, 300)


@given(lengths, lengths, st.sampled_from([16, 48, 64]))
def test_tiles_cover_every_pixel_once(height, width, size):
    covered = np.zeros((height, width), int)
    for tile in tiles((height, width), size=size, halo=16, align=16):
        covered[tile.core] += 1
        assert max(covered[tile.core].shape) <= size
        assert all(span.start % 16 == 0 for span in tile.context)
    assert (covered == 1).all()


@given(lengths, lengths)
def test_stitched_maps_equal_those_of_the_whole_image(height, width):
    def network(batch):
        return [torch.nn.functional.avg_pool2d(batch, 9, stride, 4) for stride in (1, 8)]

    image = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
    images = torch.tensor(np.stack([image, image[::-1]]))
    stitched = TiledNetwork(network, torch.ones(1), (1, 8), halo=8, align=8).maps(images, 64, float)
    for tiled, whole in zip(stitched, network(network_input(images, images.device)), strict=True):
        torch.testing.assert_close(tiled, whole.permute(0, 2, 3, 1))


@given(arrays(np.int32, (5, 7), elements=st.integers(0, 9)), st.integers(1, 5))
def test_enlarging_and_shrinking_labels_changes_nothing(labels, factor):
    large = resize_nearest(labels, (5 * factor + 1, 7 * factor + 2))
    np.testing.assert_array_equal(resize_nearest(large, (5, 7)), labels)


@given(arrays(np.int32, (4, 5), elements=st.integers(0, 8)))
def test_touching_is_eight_connected_and_skips_the_background(labels):
    expected = {
        (labels[a] - 1, labels[b] - 1)
        for a in np.ndindex(labels.shape)
        for b in np.ndindex(labels.shape)
        if 0 < labels[a] < labels[b] and np.abs(np.subtract(a, b)).max() == 1
    }
    assert sorted(map(tuple, touching(labels).T)) == sorted(expected)


@given(st.floats(0, 300), st.floats(0, 200), st.floats(40, 120))
def test_an_outline_keeps_its_area_and_its_place(x, y, radius):
    disc = shapely.Point(x, y).buffer(radius)
    visible = disc & shapely.box(0, 0, 300, 200)
    region = PICTURE.region(outline=disc)
    pixels = np.argwhere(region.inside(region.shape)) + region.origin + 0.5
    assert len(pixels) == pytest.approx(visible.area, rel=0.06)
    assert region.area_mm2 * 1e6 == pytest.approx(visible.area * 0.5 * 0.25, rel=1e-3)
    assert pixels.mean(axis=0) == pytest.approx((visible.centroid.y, visible.centroid.x), abs=0.7)


def test_holes_are_outside():
    region = PICTURE.region(outline=shapely.box(0, 0, 100, 100) - shapely.box(40, 40, 60, 60))
    inside = region.inside(region.shape)
    assert inside[20, 20]
    assert not inside[50, 50]


def test_a_self_crossing_outline_keeps_both_loops():
    bow_tie = shapely.Polygon([(0, 0), (100, 100), (100, 0), (0, 100)])
    assert PICTURE.region(1, bow_tie).area_mm2 == pytest.approx(0.005)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    ("corners", "reason"),
    [
        ([(400, 0), (500, 0), (500, 90)], "outside the image"),
        ([(0, 0), (5, 5), (9, 9)], "no area"),
        ([(0, 0), (np.nan, 5), (9, 0)], "not numbers"),
    ],
)
def test_unusable_outlines_say_why(corners, reason):
    with pytest.raises(InputError, match=reason):
        PICTURE.region(outline=shapely.Polygon(corners))


def test_the_pixel_size_is_never_guessed():
    with pytest.raises(MissingPixelSizeError, match="--mpp"):
        Picture(PICTURE.pixels).region()


@pytest.mark.parametrize("mpp", [0, -0.5, float("nan"), 40])
def test_impossible_pixel_sizes(mpp):
    with pytest.raises(InputError, match="pixel size must be"):
        PICTURE.region(mpp)


def test_only_the_outline_of_a_huge_image_is_read():
    slide = Picture(np.broadcast_to(np.uint8(200), (100_000, 100_000, 3)), (0.25, 0.25))
    assert slide.region(outline=shapely.box(50_000, 70_000, 50_300, 70_200)).shape == (200, 300)
    with pytest.raises(InputError, match="over the limit"):
        slide.region()
