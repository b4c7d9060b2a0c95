import os
from pathlib import Path

import numpy as np
import pytest
import tifffile
from commands import command, rows_of
from made_slides import write_aperio
from PIL import Image

import napari_hact
from napari_hact.batch.inputs import find_inputs
from napari_hact.runtime.errors import HactError


@pytest.fixture
def cases(skin, tmp_path, monkeypatch):
    """A folder, and the status and some words of the reason that each name must get."""
    folder, piece = tmp_path / "my cases", Image.fromarray(skin[:200, 200:])
    for name in ("é a/Same.PNG", "b/Same.PNG", "b/same.JPG", "-1.png", "+x.TIF", "@y.tif"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        piece.save(folder / name)
    piece.save(folder / "png.tif", "PNG")
    (folder / "cut.png").write_bytes((folder / "-1.png").read_bytes()[:9000])
    (folder / "page.jpg").write_text("<html>Not found")
    (folder / "empty.svs").touch()
    (folder / "shut").mkdir()
    piece.save(folder / "locked.png")
    Image.new("RGB", (1, 1), "purple").save(folder / "pixel.png")
    Image.new("RGB", (300, 300), "white").save(folder / "blank.png")

    def denying(method):
        """File modes do not stop an administrator, who may be running the tests."""

        def call(path, *arguments, **options):
            if path.name in ("locked.png", "shut"):
                raise PermissionError(13, "Permission denied", str(path))
            return method(path, *arguments, **options)

        return call

    for name in ("open", "iterdir"):
        monkeypatch.setattr(Path, name, denying(getattr(Path, name)))
    good = "é a/Same.PNG", "b/Same.PNG", "b/same.JPG", "'-1.png", "'+x.TIF", "'@y.tif", "png.tif"
    return folder, dict.fromkeys(good) | {
        "cut.png": ("failed", "cannot be read"),
        "page.jpg": ("failed", "is not a PNG"),
        "empty.svs": ("failed", "is empty"),
        "locked.png": ("failed", "Permission denied"),
        "shut": ("failed", "Permission denied"),
        "pixel.png": ("refused", "mm²"),
        "blank.png": ("refused", "no tissue"),
    }


def test_each_file_gets_its_class_or_its_reason(cases, tmp_path):
    folder, expected = cases
    # A GPU sums in no fixed order, so its last digits vary.
    result = command("classify", folder, "--mpp", 0.5, "--device", "cpu", "--out", tmp_path / "out")
    rows = {row["image"]: row for row in rows_of(tmp_path / "out")}
    assert (result.exit_code, rows.keys()) == (1, expected.keys())
    assert "Traceback" not in result.output
    for name, row in rows.items():
        status, reason = expected[name] or (row["status"], "")
        assert (row["status"], reason in row["message"]) == (status, True), row
        assert bool(row["prediction"]) == bool(row["n_nuclei"]) == (expected[name] is None)
    assert len({rows[name]["p_Normal"] for name in ("'-1.png", "'+x.TIF", "png.tif")}) == 1


def test_no_output_of_segment_overwrites_another(cases, tmp_path):
    folder, expected = cases
    result = command("segment", folder, "--mpp", 0.5, "--out", tmp_path / "out")
    written = {str(each).casefold() for each in (tmp_path / "out").rglob("*.nuclei.tif")}
    assert len(written) == result.output.count(": ok: ") >= list(expected.values()).count(None)


@pytest.mark.skipif(os.name == "nt", reason="makes links and a pipe")
def test_linked_folders_are_searched_once_and_a_pipe_does_not_hang(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/a.png").touch()
    (cases := tmp_path / "cases").mkdir()
    (cases / "linked").symlink_to(tmp_path / "elsewhere")
    (cases / "loop").symlink_to(cases)
    os.mkfifo(cases / "pipe.png")
    assert [each.name for each in find_inputs([cases])] == ["linked/a.png", "pipe.png"]
    with pytest.raises(HactError, match="pipe"):
        napari_hact.classify(cases / "pipe.png", 0.5)


def test_a_scan_goes_on_past_a_damaged_tile(skin, home, tmp_path):
    pixels = np.full((1000, 3000, 3), 244, np.uint8)
    for left in (100, 1100, 2100):
        pixels[256:512, left : left + 256] = skin[:256, 200:456]
    path = write_aperio(tmp_path / "a.svs", pixels, count=5, compression="jpeg")
    with tifffile.TiffFile(path) as tiff:
        offset = tiff.pages[0].dataoffsets[2 * 24 + 1]
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(600))
    with pytest.raises(HactError, match=r"1 of the windows .* a\.svs"):
        command("scan", path, "--out", tmp_path)
    assert [row["x"] for row in rows_of(tmp_path / "windows.csv")] == ["1000", "2000"]
