"""What a user can choose about training. The defaults need no tuning."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field

from napari_hact.spec.settings import Settings
from napari_hact.training.variants import VARIANTS

IMAGENET = "imagenet"
DEFAULT_MINUTES = 6.0
TASKS = {
    "bach": "BACH, 4 classes",
    "bracs-7": "BRACS, 7 classes",
    "bracs-4": "BRACS, 4 classes",
    "bracs-tree": "BRACS, binary tree",
    "grade-groups": "Prostate grade groups",
}


def _between_commas(names: object) -> object:
    if isinstance(names, str):
        return [name.strip() for name in names.split(",") if name.strip()]
    return names


def _assignments(given: object) -> object:
    """`NAME=VALUE` words, as typed. A value is JSON, or else a word."""
    if not isinstance(given, list):
        return given
    settings = {}
    for name, equals, value in (str(each).partition("=") for each in given):
        if not (name and equals):
            raise ValueError(f"'{name}{equals}{value}' is not NAME=VALUE")
        settings[name] = value
        with suppress(ValueError):
            settings[name] = json.loads(value)
    return settings


def _known_variant(name: str) -> str:
    if name not in VARIANTS:
        raise ValueError(f"'{name}' is not one of {', '.join(VARIANTS)}")
    return name


_Arch = Annotated[str, AfterValidator(_known_variant)]


class _Options(Settings):
    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        """From those of a command's arguments that are options, and are given."""
        return cls.checked(
            {k: v for k, v in arguments.items() if k in cls.model_fields and v is not None}
        )


class DataOptions(_Options):
    mpp: float | None = None
    """Overrides every file's and table's pixel size."""
    mapping: dict[str, str] = Field(default_factory=dict)
    """Renames labels. An empty name leaves the label's cases out."""
    published_split: int = Field(default=1, ge=1, le=3)
    """Which of the Vancouver set's three splits to use."""
    device: str = "auto"


class _ModelOptions(_Options):
    classes: Annotated[tuple[str, ...], BeforeValidator(_between_commas)] = ()
    """Mildest first."""
    encoder: str | Path | None = None
    """A name of timm's, a hub repository or a folder."""
    nuclei: str | Path | None = None
    """The full HoVer-Net's checkpoint or published name."""
    settings: Annotated[dict[str, Any], BeforeValidator(_assignments)] = Field(default_factory=dict)


class ImportOptions(_ModelOptions):
    overwrite: bool = False


class _FittingOptions(DataOptions, _ModelOptions):
    task: str | None = None
    profile: Literal["paper"] | None = None
    minutes: float = Field(default=DEFAULT_MINUTES, gt=0, le=100_000)
    """The most that fine-tuning the encoder may take."""
    epochs: int | None = Field(default=None, ge=1, le=100_000)
    folds: int | None = Field(default=None, ge=2, le=20)
    seed: int = Field(default=0, ge=0, lt=2**32)
    workers: int | None = Field(default=None, ge=1, le=256)
    scheduler: str | None = None
    """A dask scheduler's address. Workers segment the cases and build their graphs."""


class TrainingOptions(_FittingOptions):
    arch: _Arch | None = None
    """By default the starting model's, or else `hact`."""
    start: str | Path | None = None
    """A model's name or folder, or `imagenet`. By default a bundled model."""
    organ: str | None = None
    quick: bool = False
    fine_tune: bool = True
    patches: Path | None = None
    overwrite: bool = False


class ComparisonOptions(_FittingOptions):
    archs: Annotated[
        tuple[_Arch, ...],
        BeforeValidator(_between_commas),
        AfterValidator(lambda names: tuple(dict.fromkeys(names))),
    ] = Field(default=tuple(VARIANTS), min_length=1)
    seeds: int = Field(default=1, ge=1, le=100)
    fine_tune: bool = False

    def for_training(self, arch: str) -> TrainingOptions:
        """Never from a model, which may have seen the cases that are to score it."""
        shared = self.model_dump(exclude={"archs", "seeds"})
        return TrainingOptions(**shared, arch=arch, start=IMAGENET)
