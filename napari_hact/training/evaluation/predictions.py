"""Running a model on prepared cases, through the cache."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_hact.images.grids import Indices
from napari_hact.models.classifier import Classifier, Prediction, predict
from napari_hact.models.model import Model
from napari_hact.runtime.errors import InputError
from napari_hact.runtime.progress import Progress, silent
from napari_hact.spec.task import Task
from napari_hact.training.config import RunConfig
from napari_hact.training.datasets.tasks import with_classes
from napari_hact.training.evaluation.results import Evaluation, Outcome
from napari_hact.training.features.encoding import Encoding
from napari_hact.training.features.preparation import Prepared
from napari_hact.training.splits.assignment import TEST, spread_over_groups
from napari_hact.training.splits.cohort import Cohort
from napari_hact.training.splits.provenance import load_provenance


def predictions(
    classifier: Classifier,
    encoding: Encoding,
    task: Task,
    items: Sequence[Prepared],
    progress: Progress,
) -> list[Prediction]:
    results = []
    for done, item in enumerate(items):
        progress(f"{done + 1} of {len(items)}", done / len(items))
        graph, embeddings, _ = encoding.plain(item)()
        assert embeddings is not None
        results.append(predict(classifier, graph, embeddings, item.quality, task))
    return results


def evaluate_prepared(
    model: Model, items: Sequence[Prepared], groups: Indices, progress: Progress
) -> Evaluation:
    """A stored model's answers, marked where it has seen the case or one of its group."""
    card, provenance = model.card, load_provenance(model.file("memory"))
    splits = spread_over_groups(provenance.splits_of([item.signature for item in items]), groups)
    encoder = card.preprocessing.encoder, model.file("encoder"), card.weights.encoder
    encoding = Encoding(*encoder, card.architecture, model.loaded_as.device)
    answers = predictions(model.classifier, encoding, card, items, progress)
    outcomes = [
        Outcome(**dict(each.answer(card)), case=item.case, group=group, seen=bool(split < TEST))
        for item, each, group, split in zip(items, answers, groups.tolist(), splits, strict=True)
    ]
    return Evaluation(card.name, card.task, outcomes, card.trust.temperature)


def evaluate_start(config: RunConfig, cohort: Cohort, held_out: Evaluation) -> Evaluation | None:
    """The starting model's answers on the same cases, if it knows their labels."""
    if config.start is None or not held_out.as_specific_as_labels().scores:
        return None
    card = config.start.card
    if card.preprocessing != config.preprocessing or config.options.nuclei:
        return None
    try:
        cases = with_classes([each.case for each in held_out.scored], card.task)
    except InputError:
        return None
    prepared = {id(item.case): item for item in cohort.items}
    items = [
        replace(prepared[id(each.case)], case=case)
        for each, case in zip(held_out.scored, cases, strict=True)
    ]
    groups = np.array([each.group for each in held_out.scored])
    return evaluate_prepared(config.start, items, groups, silent).as_specific_as_labels()
