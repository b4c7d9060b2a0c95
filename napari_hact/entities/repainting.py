"""Repainting an image in standard stains."""

import numpy as np
import torch

from napari_hact.entities.stain import StainSettings, fit_stains, sample_pixels
from napari_hact.images.grids import RGB

_MAX_GAIN = 3.0
_PIXELS_AT_ONCE = {"cpu": 2**17, "gpu": 2**23}
_CPU = torch.device("cpu")


def normalise(
    image: RGB, settings: StainSettings, sample: RGB | None = None, device: torch.device = _CPU
) -> RGB:
    """Repaint `image` in the target's stains, judging its own by a sample of its pixels.

    An image with too little stain to judge is returned as it is.
    """
    if settings.method == "none":
        return image
    fitted = fit_stains(sample_pixels(image if sample is None else sample), settings.method)
    if fitted is None:
        return image
    white, source = fitted
    gain = np.divide(settings.target.strength, source.strength).clip(max=_MAX_GAIN)
    gain = gain if settings.matches_strength else np.ones(2)
    unmix, mix = (
        torch.tensor(each, dtype=torch.float32, device=device)
        for each in (-np.linalg.pinv(source.matrix) * gain, -settings.target.matrix)
    )
    pixels = torch.tensor(image, device=device).view(-1, 3)
    for some in pixels.split(_PIXELS_AT_ONCE["cpu" if device.type == "cpu" else "gpu"]):
        concentrations = (some.float().clamp_(1, white).div_(white).log_() @ unmix).clamp_(min=0)
        some.copy_((concentrations @ mix).exp_().mul_(255).round_().clamp_(max=255))
    return pixels.view(image.shape).cpu().numpy()
