import pytest
import torch

from napari_hact.models import model as models
from napari_hact.runtime import device
from napari_hact.viewer.pipeline.jobs import Stage


@pytest.fixture
def broken_card(monkeypatch):
    monkeypatch.setattr(device, "_present", lambda: ["cuda:99", "cpu"])


@pytest.mark.filterwarnings("ignore:torch cannot use")
def test_every_dock_runs_on_the_chosen_device(
    broken_card, viewer, dock, skin, open_dock, classify, settle, class_folders, monkeypatch, qtbot
):
    viewer.add_image(skin[:200, 200:], scale=(0.5, 0.5), units="µm")
    dock.pages.turn_to(dock.device.parentWidget())
    settle(dock, dock.device)
    box = dock.device.devices
    assert [box.itemData(index) for index in range(box.count())] == ["auto", "cpu"]
    assert box.currentData() == "auto"
    assert "cannot use the NVIDIA card" in dock.device.reason.text()
    assert classify().prediction
    assert "on CPU" in dock.answer.facts.text()

    asked = []
    monkeypatch.setattr(
        models, "choose_device", lambda name: asked.append(name) or torch.device("cpu")
    )
    box.setCurrentIndex(1)
    box.activated.emit(1)
    classify()
    dock.scan.whole.click()
    settle(dock, dock.scan)
    pipeline = open_dock("Pipeline")
    pipeline.run(Stage.STAIN)
    settle(pipeline)
    qtbot.waitUntil(lambda: pipeline.device.devices.currentData() == "cpu")
    train = open_dock("Train")
    monkeypatch.setattr(train.process, "start", lambda *given: asked.append(given[-1].device))
    train.data.choose(class_folders)
    before = len(asked)
    train.train()
    assert (set(asked), len(asked)) == ({"cpu"}, before + 1)
    settle(dock, train)
