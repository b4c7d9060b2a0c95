"""What an explanation gives."""

from dataclasses import dataclass

from napari_hact.images.grids import Floats


@dataclass(frozen=True, eq=False)
class Evidence:
    """How strongly each node speaks for one class, from 0 to 1, relative to the other nodes."""

    nuclei: Floats
    regions: Floats
