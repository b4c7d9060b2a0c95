import json
import shutil

import pytest
import torch
from commands import command, rows_of
from scipy.special import softmax

import napari_hact
from napari_hact.analysis.stages import Stages
from napari_hact.graphs.features import NUCLEUS_CROP_UM, embed_crops
from napari_hact.graphs.structure import Footprints
from napari_hact.images.reading import read_picture
from napari_hact.runtime.errors import HactError
from napari_hact.runtime.progress import silent

REGION = "BRACS_283_DCIS_4"


@pytest.fixture(scope="module")
def checkpoint(data):
    return data / "hact-net/bracs_hact_7_classes.pt"


@pytest.fixture(scope="module")
def imported(checkpoint, tmp_path_factory):
    return napari_hact.import_model(checkpoint, tmp_path_factory.mktemp("imported") / "bracs")


def gin_on_cells(features, classes=3):
    """A CG-GNN with two GIN layers, whose outputs are concatenated."""
    layers = {"0.mlp.mlp.0": (8, features)} | {
        f"{n}.mlp.mlp.{m}": (8, 8) for n, m in ("01", "10", "11")
    }
    shapes = {f"cell_graph_gnn.layers.{name}": shape for name, shape in layers.items()}
    shapes |= {"pred_layer.mlp.0": (20, 16), "pred_layer.mlp.1": (classes, 20)}
    return {
        f"{name}.fc.{part}": torch.randn(shape[:rank]) / 10
        for name, shape in shapes.items()
        for part, rank in (("weight", 2), ("bias", 1))
    }


def test_the_authors_graphs_give_the_authors_probabilities(imported, data, tmp_path):
    result = command("classify", data / "hact-net", "--model", imported, "--out", tmp_path)
    (row,) = rows_of(tmp_path)
    expected = json.loads((data / "hact-net/expected_logits.json").read_bytes())[REGION]
    ours = [float(row[f"p_{name}"]) for name in expected["classes"]]
    assert ours == pytest.approx(softmax(expected["logits"]), abs=1e-5)
    assert (result.exit_code, row["status"], row["n_nuclei"]) == (0, "uncertain", "331")


def test_a_broken_or_foreign_graph_gets_its_own_row(imported, data, tmp_path):
    folder = shutil.copytree(data / "hact-net", tmp_path / "graphs", copy_function=shutil.copyfile)
    (folder / "cell_graphs/test").chmod(0o700)
    shutil.copy(folder / f"cell_graphs/test/{REGION}.bin", folder / "cell_graphs/test/A.bin")
    assert command("classify", folder, "--model", imported, "--out", tmp_path).exit_code == 1
    alone, whole = rows_of(tmp_path)
    assert ("lacks" in alone["message"], whole["prediction"]) == (True, "ADH")
    command("classify", folder, "--out", tmp_path)
    assert "has 514 features" in rows_of(tmp_path)[1]["message"]


def test_our_crops_describe_nuclei_as_the_authors_did(hub, imported, data):
    """Their stain target is unknown, so the features are alike and not equal."""
    ((_, graph, _),) = napari_hact.read_graph_files(data / "hact-net")
    model, cells = napari_hact.load_model(imported), graph["cell"]
    stages = Stages(read_picture(data / f"bracs/{REGION}.png").region(0.25))
    image = stages.using(model).normalised()
    centres = Footprints.at(cells.pos[::20].numpy() + 0.125)
    ours = embed_crops(image.pixels, image.size_um, centres, NUCLEUS_CROP_UM, model.encoder, silent)
    centred = (each - each.mean(dim=0) for each in (ours.cpu(), cells.x[::20, :512]))
    assert torch.cosine_similarity(*centred).mean() > 0.7


def test_an_imported_model_runs_on_an_image(hub, imported, data):
    pixels = read_picture(data / f"bracs/{REGION}.png").pixels[200:520, 200:560]
    analysis = napari_hact.classify(pixels, 0.25, model=imported)
    cells = analysis.graph["cell"]
    assert (analysis.status, cells.x.shape[1]) == ("uncertain", 514)
    torch.testing.assert_close(
        cells.x[:, 512:].cpu(), cells.pos.flip(1).cpu() / torch.tensor([90, 80])
    )
    assert list(analysis.evidence) == ["N", "PB", "UDH", "ADH", "FEA", "DCIS", "IC"]


def test_the_form_is_read_from_the_tensors(skin, tmp_path):
    torch.save(gin_on_cells(18), tmp_path / "a.pt")
    with pytest.raises(HactError, match="3 outputs"):
        napari_hact.import_model(tmp_path / "a.pt", tmp_path / "m")
    result = command(
        "import-model", tmp_path / "a.pt", "--classes", "x,y,z", "--out", tmp_path / "m"
    )
    assert "only graph files" in result.output
    form = napari_hact.load_model(tmp_path / "m").card.architecture
    assert (form.levels, form.layer, form.layers, form.jumping) == ("cells", "gin", 2, "concat")
    with pytest.raises(HactError, match="no encoder"):
        napari_hact.classify(skin[:200, :200], 0.5, model=tmp_path / "m")


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (torch.nn.Linear(1, 1), r"pickled torch\.nn\.modules\.linear\.Linear.*state_dict"),
        ([1, 2], "does not hold a state dict"),
        ({"fc.weight": torch.ones(1)}, "does not hold a HACT-Net"),
        (gin_on_cells(18, 7) | {"extra": torch.ones(1)}, "extra does not fit"),
        (gin_on_cells(18, 7) | {"pred_layer.mlp.1.fc.bias": torch.ones(7) / 0}, "not numbers"),
    ],
)
@pytest.mark.filterwarnings("ignore:Its features")
def test_what_cannot_be_imported_is_refused_with_the_reason(content, reason, tmp_path):
    torch.save(content, tmp_path / "a.pt")
    with pytest.raises(HactError, match=reason):
        napari_hact.import_model(tmp_path / "a.pt", tmp_path / "m")
    assert not (tmp_path / "m").exists()
