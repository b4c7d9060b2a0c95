"""Other people's encoders, from timm or transformers. They are used frozen."""

from collections.abc import Mapping
from math import isqrt
from typing import Any, NoReturn

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_hact.backbone.encoder import DESCRIBING, Encoder, Spacing
from napari_hact.runtime.device import device_of
from napari_hact.runtime.errors import ModelError, from_extra
from napari_hact.runtime.progress import Progress, silent
from napari_hact.runtime.triton import bind_triton
from napari_hact.runtime.weights import Foreign
from napari_hact.spec.encoders import PretrainedSettings

TRANSFORMERS_TYPES = "vit", "dinov2", "dinov2_with_registers"

_PIXELS_AT_ONCE = 800_000


def blank_pretrained(settings: PretrainedSettings) -> Encoder:
    arguments = dict(settings.arguments)
    try:
        if settings.kind == "timm":
            return Pretrained(timm_model(settings.architecture, arguments), settings)
        if settings.architecture not in TRANSFORMERS_TYPES:
            raise ValueError(f"its type is not one of {', '.join(TRANSFORMERS_TYPES)}")
        bind_triton()
        library = from_extra("transformers", "transformers")
        config = library.AutoConfig.for_model(settings.architecture, **arguments)
        return Pretrained(without_pooler(library.AutoModel.from_config(config)), settings)
    except (RuntimeError, ValueError, TypeError, AssertionError) as error:
        raise ModelError(f"The encoder {settings.name} cannot be built: {error}") from error


def timm_model(name: str, arguments: Mapping[str, Any], **loading: Any) -> nn.Module:
    """Without a classifier and without weights, unless `loading` asks timm for them."""
    bind_triton()
    import timm  # It takes a second, and the bundled models do without it.

    layers = {each: getattr(timm.layers, each) for each in ("GluMlp", "SwiGLU", "SwiGLUPacked")}
    layers |= {each: getattr(nn, each) for each in ("GELU", "ReLU", "SiLU")}
    given: dict[str, Any] = {
        key: layers.get(value, value) if isinstance(value, str) else value
        for key, value in arguments.items()
    }
    given |= {"num_classes": 0, **loading}
    return timm.create_model(name, **given)


def without_pooler(model: nn.Module) -> nn.Module:
    """transformers adds an untrained one to a ViT."""
    model.pooler = None  # type: ignore[assignment]
    return model


class Pretrained(Encoder, Foreign):
    """It sees windows of the size that it was trained on, whose maps are laid side by side."""

    def __init__(self, trunk: nn.Module, settings: PretrainedSettings) -> None:
        super().__init__()
        self.trunk: Any = trunk
        self.settings, self.window = settings, settings.window
        stride = settings.window / settings.cells
        self.spacings = (Spacing(stride, (stride - 1) / 2),)

    @torch.no_grad()
    def maps(self, images: Tensor, progress: Progress = silent) -> list[Tensor]:
        side, (count, height, width, _) = self.window, images.shape
        padded = functional.pad(images, (0, 0, 0, -width % side, 0, -height % side), value=255)
        grid = padded.unfold(1, side, side).unfold(2, side, side).permute(0, 1, 2, 4, 5, 3)
        batches, maps = grid.flatten(0, 2).split(max(1, _PIXELS_AT_ONCE // side**2)), []
        for done, batch in enumerate(batches):
            progress(DESCRIBING, done / len(batches))
            maps.append(self.window_maps(batch))
        laid_out = torch.cat(maps).unflatten(0, (count, *grid.shape[1:3])).swapaxes(2, 3)
        return [laid_out.flatten(3, 4).flatten(1, 2)]

    @torch.no_grad()
    def window_maps(self, windows: Tensor) -> Tensor:
        is_timm = self.settings.kind == "timm"
        with self.reduced_precision():
            seen = self._standardised(windows)
            found = (self.trunk.forward_features(seen) if is_timm else self.trunk(seen)[0]).float()
        if found.ndim == 3:
            # Class and register tokens come first, and are too few to make another row.
            side = isqrt(found.shape[1])
            return found[:, -(side**2) :].unflatten(1, (side, side))
        is_channels_last = found.shape[1] == found.shape[2] != found.shape[3]
        return found if is_channels_last else found.permute(0, 2, 3, 1)

    @torch.no_grad()
    def embed(self, crops: Tensor) -> Tensor:
        with self.reduced_precision():
            seen = self._standardised(crops)
            if self.settings.kind == "transformers":
                return self.trunk(seen)[0][:, 0].float()
            vectors = self.trunk(seen).float()
            if vectors.ndim == 3 and getattr(self.trunk, "cls_token", None) is not None:
                vectors = vectors[:, 0]
            if vectors.shape[1:] == (self.settings.width,):
                return vectors
        # Some pool to another width than their map's, and some not at all.
        return self.window_maps(crops).mean(dim=(1, 2))

    def _standardised(self, images: Tensor) -> Tensor:
        shares = images.to(device_of(self)) / 255
        mean, std = map(shares.new_tensor, (self.settings.mean, self.settings.std))
        return ((shares - mean) / std).permute(0, 3, 1, 2)


class Absent(Encoder, Foreign):
    """Stands in for the encoder of a model that came without one."""

    def at_scale(self, index: int) -> NoReturn:
        raise ModelError(
            "This model has no encoder, so it classifies only graph files. For images, import "
            "it again with --encoder."
        )
