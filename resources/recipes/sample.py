"""Cut the bundled sample from OpenSlide's CMU-1-Small-Region.svs (CC0)."""

import sys
from pathlib import Path

import tifffile

from napari_hact.images.reading import read_picture
from napari_hact.runtime.bundled import SAMPLE

slide = read_picture(Path(sys.argv[1]))
down, across = slide.pixel_size
tifffile.imwrite(
    SAMPLE,
    slide.pixels[1760:2960, 600:1900],
    photometric="rgb",
    compression="jpeg",
    compressionargs={"level": 92},
    tile=(256, 256),
    metadata={"Name": "CMU-1, skin", "PhysicalSizeY": down, "PhysicalSizeX": across},
)
