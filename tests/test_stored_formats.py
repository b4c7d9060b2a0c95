"""Each file in `stored/` was written by the first version of its format. Never write one again.

The models' weights repeat a short pattern, so that they compress. `expected.json` has what the
version that wrote them answered.
"""

import json
import re
import shutil
from collections import Counter
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
from commands import rows_of
from torch import float32

import napari_hact
from napari_hact.analysis.maps import MAP_NAMES
from napari_hact.analysis.measurements import measure
from napari_hact.analysis.stages import Stages
from napari_hact.exchange.report import write_report
from napari_hact.exchange.review_tables import write_nuclei, write_regions
from napari_hact.exchange.saved_review import read_review
from napari_hact.images.grids import values_at
from napari_hact.images.picture import Picture
from napari_hact.review.marks import Retyping
from napari_hact.review.slide_map import SlideMap
from napari_hact.runtime import weights
from napari_hact.runtime.errors import InputError
from napari_hact.spec.answer import ModelNote
from napari_hact.training.datasets.near_duplicates import signature_of
from napari_hact.training.datasets.opening import open_dataset
from napari_hact.training.datasets.training_set import MANIFEST
from napari_hact.training.features.replay import load_replay_buffer
from napari_hact.training.options import DataOptions
from napari_hact.training.splits.assignment import TRAIN
from napari_hact.training.splits.provenance import load_provenance

STORED = Path(__file__).parent / "stored"


def test_a_review_in_format_1():
    review = read_review(STORED / "review-1.hact")
    first, second = review.regions
    maps = first.result.maps()
    assert (first.diagnosis, first.comment, review.status(second)) == ("Skin", "Épidermis", "stale")
    assert len(maps.nuclei) == first.result.opinions[0].n_nuclei == len(maps.hierarchy.cells)
    assert maps.attention.sum() == pytest.approx(1)
    assert second.corrections["nuclei"].painted()[1].max() > 0
    assert review.scan.is_complete


def test_a_review_in_format_3():
    review = read_review(STORED / "review-3.hact")
    (region,) = review.regions
    maps, (first, second) = region.result.maps(), region.result.opinions
    assert (review.status(region), second.model.network) == ("uncertain", "MS-RGCN")
    assert {*maps.made} == {*MAP_NAMES} - {"patterns"}
    assert region.retypings == (Retyping(x=110, y=128, type="lymphocyte"),)
    (label,) = values_at(maps.nuclei.labels, maps.region.size_um, np.array([(128, 110)]) / 2)
    assert [each[label - 1] for each in maps.nuclei.types] == ["lymphocyte", 1]
    assert Counter(maps.nuclei.types.names) == {"stromal": 50, "epithelial": 31, "lymphocyte": 1}
    assert Counter(maps.tissue_classes.names) == {
        "stroma": 3,
        "epithelium": 3,
        "lymphocytes": 2,
        "empty": 2,
    }
    np.testing.assert_allclose(maps.lesion, [[0.9, 0.6, 0.1], [0.4, 0, 0]])
    assert region.result.measurements == measure(maps, first.tissue_mm2, with_lesion=True)
    assert region.result.measurements["lesion_mm2"] == 0.005


def test_a_review_in_format_4():
    review = read_review(STORED / "review-4.hact")
    (region,), blinded = review.regions, review.as_blinded()
    assert (review.exposure, review.folder_mpp, review.scheme.name) == ("shown", 0.5, "breast-hact")
    assert review.commitment.at.isoformat() == "2027-01-04T09:30:00+01:00"
    assert (review.case_reading.title, blinded.case_reading.title) == ("Normal", "Épiderme")
    assert blinded.reading(blinded.regions[0])[:2] == ("Épiderme", "Benign")
    assert len(region.result.maps().nuclei) == region.result.opinions[0].n_nuclei


def test_the_pattern_map_and_the_scan_of_a_review_in_format_4():
    review = read_review(STORED / "review-4-maps.hact")
    result, slide = review.regions[0].result, SlideMap(review.scan)
    shares = result.maps().patterns.mean(axis=0)
    assert shares == pytest.approx([0.584, 0.124, 0.161, 0.131], abs=0.001)
    assert (result.opinions[0].looks_like, result.measurements["tissue_length_mm"]) == (
        "breast",
        0.16,
    )
    assert Counter(each.is_glanced for each in review.scan.windows) == {True: 10, False: 10}
    assert (slide.tissue.sum(), slide.lesion.max()) == pytest.approx((1460, 0.745), abs=0.001)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_an_earlier_reviews_answers_count_as_seen(version):
    review = read_review(STORED / f"review-{version}.hact").as_read(is_blinded=True)
    review = review.model_copy(update={"diagnosis": "Skin"}).committed(datetime.now(UTC))
    assert (review.format_version, review.commitment.was_blinded) == (4, False)


@pytest.mark.parametrize("version", [1, 2])
def test_earlier_reviews_are_exported_without_measurements(version, tmp_path):
    review = read_review(STORED / f"review-{version}.hact")
    write_regions(review, path := tmp_path / "a")
    assert [rows_of(path)[0][name] for name in ("area_mm2", "n_stromal")] == ["", ""]
    write_nuclei(review, path)
    assert {(row["type"], row["tissue_class"]) for row in rows_of(path)} == {("", "")}
    write_report(review, path)
    assert not re.search("Measurements|Lesion map|by type", path.read_text("utf-8"))


@pytest.mark.parametrize("version", [1, 2, 3, 4, 5, 6])
def test_models_answer_as_they_did(version, skin, tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "inference_precision", lambda _: float32)
    shutil.unpack_archive(STORED / f"models-{version}.tar.xz", tmp_path, filter="data")
    for name, expected in json.loads((tmp_path / "expected.json").read_bytes()).items():
        model = napari_hact.load_model(tmp_path / name, "cpu")
        analysis = napari_hact.classify(skin[:200, 200:], 0.5, model=model)
        stored = json.dumps(
            json.loads((tmp_path / name / "card.json").read_bytes()), separators=(",", ":")
        )
        assert model.card.format_version == version
        # A saved review knows its model by this.
        assert ModelNote.of(model.card).card_sha256 == sha256(stored.encode()).hexdigest()
        assert analysis.probabilities == pytest.approx(expected["probabilities"], abs=0.003)
        if version >= 4:
            assert list(analysis.among) == expected["among"]
            assert analysis.signals.other_organ == pytest.approx(expected["other_organ"], abs=0.01)
            assert analysis.signals.foci == pytest.approx(expected["foci"], abs=0.01)
        if "patterns" in expected:
            assert analysis.patterns.mean(axis=0) == pytest.approx(expected["patterns"], abs=0.003)
        if "composition" in expected:
            composition = analysis.graph[model.card.architecture.node_types[-1]].composition
            assert composition.mean(dim=0).tolist() == pytest.approx(
                expected["composition"], abs=0.01
            )
        assert analysis.n_nuclei == pytest.approx(expected["n_nuclei"], abs=2)
        assert load_replay_buffer(model.file("memory"))[0].load().graph.num_nodes > 0


def test_a_model_in_format_3_knows_a_crop_of_its_image(skin, tmp_path):
    shutil.unpack_archive(STORED / "models-3.tar.xz", tmp_path, filter="data")
    crop = Stages(Picture(skin[:, 200:]).region(0.5))
    provenance = load_provenance(tmp_path / "hact/memory.safetensors")
    assert provenance.splits_of([signature_of(crop.region, crop.tissue())]).tolist() == [TRAIN]


def test_a_training_set_in_format_1(tmp_path):
    shutil.unpack_archive(STORED / "training-set-1.tar.xz", tmp_path, filter="data")
    cases = open_dataset(tmp_path, DataOptions()).cases
    assert [(case.label, case.patient) for case in cases] == [("Épiderme", "7"), ("B", "")]
    assert [case.read().area_mm2 for case in cases] == pytest.approx([0.0008, 0.0016])
    (tmp_path / MANIFEST).write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="newer format"):
        open_dataset(tmp_path, DataOptions())
