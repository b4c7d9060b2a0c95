"""Deciding whether an answer can be relied on, and saying why not."""

from typing import Literal

from napari_hact.models.card import ModelCard

Status = Literal["ok", "uncertain", "unfamiliar", "refused", "failed"]


def judge(
    card: ModelCard, *, confidence: float, novelty: float, tissue_mm2: float, mpp: float
) -> tuple[Status, str]:
    trust = card.trust
    scope = f"This model knows {card.organ} tissue only, and cannot call {card.cannot_call}."
    if novelty > trust.max_novelty:
        return "unfamiliar", (
            f"This is unlike the {card.organ} tissue that the model learnt from: another organ, "
            "out of focus, or a wrong pixel size. Do not rely on the class. Only breast models "
            "are bundled; other tissue needs a model trained on it."
        )
    doubts = []
    if not trust.min_tissue_mm2 <= tissue_mm2 <= trust.max_tissue_mm2:
        doubts.append(
            f"The model was checked on {trust.min_tissue_mm2:g} to {trust.max_tissue_mm2:g} mm² "
            f"of tissue, and this is {tissue_mm2:.3g} mm²."
        )
    if mpp > trust.max_mpp:
        doubts.append(f"The model was not checked on pixels coarser than {trust.max_mpp:g} µm.")
    if confidence < trust.min_confidence:
        doubts.append("No class is likely enough to rely on.")
    return "uncertain" if doubts else "ok", " ".join([*doubts, scope])
