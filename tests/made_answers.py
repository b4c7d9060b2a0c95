"""Answers of each kind, whatever the bundled models say."""

from napari_hact.spec.task import Group

GROUPS = {
    "NoCarcinoma": Group(title="No carcinoma seen", classes=("Normal", "Benign")),
    "Carcinoma": Group(title="Carcinoma: in situ or invasive", classes=("InSitu", "Invasive")),
}
CLASSES = "Normal", "Benign", "InSitu", "Invasive"
KINDS = {
    "sure": ("ok", (0.01, 0.02, 0.04, 0.93), CLASSES[3:]),
    "leaning": ("uncertain", (0.01, 0.02, 0.04, 0.93), CLASSES[3:]),
    "carcinoma": ("uncertain", (0.02, 0.03, 0.45, 0.5), CLASSES[2:]),
    "no carcinoma": ("uncertain", (0.45, 0.5, 0.03, 0.02), CLASSES[:2]),
    "across groups": ("uncertain", (0.02, 0.45, 0.5, 0.03), CLASSES[1:3]),
    "close": ("uncertain", (0.16, 0.31, 0.2, 0.33), CLASSES),
    "unfamiliar": ("unfamiliar", (0.01, 0.02, 0.04, 0.93), CLASSES),
    "refused": ("refused", (), ()),
}


def answer_fields(kind):
    status, probabilities, among = KINDS[kind]
    named = dict(zip(CLASSES, probabilities, strict=False))
    return {"status": status, "probabilities": named, "among": among}


def answering(result, *kinds):
    """The result with its findings, and an opinion of each kind."""
    opinions = [
        opinion.model_copy(update=answer_fields(kind))
        for opinion, kind in zip(result.opinions, kinds, strict=False)
    ]
    return result.model_copy(update={"opinions": tuple(opinions)})
