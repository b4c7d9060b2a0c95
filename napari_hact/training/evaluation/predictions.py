"""Running a model on prepared cases, through the cache."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_hact.images.grids import Indices
from napari_hact.models.classifier import Classifier, Prediction, answer_for_stored, predict
from napari_hact.models.model import Model
from napari_hact.runtime.errors import InputError
from napari_hact.runtime.progress import Progress, part, silent
from napari_hact.spec.card import ModelCard
from napari_hact.spec.task import Task
from napari_hact.training.config import RunConfig
from napari_hact.training.datasets.tasks import with_classes
from napari_hact.training.evaluation.corrections import Correction, Corrections, Replayed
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


def evaluate_corrections(
    config: RunConfig,
    model: Model,
    encoding: Encoding,
    items: Sequence[Prepared],
    progress: Progress,
    *,
    unlearnt: str,
    n_held_out: int,
) -> Corrections:
    """The stored `model` beside the starting one. `unlearnt` says why a network missed a case."""
    assert config.start is not None
    start, card, labels = config.start, model.card, config.task.labels
    before = predictions(start.classifier, encoding, start.card, items, part(progress, 0, 0.8))
    after = predictions(model.classifier, encoding, card, items, part(progress, 0.8, 1))

    def reason(label: str, prediction: Prediction) -> str:
        answer = prediction.answer(card)
        if answer.status == "unfamiliar":
            return answer.message.partition(card.scope)[0].strip()
        if answer.prediction in labels[label]:
            return ""
        if is_overruled(label, prediction, card):
            return "The encoder sees a worse focus in it, which only full training can change."
        return unlearnt

    cases = [
        Correction(case, old.answer(start.card), new.answer(card), reason(case.label, new))
        for case, old, new in zip((item.case for item in items), before, after, strict=True)
    ]
    cases.sort(key=lambda each: each.holds)
    replayed = []
    for example in config.replay_buffer:
        graph = example.load().graph
        was, now = (answer_for_stored(each.classifier, graph, each.card) for each in (start, model))
        replayed.append(Replayed(list(labels)[example.label], was.probabilities, now.probabilities))
    return Corrections(config.task, cases, replayed, n_held_out, _on_confidence(start.card, card))


def is_overruled(label: str, prediction: Prediction, card: ModelCard) -> bool:
    """Whether a focus that the encoder sees would decide, however sure the network was."""
    sure = np.where(np.isin(list(card.classes), card.labels[label]), 0.0, -100.0)
    return replace(prediction, logits=sure).answer(card).prediction not in card.labels[label]


def _on_confidence(old: ModelCard, new: ModelCard) -> str:
    if old.trust.min_confidence == 1:
        return ""
    if new.trust == old.trust:
        return f"It keeps {old.name}'s limits for a confident answer, without a new check."
    if new.trust.min_confidence == 1:
        return f"Unlike {old.name}, it gives no confident answer on any image."
    return "Its limits for a confident answer were fitted again, to your validation cases."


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
