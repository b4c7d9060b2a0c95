"""The colours and heatmaps that the viewer and the report share."""

from itertools import cycle
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ImageColor

from napari_hact.analysis.maps import Maps, likeliest_patterns
from napari_hact.analysis.measurements import SUSPECTED
from napari_hact.entities.clear import CLEAR_MPP, find_clear
from napari_hact.entities.segmentation import Types
from napari_hact.graphs.structure import TileGrid
from napari_hact.images.grids import Floats, Labels, Mask, Shape, resize, resize_nearest, shape_at
from napari_hact.images.region import Region
from napari_hact.spec.answer import CANNOT_TELL, Answer, ModelNote

type Heat = NDArray[np.uint8]
RGBA = NDArray[np.uint8]
type Ramp = tuple[tuple[float, float, float, float], ...]

# Clear through green to yellow: it rises in lightness, and none of it occurs in H&E. Pure yellow
# would look like eosin in tritanopia, and teal like any H&E in the other dichromacies.
HEAT = (
    (0.0, 0.4, 0.2, 0.0),
    (0.0, 0.4, 0.2, 0.3),
    (0.0, 0.5, 0.05, 0.9),
    (0.35, 0.8, 0.0, 1.0),
    (0.82, 1.0, 0.0, 1.0),
)
HEAT_OPACITY = 0.55
# From clear to red, over the probabilities from 0 to 1. A dark line runs along `SUSPECTED`.
LESION_HEAT = (
    (0.95, 0.0, 0.0, 0.0),
    (0.95, 0.0, 0.0, 0.0),
    (0.95, 0.0, 0.0, 0.34),
    (0.95, 0.0, 0.0, 0.41),
    (0.95, 0.0, 0.0, 0.48),
)
LESION_LINE = "#3d0000"
NO_CLASS = "#6b6b6b"
NOT_JUDGED = "#000000"

# After Okabe and Ito, for colour-blind readers. The first four run from mild to grave.
_CLASSES = "#009e73", "#0072b2", "#e69f00", "#c43c00", "#56b4e9", "#8c8c00", "#5b2c83", "#cc79a7"
# Nothing that may be a cancer is green.
_GRADES = "#009e73", "#0072b2", "#e6c200", "#e69f00", "#e06a00", "#c43c00", "#7a0a2a", "#5b2c83"
_GROUPS, _WORST_GROUPS = ("#3fe0d0", "#1b2a8f", "#56b4e9"), ("#8a4b14", "#b0306a", "#ff8a6a")
_EITHER = "#f0e442"
# A type shares its colour with its tissue. To most colour-blind readers all of H&E is blue, so
# they differ from it, and from each other, in lightness as well as in hue.
_ORANGE, _MINT, _NAVY = "#ff7a00", "#33ffbb", "#001452"
TISSUE_COLOURS: dict[str, str] = {
    "epithelium": _ORANGE,
    "lymphocytes": _MINT,
    "stroma": _NAVY,
    "empty": "#7d8488",
}
TYPE_COLOURS = {
    **dict.fromkeys(("epithelial", "neoplastic"), _ORANGE),
    **dict.fromkeys(("lymphocyte", "inflammatory"), _MINT),
    **dict.fromkeys(("stromal", "connective", "spindle-shaped"), _NAVY),
    "non-neoplastic epithelial": "#ffff33",
    "macrophage": "#b399ff",
    # No network has two of these.
    **dict.fromkeys(("dead", "miscellaneous", "neutrophil"), "#990000"),
    "unknown": NO_CLASS,
}
# Benign tissue is left clear, as a colour would read as an assurance.
PATTERN_COLOURS = {"Pattern 3": "#ffff33", "Pattern 4": _ORANGE, "Pattern 5": _NAVY}
PATTERN_OPACITY = 0.45
_SMOOTH_MPP, _SMOOTH_SIDE = 2.0, 1500
_MARKED_NUCLEI = 0.3
_FAINTEST_NUCLEUS = 0.45


def class_colours(model: ModelNote) -> dict[str, str]:
    count = len(model.classes)
    places = np.linspace(0, 3, count).round() if count < 4 else np.arange(count) % len(_CLASSES)
    palette = _GRADES if model.ordered and 4 < count <= len(_GRADES) else _CLASSES
    return {name: palette[int(n)] for name, n in zip(model.classes, places, strict=True)}


def label_colours(model: ModelNote) -> dict[str, str]:
    """Of each class, and then of each group."""
    classes, mild, grave = class_colours(model), cycle(_GROUPS), cycle(_WORST_GROUPS)
    worst = list(classes)[-1]
    groups = {
        name: next(grave if worst in each.classes else mild) for name, each in model.groups.items()
    }
    return classes | groups | classes


def type_colours(types: Types | None) -> dict[str, str]:
    """A published type has the same colour in every region."""
    names = sorted(set(types.names.tolist()) - {""}) if types else []
    spare = cycle(_CLASSES)
    return {name: TYPE_COLOURS.get(name) or next(spare) for name in names}


def colour_of(answer: Answer, model: ModelNote) -> str:
    """That of the headline, so that a colour says no more than the words."""
    headline = answer.headline(model)
    if not headline.classes:
        return NO_CLASS if answer.is_meaningful else NOT_JUDGED
    if len(headline.classes) == 1:
        return class_colours(model)[headline.classes[0]]
    return label_colours(model)[headline.label] if model.groups else _EITHER


def class_key(model: ModelNote) -> dict[str, str]:
    """The colour of each thing that a class map can show."""
    key = {model.titles[name]: colour for name, colour in label_colours(model).items()}
    if len(model.classes) > 2 and not model.groups:
        key["One of two classes"] = _EITHER
    return key | {CANNOT_TELL: NO_CLASS, "Not judged": NOT_JUDGED}


def ranked_heat(labels: Labels, values: Floats) -> Heat:
    """Colour by rank: by value, a uniform lesion is painted over and one outlier hides the rest."""
    return _painted(labels, (values > 0) * _ranks(values) ** 3)


def evidence_heat(maps: Maps, name: str) -> Heat:
    """Of the superpixels, but for the empty ones and the clear spaces within the others."""
    assert maps.superpixels is not None
    heat = ranked_heat(maps.superpixels.labels, maps.evidence[name].regions * _is_filled(maps))
    return heat * _is_stained(maps.region, heat.shape)


def nuclear_heat(labels: Labels, values: Floats) -> Heat:
    """A nucleus is too small to show a faint colour, so the top ones are all marked clearly."""
    ranks, least = _ranks(values), 1 - _MARKED_NUCLEI
    heat = np.interp(ranks, (least, 1), (_FAINTEST_NUCLEUS, 1))
    return _painted(labels, heat * (ranks > least) * (values > 0))


def attention_heat(region: Region, tiles: TileGrid, attention: Floats) -> Heat:
    heat: Any = _smoothed(region, ranked_heat(tiles.labels, attention))
    is_tissue = region.inside(heat.shape) & resize_nearest(tiles.labels > 0, heat.shape)
    return cv2.convertScaleAbs(heat, alpha=255 / max(heat.max(), 1)) * is_tissue


def lesion_colours(maps: Maps) -> RGBA:
    """A wash on the tissue that deepens with suspicion, and a line around the suspected lesion."""
    assert maps.lesion is not None
    lesion = _smoothed(maps.region, maps.lesion.astype(np.float32))
    lesion *= maps.region.inside(lesion.shape)
    pixels = heat_colours(on_tissue(np.round(255 * lesion).astype(np.uint8), maps), LESION_HEAT)
    suspected = (lesion >= SUSPECTED).astype(np.uint8)
    within = cv2.erode(suspected, np.ones((5, 5), np.uint8), borderValue=(0,))
    pixels[suspected > within] = *ImageColor.getrgb(LESION_LINE), 255
    return pixels


def pattern_colours(maps: Maps) -> RGBA:
    """Each place's Gleason pattern, with smooth borders, on the stained tissue."""
    assert maps.tiles is not None
    assert maps.patterns is not None
    on_grid = np.pad(maps.patterns, ((1, 0), (0, 0))).astype(np.float32)[maps.tiles.labels]
    smooth = _smoothed(maps.region, on_grid)
    is_tile = maps.region.inside(smooth.shape) & (smooth.sum(axis=2) > 0.3)
    patterns = on_tissue((likeliest_patterns(smooth) * is_tile).astype(np.uint8), maps)
    alpha = round(255 * PATTERN_OPACITY)
    colours = [(*ImageColor.getrgb(each), alpha) for each in PATTERN_COLOURS.values()]
    return np.array([(0, 0, 0, 0), *colours], np.uint8)[patterns]


def on_tissue(heat: Heat, maps: Maps) -> Heat:
    """Clear a heatmap over glass and lumens. Superpixels also tell of ink and empty tissue."""
    shape: Shape = heat.shape[0], heat.shape[1]
    heat = heat * _is_stained(maps.region, shape)
    if maps.superpixels is None:
        return heat
    return heat * np.append(False, _is_filled(maps))[resize_nearest(maps.superpixels.labels, shape)]


def heat_colours(heat: Heat, ramp: Ramp = HEAT) -> RGBA:
    stops = np.linspace(0, 255, len(ramp))
    table = np.column_stack([np.interp(np.arange(256), stops, each) for each in np.transpose(ramp)])
    return np.round(255 * table).astype(np.uint8)[heat]


def _ranks(values: Floats) -> Floats:
    return np.searchsorted(np.sort(values), values, side="right") / max(len(values), 1)


def _painted(labels: Labels, heat: Floats) -> Heat:
    return np.pad(np.round(255 * heat), (1, 0)).astype(np.uint8)[labels]


def _is_filled(maps: Maps) -> Mask:
    """Of each superpixel."""
    if maps.tissue_classes is None:
        return np.ones(len(maps.superpixels or ()), bool)
    return maps.tissue_classes.names != "empty"


def _is_stained(region: Region, shape: tuple[int, ...]) -> Mask:
    """Glass beyond the outline counts too, as it shows best how pale a clear space is."""
    # Enlarged, the coarse preview of a biopsy would be as even as glass.
    mpp = max(CLEAR_MPP, region.size_um[0] / len(region.pixels))
    clear = find_clear(region, np.ones((1, 1), bool), mpp)
    return resize(clear * np.uint8(255), (shape[0], shape[1])) < 128


def _smoothed(region: Region, grid: NDArray[Any]) -> NDArray[Any]:
    """Enlarge a coarse grid over the region, so that its cells no longer show."""
    shape = shape_at(region.size_um, max(_SMOOTH_MPP, max(region.size_um) / _SMOOTH_SIDE))
    return cv2.GaussianBlur(resize(grid, shape), (0, 0), 0.25 * shape[0] / len(grid))
