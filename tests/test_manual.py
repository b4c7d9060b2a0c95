"""The manual's examples and commands run as they are written."""

import re
import shlex
import shutil
from itertools import product
from pathlib import Path

import napari
import numpy as np
import pytest
import typer
from commands import command, rows_of
from made_slides import write_aperio, write_ome
from PIL import Image

from napari_hact.cli import app

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]
FRONT = "README.md", "CHANGELOG.md"
PAGES = {
    path.name: path.read_text("utf-8")
    for path in (*(ROOT / name for name in FRONT), *ROOT.glob("docs/*.md"))
}
COMMANDS = {
    name: lines
    for name, text in PAGES.items()
    if (lines := re.findall(r"(?m)^napari-hact (.*)", "".join(text.split("```")[1::2])))
}
# These need a fixture of their own.
APART = "view", "--scheduler"
STAND_INS = {
    "INPUT...": "case.ome.tif",
    "SLIDE": "case.ome.tif",
    "DATASET": "cases --mpp 0.5",
    "MODEL_FOLDER": "model",
    "ENCODER": "resnet18.tv_in1k",
    "DIR": "out",
}


@pytest.fixture
def examples(skin, class_folders, tmp_path, monkeypatch):
    """Run a page's Python, in a folder with the files that the manual speaks of."""
    Image.fromarray(skin).save(tmp_path / "case.png")
    write_ome(tmp_path / "case.ome.tif", skin)
    shutil.copytree(class_folders, tmp_path / "cases")
    monkeypatch.chdir(tmp_path)

    def run(page, number=0):
        exec(re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL)[number], names := {})
        return names

    return run


def as_typed(line, **more):
    """Without what is optional, and with brief training."""
    words = re.sub(r"\[.*?]\.*", "", line).split()
    words = shlex.split(" ".join((STAND_INS | more).get(word, word) for word in words))
    return words + {
        "train": ["--epochs", 1, "--overwrite"],
        "import-model": ["--overwrite"],
        "compare": ["--epochs", 1, "--arch", "encoder"],
    }.get(words[0], [])


def run_commands(page, *, apart=None, **more):
    """Those with the word `apart`, or else all the others."""
    for line in COMMANDS[page]:
        if apart == next((word for word in APART if word in line), None):
            result = command(*as_typed(line, **more))
            assert result.exit_code == 0, (line, result.output)


def test_the_scripting_page(examples):
    names = examples("scripting.md")
    assert names["nuclei"].max() == names["analysis"].n_nuclei > names["part"].n_nuclei
    assert names["is_lymphocyte"].sum() == names["analysis"].measurements["n_lymphocyte"]
    assert Path("my-model/card.json").exists()
    run_commands("scripting.md")
    assert {"case.ome.nuclei.tif", "case.ome.nuclei.csv", "predictions.csv", "windows.csv"} <= {
        p.name for p in Path("out").iterdir()
    }


def test_the_graph_files_example(examples):
    names = examples("scripting.md", 1)
    assert names["stored"]["cell"].x.equal(names["graph"]["cell"].x)


def test_the_training_page(examples):
    names = examples("training.md")
    scored = names["evaluation"].scored, names["training"].held_out.scored
    assert [[each.case.label for each in some] for some in scored] == [["Crowded", "Sparse"]] * 2
    # The default model is scored, so the folders get two of its classes.
    for old, new in (("Sparse", "Normal"), ("Crowded", "Invasive")):
        Path("cases", old).rename(Path("cases", new))
    run_commands("training.md")
    assert Path("out/metrics.json").exists()


def test_the_papers_page(hub, examples, data):
    assert list(examples("papers.md")["comparison"].scores) == ["encoder"]
    Path("bach").mkdir()
    rows = [
        f"../{path},{path.parent.name},{int(path.stem) % 2},0.5"
        for path in Path("cases").glob("*/*.png")
    ]
    Path("bach/labels.csv").write_text("\n".join(["image,label,fold,mpp", *rows]))
    graphs = shlex.quote(str(data / "hact-net"))
    run_commands("papers.md", CHECKPOINT=f"{graphs}/bracs_hact_7_classes.pt", GRAPH_FOLDER=graphs)
    assert "ADH" in Path("out/predictions.csv").read_text("utf-8")


def test_the_datasets_page(hub, examples, tiles):
    pieces, rows = iter(np.concatenate(list(zip(*tiles.values(), strict=True)))), []
    for number, (split, label) in enumerate(product(("train", "val", "test"), ("0_N", "6_IC"))):
        (folder := Path("BRACS", split, label)).mkdir(parents=True)
        piece = next(pieces).repeat(2, 0).repeat(2, 1)
        Image.fromarray(piece).save(folder / f"BRACS_{number}_{label[2:]}_1.png")
    Path("PANDA/train_images").mkdir(parents=True)
    for number, site in enumerate(["karolinska"] * 6 + ["radboud"] * 2):
        biopsy = np.tile(next(pieces), (2, 2, 1))
        write_ome(Path(f"PANDA/train_images/{number}.tiff"), biopsy)
        rows.append(f"{number},{site},{number % 2}")
    Path("PANDA/train.csv").write_text("\n".join(["image_id,data_provider,isup_grade", *rows]))
    run_commands("datasets.md")
    assert all(Path(out, "metrics.json").exists() for out in ("bracs-7-test", "panda-radboud"))


def test_the_cluster_example(scheduler, examples, skin):
    write_aperio("slide.svs", skin)
    run_commands("speed.md", apart="--scheduler", **{"tcp://HOST:8786": scheduler[0]})
    assert rows_of(Path("results/windows.csv"))[0]["prediction"]


@pytest.mark.parametrize(
    ("line", "layer"), [(COMMANDS["installing.md"][0], "skin"), ("view case.ome.tif", "case")]
)
def test_view_opens_the_dock_and_the_image(line, layer, examples, qtbot, monkeypatch):
    def look():
        viewer = napari.current_viewer()
        (dock,) = viewer.window.dock_widgets.values()
        qtbot.waitUntil(lambda: dock.session.state.is_open, timeout=60_000)
        seen.extend([dock.isVisible(), layer in dock.picker.image.name.lower()])
        viewer.close()

    seen = []
    monkeypatch.setattr(napari, "run", look)
    assert (command(*as_typed(line)).exit_code, seen) == (0, [True, True])


def test_every_option_that_the_manual_names_exists():
    options = {
        name: {word for each in one.params for word in (*each.opts, *each.secondary_opts)}
        for name, one in typer.main.get_command(app).commands.items()
    }
    for line in (line for lines in COMMANDS.values() for line in lines):
        assert set(re.findall(r"--[\w-]+", line)) <= options[line.split()[0]], line
    named = set(re.findall(r"`(--[\w-]+)", "".join(PAGES.values())))
    assert named <= set().union(*options.values(), ["--help"])


def test_the_manuals_links_lead_somewhere():
    for page, text in PAGES.items():
        folder = ROOT if page in FRONT else ROOT / "docs"
        for name, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = folder / (name or page)
            assert target.exists(), (page, name)
            headings = re.findall(r"(?m)^#+ (.*)", PAGES.get(target.name, "").lower())
            anchors = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
            assert not anchor or anchor in anchors, (page, anchor)


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"([\w-]+\.md)\)", PAGES["README.md"]))
    assert PAGES.keys() - linked == {"README.md"}
