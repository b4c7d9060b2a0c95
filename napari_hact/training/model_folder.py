"""Where a training run puts its model, without harm to what is there."""

import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from napari_hact.models.card import Weights
from napari_hact.models.folder import CARD
from napari_hact.runtime.bundled import BUNDLED
from napari_hact.runtime.errors import InputError
from napari_hact.runtime.files import claimed

_MODEL_FILES = {CARD, ".DS_Store", *(f"{role}.safetensors" for role in Weights.model_fields)}


def reserved(folder: Path) -> AbstractContextManager[None]:
    """For the whole of a run. The lock lies beside the folder, which is replaced."""
    _check_place(folder := Path(folder).resolve())
    return claimed(folder, folder.with_name(f".{folder.name}.lock"))


def _check_place(folder: Path) -> None:
    if folder.is_relative_to(BUNDLED.resolve()):
        raise InputError("The bundled models cannot be replaced. Choose another folder.")
    above = next(parent for parent in folder.parents if parent.exists())
    if not (above.is_dir() and os.access(above, os.W_OK)):
        raise InputError(f"A model cannot be written in {above}.")


class Destination:
    def __init__(self, folder: Path, *, overwrite: bool) -> None:
        self.folder = Path(folder).resolve()
        self.name, self._overwrite = self.folder.name, overwrite
        # The report names images and patients, so it stays out of a folder that gets shared.
        self.report = self.folder.with_name(f"{self.name}-report")
        self.scratch = self.folder.with_name(f".{self.name}.training")
        # A run may have been killed between the two steps of `publish`.
        if (self.scratch / "replaced").exists() and not self.folder.exists():
            (self.scratch / "replaced").rename(self.folder)
        self._check()

    @contextmanager
    def claimed(self) -> Iterator[Path]:
        """Give a folder to build in. After an error, the checkpoints stay for the next run."""
        self.scratch.mkdir(parents=True, exist_ok=True)
        yield self.scratch / "model"
        shutil.rmtree(self.scratch)

    def publish(self, draft: Path) -> None:
        self._check()
        if self.folder.exists():
            shutil.rmtree(self.scratch / "replaced", ignore_errors=True)
            self.folder.rename(self.scratch / "replaced")
        draft.rename(self.folder)
        shutil.rmtree(self.scratch / "replaced", ignore_errors=True)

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
