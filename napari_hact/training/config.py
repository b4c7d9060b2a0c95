"""The configuration of a run: all that follows from the user's options, before any case is read."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import torch
from pydantic import Field

from napari_hact.backbone.encoder import Encoder
from napari_hact.models.model import Model, load_model
from napari_hact.runtime.bundled import DEFAULT_MODEL, SECOND_OPINION
from napari_hact.runtime.device import choose_device
from napari_hact.runtime.errors import InputError
from napari_hact.runtime.workers import Workers
from napari_hact.spec.architectures import Architecture
from napari_hact.spec.encoders import ResNetSettings
from napari_hact.spec.preprocessing import Preprocessing
from napari_hact.spec.settings import Settings
from napari_hact.spec.task import Task
from napari_hact.training.features.encoding import Example
from napari_hact.training.features.preparation import Segmenter, segmenter_of
from napari_hact.training.features.pretrained import Fetch, fetch_encoder, with_encoder_terms
from napari_hact.training.features.replay import load_replay_buffer
from napari_hact.training.options import IMAGENET, TrainingOptions
from napari_hact.training.variants import PAPER, PRETRAINED, TYPED, VARIANTS, Changes

_ENCODER = "encoder."
_PER_SCALE = "encoder.per_scale"
_FROM_THE_WEIGHTS = (
    "nuclei.hover",
    "nuclei.typed",
    "nuclei.int8",
    "encoder.kind",
    "encoder.heads",
    "patterns",
    "kind",
)


class _ModelSettings(Settings):
    """Checks a user's changes, so that a wrong one is named."""

    architecture: Architecture = Field(discriminator="kind")
    preprocessing: Preprocessing


@dataclass(frozen=True, eq=False)
class RunConfig:
    options: TrainingOptions
    """What the user asked for."""
    task: Task
    architecture: Architecture
    segmenter: Segmenter
    start: Model | None
    """The model to start from. None starts from `pretrained`, or else from ImageNet."""
    pretrained: Encoder | None = field(repr=False)
    checkpoints: Path
    """The folder from which a stopped run resumes."""
    workers: Workers

    @property
    def preprocessing(self) -> Preprocessing:
        return self.segmenter.settings

    @property
    def device(self) -> torch.device:
        return choose_device(self.options.device)

    @property
    def can_fine_tune(self) -> bool:
        is_read = self.architecture.features in ("dense", "crops")
        return is_read and self.preprocessing.encoder.kind in ("vit", "resnet18")

    @property
    def fine_tunes(self) -> bool:
        return self.can_fine_tune and self.options.fine_tune and not self.options.quick

    @property
    def has_encoder_per_scale(self) -> bool:
        return self.preprocessing.encoder == ResNetSettings(per_scale=True)

    @property
    def corrects_start(self) -> bool:
        """Whether the starting model's own examples still hold, beside the new ones."""
        start = self.start
        return bool(
            start
            and self.options.quick
            and (start.card.architecture, start.card.organ) == (self.architecture, self.task.organ)
            and start.card.preprocessing == self.preprocessing
            and start.card.classes.keys() & self.task.classes.keys()
        )

    @cached_property
    def replay_buffer(self) -> list[Example]:
        """The examples that a model under correction brings, numbered by this task's labels."""
        if self.start is None or not self.corrects_start:
            return []
        old, new = list(self.start.card.labels), list(self.task.labels)
        return [
            example._replace(label=new.index(old[example.label]))
            for example in load_replay_buffer(self.start.file("memory"))
            if old[example.label] in new
        ]


def base_model(options: TrainingOptions) -> Model:
    """The model that gives the nuclei network and the settings, and perhaps the first weights."""
    if options.start not in (None, IMAGENET):
        return load_model(options.start or "", options.device)
    is_hact = VARIANTS[options.arch or "hact"].changes["kind"] == "hact"
    return load_model(DEFAULT_MODEL if is_hact else SECOND_OPINION, options.device)


def configure(
    options: TrainingOptions,
    task: Task,
    base: Model,
    checkpoints: Path,
    workers: Workers,
    fetch: Fetch = fetch_encoder,
) -> RunConfig:
    """A variant changes its profile's settings, and the user's own change both."""
    variant = VARIANTS[options.arch].changes if options.arch else {}
    kind = variant.get("kind", base.card.architecture.kind)
    profile = PAPER[kind] if options.profile else None
    source = options.encoder or (profile.encoder if profile else None)
    is_fresh = bool(source or profile or options.start == IMAGENET)
    if options.quick and (is_fresh or options.patches or options.nuclei):
        raise InputError(
            "Quick training keeps a model's networks, so it cannot use imagenet, patches, a "
            "profile, an encoder or other nuclei."
        )
    if is_fresh and options.start not in (None, IMAGENET):
        raise InputError("A profile or an encoder starts afresh, so it cannot start from a model.")
    if fixed := [key for key in options.settings if key.startswith(_FROM_THE_WEIGHTS)]:
        raise InputError(f"{fixed[0]} cannot be set. It follows from arch, encoder and nuclei.")

    usual = TYPED[kind] if base.card.preprocessing.nuclei.typed else {}
    changes = dict(usual) if options.arch else base.card.architecture.model_dump()
    changes |= profile.changes if profile else PRETRAINED if source else {}
    changes |= variant | options.settings
    if changes.get("patterns") and (task.organ, changes["features"]) != (base.card.organ, "dense"):
        changes["patterns"] = False
    if changes.get("features") == "hand-crafted":
        changes["features.normalised"] = True
    segmenter = segmenter_of(base.with_nuclei(options.nuclei) if options.nuclei else base)
    settings = segmenter.settings.afresh() if is_fresh else segmenter.settings
    start, form = None if is_fresh else base, settings.encoder.model_dump()
    if start and any(
        key.startswith(_ENCODER) and form.get(key.removeprefix(_ENCODER)) != value
        for key, value in changes.items()
    ):
        raise InputError("Another form of encoder needs --start imagenet.")
    architecture, settings, pretrained = apply_changes(settings, changes, source, fetch)
    if settings.encoder.kind == "absent":
        raise InputError(f"{base.card.name} has no encoder, so it cannot be trained on images.")
    terms = with_encoder_terms(segmenter.terms, source)
    segmenter = replace(segmenter, settings=settings, terms=terms)
    config = RunConfig(
        options, task, architecture, segmenter, start, pretrained, checkpoints, workers
    )
    if options.patches and not config.can_fine_tune:
        raise InputError("Patches fine-tune the encoder, and this one is frozen or unused.")
    return config


def apply_changes(
    settings: Preprocessing,
    changes: Changes,
    encoder: str | Path | None,
    fetch: Fetch = fetch_encoder,
) -> tuple[Architecture, Preprocessing, Encoder | None]:
    """With an `encoder` to fetch, the changes under `encoder.` are the arguments that build it."""
    own = {key: value for key, value in changes.items() if key.startswith(_ENCODER) and encoder}
    stages, architecture = settings.model_dump(), {}
    for key, value in changes.items():
        stage, _, name = key.rpartition(".")
        if not stage:
            architecture[name] = value
        elif key not in own:
            stages.setdefault(stage, {})[name] = value
    new = _ModelSettings.checked({"architecture": architecture, "preprocessing": stages})
    if not encoder:
        return new.architecture, new.preprocessing, None
    arguments = {key.removeprefix(_ENCODER): each for key, each in own.items() if key != _PER_SCALE}
    pretrained = fetch(str(encoder), arguments)
    preprocessing = new.preprocessing.model_copy(update={"encoder": pretrained.settings})
    return new.architecture, preprocessing, pretrained
