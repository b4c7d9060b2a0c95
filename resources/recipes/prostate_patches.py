"""Prostate patches with a Gleason pattern each, and the shared encoder's features of them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from common import log_every
from runs import is_spared
from torch import Tensor

from napari_hact.analysis.stages import Stages
from napari_hact.entities.stain import fit_stains, normalise, sample_pixels
from napari_hact.entities.tissue import unchecked_tissue
from napari_hact.images.picture import Picture
from napari_hact.images.reading import read_picture
from napari_hact.images.region import Region
from napari_hact.models.model import Model
from napari_hact.spec.architectures import MsRgcnSettings
from napari_hact.spec.preprocessing import FeatureSettings, Scale, StainSettings
from napari_hact.training.features.augment import augment_stain, log_uniform

ZURICH = "Zurich"
TILE_UM = 40
FEATURES = FeatureSettings(
    scales=tuple(Scale(mpp=mpp, views=1) for mpp in (1.0, 1.5, 2.4)), normalised=False
)
_ZURICH_FOLDERS = "Benign", "Gleason3", "Gleason4", "Gleason5"
# How many crops a slide gives, by pattern. A slide with few patches gives four of each.
_CROPS = 30, 70, 130, 130


class Patch(NamedTuple):
    path: Path
    pattern: int
    """0 is benign, and 1 to 3 are patterns 3 to 5."""
    slide: str
    """Zurich's patches have lost theirs, so they count as one."""

    def read(self) -> Region:
        return read_picture(self.path).region(0.46 if self.slide == ZURICH else 0.97)


class Crop(NamedTuple):
    patch: Patch
    labels: np.ndarray
    """Its grid of tiles."""
    features: Tensor
    """By tile, scale and channel."""
    embeddings: Tensor


def slides(data: Path, more: Path) -> dict[tuple[str, int], list[Patch]]:
    """The patches of each slide and pattern, without the slide of the whole biopsy."""
    root, found = more / "EfficientNet-Prostate-Cancer/projects", defaultdict(list)
    patches = [
        *(Patch(p, int(p.parent.name), p.name[:32]) for p in root.glob("*/*/test/[012]/*.jpeg")),
        *(Patch(p, int(p.name[0]), p.name[4:36]) for p in root.glob("*/test/?___*.jpeg")),
    ]
    for pattern, name in enumerate(_ZURICH_FOLDERS):
        folder = data / "prostate/zurich_patches" / name
        patches += [Patch(path, pattern, ZURICH) for path in folder.glob("*.jpg")]
    biopsies = {path.stem[:32] for path in (data / "prostate/panda").glob("*.tiff")}
    for patch in sorted(patches):
        if patch.slide not in biopsies:
            found[patch.slide, patch.pattern].append(patch)
    return found


def is_left_out(slide: str) -> bool:
    """The encoder has not met these either."""
    return slide != ZURICH and is_spared(slide)


def training_crops(data: Path, more: Path, shared: Model) -> list[Crop]:
    """Colour tells the laboratory, and so the label. Crops therefore take on others' stains."""
    rng, log, crops = np.random.default_rng(0), log_every(60), []
    own = [each for (slide, _), each in slides(data, more).items() if not is_left_out(slide)]
    targets = defaultdict(list)
    for first, *_ in own:
        if fitted := fit_stains(sample_pixels(first.read().pixels), "macenko"):
            targets[first.pattern > 0].append(StainSettings(target=fitted[1]))
    for done, patches in enumerate(own):
        log(f"{len(crops)} crops", done / len(own))
        for patch, region in _drawn(patches, rng):
            pixels = _cropped(region, rng)
            if rng.random() < 0.5:
                others = targets[patch.pattern == 0]
                pixels = normalise(pixels, others[rng.integers(len(others))])
            pixels = augment_stain(pixels, rng, rng.uniform(0.3, 1), is_raw=True)
            crops.append(_encoded(patch, Picture(pixels).region(log_uniform(rng, 1.1)[0]), shared))
    return [each for each in crops if each]


def _drawn(patches: Sequence[Patch], rng: np.random.Generator) -> Iterator[tuple[Patch, Region]]:
    """Patches with more nuclei are drawn more often, as many of any label are plain stroma."""
    regions = [each.read() for each in patches]
    darkness = [np.ptp(np.quantile(each.at(2)[..., 0], [0.08, 0.6])) for each in regions]
    chances = 1.0 + np.argsort(np.argsort(darkness))
    count = min(4 * len(patches), 200 if patches[0].slide == ZURICH else _CROPS[patches[0].pattern])
    for index in rng.choice(len(patches), count, p=chances / chances.sum()):
        yield patches[index], regions[index]


def _cropped(region: Region, rng: np.random.Generator) -> np.ndarray:
    """At 1 µm/px, turned, and at least four tiles wide."""
    pixels = np.rot90(region.at(1.0), rng.integers(4))[:: rng.choice([-1, 1])]
    side = rng.integers(160, len(pixels) + 1)
    top, left = rng.integers(len(pixels) - side + 1, size=2)
    return np.ascontiguousarray(pixels[top : top + side, left : left + side])


@torch.no_grad()
def _encoded(patch: Patch, region: Region, shared: Model) -> Crop | None:
    if (tissue := unchecked_tissue(region)).mean() < 0.3:
        return None
    settings = shared.card.preprocessing.model_copy(update={"features": FEATURES})
    given = {"tissue": tissue, "encoder_input": region}
    architecture = MsRgcnSettings(tile_um=TILE_UM)
    stages = Stages(region, settings, architecture, encoder=shared.encoder, given=given)
    features, embeddings = stages.tile_features().half(), stages.embeddings().tiles.half()
    return Crop(patch, stages.tiles().labels, features, embeddings)
