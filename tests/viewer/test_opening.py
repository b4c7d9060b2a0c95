import json
import zipfile

import numpy as np
import pytest
import shapely
import tifffile
from made_slides import write_scenes
from PIL import Image

from napari_hact.images.outlines import Plane
from napari_hact.runtime.bundled import SAMPLE
from napari_hact.viewer.state.images import pixel_size_of, plane_of


@pytest.mark.parametrize("name", ["a.tif", "a.tiff", "a.ome.tif", "a.btf"])
def test_other_peoples_tiffs_open_as_they_did(name, viewer, tmp_path):
    tifffile.imwrite(tmp_path / name, np.zeros((5, 20, 30), np.uint16))
    (layer,) = viewer.open(tmp_path / name, plugin=None)
    assert (layer.source.reader_plugin, layer.data.shape) == ("napari", (5, 20, 30))


def test_the_user_chooses_among_scenes(viewer, dock, skin, settle, answers, qtbot, tmp_path):
    (folder := tmp_path / "cases").mkdir()
    (folder / "notes.txt").touch()
    path = write_scenes(folder / "a.ome.tif", ("left", skin[:200], 0.5), ("right", skin, 0.25))
    dock.open(path)
    settle(dock)
    picker, state = dock.picker, dock.session.state
    assert (picker.image.name, picker.mpp.text()) == ("Scene 1 left of a.ome", "0.5")
    assert picker.note.text() == "This is scene 1 of the file's 2."
    picker.images.setCurrentText("Scene 2 right of a.ome")
    assert (state.review.slide.shape, picker.mpp.text()) == ((401, 473), "0.25")
    assert [each for each in viewer.layers if each.visible] == [picker.image]
    state.save(saved := folder / "a.hact")
    viewer.layers.clear()
    dock.open(saved)
    settle(dock, dock.review_opener)
    assert picker.image.name == "Scene 2 right of a.ome"

    dock.open(folder)
    qtbot.waitUntil(lambda: picker.image.name.startswith("Scene 1"), timeout=60_000)
    assert dock.worklist.list.item(1).text().startswith("○ a.ome.tif, Scene 2 right")
    assert "1 .txt" in dock.worklist.skipped.text()


@pytest.mark.parametrize("reader", ["napari", "ours"])
def test_an_image_without_a_size_mixes_no_units(
    reader, viewer, dock, skin, settle, draw, qtbot, tmp_path, monkeypatch
):
    warned = []
    monkeypatch.setattr("napari._vispy.canvas.show_warning", warned.append)
    (sample,) = viewer.open_sample("napari-hact", "skin")
    draw([(0, 0), (200, 200)])
    size, path = pixel_size_of(sample), tmp_path / "a.jpg"
    Image.fromarray(skin).save(path)
    (viewer.open if reader == "napari" else dock.open)(path)
    settle(dock)
    viewer.screenshot(flash=False)
    assert dock.picker.origin.text() == "µm: needed"
    jpeg = dock.picker.image
    if reader == "ours":
        dock.picker.images.setCurrentText(sample.name)
        settle(dock)
        viewer.screenshot(flash=False)
        assert viewer.canvas.overlays.scale_bar.visible
        dock.picker.images.setCurrentText(jpeg.name)
        dock.open(SAMPLE)
        settle(dock)
        assert viewer.canvas.overlays.scale_bar.visible
    assert (pixel_size_of(jpeg)[0], pixel_size_of(sample)) == (None, size)
    assert not warned


def test_outlines_come_and_go_on_their_plane(viewer, dock, skin, settle, answers, tmp_path):
    tifffile.imwrite(
        path := tmp_path / "a.tif", np.stack([skin, skin[::-1]]), metadata={"axes": "TYXS"}
    )
    (image,) = viewer.open(path)
    viewer.dims.set_point(0, 1)
    dock.picker.set_mpp(0.5)
    assert plane_of(viewer, image) == Plane(t=1)
    boxes = shapely.box(0, 0, 50, 50), shapely.box(100, 100, 300, 200)
    areas = [box.__geo_interface__ | {"plane": {"z": 0, "t": t}} for t, box in enumerate(boxes)]
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.geojson", json.dumps([{"geometry": each} for each in areas]))
    dock.open(tmp_path / "a.zip")
    assert [each.outline.bounds for each in dock.session.state.rois] == [boxes[1].bounds]
    assert "left out: 1" in dock.activity.error.text()
    answers.append(tmp_path / "out.geojson")
    dock.files.export.menu().actions()[0].trigger()
    settle(dock, dock.files)
    (feature,) = json.loads((tmp_path / "out.geojson").read_bytes())["features"]
    assert feature["geometry"]["plane"] == {"c": -1, "z": 0, "t": 1}
