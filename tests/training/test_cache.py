import pytest
import torch

from napari_hact.runtime import device, provenance
from napari_hact.runtime.progress import silent
from napari_hact.training.cache import cached
from napari_hact.training.datasets.cases import Case
from napari_hact.training.features import preparation


@pytest.mark.parametrize(("changed", "second"), [("entities", "new"), ("viewer", "old")])
def test_a_changed_stage_does_not_reuse_results(changed, second, home, tmp_path, monkeypatch):
    source = tmp_path / "package" / changed / "stage.py"
    source.parent.mkdir(parents=True)
    monkeypatch.setattr(provenance, "_PACKAGE", tmp_path / "package")

    def result(text):
        source.write_text(text)
        provenance.code_digest.cache_clear()
        try:
            return cached(("case",), lambda: text)
        finally:
            provenance.code_digest.cache_clear()

    assert [result("old"), result("new")] == ["old", second]


def test_another_precision_does_not_reuse_results(class_folders, model, home, monkeypatch):
    case = Case("a", class_folders / "Crowded/0.png", "Crowded", pixel_size=(0.5, 0.5))
    stages, runs = preparation.Segmenter.stages, []
    monkeypatch.setattr(
        preparation.Segmenter, "stages", lambda *given: runs.append(1) or stages(*given)
    )
    counts = []
    for is_reduced in (False, False, True):
        monkeypatch.setattr(device, "prefers_bfloat16", lambda _, answer=is_reduced: answer)
        preparation.prepare([case], preparation.segmenter_of(model), silent)
        counts.append(len(runs))
    assert counts == [1, 1, 2]


def test_backends_of_one_precision_are_told_apart():
    assert device.arithmetic(torch.device("cuda")) != device.arithmetic(torch.device("mps"))
