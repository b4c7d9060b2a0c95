import numpy as np
import pytest

from napari_hact.entities.stain import normalise, reference_stains
from napari_hact.runtime.errors import InputError
from napari_hact.spec.preprocessing import StainSettings

METHODS = ["macenko", "vahadane"]


def distance(first, second):
    return np.abs(first.astype(int) - second).mean()


def restained(image, gains):
    return (255 * (image / 255) ** np.array(gains)).astype(np.uint8)


@pytest.mark.parametrize("method", METHODS)
def test_two_stainings_of_one_tissue_come_together(method, skin):
    other, settings = restained(skin, (0.75, 0.55, 0.45)), StainSettings(method=method)
    after = distance(normalise(skin, settings), normalise(other, settings))
    assert after < distance(skin, other) / 4


@pytest.mark.parametrize("method", METHODS)
def test_the_stains_of_a_known_mixture_are_found(method):
    stains = np.array([(0.65, 0.70, 0.29), (0.07, 0.99, 0.11)])
    rng = np.random.default_rng(0)
    amounts = rng.uniform(0.3, 1.5, (200, 200, 2)) * (rng.random((200, 200, 2)) < 0.5)
    image = np.rint(255 * np.exp(-amounts @ stains)).astype(np.uint8)
    np.testing.assert_allclose(reference_stains(image, method).matrix, stains, atol=0.08)


@pytest.mark.parametrize("method", METHODS)
def test_a_reference_image_gives_its_colours(method, skin):
    reference = restained(skin, (0.9, 0.5, 0.3))
    settings = StainSettings(method=method, target=reference_stains(reference, method))
    assert distance(normalise(skin, settings), reference) < distance(skin, reference) / 2


@pytest.mark.parametrize("method", METHODS)
def test_white_stays_white_and_the_input_is_untouched(method, skin):
    padded = np.pad(skin, ((20, 0), (0, 0), (0, 0)), constant_values=255)
    padded.flags.writeable = False
    assert (normalise(padded, StainSettings(method=method))[:20] == 255).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("colour", [255, 0, (240, 236, 241)])
def test_blank_images_pass_through(method, colour):
    blank = np.full((64, 64, 3), colour, np.uint8)
    np.testing.assert_array_equal(normalise(blank, StainSettings(method=method)), blank)


@pytest.mark.parametrize("method", METHODS)
def test_one_faint_stain_is_not_blown_up_into_two(method, skin):
    amount = 0.3 * (1 - skin[..., 1:2] / 255)
    eosin_only = (255 * np.exp(-amount * (0.2159, 0.8012, 0.5581))).astype(np.uint8)
    result = normalise(eosin_only, StainSettings(method=method))
    assert result.min() > 100
    assert result[..., 0].min() > 200


def test_a_blank_reference_is_rejected():
    with pytest.raises(InputError, match="too little stain"):
        reference_stains(np.full((64, 64, 3), 250, np.uint8))
