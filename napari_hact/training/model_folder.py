"""Writing a new model's folder, without harm to what is there."""

import os
import shutil
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from napari_hact.models.classifier import Classifier
from napari_hact.runtime.bundled import BUNDLED
from napari_hact.runtime.errors import InputError
from napari_hact.runtime.files import claimed, sha256
from napari_hact.runtime.weights import save_weights, write_tensors
from napari_hact.spec.card import Weights
from napari_hact.spec.encoders import PretrainedSettings
from napari_hact.spec.folder import CARD
from napari_hact.training.config import RunConfig
from napari_hact.training.features.encoding import Example
from napari_hact.training.features.replay import replay_tensors
from napari_hact.training.splits.cohort import Cohort
from napari_hact.training.splits.provenance import Provenance

_MODEL_FILES = {CARD, ".DS_Store", *(f"{role}.safetensors" for role in Weights.model_fields)}


def reserved(folder: Path) -> AbstractContextManager[None]:
    """Keep other runs out. The lock lies beside the folder, as the folder is replaced."""
    _check_place(folder := Path(folder).resolve())
    return claimed(folder, folder.with_name(f".{folder.name}.lock"))


def _check_place(folder: Path) -> None:
    if folder.is_relative_to(BUNDLED.resolve()):
        raise InputError("The bundled models cannot be replaced. Choose another folder.")
    above = next(parent for parent in folder.parents if parent.exists())
    if not (above.is_dir() and os.access(above, os.W_OK)):
        raise InputError(f"A model cannot be written in {above}.")


class Destination:
    """A model is built as a draft beside its folder, and is moved there once it is whole."""

    def __init__(self, folder: Path, *, overwrite: bool) -> None:
        self.folder = Path(folder).resolve()
        self.name, self._overwrite = self.folder.name, overwrite
        # The report names images and patients, so it stays out of a folder that gets shared.
        self.report = self.folder.with_name(f"{self.name}-report")
        self.scratch = self.folder.with_name(f".{self.name}.training")
        self._draft, self._replaced = self.scratch / "model", self.scratch / "replaced"
        # A run may have been killed between the two steps of `publish`.
        if self._replaced.exists() and not self.folder.exists():
            self._replaced.rename(self.folder)
        self._check()

    def empty_draft(self) -> Path:
        shutil.rmtree(self._draft, ignore_errors=True)
        self._draft.mkdir(parents=True)
        return self._draft

    def publish(self) -> None:
        self._check()
        if self.folder.exists():
            shutil.rmtree(self._replaced, ignore_errors=True)
            self.folder.rename(self._replaced)
        self._draft.rename(self.folder)
        shutil.rmtree(self._replaced, ignore_errors=True)

    def clean_up(self) -> None:
        """Call it only after success. After an error, the next run resumes from the checkpoints."""
        shutil.rmtree(self.scratch)

    def _check(self) -> None:
        _check_place(self.folder)
        if not self.folder.exists():
            return
        if (
            self.folder.is_file()
            or not {each.name for each in self.folder.iterdir()} <= _MODEL_FILES
        ):
            raise InputError(
                f"{self.folder} holds things that are not a model. Choose a new folder."
            )
        if any(self.folder.iterdir()) and not self._overwrite:
            raise InputError(
                f"{self.folder} holds a model already. Choose another name, or pass --overwrite."
            )


def write_weights(
    folder: Path,
    nuclei_file: Path,
    classifier: Classifier,
    provenance: Provenance,
    examples: Sequence[Example] = (),
    *,
    exact: bool = False,
) -> Weights:
    """Write all but the encoder, which is there already. The `examples` fill the replay buffer."""
    files = {role: folder / f"{role}.safetensors" for role in Weights.model_fields}
    shutil.copyfile(nuclei_file, files["nuclei"])
    save_weights(classifier, files["classifier"], exact=exact)
    tensors = provenance.tensors() | replay_tensors(examples)
    write_tensors({name: each.contiguous() for name, each in tensors.items()}, files["memory"])
    return Weights(**{role: sha256(file) for role, file in files.items()})


def describe_training_data(config: RunConfig, training: Cohort, credit: str) -> str:
    """The sentence for a model's card."""
    counts, encoder = Counter(case.label for case in training.cases), config.preprocessing.encoder
    names = [name for name in config.task.labels if name in config.task.classes or counts[name]]
    each = ", ".join(f"{name} {counts[name]:,}" for name in names)
    origin = (
        f"the encoder {encoder.name}" if isinstance(encoder, PretrainedSettings) else "ImageNet"
    )
    origin = f"the model {config.start.card.name}" if config.start else origin
    source = f" from {credit}" if credit else ""
    return f"{len(training):,} cases{source} ({each}), starting from {origin}."
