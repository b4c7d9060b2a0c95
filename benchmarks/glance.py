"""What a scan's glance misses, against the same scan with every window in detail.

python benchmarks/glance.py SLIDE
python benchmarks/glance.py DATA/bach-more    A mosaic of the patients that training left out.
"""

import csv
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import shapely

import napari_hact
from napari_hact.images.reading import read_picture
from napari_hact.review.slide_map import SlideMap

LEFT_OUT = "21", "22", "24", "26", "28", "34"
MPP, CELL, MARGIN, ACROSS = 0.5, np.array([1500, 2000]), (100, 140), 6


def mosaic(folder: Path):
    """The pixels, and each image's label and box."""
    with (folder / "labels.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["patient"] in LEFT_OUT]
    pixels, images = np.full((*CELL * (-(-len(rows) // ACROSS), ACROSS), 3), 243, np.uint8), []
    for cell, index in enumerate(np.random.default_rng(0).permutation(len(rows))):
        image = read_picture(folder / rows[index]["image"]).pixels
        top, left = CELL * divmod(cell, ACROSS) + MARGIN
        bottom, right = top + image.shape[0], left + image.shape[1]
        pixels[top:bottom, left:right] = image
        images.append((rows[index]["label"], shapely.box(left, top, right, bottom)))
    return pixels, images


def main(path: Path) -> None:
    slide, images = mosaic(path) if path.is_dir() else (path, [])
    quick, whole = (
        napari_hact.scan(slide, MPP if images else None, every_window=each)
        for each in (False, True)
    )
    print(f"By default: {quick.summary()}\nEvery window: {whole.summary()}")
    lesions = {"by default": SlideMap(quick).lesions, "with every window": SlideMap(whole).lesions}
    in_lesions = {window.place for each in lesions["by default"] for window in each.windows}
    fates = {
        each.place: ("glanced at" if each.is_glanced else "in detail")
        + ", in a lesion" * (each.place in in_lesions)
        for each in quick.windows
    }
    answered = (each for each in whole.windows if each.probabilities)
    counts = Counter((each.headline(whole.model).title, fates[each.place]) for each in answered)
    for (answer, fate), count in sorted(counts.items()):
        print(f"{answer}: {count} {fate}")
    for manner, found in lesions.items():
        # A lesion can reach a little way into the next image.
        marked = Counter(
            label
            for label, box in images
            if any((each.outline & box).area * MPP**2 > 50**2 for each in found)
        )
        print(f"Lesions {manner}: {len(found)}")
        for label, count in Counter(label for label, _ in images).items():
            print(f"  {marked[label]} of {count} {label} images have one")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
