"""Saying in plain words how the decisive nuclei differ from the rest."""

from collections.abc import Mapping

import numpy as np

from napari_hact.images.grids import Floats

_DECISIVE_SHARE = 0.1
_FEWEST = 5
_CLEAR_DIFFERENCE = 0.5
"""Of the medians, in standard deviations."""
_WORDS = {
    "area_um2": ("smaller", "larger", "µm²"),
    "mean_spacing_um": ("more crowded", "further apart", "µm"),
    "eccentricity": ("rounder", "more elongated", ""),
    "roughness": ("more irregular", "smoother in outline", ""),
    "dissimilarity": ("more even in chromatin", "coarser in chromatin", ""),
}


def decisive_nuclei_in_words(concepts: Mapping[str, Floats], evidence: Floats) -> str:
    """Of the tenth with the most evidence. Empty if there are too few to tell."""
    count = min(round(_DECISIVE_SHARE * len(evidence)), int((evidence > 0).sum()))
    if count < _FEWEST:
        return ""
    decisive, rest = np.split(np.argsort(-evidence), [count])
    differences = []
    for name, (lower, higher, unit) in _WORDS.items():
        ours, theirs = (np.median(concepts[name][side]) for side in (decisive, rest))
        if (size := abs(ours - theirs) / (concepts[name].std() + 1e-9)) >= _CLEAR_DIFFERENCE:
            figures = f" ({ours:.0f} against {theirs:.0f} {unit})" if unit else ""
            differences.append((size, (higher if ours > theirs else lower) + figures))
    *first, last = [words for _, words in sorted(differences, reverse=True)[:3]] or [
        "much like the rest"
    ]
    listed = f"{', '.join(first)} and {last}" if first else last
    return f"The {count:,} most decisive nuclei are {listed}."
