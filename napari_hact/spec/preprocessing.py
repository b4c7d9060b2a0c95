"""The settings of each stage between the pixels and the graph."""

from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from napari_hact.spec.encoders import EncoderSettings, ResNetSettings
from napari_hact.spec.settings import Settings

Method = Literal["macenko", "vahadane", "none"]
HOVER_MPP = 0.25
NUCLEUS_TYPES = "epithelial", "lymphocyte", "stromal"
TISSUE_CLASSES = {
    "epithelium": "Epithelium",
    "lymphocytes": "Lymphocytes",
    "stroma": "Stroma",
    "empty": "Fat or empty",
}
"""With their titles. The first three are the classes of `NUCLEUS_TYPES`."""
Colour = tuple[float, float, float]


class Stains(Settings):
    """The optical density of each stain, and its 99th percentile concentration."""

    haematoxylin: Colour = (0.5626, 0.7201, 0.4062)
    eosin: Colour = (0.2159, 0.8012, 0.5581)
    strength: tuple[float, float] = (1.9705, 1.0308)

    @property
    def matrix(self) -> NDArray[np.float64]:
        return np.array([self.haematoxylin, self.eosin])


class StainSettings(Settings):
    method: Method = "macenko"
    target: Stains = Stains()
    matches_strength: bool = True
    """Whether each stain gets the target's strength as well as its colour."""
    mpp: float = Field(default=0.5, ge=0.2, le=0.5)
    """Of the normalised image, so no later stage sees finer detail."""


class HoverSettings(Settings):
    mode: Literal["fast", "original"]
    types: tuple[str, ...] = Field(max_length=100)


class NucleiSettings(Settings):
    min_area_um2: float = Field(default=6.0, ge=0, le=200)
    threshold: float = Field(default=0.5, ge=0.05, le=0.95)
    """The probability from which a pixel is part of a nucleus."""
    min_probability: float = Field(default=0.0, ge=0, le=0.95)
    """The mean over its pixels under which a nucleus is dropped, as debris is."""
    max_edge: float = Field(default=0.005, ge=-0.2, le=0.2)
    """Nuclei are cut apart where their offsets fall faster than this, for each pixel."""
    hover: HoverSettings | None = None
    """The form of the full HoVer-Net, if that stands in for the small network."""
    typed: bool = False
    """Whether the small network also gives each nucleus one of `NUCLEUS_TYPES`."""
    keeps_types: bool = True
    """A model for an organ on which those types are wrong does without them."""
    int8: bool = False
    """Whether the small network's weights are scaled so that it can run in 8-bit integers."""

    @property
    def network(self) -> tuple[HoverSettings | None, bool]:
        """What decides the network's form."""
        return self.hover, self.typed and self.hover is None


class SuperpixelSettings(Settings):
    superpixel_um: float = Field(default=22.0, ge=8, le=500)
    compactness: float = Field(default=20.0, ge=1, le=100)
    merge_below: float = Field(default=0.08, ge=0, le=1)
    """Neighbours merge while their colour distance is under this."""
    max_area_um2: float = Field(default=6000.0, ge=0, le=1e7)
    """Merging stops here, so that a sheet of tumour weighs more than one small duct."""
    type_weights: tuple[float, float, float] = (10.0, 30.0, 40.0)
    """How far the share of each type of nucleus raises the logit of its tissue class."""
    clear_weight: float = 30.0
    """How far the share of clear pixels, less a half, raises the logit of `empty`."""


class CellGraphSettings(Settings):
    k: int = Field(default=5, ge=1, le=50)
    max_length_um: float = Field(default=12.5, ge=1, le=500)
    directed: bool = False
    """Whether a nucleus hears only from those that have it among their nearest."""
    assigned_by: Literal["overlap", "centroid"] = "overlap"


class Scale(Settings):
    mpp: float = Field(ge=0.25, le=16)
    views: int = Field(ge=1, le=8)
    """How many turned and mirrored copies are encoded and averaged."""


class FeatureSettings(Settings):
    scales: tuple[Scale, Scale, Scale] = (
        Scale(mpp=1.2, views=4),
        Scale(mpp=2, views=8),
        Scale(mpp=3.2, views=8),
    )
    normalised: bool = True
    """Whether features are read from the stain-normalised image, or from the original."""


class Preprocessing(Settings):
    stain: StainSettings = StainSettings()
    nuclei: NucleiSettings = NucleiSettings()
    regions: SuperpixelSettings = SuperpixelSettings()
    """Cards call superpixels tissue regions, as the paper does."""
    cells: CellGraphSettings = CellGraphSettings()
    features: FeatureSettings = FeatureSettings()
    encoder: EncoderSettings = Field(default=ResNetSettings(), discriminator="kind")

    def afresh(self) -> Self:
        """With the default encoder and scales, for a model that does not take over this one's."""
        return self.model_copy(update={"features": FeatureSettings(), "encoder": ResNetSettings()})

    def with_hover(self, hover: HoverSettings | None) -> Self:
        stain = self.stain.model_copy(update={"mpp": min(self.stain.mpp, HOVER_MPP)})
        own = {"hover": hover, "min_probability": 0.0, "int8": False}
        # A pixel threshold under a half is only safe with that least probability.
        own |= {"threshold": 0.5} if self.nuclei.min_probability else {}
        nuclei = self.nuclei.model_copy(update=own)
        return self.model_copy(update={"stain": stain, "nuclei": nuclei})
