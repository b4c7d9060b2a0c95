"""What a user can choose about training. The defaults need no tuning."""

from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from napari_hact.runtime.settings import Settings

IMAGENET = "imagenet"
DEFAULT_MINUTES = 6.0


class DataOptions(Settings):
    mpp: float | None = None
    """Overrides every file's and table's pixel size."""
    mapping: dict[str, str] = Field(default_factory=dict)
    """Renames labels. An empty name leaves the label's cases out."""
    published_split: int = Field(default=1, ge=1, le=3)
    """Which of the Vancouver set's three splits to use."""
    device: str = "auto"


class TrainingOptions(DataOptions):
    arch: Literal["hact", "ms-rgcn"] | None = None
    """By default the starting model's, or else `hact`."""
    start: str | Path | None = None
    """A model's name or folder, or `imagenet`. By default a bundled model."""
    task: str | None = None
    classes: tuple[str, ...] = ()
    """Mildest first."""
    organ: str | None = None
    quick: bool = False
    minutes: float = Field(default=DEFAULT_MINUTES, gt=0, le=100_000)
    """The most that fine-tuning the encoder may take."""
    epochs: int | None = Field(default=None, ge=1, le=100_000)
    patches: Path | None = None
    folds: int | None = Field(default=None, ge=2, le=20)
    seed: int = Field(default=0, ge=0, lt=2**32)
    overwrite: bool = False
    workers: int | None = Field(default=None, ge=1, le=256)
    scheduler: str | None = None
    """A dask scheduler's address. Workers segment the cases and build their graphs."""

    @field_validator("classes", mode="before")
    @classmethod
    def _between_commas(cls, names: object) -> object:
        if isinstance(names, str):
            return [name.strip() for name in names.split(",") if name.strip()]
        return names
