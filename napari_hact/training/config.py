"""From a user's options to the settings and the starting weights of a new model."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import Field

from napari_hact.backbone.encoder import Encoder
from napari_hact.models.card import Architecture, Preprocessing
from napari_hact.models.model import Model, load_model
from napari_hact.runtime.bundled import DEFAULT_MODEL, SECOND_OPINION
from napari_hact.runtime.errors import InputError
from napari_hact.runtime.settings import Settings
from napari_hact.training.features.preparation import Segmenter, segmenter_of
from napari_hact.training.features.pretrained import Fetch, fetch_encoder, with_encoder_terms
from napari_hact.training.options import IMAGENET, TrainingOptions
from napari_hact.training.variants import PAPER, PRETRAINED, VARIANTS, Changes, Profile

_ENCODER = "encoder."
_PER_SCALE = "encoder.per_scale"
_FROM_THE_WEIGHTS = "nuclei.hover", "encoder.kind", "encoder.heads", "kind"


class Design(Settings):
    architecture: Architecture = Field(discriminator="kind")
    preprocessing: Preprocessing


@dataclass(frozen=True, eq=False)
class Recipe:
    architecture: Architecture
    segmenter: Segmenter
    start: Model | None = None
    """None starts from `pretrained`, or else from ImageNet."""
    pretrained: Encoder | None = field(default=None, repr=False)
    profile: Profile | None = None

    @property
    def settings(self) -> Preprocessing:
        return self.segmenter.settings

    @property
    def can_fine_tune(self) -> bool:
        is_read = self.architecture.features in ("dense", "crops")
        return is_read and self.settings.encoder.kind in ("vit", "resnet18")


def base_model(options: TrainingOptions) -> Model:
    """The model that gives the nuclei network and the settings, and perhaps the first weights."""
    if options.start not in (None, IMAGENET):
        return load_model(options.start or "", options.device)
    is_hact = VARIANTS[options.arch or "hact"].changes["kind"] == "hact"
    return load_model(DEFAULT_MODEL if is_hact else SECOND_OPINION, options.device)


def recipe_for(options: TrainingOptions, base: Model, fetch: Fetch = fetch_encoder) -> Recipe:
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

    changes = {} if options.arch else base.card.architecture.model_dump()
    changes |= profile.changes if profile else PRETRAINED if source else {}
    changes |= variant | options.settings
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
    design, pretrained = designed(settings, changes, source, fetch)
    if design.preprocessing.encoder.kind == "absent":
        raise InputError(f"{base.card.name} has no encoder, so it cannot be trained on images.")
    terms = with_encoder_terms(segmenter.terms, source)
    segmenter = replace(segmenter, settings=design.preprocessing, terms=terms)
    recipe = Recipe(design.architecture, segmenter, start, pretrained, profile)
    if options.patches and not recipe.can_fine_tune:
        raise InputError("Patches fine-tune the encoder, and this one is frozen or unused.")
    return recipe


def designed(
    settings: Preprocessing,
    changes: Changes,
    encoder: str | Path | None,
    fetch: Fetch = fetch_encoder,
) -> tuple[Design, Encoder | None]:
    """With an `encoder` to fetch, the changes under `encoder.` are the arguments that build it."""
    own = {key: value for key, value in changes.items() if key.startswith(_ENCODER) and encoder}
    stages, architecture = settings.model_dump(), {}
    for key, value in changes.items():
        stage, _, name = key.rpartition(".")
        if not stage:
            architecture[name] = value
        elif key not in own:
            stages.setdefault(stage, {})[name] = value
    design = Design.checked({"architecture": architecture, "preprocessing": stages})
    if not encoder:
        return design, None
    arguments = {key.removeprefix(_ENCODER): each for key, each in own.items() if key != _PER_SCALE}
    pretrained = fetch(str(encoder), arguments)
    preprocessing = design.preprocessing.model_copy(update={"encoder": pretrained.settings})
    return design.model_copy(update={"preprocessing": preprocessing}), pretrained
