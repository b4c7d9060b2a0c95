"""A real prostate biopsy, from opening it to its report."""

import json

import pytest
from commands import rows_of

from napari_hact.exchange.qupath import write_review_geojson
from napari_hact.exchange.report import write_report
from napari_hact.exchange.review_tables import write_regions
from napari_hact.viewer.layers import drawing

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("trusting", [None])
def test_a_biopsy_is_offered_its_model_and_gets_a_pattern_map(
    viewer, dock, data, classify, click, settle, tmp_path
):
    dock.open(data / "prostate/panda/006f6aa35a78965c92fffd1fbd53a058.tiff")
    settle(dock)
    dock.picker.set_mpp(0.486)
    assert classify().says.title == "Unfamiliar tissue"
    offer = dock.answer.offer
    assert (offer.label.text(), offer.isVisible()) == ("This looks like prostate.", True)
    assert dock.model.name == "breast-hact"

    click(offer.button)
    settle(dock)
    assert dock.answer.headline.text().startswith("Cancer")
    assert not offer.isVisible()
    assert viewer.layers["Pattern map"].visible
    assert dock.toggles.boxes[drawing.PATTERNS].isVisible()
    assert dock.measurements.values["tumour_length_mm"].text().endswith(" mm")

    review = dock.session.state.review
    write_report(review, path := tmp_path / "out")
    assert "Pattern 4, of the tumour" in path.read_text("utf-8")
    assert 'class="patterns"' in path.read_text("utf-8")
    write_regions(review, path)
    assert float(rows_of(path)[0]["tumour_share"]) > 0.6
    write_review_geojson(review, path)
    assert "Cancer" in json.dumps(json.loads(path.read_bytes())["features"][0]["properties"])
