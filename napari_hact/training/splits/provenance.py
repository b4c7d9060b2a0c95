"""A model's provenance: the images that it has seen, kept in its `memory.safetensors`.

Near-duplicates of the images that a model was trained or tuned on are kept out of its scores.
"""

from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from napari_hact.images.grids import Indices
from napari_hact.runtime.errors import naming_errors
from napari_hact.training.datasets.near_duplicates import (
    Keypoints,
    Signature,
    Signatures,
    duplicates,
    near_duplicates,
    stacked_hashes,
    stacked_keypoints,
)
from napari_hact.training.splits.assignment import UNASSIGNED


@dataclass(frozen=True, eq=False)
class Provenance:
    signatures: Signatures
    splits: Indices
    """The split that each image was in."""

    def splits_of(self, signatures: Signatures) -> Indices:
        """For each image, the split nearest to training that it has been in, or `UNASSIGNED`."""
        splits = np.full(len(signatures), UNASSIGNED)
        new, known = near_duplicates(signatures, self.signatures)
        np.minimum.at(splits, new, self.splits[known])
        return splits

    def extended(self, new: "Provenance") -> "Provenance":
        """With the images of `new` too, which replace the duplicates that they make needless."""
        kept = np.ones(len(self.splits), bool)
        old, again = duplicates(self.signatures, new.signatures)
        kept[old[new.splits[again] <= self.splits[old]]] = False
        signatures = [*compress(self.signatures, kept), *new.signatures]
        return Provenance(signatures, np.append(self.splits[kept], new.splits))

    def tensors(self) -> dict[str, Tensor]:
        """Under the names that the file format gives them."""
        keypoints, owners = stacked_keypoints([each.keypoints for each in self.signatures])
        arrays = {
            "sides": self.splits,
            "fingerprints": np.packbits(stacked_hashes(self.signatures), axis=2),
            "landmarks/places": keypoints.positions,
            "landmarks/shapes": keypoints.descriptors,
            "landmarks/counts": np.bincount(owners, minlength=len(self.signatures)),
        }
        return {name: torch.from_numpy(array) for name, array in arrays.items()}


NO_PROVENANCE = Provenance((), np.empty(0, np.int64))


def load_provenance(path: Path) -> Provenance:
    with naming_errors(path):
        tensors = load_file(path)
        hashes = np.unpackbits(tensors["fingerprints"].numpy(), axis=2).view(bool)
        keypoints = [Keypoints()] * len(hashes)
        if "landmarks/counts" in tensors:  # They are optional.
            ends = tensors["landmarks/counts"].numpy().cumsum()[:-1]
            positions = np.split(tensors["landmarks/places"].numpy(), ends)
            descriptors = np.split(tensors["landmarks/shapes"].numpy(), ends)
            keypoints = list(map(Keypoints, positions, descriptors))
        return Provenance(list(map(Signature, hashes, keypoints)), tensors["sides"].numpy())
