"""What is counted and measured in a region. None of it is a clinical score."""

from typing import NamedTuple

import numpy as np
import shapely
from scipy import ndimage
from scipy.spatial.distance import pdist
from shapely import affinity
from shapely.geometry.base import BaseGeometry

from napari_hact.analysis.maps import Maps, likeliest_patterns
from napari_hact.entities.segmentation import Segmentation
from napari_hact.images.grids import Floats, Indices, Mask, pixel_size
from napari_hact.images.region import Region
from napari_hact.spec.architectures import PATTERNS
from napari_hact.spec.preprocessing import NUCLEUS_TYPES, TISSUE_CLASSES

SUSPECTED = 0.5
"""The lesion map's probability from which a place counts toward the lesion."""
SIZE_BINS_UM2 = tuple(range(0, 130, 10))

_CANCEROUS = tuple(PATTERNS)[1:]
_STROMA = "stroma", "lymphocytes"
# A density or a spread from less than this would be noise.
_LEAST_STROMA_MM2, _FEWEST_NUCLEI = 0.002, 10
# Crumbs beside a core are no part of its length.
_LEAST_PIECE_UM2 = 20_000


class Measure(NamedTuple):
    title: str
    unit: str

    def text(self, value: float) -> str:
        if self.unit == "%":
            return f"{value:.0%}"
        number = f"{value:,.0f}" if value >= 10 or not self.unit else f"{value:.2g}"
        return f"{number} {self.unit}".strip()


_CELLS = {
    "epithelial": "Epithelial nuclei",
    "lymphocyte": "Lymphocytes",
    "stromal": "Stromal nuclei",
}
MEASURES = {
    "area_mm2": Measure("Area", "mm²"),
    "longest_diameter_mm": Measure("Longest diameter", "mm"),
    **{f"{name}_share": Measure(title, "%") for name, title in TISSUE_CLASSES.items()},
    **{f"n_{name}": Measure(title, "") for name, title in _CELLS.items()},
    **{f"{name}_per_mm2": Measure(title, "per mm²") for name, title in _CELLS.items()},
    "epithelial_cell_share": Measure("Epithelial share of the cells", "%"),
    "lymphocytes_per_mm2_stroma": Measure("Lymphocytes in the stroma", "per mm²"),
    "epithelial_area_q1_um2": Measure("Epithelial nuclear area, lower quartile", "µm²"),
    "epithelial_area_median_um2": Measure("Epithelial nuclear area, median", "µm²"),
    "epithelial_area_q3_um2": Measure("Epithelial nuclear area, upper quartile", "µm²"),
    "lesion_mm2": Measure("Suspected lesion, area", "mm²"),
    "lesion_extent_mm": Measure("Suspected lesion, longest extent", "mm"),
    "tumour_share": Measure("Suspected tumour, of the tissue", "%"),
    **{f"pattern_{n}_share": Measure(f"{PATTERNS[n]}, of the tumour", "%") for n in _CANCEROUS},
    "tumour_length_mm": Measure("Suspected tumour, length along the core", "mm"),
    "tissue_length_mm": Measure("Length of the core", "mm"),
}
"""By the name of its column. A share is from 0 to 1."""


def measure(maps: Maps, tissue_mm2: float, *, with_lesion: bool) -> dict[str, float]:
    """Those of `MEASURES` that the maps allow."""
    region, found = maps.region, _patterns(maps, with_tumour=with_lesion)
    if region.pixels.size:
        outline = region.outline or shapely.box(0, 0, *region.size_um[::-1])
        found |= {"area_mm2": region.area_mm2, "longest_diameter_mm": diameter_mm(outline)}
        found |= _cells(maps, tissue_mm2) | _tissue(maps)
        if with_lesion and maps.lesion is not None and maps.patterns is None:
            found |= _lesion(maps.lesion, region)
    return {name: float(f"{found[name]:.6g}") for name in MEASURES if name in found}


def size_histogram(nuclei: Segmentation) -> Indices:
    """The epithelial nuclei in each of `SIZE_BINS_UM2`. The last bin takes all larger ones."""
    areas = nuclei.areas_um2[_is_type(nuclei, "epithelial")]
    return np.histogram(areas.clip(max=SIZE_BINS_UM2[-1]), SIZE_BINS_UM2)[0]


def _is_type(nuclei: Segmentation, name: str) -> Mask:
    return np.zeros(len(nuclei), bool) if nuclei.types is None else nuclei.types.broad == name


def _has_known_types(nuclei: Segmentation) -> bool:
    """A HoVer-Net whose types are only numbered must not seem to have found no epithelium."""
    types = nuclei.types
    return types is not None and (
        not len(nuclei) or np.isin(types.broad, NUCLEUS_TYPES).any().item()
    )


def _cells(maps: Maps, tissue_mm2: float) -> dict[str, float]:
    if (nuclei := maps.nuclei) is None or not _has_known_types(nuclei):
        return {}
    counts = {name: float(_is_type(nuclei, name).sum()) for name in NUCLEUS_TYPES}
    found = {f"n_{name}": count for name, count in counts.items()}
    found |= {f"{name}_per_mm2": count / tissue_mm2 for name, count in counts.items()}
    if len(nuclei):
        found["epithelial_cell_share"] = counts["epithelial"] / len(nuclei)
    if counts["epithelial"] >= _FEWEST_NUCLEI:
        sizes = np.percentile(nuclei.areas_um2[_is_type(nuclei, "epithelial")], [25, 50, 75])
        found |= zip(
            (f"epithelial_area_{q}_um2" for q in ("q1", "median", "q3")), sizes, strict=True
        )
    return found


def _tissue(maps: Maps) -> dict[str, float]:
    if not (
        maps.tissue_classes and maps.superpixels and maps.hierarchy and maps.nuclei is not None
    ):
        return {}
    classes, areas = maps.tissue_classes.names, maps.superpixels.areas_um2 / 1e6
    found = {
        f"{name}_share": float(areas[classes == name].sum() / areas.sum())
        for name in TISSUE_CLASSES
    }
    is_stroma = np.isin(classes, _STROMA)
    stroma_mm2 = areas[is_stroma].sum()
    if stroma_mm2 >= _LEAST_STROMA_MM2 and _has_known_types(maps.nuclei):
        in_stroma = np.append(is_stroma, False)[maps.hierarchy.assignment]
        count = (in_stroma & _is_type(maps.nuclei, "lymphocyte")).sum()
        found["lymphocytes_per_mm2_stroma"] = float(count / stroma_mm2)
    return found


def _lesion(lesion: Floats, region: Region) -> dict[str, float]:
    """The area of all suspected places, and the diameter of the widest connected part."""
    pieces, count = ndimage.label(lesion >= SUSPECTED, np.ones((3, 3)))
    step, parts = pixel_size(region.size_um, lesion.shape)[::-1], []
    for number in range(1, count + 1):
        corners = np.argwhere(pieces == number)[:, ::-1]
        cells = affinity.scale(
            shapely.coverage_union_all(shapely.box(*corners.T, *(corners + 1).T)),
            *step,
            origin=(0, 0),
        )
        parts.append(cells if region.outline is None else cells & region.outline)
    return {
        "lesion_mm2": sum(each.area for each in parts) / 1e6,
        "lesion_extent_mm": max(map(diameter_mm, parts), default=0),
    }


def _patterns(maps: Maps, *, with_tumour: bool) -> dict[str, float]:
    """Lengths are along each piece of tissue, and benign stretches between foci do not count."""
    if maps.patterns is None or maps.tiles is None or not with_tumour:
        return {}
    patterns = likeliest_patterns(maps.patterns)
    counts = np.bincount(patterns, minlength=len(PATTERNS))[1:]
    found = {"tumour_share": counts.sum() / len(patterns)}
    if counts.any():
        found |= zip((f"pattern_{n}_share" for n in _CANCEROUS), counts / counts.sum(), strict=True)
    is_tile, tile_um = maps.tiles.labels > 0, maps.tiles.tile_um
    pieces, lengths = ndimage.label(is_tile, np.ones((3, 3)))[0][is_tile], np.zeros(2)
    for number in np.unique(pieces):
        places = maps.tiles.graph.positions_um[own := pieces == number]
        if len(places) * tile_um**2 >= _LEAST_PIECE_UM2 or own.all():
            places = places - places.mean(axis=0)
            along = places @ np.linalg.eigh(places.T @ places).eigenvectors[:, -1]
            lengths += [_covered(each, tile_um) for each in (along[patterns[own] > 0], along)]
    return found | dict(zip(("tumour_length_mm", "tissue_length_mm"), lengths / 1e3, strict=True))


def _covered(centres: Floats, width: float) -> float:
    """The length of a line that lies under pieces of this width."""
    return float(np.diff(np.sort(centres), append=np.inf).clip(max=width).sum())


def diameter_mm(shape_um: BaseGeometry) -> float:
    hull = shapely.get_coordinates(shape_um.convex_hull.simplify(1))
    return float(pdist(hull).max(initial=0) / 1000)
