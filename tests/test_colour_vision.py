"""The overlays' colours, laid over H&E, as readers with each kind of colour blindness see them."""

from itertools import combinations

import numpy as np
import pytest
from PIL import ImageColor
from skimage.color import deltaE_ciede2000, rgb2lab

from napari_hact.analysis.measurements import SUSPECTED
from napari_hact.backbone import hover_net
from napari_hact.exchange.figures import overlaid
from napari_hact.review import colouring
from napari_hact.spec.preprocessing import NUCLEUS_TYPES
from napari_hact.viewer.layers import drawing

# On linear RGB, at full severity (Machado, Oliveira and Fernandes, 2009).
VISIONS = {
    "normal": np.eye(3),
    "protanopia": [
        (0.152286, 1.052583, -0.204868),
        (0.114503, 0.786281, 0.099216),
        (-0.003882, -0.048116, 1.051998),
    ],
    "deuteranopia": [
        (0.367322, 0.860646, -0.227968),
        (0.280085, 0.672501, 0.047413),
        (-0.011820, 0.042940, 0.968881),
    ],
    "tritanopia": [
        (1.255528, -0.076749, -0.178779),
        (-0.078411, 0.930809, 0.147602),
        (0.004733, 0.691367, 0.303900),
    ],
}
# The darkest and the paler tones of purple and of pink slides, from two laboratories.
NUCLEI = "#5538b6", "#6054a0", "#774b78"
TISSUE = "#bc87e8", "#b5a1ce", "#c08bac", "#e9c7d7", "#ee9cc0"
GLASS = ("#f4f2f6",)
# In CIEDE2000, where about 2 can just be seen side by side.
DISTINCT = 10

pytestmark = pytest.mark.parametrize("vision", VISIONS)


def stain(tones):
    return np.array([[ImageColor.getrgb(each) for each in tones]], np.uint8)


def over(tones, colour, opacity):
    return overlaid(stain(tones), np.array([[ImageColor.getcolor(colour, "RGBA")]]), opacity)


def heated(tones, heat, ramp, opacity):
    colours = colouring.heat_colours(np.full((1, 1), round(255 * heat), np.uint8), ramp)
    return overlaid(stain(tones), colours, opacity)


def seen(pixels, vision):
    values = pixels / 255
    linear = np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)
    linear = (linear @ np.transpose(VISIONS[vision])).clip(0, 1)
    return rgb2lab(
        np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    )


def alike(swatches, vision):
    """The pairs that are not distinct on one of the tones, with their difference there."""
    differences = {
        (a, b): deltaE_ciede2000(
            *np.broadcast_arrays(seen(swatches[a], vision), seen(swatches[b], vision))
        ).min()
        for a, b in combinations(swatches, 2)
    }
    return {pair: round(each, 1) for pair, each in differences.items() if each < DISTINCT}


def test_the_simulation_confuses_what_such_readers_confuse(vision):
    pairs = {"tritanopia": ("#f5e642", "#f5dcd7"), "protanopia": ("#d02020", "#5a5a20")}
    first, second = pairs.get(vision, ("#d04030", "#6a8a30"))
    swatches = {"first": stain([first]), "second": stain([second])}
    assert (bool(alike(swatches, vision)), alike(swatches, "normal")) == (vision != "normal", {})


def test_nucleus_types(vision):
    for names in (NUCLEUS_TYPES, *hover_net._TYPES.values()):
        swatches = {x: over(NUCLEI, colouring.TYPE_COLOURS[x], drawing.TYPE_OPACITY) for x in names}
        assert alike(swatches | {"not found": stain(NUCLEI)}, vision) == {}


def test_tissue_classes(vision):
    def tint(name, tones):
        return over(tones, colouring.TISSUE_COLOURS[name], drawing.CLASS_OPACITY)

    grounds = {"epithelium": TISSUE, "stroma": TISSUE, "lymphocytes": NUCLEI}
    assert alike({name: tint(name, TISSUE) for name in grounds}, vision) == {}
    # An empty superpixel is on glass, and one of lymphocytes is nearly all nuclei.
    for name, tones in grounds.items():
        assert alike({name: tint(name, tones), "empty": tint("empty", GLASS)}, vision) == {}


def test_graphs(vision):
    tones = NUCLEI + TISSUE + GLASS
    cells = [colouring.TYPE_COLOURS[name] for name in NUCLEUS_TYPES]
    for colours in ([*cells, drawing.MIXED_EDGE], drawing.SCALE_COLOURS.values()):
        swatches = {each: over(tones, each, drawing.LINE_OPACITY) for each in colours}
        assert alike(swatches | {"no line": stain(tones)}, vision) == {}
    nodes = {name: stain([colour]) for name, colour in colouring.TISSUE_COLOURS.items()}
    assert alike(nodes, vision) == {}


def test_evidence(vision):
    """Half of the heat is where the top fifth of the superpixels begins."""
    for tones, opacity in ((TISSUE, colouring.HEAT_OPACITY), (NUCLEI, 1)):
        swatches = {heat: heated(tones, heat, colouring.HEAT, opacity) for heat in (0, 0.5, 1)}
        assert alike(swatches, vision) == {}


def test_the_lesion_map(vision):
    for heat in (SUSPECTED, 1):
        swatches = {each: heated(TISSUE, each, colouring.LESION_HEAT, 1) for each in (0, heat)}
        assert alike(swatches | {"line": stain([colouring.LESION_LINE])}, vision) == {}
