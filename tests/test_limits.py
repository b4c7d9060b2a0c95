"""Within a cap on memory and time, input past a limit is refused and large input is answered."""

import json
import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import pytest
import shapely
from commands import rows_of
from made_slides import write_huge
from PIL import Image

from napari_hact.images.outlines import mended
from napari_hact.runtime.bundled import SAMPLE

pytestmark = pytest.mark.slow
CAPPED = """
import json, resource, sys, time
import napari_hact
from napari_hact.cli import app
from napari_hact.exchange.saved_review import read_review
from pathlib import Path

napari_hact.load_model(device="cpu")
pages = int(Path("/proc/self/statm").read_text().split()[5])
resource.setrlimit(resource.RLIMIT_DATA, (pages * resource.getpagesize() + int(sys.argv[1]),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + int(sys.argv[2]),) * 2)
for name, words in json.load(sys.stdin).items():
    print("#", name)
    try:
        if words[0] == "open":
            read_review(Path(words[1]))
        else:
            app([*words, "--out", words[0]], standalone_mode=False)
    except napari_hact.HactError as error:
        print(error)
"""
REFUSALS = {
    "area": "over the limit of 10 mm²",
    "pixels": "over the limit|exceeds limit",
    "fine": "pixel size must be between",
    "not a number": "pixel size must be between",
    "vertices": "limit of 100,000 vertices",
    "tangle": "crosses itself too often",
    "outlines": "limit of 10,000 outlines",
    "outline file": "over the limit",
    "card": "over the limit",
    "weights": "over the limit",
    "network": "far larger network",
    "link": "out of the model's folder",
    "checkpoint": "over the limit",
    "review": "over the size limit",
}


def sparse(path, size):
    with path.open("wb") as file:
        file.truncate(size)
    return path


def png_header(path, side):
    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT" + zlib.compress(bytes(99))))
    return path


def capped(asked, folder, *, gigabytes, seconds):
    """What each of the named commands prints."""
    if sys.platform != "linux":
        pytest.skip("caps a process as Linux does")
    given = json.dumps({name: list(map(str, words)) for name, words in asked.items()})
    arguments = [sys.executable, "-c", CAPPED, str(gigabytes * 2**30), str(seconds)]
    output = subprocess.check_output(arguments, input=given, text=True, cwd=folder)
    return dict(part.split("\n", 1) for part in output.split("# ")[1:])


@pytest.fixture(scope="module")
def answers(model, skin, tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")

    def within(name, *rings):
        shapes = [{"type": "Polygon", "coordinates": [ring.tolist()]} for ring in rings]
        (folder / name).write_text(json.dumps(shapes))
        return SAMPLE, "--roi", name

    for name in ("card", "weights", "network", "link"):
        model.copy_to(folder / name)
    sparse(folder / "card/card.json", 10**7)
    sparse(folder / "weights/encoder.safetensors", 11 * 10**9)
    (folder / "link/encoder.safetensors").unlink()
    (folder / "link/encoder.safetensors").symlink_to(folder / "card/encoder.safetensors")
    card = model.card.model_dump()
    card["architecture"] |= {"cell_width": 1024, "tissue_width": 1024, "layers": 16}
    (folder / "network/card.json").write_text(json.dumps(card))
    with zipfile.ZipFile(folder / "a.hact", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("review.json", bytes(210_000_000))
    scribble = np.random.default_rng(0).uniform(0, 500, (100_001, 2)).round(2)
    classified = {
        "area": [write_huge(folder / "huge.tif", skin, 0, 0)],
        "pixels": [png_header(folder / "a.png", 60_000), "--mpp", 0.25],
        "fine": [SAMPLE, "--mpp", 1e-9],
        "not a number": [SAMPLE, "--mpp", "nan"],
        "vertices": within("many.json", scribble),
        "tangle": within("tangle.json", scribble[:90_000]),
        "outlines": within("all.json", *[scribble[:3]] * 10_001),
        "outline file": [SAMPLE, "--roi", sparse(folder / "big.json", 10**10)],
    } | {name: [SAMPLE, "--model", name] for name in ("card", "weights", "network", "link")}
    asked = {name: ["classify", *words] for name, words in classified.items()}
    asked["checkpoint"] = ["import-model", sparse(folder / "a.pt", 10**10)]
    asked["review"] = ["open", "a.hact"]
    return capped(asked, folder, gigabytes=1, seconds=60)


@pytest.mark.parametrize("name", REFUSALS)
def test_past_a_limit_comes_a_quick_refusal(name, answers):
    assert any(words in answers[name] for words in REFUSALS[name].split("|")), answers[name]


def test_a_jpeg_of_50_mb_is_classified_in_a_laptops_memory(skin, tmp_path):
    pixels = np.pad(skin.repeat(2, 0).repeat(2, 1), ((0, 6400), (0, 6400), (0, 0)), "reflect")
    Image.fromarray(pixels).save(path := tmp_path / "a.jpg", quality=99, subsampling=0)
    assert path.stat().st_size > 50e6
    capped({"large": ["classify", path, "--mpp", 0.25]}, tmp_path, gigabytes=3, seconds=300)
    (row,) = rows_of(tmp_path / "classify")
    assert (row["status"], int(row["n_nuclei"]) > 5000) == ("uncertain", True)


def test_a_long_shaky_outline_that_loops_a_little_is_not_a_tangle():
    angles = np.linspace(0, 2.02 * np.pi, 99_000)
    corners = 20_000 * np.column_stack([np.cos(angles), np.sin(angles)])
    shaky = corners + np.random.default_rng(0).normal(0, 0.5, corners.shape)
    assert mended(shapely.Polygon(shaky.round())).area == pytest.approx(np.pi * 4e8, rel=0.001)
