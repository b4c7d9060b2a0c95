"""Classifying and segmenting many images, where one bad image never stops the rest."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path

from napari_hact.analysis.api import segmentations
from napari_hact.analysis.measurements import MEASURES
from napari_hact.analysis.pipeline import analyse_extent, analyse_graph
from napari_hact.batch.inputs import SEGMENT_SUFFIXES, Input, output_stems
from napari_hact.batch.journal import Journal
from napari_hact.exchange.files import table_writer, write_labels, write_points
from napari_hact.exchange.graph_layout import graph_paths
from napari_hact.exchange.outlines import Outline
from napari_hact.exchange.review_tables import Row, answer_cells, measurement_cells
from napari_hact.graphs.tensors import GraphTensors
from napari_hact.images.reading import read_picture, shared_picture
from napari_hact.models.model import Model
from napari_hact.runtime.errors import InputError, RefusedError, describe
from napari_hact.runtime.files import stamp
from napari_hact.runtime.workers import HERE, Workers

PREDICTIONS = "predictions.csv"
WHOLE_IMAGE = (Outline("1", None),)


def prediction_columns(model: Model) -> list[str]:
    probabilities = [f"p_{name}" for name in model.card.classes]
    counts = ["n_nuclei", "tissue_mm2"]
    answer = ["status", "prediction", "among"]
    return ["image", "region", *answer, *probabilities, *counts, "model", "message", *MEASURES]


def classify_all(
    inputs: Sequence[Input],
    model: Model,
    mpp: float | None,
    outlines: Sequence[Outline],
    out: Path,
    workers: Workers = HERE,
) -> Iterator[Row]:
    """Write the table, and yield its rows. What an interrupted run finished is not redone."""
    journal = Journal(out.resolve(), model.card, mpp)
    with table_writer(out / PREDICTIONS, prediction_columns(model)) as write:
        for row in _rows(list(product(inputs, outlines)), model, mpp, journal, workers):
            write(row)
            yield row
    journal.discard()


def _rows(
    tasks: Sequence[tuple[Input, Outline]],
    model: Model,
    mpp: float | None,
    journal: Journal,
    workers: Workers,
) -> Iterator[Row]:
    keys = [
        (_stamps(item), item.scene, each._replace(geometry=each.geometry and each.geometry.wkb))
        for item, each in tasks
    ]
    cells: list[Row | None] = list(map(journal.get, keys))
    left = [index for index, known in enumerate(cells) if known is None]
    ended = workers.run([partial(_classified, model, mpp, *tasks[index]) for index in left])
    for index, (item, outline) in enumerate(tasks):
        while (row := cells[index]) is None:
            number, result = next(ended)
            try:
                answer = result()
            except Exception as error:
                answer = {"status": "failed", "message": describe(error)}
            else:
                journal.add(keys[left[number]], answer)
            cells[left[number]] = answer
        region = outline.name
        if item.scene_title:
            region = f"{item.scene_title}: {region}" if outline.geometry else item.scene_title
        yield {"image": item.name, "region": region, "model": model.card.name} | row


def _classified(model: Model, mpp: float | None, item: Input, outline: Outline) -> Row:
    if item.graph:
        if outline.geometry is not None:
            raise InputError("Outlines cannot be applied to graph files.")
        from napari_hact.exchange.graph_files import read_graph  # It takes seconds.

        stored = read_graph(*item.graph, kinds=model.card.architecture.node_types)
        return answer_cells(analyse_graph(GraphTensors.of(stored.graph), model).answer)
    picture = shared_picture(item.path, item.scene)
    extent = picture.extent(mpp, outline.on(picture))
    analysis = analyse_extent(extent, model, explainer=None)
    return answer_cells(analysis.answer) | measurement_cells(analysis.measurements)


def _stamps(item: Input) -> list[object]:
    """A missing file gets its row when it is read."""
    stamps: list[object] = []
    for path in graph_paths(*item.graph) if item.graph else [item.path]:
        with suppress(OSError):
            stamps.append(stamp(path))
    return stamps


def segment_all(
    inputs: Sequence[Input], model: Model, mpp: float | None, folder: Path
) -> Iterator[Row]:
    for item, stem in zip(inputs, output_stems(inputs), strict=True):
        try:
            picture = read_picture(item.path, item.scene)
            nuclei, superpixels = segmentations(picture, mpp, model)
            of_nuclei, of_superpixels, table = (folder / f"{stem}{s}" for s in SEGMENT_SUFFIXES)
            write_labels(of_superpixels, superpixels.labels_on(picture.shape))
            write_labels(of_nuclei, labels := nuclei.labels_on(picture.shape))
            write_points(table, labels, nuclei)
            status, message = "ok", f"{len(nuclei):,} nuclei, {len(superpixels):,} superpixels"
        except Exception as error:
            status = "refused" if isinstance(error, RefusedError) else "failed"
            message = describe(error)
        yield {"image": item.name, "status": status, "message": message}
