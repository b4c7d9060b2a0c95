"""Where a training run puts its model, without harm to what is there."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from napari_hact.models.card import Weights
from napari_hact.models.folder import CARD
from napari_hact.runtime.bundled import BUNDLED
from napari_hact.runtime.errors import InputError

_MODEL_FILES = {CARD, ".DS_Store", *(f"{role}.safetensors" for role in Weights.model_fields)}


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
        try:
            with FileLock(self.scratch / "lock", blocking=False):
                yield self.scratch / "model"
        except Timeout as error:
            raise InputError(f"Another run is training into {self.folder}.") from error
        shutil.rmtree(self.scratch)

    def publish(self, draft: Path) -> None:
        self._check()
        if self.folder.exists():
            shutil.rmtree(self.scratch / "replaced", ignore_errors=True)
            self.folder.rename(self.scratch / "replaced")
        draft.rename(self.folder)
        shutil.rmtree(self.scratch / "replaced", ignore_errors=True)

    def _check(self) -> None:
        if self.folder.is_relative_to(BUNDLED.resolve()):
            raise InputError("The bundled models cannot be replaced. Choose another folder.")
        above = next(parent for parent in self.folder.parents if parent.exists())
        if not (above.is_dir() and os.access(above, os.W_OK)):
            raise InputError(f"A model cannot be written in {above}.")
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
