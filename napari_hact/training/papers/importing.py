"""Making a model folder from a checkpoint of the hact-net repository."""

from collections.abc import Sequence
from pathlib import Path

from napari_hact.backbone.building import blank_encoder
from napari_hact.backbone.encoder import Encoder
from napari_hact.exchange.hact_checkpoints import AUTHORS_CLASSES, Checkpoint, read_hact_checkpoint
from napari_hact.graphs.features import N_POSITION
from napari_hact.models.classifier import blank_classifier
from napari_hact.models.model import load_model
from napari_hact.models.quality import Quality
from napari_hact.runtime.bundled import DEFAULT_MODEL
from napari_hact.runtime.errors import InputError, ModelError
from napari_hact.runtime.weights import fill_from_checkpoint, save_weights
from napari_hact.spec.architectures import Architecture
from napari_hact.spec.card import ModelCard
from napari_hact.spec.encoders import AbsentSettings
from napari_hact.spec.folder import write_card
from napari_hact.spec.preprocessing import Preprocessing
from napari_hact.spec.task import Task
from napari_hact.training.config import apply_changes
from napari_hact.training.datasets.presets import PRESETS
from napari_hact.training.datasets.tasks import own_task
from napari_hact.training.features.pretrained import with_encoder_terms
from napari_hact.training.fit.calibration import unvalidated
from napari_hact.training.model_folder import Destination, reserved, write_weights
from napari_hact.training.monitor import Note
from napari_hact.training.options import ImportOptions
from napari_hact.training.splits.provenance import NO_PROVENANCE
from napari_hact.training.variants import AUTHORS_CODE, RESNET_34, Changes

_RESNET_34_FEATURES = 512 + N_POSITION
# The authors' code takes 50,000 to 50,000,000 pixels of 0.25 µm.
_AUTHORS_RANGE = [Quality(-0.8, None, mm2, 0.25) for mm2 in (0.004, 2.6)]


def import_checkpoint(path: Path, out: Path, options: ImportOptions, note: Note) -> Path:
    destination = Destination(out, overwrite=options.overwrite)
    checkpoint = read_hact_checkpoint(path)
    task = _task(checkpoint.n_classes, options.classes)
    base = load_model(DEFAULT_MODEL, "cpu")
    base = base.with_nuclei(options.nuclei) if options.nuclei else base
    changes = {"kind": "hact"} | AUTHORS_CODE | checkpoint.architecture | options.settings
    fresh, source = base.card.preprocessing.afresh(), options.encoder
    architecture, settings, encoder = _with_encoder(checkpoint, fresh, changes, source, note)
    classifier = blank_classifier(architecture, settings.encoder.widths, list(task.classes))
    fill_from_checkpoint(classifier.network, checkpoint.state, path.name)
    terms = f"The checkpoint's own terms, and for the nuclei network: {base.card.licence}"

    with reserved(out):
        draft = destination.empty_draft()
        save_weights(encoder, draft / "encoder.safetensors", exact=True)
        weights = write_weights(draft, base.file("nuclei"), classifier, NO_PROVENANCE, exact=True)
        card = ModelCard(
            **dict(task),
            architecture=architecture,
            preprocessing=settings,
            name=destination.name,
            title=f"{destination.name} ({architecture.title}, imported)",
            weights=weights,
            trust=unvalidated(task, _AUTHORS_RANGE),
            training_data="Unknown, as it was imported. Its training images are not recognised.",
            licence=with_encoder_terms(terms, source),
            scores=(),
        )
        write_card(card, draft)
        destination.publish()
        destination.clean_up()
    return destination.folder


def _task(n_classes: int, names: Sequence[str]) -> Task:
    bracs = PRESETS["bracs-7"]
    theirs = bracs.model_copy(update={"classes": {n: bracs.classes[n] for n in AUTHORS_CLASSES}})
    task = own_task(names, ordered=False) if names else theirs
    if len(task.classes) != n_classes:
        raise InputError(
            f"The checkpoint has {n_classes} outputs. Name that many --classes, in their order."
        )
    return task


def _with_encoder(
    checkpoint: Checkpoint,
    settings: Preprocessing,
    changes: Changes,
    source: str | Path | None,
    note: Note,
) -> tuple[Architecture, Preprocessing, Encoder]:
    """Graph files need no encoder, so a model is of use even without its own."""
    width, reason = checkpoint.n_features - N_POSITION, "Its features are not ResNet-34's."
    try:
        if source or checkpoint.n_features == _RESNET_34_FEATURES:
            architecture, changed, encoder = apply_changes(settings, changes, source or RESNET_34)
            if encoder is None or changed.encoder.widths[-1] != width:
                raise InputError(f"The checkpoint needs an encoder that gives {width} values.")
            return architecture, changed, encoder
    except ModelError as error:
        if source:
            raise
        reason = str(error)
    note(f"{reason} The model classifies only graph files until it is imported with an encoder.")
    absent = AbsentSettings.checked({"width": width})
    settings = settings.model_copy(update={"encoder": absent})
    return *apply_changes(settings, changes, None)[:2], blank_encoder(absent)
