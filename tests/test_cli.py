import json
import os

import numpy as np
import pytest
import shapely
import tifffile
from commands import command, rows_of, started
from made_maps import boxes
from made_slides import write_dicom
from PIL import Image

from napari_hact.analysis.measurements import MEASURES
from napari_hact.batch.inputs import find_inputs, output_stems
from napari_hact.exchange.files import write_points, write_table


def save(pixels, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def test_a_batch_gives_every_file_a_row(skin, skin_analysis, tmp_path):
    cases = tmp_path / "cases"
    save(skin, cases / "é 1/Skin.PNG")
    save(np.full((300, 300, 3), 240, np.uint8), cases / "=glass.png")
    (cases / "empty.tif").touch()
    (cases / "notes.txt").touch()
    (cases / "._fork.png").touch()
    result = command(
        "classify", cases, tmp_path / "gone.png", "--mpp", 0.5, "--device", "cpu", "--out", tmp_path
    )
    rows = {row["image"]: row for row in rows_of(tmp_path)}
    assert result.exit_code == 1
    assert {name: row["status"] for name, row in rows.items()} == {
        "'=glass.png": "refused",
        "empty.tif": "failed",
        "é 1/Skin.PNG": skin_analysis.status,
        "gone.png": "failed",
    }
    good = rows["é 1/Skin.PNG"]
    assert (good["prediction"], int(good["n_nuclei"])) == (
        skin_analysis.prediction,
        skin_analysis.n_nuclei,
    )
    for name, probability in skin_analysis.probabilities.items():
        assert float(good[f"p_{name}"]) == pytest.approx(probability, abs=1e-6)
    assert rows["'=glass.png"]["prediction"] == rows["'=glass.png"]["p_Normal"] == ""
    assert list(good)[-len(MEASURES) - 1 :] == ["message", *MEASURES]
    measured = {name: float(good[name]) for name in MEASURES if good[name]}
    assert measured == skin_analysis.measurements
    assert sum(int(good[name]) for name in MEASURES if name[:2] == "n_") == skin_analysis.n_nuclei
    assert not any(rows[image][name] for image in ("'=glass.png", "gone.png") for name in MEASURES)
    assert "is empty" in rows["empty.tif"]["message"]


def test_a_missing_pixel_size_names_the_option(skin, tmp_path):
    assert command("classify", save(skin, tmp_path / "a.png"), "--out", tmp_path).exit_code == 1
    (row,) = rows_of(tmp_path)
    assert row["status"] == "failed"
    assert "--mpp" in row["message"]


def test_the_option_overrides_the_files_pixel_size(skin, tmp_path):
    tifffile.imwrite(
        path := tmp_path / "a.ome.tif",
        skin,
        metadata={"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25},
    )
    areas = []
    for extra in ([], ["--mpp", 0.5]):
        assert command("classify", path, *extra, "--out", tmp_path).exit_code == 0
        areas.append(float(rows_of(tmp_path)[0]["tissue_mm2"]))
    assert areas == pytest.approx([0.0119, 0.0474], abs=3e-4)


def test_outlines_get_a_row_each(skin, tmp_path):
    features = [
        {
            "type": "Feature",
            "geometry": shapely.box(*box).__geo_interface__,
            "properties": properties,
        }
        for box, properties in [
            ((0, 0, 400, 200), {"name": "top"}),
            ((0, 0, 9, 9), {"objectType": "detection"}),
            ((900, 900, 990, 990), None),
        ]
    ]
    (roi := tmp_path / "a.geojson").write_text(json.dumps(features), encoding="utf-8-sig")
    command(
        "classify", save(skin, tmp_path / "a.png"), "--mpp", 0.5, "--roi", roi, "--out", tmp_path
    )
    top, off = rows_of(tmp_path)
    assert (top["region"], top["tissue_mm2"], off["region"]) == ("1 top", "0.02", "2")
    assert "outside the image" in off["message"]


def test_segment_writes_labels_of_the_inputs_size(skin, skin_analysis, tmp_path):
    save(skin.repeat(2, 0).repeat(2, 1), tmp_path / "in/skin.png")
    save(np.full((50, 70, 3), 240, np.uint8), tmp_path / "in/glass.png")
    assert (
        command(
            "segment", tmp_path / "in", "--mpp", 0.25, "--device", "cpu", "--out", tmp_path
        ).exit_code
        == 0
    )
    for kind, count in (
        ("nuclei", skin_analysis.n_nuclei),
        ("regions", len(skin_analysis.regions)),
    ):
        labels = tifffile.imread(tmp_path / f"skin.{kind}.tif")
        assert (labels.shape, labels.max()) == ((802, 946), count)
        np.testing.assert_array_equal(
            tifffile.imread(tmp_path / f"glass.{kind}.tif"), np.zeros((50, 70))
        )


@pytest.mark.parametrize("mpp", [0.25, 0.5, 2.0])
def test_segment_lists_each_nucleus_at_a_pixel_of_its_label(mpp, skin, tmp_path):
    pixels = np.array(Image.fromarray(skin[:200]).resize((int(236 / mpp), int(100 / mpp))))
    command("segment", save(pixels, tmp_path / "a.png"), "--mpp", mpp, "--out", tmp_path)
    labels, rows = tifffile.imread(tmp_path / "a.nuclei.tif"), rows_of(tmp_path / "a.nuclei.csv")
    assert [int(row["label"]) for row in rows] == np.unique(labels)[1:].tolist() != []
    for row in rows:
        assert labels[int(row["y"]), int(row["x"])] == int(row["label"]) == int(row["nucleus"])
        assert row["type"] in ("epithelial", "lymphocyte", "stromal")
        assert 0.333 <= float(row["type_confidence"]) <= 1


def test_glass_gives_a_header_and_a_later_run_passes_over_the_output(tmp_path):
    save(np.full((50, 70, 3), 240, np.uint8), tmp_path / "glass.png")
    for _ in range(2):
        result = command("segment", tmp_path, "--mpp", 0.5, "--out", tmp_path)
        assert result.output == "[1/1] glass.png: ok: 0 nuclei, 0 superpixels\n"
    header = "label,x,y,type,type_confidence,nucleus\n"
    assert (tmp_path / "glass.nuclei.csv").read_text() == header


def test_a_ring_gets_a_point_on_itself_and_untyped_nuclei_no_type(tmp_path):
    nuclei = boxes((20, 30), (20, 30), (0, 20, 3, 5), (9, 9, 1, 1), (10, 0, 5, 7))
    labels = nuclei.labels.copy()
    labels[9, 9] = labels[11:14, 1:6] = labels[14] = 0
    write_points(tmp_path / "a.csv", labels, nuclei)
    assert (tmp_path / "a.csv").read_text().splitlines()[1:] == ["1,22,1,,,1", "3,3,10,,,3"]


def test_no_two_inputs_share_a_name_or_an_output(tmp_path):
    for name in ("a/x.png", "b/x.png", "b/y.png", "b/Y.jpg", "b/y.nuclei.tif"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    inputs = find_inputs([tmp_path / "a", tmp_path / "b", tmp_path / "a/x.png"])
    assert sorted(item.name for item in inputs) == ["Y.jpg", "a/x.png", "b/x.png", "y.png"]
    assert sorted(output_stems(inputs)) == ["Y.jpg", "a/x", "b/x", "y.png"]


def test_an_interrupted_run_leaves_the_earlier_table(tmp_path):
    def rows():
        yield {"image": "new"}
        raise KeyboardInterrupt

    write_table(tmp_path / "predictions.csv", ["image"], [{"image": "old"}])
    with pytest.raises(KeyboardInterrupt):
        write_table(tmp_path / "predictions.csv", ["image"], rows())
    assert rows_of(tmp_path) == [{"image": "old"}]


def test_a_wrong_model_is_one_line_and_not_a_traceback(tmp_path):
    process = started("classify", "a.png", "--model", "prostate", "--out", tmp_path)
    (line,) = process.communicate()[0].splitlines()
    assert (process.returncode, line[:28]) == (2, "Error: 'prostate' is neither")


def test_a_folder_goes_by_content_and_counts_what_it_skips(skin, tmp_path):
    piece = Image.fromarray(skin[:40, :40])
    (tmp_path / "slide").mkdir()
    for name, kind in {
        "a.jfif": "JPEG",
        "b.qptiff": "TIFF",
        "c.1": "PNG",
        "d": "JPEG",
        "e.bmp": "BMP",
        "e.nuclei.tif.partial": "TIFF",
        "slide.mrxs": "JPEG",
        "slide/Data0000.dat": "JPEG",
    }.items():
        piece.save(tmp_path / name, kind)
    for name in ("notes.txt", "more.TXT"):
        (tmp_path / name).write_text("Not an image.")
    for file in list(write_dicom(tmp_path / "dicom", skin[:40, :40]).parent.iterdir()):
        file.rename(file.with_suffix(""))
    result = command("classify", tmp_path, "--mpp", 0.5, "--out", tmp_path / "out")
    assert {row["image"]: row["status"] for row in rows_of(tmp_path / "out")} == {
        **dict.fromkeys(["a.jfif", "b.qptiff", "c.1", "d", "dicom/0"], "refused"),
        "slide.mrxs": "failed",
    }
    assert (
        "Skipped 3 files that are not PNG, JPEG, TIFF or a slide: 2 .txt, 1 .bmp" in result.output
    )


def test_a_name_outside_the_outputs_code_page_stops_nothing(tmp_path):
    for name in ("Łódź.jpg", "後.jpg"):
        save(np.full((50, 50, 3), 240, np.uint8), tmp_path / name)
    words = "classify", tmp_path, "--mpp", 0.5, "--out", tmp_path
    process = started(*words, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, encoding="cp1252")
    assert "\\u0141ód\\u017a.jpg: refused" in process.communicate()[0]
    assert (process.returncode, rows_of(tmp_path)[1]["image"]) == (0, "後.jpg")
