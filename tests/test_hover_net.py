import pickle

import huggingface_hub
import numpy as np
import pytest
import tifffile
import torch
from commands import command, rows_of
from made_hover_net import seeded_state
from PIL import Image
from skimage.draw import disk

import napari_hact
from napari_hact.analysis.stages import Stages
from napari_hact.backbone.hover_net import HoverNet, fetch_hover_net
from napari_hact.entities.nuclei import split_as_hover_net
from napari_hact.exchange.review_tables import nucleus_rows
from napari_hact.images.picture import Picture
from napari_hact.review.classifying import results
from napari_hact.review.marks import Correction
from napari_hact.review.packing import pack
from napari_hact.review.review import Roi
from napari_hact.runtime.errors import ModelError
from napari_hact.runtime.progress import silent
from napari_hact.spec.preprocessing import HoverSettings
from napari_hact.training.evaluation.scores import instance_scores
from napari_hact.training.fit.nuclei import hover_targets

pytestmark = pytest.mark.slow
# What TIAToolbox 2.1.3 gives with the same weights, in channel 1 at three places.
THEIRS = {
    "fast": {
        "tp": [0.0741, -0.1494, 0.0186],
        "np": [-0.5386, -0.6013, -0.0207],
        "hv": [0.2401, 0.2866, 0.284],
    },
    "original": {"np": [-0.0481, 0.175, 0.0876], "hv": [0.4965, 0.6207, 0.1613]},
}


@pytest.mark.parametrize(
    ("mode", "types", "size"), [("fast", "abcde", 37_639_626), ("original", "", 45_028_676)]
)
def test_the_network_gives_what_tiatoolboxs_gives(mode, types, size, skin):
    network = HoverNet(HoverSettings(mode=mode, types=list(types))).eval().requires_grad_(False)
    network.load_state_dict(seeded_state(network), strict=False)
    assert sum(each.numel() for each in network.parameters()) == size
    window = torch.tensor(skin[None, : network.window, : network.window]).permute(0, 3, 1, 2)
    outputs = network(window / 255)
    assert outputs.keys() == THEIRS[mode].keys()
    for name, output in outputs.items():
        assert output.shape[2:] == (network.step, network.step)
        places = output[0, 1, [0, 31, -1], [5, 60, -1]]
        assert places.tolist() == pytest.approx(THEIRS[mode][name], abs=1e-3)


def test_the_form_is_read_from_the_tensors(hover_checkpoint, model, skin, tmp_path, monkeypatch):
    loaded = model.with_nuclei(hover_checkpoint)
    assert loaded.card.preprocessing.nuclei.hover.types[0] == "neoplastic"
    maps = loaded.nuclei.maps(skin[:40, :50])
    assert maps.logit.shape == maps.types.shape == (40, 50)
    assert np.isfinite(maps.logit).all()
    assert pickle.loads(pickle.dumps(loaded)).card == loaded.card

    state = HoverNet(HoverSettings(mode="original", types=list("ab"))).state_dict()
    torch.save(state | {"upsample2x.unpool_mat": torch.ones(2, 2)}, tmp_path / "mine.pth")
    asked = []
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_download", lambda *at: asked.append(at) or tmp_path / "mine.pth"
    )
    found = fetch_hover_net("hovernet_original-consep").settings
    assert found == HoverSettings(mode="original", types=["type 1", "type 2"])
    assert asked == [("TIACentre/TIAToolbox_pretrained_weights", "hovernet_original-consep.pth")]


@pytest.mark.parametrize(
    ("write", "reason"),
    [
        (lambda path: None, "neither a file nor"),
        (lambda path: path.write_text("<html>Quota exceeded"), "damaged, or not a checkpoint"),
        (lambda path: torch.save({"a": torch.ones(1)}, path), "does not hold HoVer-Net"),
        (lambda path: torch.save({"decoder.np.u3.conva.weight": torch.ones(3)}, path), "not fit"),
    ],
)
def test_other_files_are_refused_in_a_line(write, reason, tmp_path):
    write(tmp_path / "a.pth")
    with pytest.raises(ModelError, match=reason) as caught:
        fetch_hover_net(tmp_path / "a.pth")
    assert "\n" not in str(caught.value)


def test_the_published_watershed_splits_touching_nuclei():
    truth = np.zeros((100, 100), np.int32)
    for number, centre in enumerate([(30, 30), (30, 58), (58, 30)], start=1):
        truth[disk(centre, 16)] = number
    _, vertical, horizontal = np.moveaxis(hover_targets(truth), 2, 0).copy()
    assert min(instance_scores(truth, split_as_hover_net(truth > 0, vertical, horizontal))) > 0.9


@pytest.mark.parametrize(("mode", "margin"), [("fast", 46), ("original", 95)])
def test_windows_are_stitched_where_their_pixels_are(mode, margin, skin, monkeypatch):
    def colours(_, windows):
        red, green, blue = windows[..., margin:-margin, margin:-margin].split(1, dim=1)
        return {"np": torch.hstack([0 * red, red]), "hv": torch.hstack([blue, green])}

    monkeypatch.setattr(HoverNet, "forward", colours)
    maps = HoverNet(HoverSettings(mode=mode, types=[])).maps(skin)
    np.testing.assert_allclose(np.dstack(maps[:3]), skin / 255, atol=1e-6)


def test_segment_writes_types(hover_net, skin, model, tmp_path):
    Image.fromarray(piece := skin[:203, 200:]).save(tmp_path / "a.png")
    command("segment", tmp_path / "a.png", "--mpp", 0.5, "--nuclei", hover_net, "--out", tmp_path)
    labels = tifffile.imread(tmp_path / "a.nuclei.tif")
    # The small network outlines more widely, as it has a lower threshold.
    small = napari_hact.segment(piece, 0.5, model=model)[0]
    assert (labels[small > 0] > 0).mean() > 0.78
    rows = rows_of(tmp_path / "a.nuclei.csv")
    assert [int(row["nucleus"]) for row in rows] == np.unique(labels)[1:].tolist()
    assert all(row["label"] == row["nucleus"] for row in rows)
    types = np.array(["", *(row["type"] for row in rows)])[labels]
    assert piece[types == "inflammatory", 0].mean() < piece[types == "neoplastic", 0].mean() - 10
    assert all(0.5 <= float(row["type_confidence"]) <= 1 for row in rows)


def test_types_reach_a_review_and_its_answer_is_never_ok(hover_net, skin, model):
    analysis = napari_hact.classify(skin[:200, 200:], 0.5, model=model.with_nuclei(hover_net))
    assert (analysis.card.trust.min_confidence, analysis.card.scores) == (1, ())
    extent = Picture(skin[:200, 200:]).extent(0.5)
    ((result, _),) = results(Roi(number=1), extent, [model.with_nuclei(hover_net)], Stages, silent)
    kept = [row.type["type"] for row in nucleus_rows(result.maps())]
    assert kept == analysis.nuclei.types.names.tolist() != []

    painted = Correction(place=result.place, labels=pack({"labels": analysis.nuclei.labels}))
    roi = Roi(number=1, corrections={"nuclei": painted})
    ((_, maps),) = results(roi, extent, [model.with_nuclei(hover_net)], Stages, silent)
    assert {*maps.nuclei.types.names} == {*kept}
