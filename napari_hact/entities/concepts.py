"""The 24 measures of a nucleus that pathologists' words refer to (Jaume et al., 2021), in µm."""

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from napari_hact.entities.segmentation import Segmentation
from napari_hact.images.grids import RGB, Floats, resize
from napari_hact.images.labels import group_means

TEXTURE = "contrast", "dissimilarity", "homogeneity", "energy", "asm", "dispersion"
CONCEPTS = (
    *("area_um2", "convex_area_um2", "eccentricity", "equivalent_diameter_um", "euler_number"),
    *("extent", "filled_area_um2", "major_axis_um", "minor_axis_um", "orientation_deg"),
    *("perimeter_um", "solidity", "roughness", "shape_factor", "ellipticity", "roundness"),
    *TEXTURE,
    *("mean_spacing_um", "std_spacing_um"),
)

_NEIGHBOURS = 10
_GREYS = 256
# A curve is this much of the length of its steps from pixel to pixel (Kulpa, 1977).
_UNSTEPPED = 0.948


def concepts(nuclei: Segmentation, texture: Floats) -> dict[str, Floats]:
    """A column for each of `CONCEPTS`. A lone nucleus has no spacing, which is NaN."""
    area, (yy, xx, xy) = nuclei.areas_um2, nuclei.second_moments_um2.T
    spread = np.hypot(yy - xx, 2 * xy)
    major, minor = (4 * np.sqrt((yy + xx + sign * spread) / 2) for sign in (1, -1))
    convex, filled, box, perimeter, hull_perimeter, euler = _outline_measures(nuclei).T
    values = [
        *(area, convex, np.sqrt(1 - (minor / major) ** 2), 2 * np.sqrt(area / np.pi), euler),
        *(area / box, filled, major, minor, np.degrees(np.arctan2(2 * xy, yy - xx) / 2)),
        *(perimeter, area / convex, hull_perimeter / perimeter),
        *(4 * np.pi * area / hull_perimeter**2, minor / major, 4 * np.pi * area / perimeter**2),
        *texture.T,
        *_spacing(nuclei.centroids_um),
    ]
    return dict(zip(CONCEPTS, values, strict=True))


def texture_measures(nuclei: Segmentation, image: RGB) -> Floats:
    """Of the grey levels of pixels that lie side by side within one nucleus."""
    labels, count = nuclei.labels, len(nuclei)
    grey = resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), (labels.shape[0], labels.shape[1]))
    paired = (labels[:, :-1] == labels[:, 1:]) & (labels[:, 1:] > 0)
    owners = labels[:, 1:][paired].astype(np.int64) - 1
    left, right = (side[paired].astype(np.int64) for side in (grey[:, :-1], grey[:, 1:]))
    steps = np.abs(left - right)
    means = group_means(owners, np.column_stack([steps**2, steps, 1 / (1 + steps**2)]), count)
    cells, repeats = np.unique((owners * _GREYS + left) * _GREYS + right, return_counts=True)
    pairs = np.bincount(owners, minlength=count)
    squares = np.bincount(cells // _GREYS**2, repeats**2, minlength=count)
    asm = squares / pairs.clip(min=1) ** 2
    dispersion = np.sqrt(squares / _GREYS**2 - (pairs / _GREYS**2) ** 2)
    return np.column_stack([means, np.sqrt(asm), asm, dispersion]).astype(np.float32)


def _outline_measures(nuclei: Segmentation) -> Floats:
    """Convex, filled and bounding-box area, the two perimeters, and the Euler number."""
    measures = np.empty((len(nuclei), 6))
    for index, box in enumerate(ndimage.find_objects(nuclei.labels)):
        mask = (nuclei.labels[box] == index + 1).view(np.uint8)
        contours, tree = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        outer = [each for each, links in zip(contours, tree[0], strict=True) if links[3] < 0]
        hull = cv2.convexHull(np.concatenate(outer))
        filled = cv2.countNonZero(cv2.drawContours(mask, outer, -1, (1,), cv2.FILLED))
        convex = cv2.countNonZero(cv2.fillConvexPoly(mask, hull, (1,)))
        # A contour runs through pixel centres, half a pixel within the edge, which adds pi.
        perimeter = sum(_UNSTEPPED * cv2.arcLength(each, True) + np.pi for each in outer)
        hull_perimeter = cv2.arcLength(hull, True) + np.pi
        lengths = max(perimeter, hull_perimeter), hull_perimeter
        measures[index] = convex, filled, mask.size, *lengths, 2 * len(outer) - len(contours)
    pixel_um2 = nuclei.pixel_size.prod()
    return measures * np.array([*[pixel_um2] * 3, *[np.sqrt(pixel_um2)] * 2, 1])


def _spacing(centroids_um: Floats) -> tuple[Floats, Floats]:
    if len(centroids_um) < 2:
        return np.full(len(centroids_um), np.nan), np.full(len(centroids_um), np.nan)
    distances = KDTree(centroids_um).query(centroids_um, min(_NEIGHBOURS + 1, len(centroids_um)))[0]
    return distances[:, 1:].mean(axis=1), distances[:, 1:].std(axis=1)
