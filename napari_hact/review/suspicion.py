"""How suspicious an answer is, as one number by which places and cases are ranked."""

from napari_hact.spec.answer import Answer, ModelNote

_HARMLESS = {"normal", "benign", "negative", "healthy"}


def class_weights(model: ModelNote) -> dict[str, float]:
    """How suspicious each class is. Empty if the classes give no hint of that."""
    names = list(model.classes)
    if model.ordered:
        return {name: rank / (len(names) - 1) for rank, name in enumerate(names)}
    weights = {name: float(name.casefold() not in _HARMLESS) for name in names}
    return weights if len(set(weights.values())) > 1 else {}


def suspicion_of(answer: Answer, model: ModelNote) -> float | None:
    """From 0 to 1: the mean of the classes' weights, by their probabilities."""
    weights = class_weights(model)
    if not (weights and answer.is_meaningful):
        return None
    return sum(p * weights[name] for name, p in answer.probabilities.items())
