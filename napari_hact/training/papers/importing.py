"""Making a model folder from a checkpoint of the hact-net repository."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from napari_hact.backbone.encoder import Encoder
from napari_hact.backbone.pretrained import AbsentSettings
from napari_hact.exchange.hact_checkpoints import AUTHORS_CLASSES, Checkpoint, read_hact_checkpoint
from napari_hact.graphs.nodes import N_POSITION
from napari_hact.models.card import ModelCard, Preprocessing, Weights
from napari_hact.models.classifier import blank_classifier
from napari_hact.models.folder import write_card
from napari_hact.models.model import load_model
from napari_hact.models.task import Task
from napari_hact.models.trust import Facts
from napari_hact.runtime.bundled import DEFAULT_MODEL
from napari_hact.runtime.errors import InputError, ModelError
from napari_hact.runtime.weights import fill_from_checkpoint, save_weights, sha256
from napari_hact.training.config import Design, designed
from napari_hact.training.datasets.presets import PRESETS
from napari_hact.training.datasets.tasks import own_task
from napari_hact.training.features.pretrained import with_encoder_terms
from napari_hact.training.fit.calibration import unvalidated
from napari_hact.training.model_folder import Destination, reserved
from napari_hact.training.options import ImportOptions
from napari_hact.training.splits.provenance import NO_MEMORY, save_memory
from napari_hact.training.variants import AUTHORS_CODE, RESNET_34, Changes

_RESNET_34_FEATURES = 512 + N_POSITION
# The authors' code takes 50,000 to 50,000,000 pixels of 0.25 µm.
_AUTHORS_RANGE = [Facts(-0.8, None, mm2, 0.25) for mm2 in (0.004, 2.6)]


def import_checkpoint(
    path: Path, out: Path, options: ImportOptions, note: Callable[[str], None]
) -> Path:
    destination = Destination(out, overwrite=options.overwrite)
    checkpoint = read_hact_checkpoint(path)
    task = _task(checkpoint.n_classes, options.classes)
    base = load_model(DEFAULT_MODEL, "cpu")
    base = base.with_nuclei(options.nuclei) if options.nuclei else base
    changes = {"kind": "hact"} | AUTHORS_CODE | checkpoint.architecture | options.settings
    settings = base.card.preprocessing.afresh()
    design, encoder = _design(checkpoint, settings, changes, options.encoder, note)
    widths = design.preprocessing.encoder.widths
    classifier = blank_classifier(design.architecture, widths, list(task.classes))
    fill_from_checkpoint(classifier.network, checkpoint.state, path.name)
    terms = f"The checkpoint's own terms, and for the nuclei network: {base.card.licence}"

    with reserved(out), destination.claimed() as draft:
        draft.mkdir(exist_ok=True)
        files = {role: draft / f"{role}.safetensors" for role in Weights.model_fields}
        shutil.copyfile(base.file("nuclei"), files["nuclei"])
        save_weights(encoder, files["encoder"], exact=True)
        save_weights(classifier, files["classifier"], exact=True)
        save_memory(NO_MEMORY, files["memory"])
        card = ModelCard(
            **dict(task),
            **dict(design),
            name=destination.name,
            title=f"{destination.name} ({design.architecture.title}, imported)",
            weights=Weights(**{role: sha256(file) for role, file in files.items()}),
            trust=unvalidated(task, _AUTHORS_RANGE),
            training_data="Unknown, as it was imported. Its training images are not recognised.",
            licence=with_encoder_terms(terms, options.encoder),
            scores=(),
        )
        write_card(card, draft)
        destination.publish(draft)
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


def _design(
    checkpoint: Checkpoint,
    settings: Preprocessing,
    changes: Changes,
    source: str | Path | None,
    note: Callable[[str], None],
) -> tuple[Design, Encoder]:
    """Graph files need no encoder, so a model is of use even without its own."""
    width, reason = checkpoint.n_features - N_POSITION, "Its features are not ResNet-34's."
    try:
        if source or checkpoint.n_features == _RESNET_34_FEATURES:
            design, encoder = designed(settings, changes, source or RESNET_34)
            if encoder is None or design.preprocessing.encoder.widths[-1] != width:
                raise InputError(f"The checkpoint needs an encoder that gives {width} values.")
            return design, encoder
    except ModelError as error:
        if source:
            raise
        reason = str(error)
    note(f"{reason} The model classifies only graph files until it is imported with an encoder.")
    absent = AbsentSettings.checked({"width": width})
    design, _ = designed(settings.model_copy(update={"encoder": absent}), changes, None)
    return design, absent.blank()
