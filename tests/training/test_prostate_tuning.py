"""Fine-tuning the prostate model on a download in Zurich's layout."""

import numpy as np
import pytest
import torch
from PIL import Image

import napari_hact
from napari_hact.runtime.errors import HactError

pytestmark = pytest.mark.slow
START = "prostate-ms-rgcn"
OPTIONS = {"start": START, "epochs": 1, "device": "cpu", "mpp": 0.46}


@pytest.fixture
def cores(data, tmp_path):
    """Each is one patch, with a mask of its pattern."""
    (folder := tmp_path / "zurich").mkdir()
    for code, name in ((0, "Benign"), (2, "Gleason4")):
        for number, array in enumerate((111, 111, 111, 199, 76, 80), start=1):
            core = f"ZT{array}_1_A_{code}_{number}"
            image = Image.open(sorted(data.glob(f"prostate/zurich_patches/{name}/*"))[7 * number])
            image.save(folder / f"{core}.jpg")
            Image.fromarray(np.full(image.size, code, np.uint8)).save(folder / f"mask_{core}.png")
    return folder


def head_of(model):
    return model.classifier.network.patterns.weight


def test_masks_teach_the_encoder_and_the_pattern_map(cores, tmp_path):
    napari_hact.train(cores, tmp_path / "m", **OPTIONS)
    model, start = (napari_hact.load_model(each, "cpu") for each in (tmp_path / "m", START))
    assert model.card.weights.encoder != start.card.weights.encoder
    benign, cancer = (
        napari_hact.classify(cores / f"ZT111_1_A_{code}_1.jpg", 0.46, model=model).patterns.mean(0)
        for code in (0, 2)
    )
    assert benign[0] > cancer[0]
    assert cancer.argmax() == 2
    taught = model.encoder.head.mask.weight[[3, 0, 1, 2]].float()  # Its classes are sorted.
    torch.testing.assert_close(3 * head_of(model)[:, :384], taught, atol=1e-3, rtol=0.02)


def test_without_masks_the_encoder_and_the_map_stay(cores, tmp_path):
    rows = [
        f"{path.name},{'4+4' if '_A_2_' in path.name else '0+0'}" for path in cores.glob("*.jpg")
    ]
    (table := cores / "cases.csv").write_text("\n".join(["image,label", *rows]))
    training = napari_hact.train(table, tmp_path / "m", task="grade-groups", **OPTIONS)
    model, start = (napari_hact.load_model(each, "cpu") for each in (tmp_path / "m", START))
    assert any("stay as they are" in note for note in training.notes)
    assert model.card.weights.encoder == start.card.weights.encoder
    assert torch.equal(head_of(model), head_of(start))
    with pytest.raises(HactError, match="cannot teach the pattern map"):
        napari_hact.train(table, tmp_path / "n", task="grade-groups", patches=table, **OPTIONS)


def test_a_quick_correction_keeps_the_map_and_every_grade(cores, tmp_path):
    (table := cores / "cases.csv").write_text("image,label\nZT111_1_A_2_1.jpg,3+3")
    training = napari_hact.train(table, tmp_path / "m", start=START, quick=True, mpp=0.46)
    model, start = (napari_hact.load_model(each, "cpu") for each in (tmp_path / "m", START))
    assert training.corrections is not None
    assert model.card.classes == start.card.classes
    assert torch.equal(head_of(model), head_of(start))


def test_another_organ_gets_no_pattern_map(class_folders, tmp_path):
    napari_hact.train(class_folders, tmp_path / "m", fine_tune=False, **OPTIONS)
    assert not napari_hact.load_model(tmp_path / "m", "cpu").card.architecture.patterns
