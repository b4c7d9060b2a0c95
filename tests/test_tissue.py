import numpy as np
import pytest
from skimage import data as pictures
from skimage.color import rgb_from_hdx
from sklearn.datasets import load_sample_image

import napari_hact
from napari_hact.analysis.stages import Stages
from napari_hact.entities.tissue import MIN_TISSUE_MM2
from napari_hact.images.picture import Picture
from napari_hact.images.reading import read_picture
from napari_hact.runtime.errors import RefusedError

pytestmark = pytest.mark.slow


def noisy(colour, sigma):
    noise = np.random.default_rng(0).normal(0, sigma, (400, 400, 3))
    return (noise + colour).clip(0, 255).astype(np.uint8)


def tissue_mm2(pixels, mpp):
    return Stages(Picture(pixels).region(mpp)).tissue_mm2()


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: noisy(255, 0), "no tissue"),
        (lambda: noisy((241, 238, 243), 3), "no tissue"),
        (lambda: noisy((230, 150, 200), 0), "no tissue"),
        (lambda: noisy(0, 0), "dark"),
        (lambda: noisy(128, 80), "not H&E"),
        (pictures.astronaut, "photograph"),
        (pictures.coffee, "photograph"),
        (pictures.chelsea, "photograph"),
        (pictures.rocket, "photograph"),
        (pictures.retina, "photograph"),
        (lambda: load_sample_image("flower.jpg"), "not H&E"),
        (pictures.camera, "grey"),
        (pictures.immunohistochemistry, "immunostain"),
        (pictures.hubble_deep_field, "fluorescence"),
    ],
)
def test_what_is_not_h_and_e_is_refused(make, reason, model):
    analysis = napari_hact.classify(make(), 0.5, model=model)
    assert (analysis.status, analysis.prediction, analysis.probabilities) == ("refused", None, {})
    assert reason in analysis.message


@pytest.mark.parametrize("colour", [(0, 0, 1), (1, 0, 1), (0, 1, 0.6)])
def test_fluorescence_is_refused(colour, skin, model):
    glow = (1 - skin[..., :1] / 255) ** 3 * colour
    assert "fluorescence" in napari_hact.classify(glow, 0.5, model=model).message


def test_a_sparse_immunostain_is_refused(skin, skin_analysis, model):
    labels = skin_analysis.nuclei.labels
    counterstain = 0.08 + 0.6 * (1 - skin[..., 0] / 255) ** 2
    amounts = np.dstack([counterstain, 1.2 * (labels > 0) * (labels % 3 == 0)])
    image = np.exp(-amounts @ rgb_from_hdx[:2])
    assert "immunostain" in napari_hact.classify(image, 0.5, model=model).message


@pytest.mark.parametrize("strength", [0.15, 0.4, 2.0])
@pytest.mark.parametrize("light", [1.0, 0.55])
def test_pale_and_dark_h_and_e_is_tissue(strength, light, skin):
    assert tissue_mm2(light * (skin / 255) ** strength, 0.5) == pytest.approx(0.0474, rel=0.02)


def without_eosin(pixels):
    return np.exp(np.log(pixels[..., :1].clip(1) / 255) * (1.5, 1.25, 0.5))


def in_a_field_stop(pixels):
    wide = np.pad(pixels, ((100, 100), (100, 100), (0, 0)))
    radius = np.hypot(*(np.indices(wide.shape[:2]).T - np.divide(wide.shape[:2], 2)).T)
    return wide / 255 * ((190 - radius) / 20).clip(0, 1)[..., None] * 0.96 + 0.04


@pytest.mark.parametrize(
    "spoil",
    [
        lambda pixels: pixels / 255 * (0.65, 0.85, 1),
        lambda pixels: pixels / 255 * (1, 0.9, 0.55),
        lambda pixels: pixels / 255 * (0.7, 1, 0.7),
        lambda pixels: (pixels / 255) ** 0.3 * (1, 0.95, 0.7),
        lambda pixels: (0.3 * pixels + 0.7 * pixels.mean(axis=2, keepdims=True)) / 255,
        without_eosin,
    ],
    ids=["blue", "yellow", "green", "faded", "grey", "no eosin"],
)
def test_h_and_e_of_any_tint_is_tissue(spoil, skin):
    assert tissue_mm2(spoil(skin), 0.5) == pytest.approx(0.0474, rel=0.03)


def test_what_a_round_field_stop_shows_is_tissue(skin):
    assert tissue_mm2(in_a_field_stop(skin), 0.5) == pytest.approx(np.pi * 0.085**2, rel=0.15)


@pytest.mark.parametrize("cast", [(0.7, 0.85, 1), (1, 0.9, 0.65)])
def test_a_cast_does_not_pass_off_an_immunostain(cast):
    with pytest.raises(RefusedError, match="immunostain"):
        tissue_mm2(pictures.immunohistochemistry() / 255 * cast, 0.5)


@pytest.mark.parametrize(("margin", "rim"), [(0, 0.2), (243, 0.1)])
def test_a_black_or_glass_margin_is_not_tissue(margin, rim, skin):
    padded = np.pad(skin, ((400, 400), (400, 400), (0, 0)), constant_values=margin)
    assert tissue_mm2(padded, 0.5) == pytest.approx(0.0474, rel=rim)


def test_pen_ink_does_not_refuse_the_tissue_around_it(skin):
    inked = skin.copy()
    inked[:50] = inked[:50] * (0.15, 0.55, 0.45)
    assert tissue_mm2(inked, 0.5) > 0.04


@pytest.mark.parametrize(("side", "refused"), [(1, True), (141, True), (143, False)])
def test_the_smallest_size(side, refused, skin, model):
    analysis = napari_hact.classify(skin[:side, :side], 0.5, model=model)
    assert (analysis.status == "refused") == refused == ("0.005 mm²" in analysis.message)
    assert analysis.status != "ok"


@pytest.mark.parametrize(
    ("pattern", "mpp"),
    [
        ("bach/*/*.jpg", 0.5),
        ("bach-more/*/*.jpg", 0.5),
        ("breakhis/*.jpg", 1.0),
        ("nuclei/brca-m2c/images/*", 0.5),
        ("bracs/*.png", 0.25),
        ("nuclei/monuseg/images/*", 0.25),
        ("nuclei/tnbc/images/*", 0.25),
        ("nuclei/nuinsseg/images/*", 0.2),
        ("prostate/zurich_patches/*/*", 0.46),
        ("prostate/*.jpg", 0.23),
        ("formats/CMU-1-Small-Region.svs", None),
        ("formats/OS-1-detail.ome.tif", None),
    ],
)
def test_no_real_h_and_e_is_refused(pattern, mpp, data):
    areas = [Stages(read_picture(path).region(mpp)).tissue_mm2() for path in data.glob(pattern)]
    assert min(areas) >= MIN_TISSUE_MM2


def test_a_real_ki67_stain_is_refused(data, model):
    assert (
        "immunostain"
        in napari_hact.classify(data / "formats/OS-2-vsi.ome.tif", model=model).message
    )
