"""Classifying and segmenting many images, where one bad image never stops the rest."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from napari_hact.analysis.api import segment
from napari_hact.analysis.opinion import Answer
from napari_hact.analysis.pipeline import analyse_extent
from napari_hact.batch.inputs import LABEL_SUFFIXES, Input, output_stems
from napari_hact.exchange.files import write_labels
from napari_hact.exchange.outlines import Outline
from napari_hact.exchange.review_tables import Row, answer_cells
from napari_hact.images.picture import Picture
from napari_hact.images.reading import read_picture
from napari_hact.models.model import Model
from napari_hact.runtime.errors import RefusedError, describe

WHOLE_IMAGE = (Outline("1", None),)


def prediction_columns(model: Model) -> list[str]:
    probabilities = [f"p_{name}" for name in model.card.classes]
    counts = ["n_nuclei", "tissue_mm2"]
    return ["image", "region", "status", "prediction", *probabilities, *counts, "model", "message"]


def classify_all(
    inputs: Sequence[Input], model: Model, mpp: float | None, outlines: Sequence[Outline]
) -> Iterator[Row]:
    for item in inputs:
        picture: Picture | None = None
        for outline in outlines:
            row: Row = {"image": item.name, "region": outline.name, "model": model.card.name}
            try:
                picture = picture or read_picture(item.path)
                extent = picture.extent(mpp, outline.on(picture))
                result = analyse_extent(extent, model, explain=False)
            except Exception as error:
                yield row | {"status": "failed", "message": describe(error)}
                continue
            yield row | answer_cells(Answer.of(result))


def segment_all(
    inputs: Sequence[Input], model: Model, mpp: float | None, folder: Path
) -> Iterator[Row]:
    for item, stem in zip(inputs, output_stems(inputs), strict=True):
        try:
            nuclei, regions = segment(item.path, mpp, model=model)
            for suffix, labels in zip(LABEL_SUFFIXES, (nuclei, regions), strict=True):
                write_labels(folder / f"{stem}{suffix}", labels)
            status, message = "ok", f"{nuclei.max():,} nuclei, {regions.max():,} tissue regions"
        except Exception as error:
            status = "refused" if isinstance(error, RefusedError) else "failed"
            message = describe(error)
        yield {"image": item.name, "status": status, "message": message}
