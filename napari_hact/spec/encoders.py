"""The settings of each kind of encoder."""

from typing import Annotated, Any, Literal

from pydantic import Field, StrictBool, StrictInt, field_validator

from napari_hact.spec.settings import Settings

N_SCALES = 3
"""How many magnifications an encoder runs at."""

DIAGNOSIS, ORGAN, TISSUE = "diagnosis", "organ", "tissue"
"""The heads that an analysis reads."""

# With neither a slash, a dot nor a colon, a card can name no file and no address.
_Word = Annotated[str, Field(pattern="^[A-Za-z][A-Za-z0-9_]{0,63}$")]
_Number = (
    StrictBool
    | Annotated[StrictInt, Field(ge=0, le=16_384)]
    | Annotated[float, Field(ge=0, le=100)]
)
_Argument = _Number | _Word | Literal[""] | tuple[_Number, ...] | None
_Positive = Annotated[float, Field(gt=0)]
_LOADING = "pretrained", "checkpoint", "cache", "attn_impl"


class Head(Settings):
    """A linear classifier of each place in the deepest map."""

    name: str = Field(pattern="^[a-z]+$")
    classes: tuple[str, ...] = Field(min_length=2, max_length=1000)
    weight: float = Field(default=1, gt=0)
    """Of its loss in training."""


class VitSettings(Settings):
    """DINOv2's small transformer, with a dense head for each kind of label."""

    kind: Literal["vit"] = "vit"
    heads: tuple[Head, ...] = Field(default=(), max_length=16)

    @property
    def widths(self) -> tuple[int, ...]:
        """The channels of each map that the encoder gives, shallowest first."""
        return 384, 384


class ResNetSettings(Settings):
    kind: Literal["resnet18"] = "resnet18"
    per_scale: bool = False

    @property
    def widths(self) -> tuple[int, ...]:
        return 128, 256, 512


class PretrainedSettings(Settings):
    """An encoder from timm or transformers."""

    kind: Literal["timm", "transformers"]
    name: str
    """For people."""
    architecture: _Word
    arguments: tuple[tuple[_Word, _Argument], ...] = ()
    window: int = Field(ge=32, le=2048)
    mean: tuple[float, float, float]
    std: tuple[_Positive, _Positive, _Positive]
    cells: int = Field(default=1, ge=1, le=256)
    """Along a window's side."""
    width: int = Field(default=1, ge=1, le=4096)

    @field_validator("arguments")
    @classmethod
    def _only_shape_the_network(cls, pairs: tuple[tuple[str, Any], ...]) -> object:
        if loading := [name for name, _ in pairs if name.startswith(_LOADING)]:
            raise ValueError(f"{loading[0]} is not allowed")
        return pairs

    @property
    def widths(self) -> tuple[int, ...]:
        return (self.width,)


class AbsentSettings(Settings):
    """Of a model that came without its encoder, and so reads only graph files."""

    kind: Literal["absent"] = "absent"
    width: int = Field(ge=0, le=4096)

    @property
    def widths(self) -> tuple[int, ...]:
        return (self.width,)


EncoderSettings = VitSettings | ResNetSettings | PretrainedSettings | AbsentSettings
