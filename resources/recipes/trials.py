"""Held-out images, changed as users' images differ, and images from other sources."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import shapely
from shapely import affinity

from napari_hact.images.grids import resize
from napari_hact.images.picture import Picture
from napari_hact.images.reading import read_picture
from napari_hact.images.region import Region
from napari_hact.training.datasets.cases import Case

OUTLINE_MM2 = 0.05, 0.11, 0.25
FOCUS_MM2 = 0.06


def changed_regions(cases: list[Case]) -> Iterator[tuple[str, Case, Region]]:
    """Every image whole and in three outlines. The costlier changes take turns."""
    rng = np.random.default_rng(0)

    def drawn(label: str) -> np.ndarray:
        return read_picture(rng.choice([case.path for case in cases if case.label == label])).pixels

    for index, case in enumerate(cases):
        image, mpp = read_picture(case.path).pixels, case.pixel_size[0]
        yield "whole", case, Picture(image).region(mpp)
        for area in OUTLINE_MM2:
            yield f"{area} mm²", case, Picture(image).region(mpp, _outline(image, area, mpp, rng))
        kind = ("rotated", "mirrored", "resampled", "JPEG")[index % 4]
        yield kind, case, _same_tissue(kind, image, mpp, rng)
        if case.label == "Invasive":
            focus = Picture(image).region(mpp, _outline(image, FOCUS_MM2, mpp, rng))
            (top, left), (height, width), host = focus.origin, focus.shape, drawn("Benign")
            inside = focus.inside(focus.shape)
            host[top : top + height, left : left + width][inside] = focus.pixels[inside]
            yield "focus", case, Picture(host).region(mpp)
        if index % 7 == 1:
            mosaic = np.vstack(
                [
                    np.hstack([image, drawn("Normal")]),
                    np.hstack([drawn("Normal"), drawn(case.label)]),
                ]
            )
            yield "mosaic", case, Picture(mosaic).region(mpp)
        if index % 7 == 2:
            middle = image[200:1100, 400:1300]
            yield "blurred", case, Picture(cv2.GaussianBlur(middle, (0, 0), 2 / mpp)).region(mpp)
            yield "pixel size x4", case, Picture(middle[300:600, 300:600]).region(mpp * 4)
            yield "pixel size /4", case, Picture(image).region(mpp / 4)


def other_sources(data: Path) -> Iterator[tuple[str, None, Region]]:
    """Images of other organs and scanners. Nothing is fitted to them."""
    for path in sorted((data / "nuclei/monuseg/images").glob("*.jpg")):
        organ = "breast" if path.name[5:7] in ("A7", "AR", "E2") else "other organs"
        yield (
            f"MoNuSeg, {organ}",
            None,
            read_picture(path).region(0.5 if "-HE-" in path.name else 0.25),
        )
    for name, pattern, mpp in [
        ("TNBC", "nuclei/tnbc/images/*.jpg", 0.25),
        ("BRACS", "bracs/*.png", 0.4),
        ("Zurich patches", "prostate/zurich_patches/*/*[05].jpg", 0.46),
    ]:
        for path in sorted(data.glob(pattern)):
            yield name, None, read_picture(path).region(mpp)
    for name, pattern, mpp in [
        ("skin", "formats/CMU-1-Small-Region.svs", 0.499),
        ("prostate core", "prostate/ZT80_*.jpg", 0.23),
        ("prostate biopsy", "prostate/panda/*8.tiff", 0.486),
    ]:
        image, side = read_picture(next(data.glob(pattern))).pixels, round(450 / mpp)
        for top in range(0, image.shape[0] - side, side // 2):
            for left in range(0, image.shape[1] - side, side // 2):
                window = image[top : top + side, left : left + side]
                if (window[::9, ::9, 1] < 210).mean() > 0.45:
                    yield name, None, Picture(window).region(mpp)


def _outline(image: np.ndarray, area_mm2: float, mpp: float, rng) -> shapely.Polygon:
    """A rectangle, an ellipse or a ragged polygon at the image's centre."""
    corners, raggedness = [(4, 0), (40, 0), (9, 0.3)][rng.integers(3)]
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False) + np.pi / 4
    radii = 1 + rng.uniform(-raggedness, raggedness, corners)
    shape = shapely.Polygon(
        np.column_stack([rng.uniform(1, 1.8) * np.cos(angles), np.sin(angles)]) * radii[:, None]
    )
    factor = np.sqrt(area_mm2 * 1e6 / mpp**2 / shape.area)
    return affinity.translate(
        affinity.scale(shape, factor, factor), image.shape[1] / 2, image.shape[0] / 2
    )


def _same_tissue(kind: str, image: np.ndarray, mpp: float, rng) -> Region:
    if kind == "resampled":
        new_mpp = rng.choice([0.25, 0.42, 0.75, 1.0])
        shape = tuple(round(side * mpp / new_mpp) for side in image.shape[:2])
        return Picture(resize(image, shape)).region(new_mpp)
    if kind == "JPEG":
        return Picture(imagecodecs.jpeg_decode(imagecodecs.jpeg_encode(image, 70))).region(mpp)
    return Picture(np.rot90(image) if kind == "rotated" else image[:, ::-1]).region(mpp)
