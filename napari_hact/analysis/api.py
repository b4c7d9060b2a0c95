"""The functions that scripts call."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from shapely.geometry.base import BaseGeometry

from napari_hact.analysis.pipeline import analyse_extent
from napari_hact.analysis.result import Analysis
from napari_hact.analysis.stages import Stages
from napari_hact.entities.segmentation import Segmentation
from napari_hact.images.grids import Labels
from napari_hact.images.limits import check_pixel_count
from napari_hact.images.picture import Picture
from napari_hact.images.reading import read_picture
from napari_hact.models.evidence import DEFAULT_EXPLAINER, EXPLAINER_NAMES, Explainer
from napari_hact.models.model import Model, load_model
from napari_hact.runtime.bundled import DEFAULT_MODEL
from napari_hact.runtime.errors import InputError
from napari_hact.runtime.progress import Progress, silent

type ImageSource = str | PathLike[str] | ArrayLike


def classify(
    image: ImageSource,
    mpp: float | None = None,
    *,
    model: str | Path | Model = DEFAULT_MODEL,
    outline: BaseGeometry | None = None,
    scene: int | None = None,
    explainer: Explainer = DEFAULT_EXPLAINER,
    device: str = "auto",
    progress: Progress = silent,
) -> Analysis:
    """Classify an image file or an RGB array, or the part within `outline`.

    `mpp` is micrometres per pixel and overrides the file's value. `outline` is a shapely polygon
    in (x, y) pixels. Unusable input raises `HactError`; what is not H&E tissue is `refused`.
    """
    if explainer not in EXPLAINER_NAMES:
        raise InputError(
            f"The explainer is one of {', '.join(EXPLAINER_NAMES)}, not {explainer!r}."
        )
    extent = as_picture(image, scene).extent(mpp, outline)
    return analyse_extent(extent, as_model(model, device), explainer=explainer, progress=progress)


def segment(
    image: ImageSource,
    mpp: float | None = None,
    *,
    model: str | Path | Model = DEFAULT_MODEL,
    scene: int | None = None,
    device: str = "auto",
) -> tuple[Labels, Labels]:
    """Return the nuclei and the superpixels as label images of the input's size."""
    picture = as_picture(image, scene)
    nuclei, superpixels = segmentations(picture, mpp, as_model(model, device))
    return nuclei.labels_on(picture.shape), superpixels.labels_on(picture.shape)


def segmentations(
    picture: Picture, mpp: float | None, model: Model
) -> tuple[Segmentation, Segmentation]:
    check_pixel_count(*picture.shape)
    stages = Stages(picture.extent(mpp).read(model.card.preprocessing.stain.mpp)).using(model)
    return stages.nuclei(), stages.superpixels()


def as_picture(image: Any, scene: int | None = None) -> Picture:
    if isinstance(image, str | PathLike):
        return read_picture(Path(image), scene)
    return Picture(image if hasattr(image, "shape") else np.asarray(image))


def as_model(model: str | Path | Model, device: str) -> Model:
    return model if isinstance(model, Model) else load_model(model, device)
