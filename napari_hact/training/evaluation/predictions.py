"""Running a model on prepared cases, through the cache."""

from collections.abc import Sequence

from napari_hact.images.grids import Indices
from napari_hact.models.classifier import Classifier
from napari_hact.models.model import Model
from napari_hact.models.prediction import Prediction, predict
from napari_hact.models.task import Task
from napari_hact.runtime.progress import Progress
from napari_hact.training.evaluation.results import Outcome
from napari_hact.training.features.encoding import Encoding
from napari_hact.training.features.preparation import Prepared
from napari_hact.training.splits.assignment import TEST, spread
from napari_hact.training.splits.provenance import load_memory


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
        graph, looks, _ = encoding.plain(item)()
        assert looks is not None
        results.append(predict(classifier, graph, looks, item.facts, task))
    return results


def outcomes(
    model: Model, items: Sequence[Prepared], groups: Indices, progress: Progress
) -> list[Outcome]:
    card = model.card
    sides = load_memory(model.file("memory")).sides_of([item.fingerprint for item in items])
    encoder = card.preprocessing.encoder, model.file("encoder"), card.weights.encoder
    encoding = Encoding(*encoder, card.architecture, model.loaded_as.device)
    answers = predictions(model.classifier, encoding, card, items, progress)
    return [
        Outcome(item.case, *answer.verdict(card), item.n_nuclei, int(group), bool(side < TEST))
        for item, answer, group, side in zip(
            items, answers, groups, spread(sides, groups), strict=True
        )
    ]
