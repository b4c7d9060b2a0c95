"""How much work each stage of training gets."""

from dataclasses import dataclass
from math import ceil

import torch

from napari_hact.backbone import N_SCALES
from napari_hact.backbone.encoder import ResNetSettings
from napari_hact.runtime.device import prefers_bfloat16
from napari_hact.training.config import Recipe
from napari_hact.training.fit.loop import Schedule
from napari_hact.training.monitor import ENCODER, GRAPHS, NETWORK, SCORING
from napari_hact.training.options import TrainingOptions

_QUICK_MINUTES = 0.4
_FEWEST_STEPS = 20


@dataclass(frozen=True)
class Effort:
    encoder: Schedule | None
    copies: int
    """How many changed copies of each case the graph network sees."""
    network: Schedule

    def seconds(self, n_cases: int, mm2: float) -> list[tuple[str, float]]:
        """Rough times on two cores, which only start the estimate of the time left."""

        def fitting(schedule: Schedule | None, per_step: float) -> float:
            return min(per_step * schedule.steps, 60 * (schedule.minutes or 1e9)) if schedule else 0

        encoding = self.copies * (0.03 * n_cases + 0.3 * mm2) if self.encoder else 2
        return [
            (ENCODER, fitting(self.encoder, 0.8)),
            (GRAPHS, encoding),
            (NETWORK, fitting(self.network, 0.2)),
            (SCORING, 3 + 0.05 * n_cases + 0.3 * mm2),
        ]


def effort_for(
    n_cases: int,
    options: TrainingOptions,
    recipe: Recipe,
    device: torch.device,
    n_networks: int = 1,
) -> Effort:
    """`n_networks` is how many graph networks are to learn from nothing, as a new tree's do."""
    epochs = options.epochs  # Each is four crops or outlines of every case.
    is_per_scale = recipe.settings.encoder == ResNetSettings(per_scale=True)
    encoder = Schedule(
        steps=ceil(epochs * n_cases / 4) if epochs else max(150, round(11.2 * n_cases)),
        batch_size=16,
        learning_rate=4e-5 if recipe.settings.encoder.kind == "vit" else 4e-4,
        minutes=options.minutes / (N_SCALES if is_per_scale else 1),
        seed=options.seed,
        bfloat16=prefers_bfloat16(device)
        or (device.type == "cuda" and torch.cuda.is_bf16_supported()),
    )
    network_minutes = _QUICK_MINUTES if options.quick else max(2, options.minutes / 3)
    network = Schedule(
        steps=max(_FEWEST_STEPS, ceil(epochs * n_cases / 2)) if epochs else max(200, 2 * n_cases),
        batch_size=8,
        learning_rate=2e-4 if options.quick else 5e-4,
        minutes=None if epochs else network_minutes * n_networks,
        seed=options.seed,
    )
    if profile := recipe.profile:
        paper = {"batch_size": profile.batch_size, "learning_rate": profile.learning_rate}
        network = network.model_copy(update=paper | {"minutes": None})
    most = 4 if recipe.architecture.features == "dense" else 1
    copies = min(max(1, round(900 / n_cases)), epochs or most, most)
    is_tuned = recipe.can_fine_tune and options.fine_tune and not options.quick
    return Effort(encoder if is_tuned else None, copies, network)
