"""Held-out images, changed as users' images differ, run through the product's own pipeline."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import shapely
import torch
from bach import Case
from shapely import affinity

from napari_hact.analysis.pipeline import analyse
from napari_hact.analysis.stages import Stages
from napari_hact.graphs.features import hact_graph
from napari_hact.images.grids import resize
from napari_hact.images.picture import Picture
from napari_hact.images.reading import read_picture
from napari_hact.images.region import Region

OUTLINE_MM2 = 0.05, 0.11, 0.25
FOCUS_MM2 = 0.06
NORMAL, BENIGN, INVASIVE = 0, 1, 3


def changed_regions(cases: list[Case]) -> Iterator[tuple[str, Case, Region]]:
    """Every image whole and in three outlines. The costlier changes take turns."""
    rng = np.random.default_rng(0)

    def drawn(label: int) -> np.ndarray:
        return read_picture(rng.choice([case.path for case in cases if case.label == label])).pixels

    for index, case in enumerate(cases):
        image, mpp = read_picture(case.path).pixels, case.mpp
        yield "whole", case, Picture(image).region(mpp)
        for area in OUTLINE_MM2:
            yield f"{area} mm²", case, Picture(image).region(mpp, _outline(image, area, mpp, rng))
        kind = ("rotated", "mirrored", "resampled", "JPEG")[index % 4]
        yield kind, case, _same_tissue(kind, image, mpp, rng)
        if case.label == INVASIVE:
            focus = Picture(image).region(mpp, _outline(image, FOCUS_MM2, mpp, rng))
            (top, left), (height, width), host = focus.origin, focus.shape, drawn(BENIGN)
            inside = focus.inside(focus.shape)
            host[top : top + height, left : left + width][inside] = focus.pixels[inside]
            yield "focus", case, Picture(host).region(mpp)
        if index % 5 == 1:
            mosaic = np.vstack(
                [np.hstack([image, drawn(NORMAL)]), np.hstack([drawn(NORMAL), drawn(case.label)])]
            )
            yield "mosaic", case, Picture(mosaic).region(mpp)
        if index % 7 == 2:
            middle = image[200:1100, 400:1300]
            yield "blurred", case, Picture(cv2.GaussianBlur(middle, (0, 0), 2 / mpp)).region(mpp)
            yield "pixel size x4", case, Picture(middle[300:600, 300:600]).region(mpp * 4)
            yield "pixel size /4", case, Picture(image).region(mpp / 4)


def other_sources(data: Path) -> Iterator[tuple[str, Region]]:
    """Images of other organs and scanners. Nothing is fitted to them."""
    for path in sorted((data / "nuclei/monuseg/images").glob("*.jpg")):
        organ = "breast" if path.name[5:7] in ("A7", "AR", "E2") else "other organs"
        yield f"MoNuSeg, {organ}", read_picture(path).region(0.5 if "-HE-" in path.name else 0.25)
    for name, pattern, mpp in [
        ("TNBC", "nuclei/tnbc/images/*.jpg", 0.25),
        ("BRACS", "bracs/*.png", 0.4),
        ("Zurich patches", "prostate/zurich_patches/*/*[05].jpg", 0.46),
    ]:
        for path in sorted(data.glob(pattern)):
            yield name, read_picture(path).region(mpp)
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
                    yield name, Picture(window).region(mpp)


def record(kind: str, region: Region, models: list, case: Case | None = None, head=None) -> dict:
    """What each model says, with probabilities not yet calibrated."""
    stages = Stages(region)
    result = {"kind": kind, "image": case and case.path.name, "label": case and case.label}
    for model in models:
        explain = kind == "whole"
        analysis = analyse(stages, model, explain=explain)
        if analysis.status == "refused":
            return result
        result[model.card.name] = np.log(list(analysis.probabilities.values())).tolist()
        result["signals"] = analysis.signals
        if analysis.evidence:
            pyramid = stages.pyramid(model.card.preprocessing, model.encoder)
            result["drops"] = _probability_drops(
                analysis, hact_graph(analysis.hierarchy, pyramid), model
            )
            pooled = [view.maps[-1].mean(dim=(1, 2)) for views in pyramid for view in views]
            result["mean-pooled"] = head(torch.stack(pooled).mean(dim=0)).tolist()
    return result


def _probability_drops(analysis, graph, model) -> dict:
    """The class's logits without the top fifth of the regions, and without random fifths."""
    heat = analysis.evidence[analysis.prediction].regions
    assignment, rng = analysis.hierarchy.assignment, np.random.default_rng(0)

    def without(order: np.ndarray) -> list[float]:
        kept = np.ones(len(heat), bool)
        kept[order[: len(heat) // 5]] = False
        masks = {"tissue": kept, "cell": kept[assignment]}
        masks = {kind: torch.tensor(mask, device=model.device) for kind, mask in masks.items()}
        return model.classifier.network(graph.subgraph(masks)).logits[0].tolist()

    return {"top": without(np.argsort(-heat)), "random": without(rng.permutation(len(heat)))}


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
