"""The images that a run left out: as they are, changed as users' differ, and from elsewhere."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import atlas
import cv2
import imagecodecs
import numpy as np
import shapely
from corpus import monuseg
from runs import Run, breast_cases, is_spared
from shapely import affinity

from napari_hact.images.grids import resize
from napari_hact.images.picture import Picture
from napari_hact.images.reading import read_picture
from napari_hact.images.region import Region

BACH, PATIENTS, LABORATORY = "BACH", "BreaKHis patients", "BreaKHis laboratory"
OUTLINES = {"outline of 0.05 mm²": 0.05, "outline of 0.2 mm²": 0.2}
FOCUS, MOSAIC, SAME_TISSUE = "focus", "mosaic", "same tissue"
OTHER_BREAST, OTHER_ORGAN = "other breast", "other organ"
# Nothing is fitted to these.
LOBULAR, BRACS = "lobular biopsy", "BRACS"

_FOCUS_MM2 = 0.06
_MPP = 0.5


class Trial(NamedTuple):
    kind: str
    name: str
    patient: str
    label: str
    """Empty if it is not known, or is not one of the model's."""
    focus_um: shapely.Polygon | None = None
    """The outline of a pasted focus."""


Trials = Iterator[tuple[Trial, Region]]


def all_trials(data: Path, more: Path, run: Run) -> Trials:
    left_out = [case for case in breast_cases(data) if run.leaves_out(case)]
    bach = [case for case in left_out if case.patient.startswith("bach")]
    for case in left_out:
        kind = BACH if case in bach else PATIENTS if run.breakhis_patients else LABORATORY
        label = {"Benign": "NoCarcinoma", "Malignant": "Carcinoma"}.get(case.label)
        label = case.label if kind == BACH else label
        yield Trial(kind, case.name, case.patient, label), case.read(_MPP)
    yield from _changed(bach)
    yield from _other_sources(data, more, run)


def _changed(cases: list) -> Trials:
    """Every image in each outline. The costlier changes take turns."""
    rng = np.random.default_rng(0)

    def drawn(label: str) -> np.ndarray:
        return read_picture(rng.choice([case.path for case in cases if case.label == label])).pixels

    def changes(index: int, image: np.ndarray, label: str) -> Iterator[tuple]:
        for kind, area in OUTLINES.items():
            yield kind, Picture(image).region(_MPP, _outline(image, area, rng))
        for _ in range(2 if label == "Invasive" else 0):
            yield FOCUS, *_with_focus(drawn("Benign"), image, rng)
        if index % 4 == 0:
            yield SAME_TISSUE, _same_tissue(index // 4 % 4, image, rng)
        if index % 8 == 1:
            top, bottom = [image, drawn("Normal")], [drawn("Normal"), drawn(label)]
            yield MOSAIC, Picture(np.vstack([np.hstack(top), np.hstack(bottom)])).region(_MPP)
        if index % 5 == 2:
            middle = np.array(image[200:1100, 400:1300])
            yield "pixel size x4", Picture(middle[300:600, 300:600].copy()).region(_MPP * 4)
            yield "pixel size /4", Picture(image).region(_MPP / 4)
            middle[:630] = cv2.GaussianBlur(middle, (0, 0), 2 / _MPP)[:630]
            yield "70% blurred by 2 µm", Picture(middle).region(_MPP)

    for index, case in enumerate(cases):
        for kind, region, *focus in changes(index, read_picture(case.path).pixels, case.label):
            yield Trial(kind, case.name, case.patient, case.label, *focus), region


def _other_sources(data: Path, more: Path, run: Run) -> Trials:
    for slide in sorted(run.atlas_slides):
        kind = LOBULAR if atlas.SLIDES[slide][0] == "breast" else OTHER_ORGAN
        for region in atlas.windows(more, slide, 12):
            yield Trial(kind, slide, slide, ""), region
    for organ, patient, region in monuseg(data):
        if is_spared(patient) and organ != "breast":
            yield Trial(OTHER_ORGAN, "MoNuSeg", patient, ""), region
    for path in sorted(data.glob("nuclei/brca-m2c/images/*.jpg")):
        if is_spared(patient := path.name[:12]):
            yield Trial(OTHER_BREAST, "BRCA-M2C", patient, ""), read_picture(path).region(0.5)
    for path in sorted(data.glob("nuclei/tnbc/images/*.jpg")):
        yield Trial(OTHER_BREAST, "TNBC", path.name[:2], ""), read_picture(path).region(0.25)
    for path in sorted(data.glob("bracs/*.png")):
        yield Trial(BRACS, path.stem, path.stem, ""), read_picture(path).region(0.4)
    for path in sorted(data.glob("prostate/zurich_patches/*/*0.jpg")):
        yield Trial(OTHER_ORGAN, "Zurich", "Zurich", ""), read_picture(path).region(0.46)
    for name, pattern, mpp in [
        ("skin", "formats/CMU-1-Small-Region.svs", 0.499),
        ("prostate core", "prostate/ZT80_*.jpg", 0.23),
        ("prostate biopsy", "prostate/panda/*8.tiff", 0.486),
    ]:
        image, side = read_picture(next(data.glob(pattern))).pixels, round(450 / mpp)
        for top in range(0, image.shape[0] - side, 2 * side // 3):
            for left in range(0, image.shape[1] - side, 2 * side // 3):
                window = image[top : top + side, left : left + side]
                if (window[::9, ::9, 1] < 210).mean() > 0.45:
                    yield Trial(OTHER_ORGAN, name, name, ""), Picture(window).region(mpp)


def _with_focus(host: np.ndarray, donor: np.ndarray, rng) -> tuple[Region, shapely.Polygon]:
    """The centre of `donor`, anywhere in `host`, and its outline there."""
    focus = Picture(donor).region(_MPP, _outline(donor, _FOCUS_MM2, rng))
    (height, width), inside = focus.shape, focus.inside(focus.shape)
    top, left = rng.integers(np.subtract(host.shape[:2], focus.shape))
    host[top : top + height, left : left + width][inside] = focus.pixels[inside]
    outline = focus.outline or shapely.box(0, 0, *focus.size_um[::-1])
    return Picture(host).region(_MPP), affinity.translate(outline, left * _MPP, top * _MPP)


def _outline(image: np.ndarray, area_mm2: float, rng) -> shapely.Polygon:
    """A rectangle, an ellipse or a ragged polygon at the image's centre."""
    corners, raggedness = [(4, 0), (40, 0), (9, 0.3)][rng.integers(3)]
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False) + np.pi / 4
    radii = 1 + rng.uniform(-raggedness, raggedness, corners)
    shape = shapely.Polygon(
        np.column_stack([rng.uniform(1, 1.8) * np.cos(angles), np.sin(angles)]) * radii[:, None]
    )
    factor = np.sqrt(area_mm2 * 1e6 / _MPP**2 / shape.area)
    return affinity.translate(
        affinity.scale(shape, factor, factor), image.shape[1] / 2, image.shape[0] / 2
    )


def _same_tissue(way: int, image: np.ndarray, rng) -> Region:
    if way == 0:
        mpp = rng.choice([0.25, 0.42, 0.75, 1.0])
        shape = tuple(round(side * _MPP / mpp) for side in image.shape[:2])
        return Picture(resize(image, shape)).region(mpp)
    if way == 1:
        return Picture(imagecodecs.jpeg_decode(imagecodecs.jpeg_encode(image, 70))).region(_MPP)
    return Picture(np.rot90(image) if way == 2 else image[:, ::-1]).region(_MPP)
