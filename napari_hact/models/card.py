"""The model card: everything about a model but its weights. `docs/formats.md` describes it."""

from typing import Annotated, Literal

from pydantic import Field

from napari_hact.entities.nuclei import NucleiSettings
from napari_hact.entities.stain import StainSettings
from napari_hact.entities.tissue_regions import RegionSettings
from napari_hact.graphs.features import FeatureSettings
from napari_hact.graphs.structure import CellGraphSettings
from napari_hact.models.hact_net import HactSettings
from napari_hact.models.ms_rgcn import MsRgcnSettings
from napari_hact.runtime.settings import Settings

FORMAT_VERSION = 1

Architecture = HactSettings | MsRgcnSettings
Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class Preprocessing(Settings):
    stain: StainSettings = StainSettings()
    nuclei: NucleiSettings = NucleiSettings()
    regions: RegionSettings = RegionSettings()
    cells: CellGraphSettings = CellGraphSettings()
    features: FeatureSettings = FeatureSettings()


class Weights(Settings):
    """The hash of each `<name>.safetensors` in the model's folder."""

    nuclei: Sha256
    encoder: Sha256
    classifier: Sha256


class Trust(Settings):
    """How the probabilities are calibrated, and when an answer is `ok`."""

    temperature: float = Field(gt=0)
    min_confidence: float = Field(ge=0, le=1)
    doubtful_novelty: float
    unfamiliar_novelty: float
    min_fine_detail: float
    min_nucleus_um2: float
    min_tissue_mm2: float
    max_tissue_mm2: float
    max_mpp: float


class Score(Settings):
    name: str
    value: float
    interval: tuple[float, float]
    """At 95% confidence."""
    measured_on: str


class ModelCard(Settings):
    format_version: Literal[1] = 1
    name: str
    title: str
    organ: str
    classes: dict[str, str] = Field(min_length=2, max_length=1000)
    """Each class's name and its wording for people, mildest first."""
    cannot_call: str
    architecture: Architecture = Field(discriminator="kind")
    preprocessing: Preprocessing
    weights: Weights
    trust: Trust
    training_data: str
    licence: str
    scores: tuple[Score, ...]
