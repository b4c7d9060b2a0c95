import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from npe2 import PluginManifest
from npe2.manifest.utils import import_python_name
from PIL import Image

from napari_hact.runtime.bundled import BUNDLED

ROOT = Path(__file__).parents[1]


def test_the_two_manifests_are_one():
    assert (ROOT / "napari.yaml").read_bytes() == (ROOT / "napari_hact/napari.yaml").read_bytes()


def test_napari_finds_every_command():
    contributions = PluginManifest.from_distribution("napari-hact").contributions
    assert [widget.display_name for widget in contributions.widgets] == [
        "Review",
        "Pipeline",
        "Train",
    ]
    assert all(callable(import_python_name(each.python_name)) for each in contributions.commands)


def test_help_and_the_docks_do_not_wait_for_torch():
    code = (
        "import sys, napari_hact.cli, napari_hact.viewer.review.dock, "
        "napari_hact.viewer.pipeline.dock, napari_hact.viewer.train.dock; "
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.parametrize("name", ["load_model", "classify"])
def test_the_networks_load_after_napari_has_drawn(name):
    code = f"import napari, napari_hact; napari.Viewer(); print(napari_hact.{name}.__name__)"
    assert name in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_the_bundle_is_under_40_mb():
    assert sum(path.stat().st_size for path in BUNDLED.rglob("*")) < 40e6


def test_the_manuals_python_example_runs(skin, tmp_path, monkeypatch):
    manual = (ROOT / "docs/scripting.md").read_text(encoding="utf-8")
    Image.fromarray(skin).save(tmp_path / "case.png")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], names := {})
    assert names["nuclei"].max() == names["analysis"].n_nuclei > names["part"].n_nuclei
    assert (tmp_path / "my-model/card.json").exists()


def test_the_manuals_training_example_runs(class_folders, tmp_path, monkeypatch):
    manual = (ROOT / "docs/training.md").read_text(encoding="utf-8")
    shutil.copytree(class_folders, tmp_path / "cases")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], names := {})
    scored = names["evaluation"].scored, names["training"].held_out.scored
    assert [[each.case.label for each in side] for side in scored] == [["Crowded", "Sparse"]] * 2


def test_the_manuals_links_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for name, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / (name or page.name)
            assert target.exists(), (page.name, name)
            heading = f"# {anchor.replace('-', ' ')}\n"
            assert not anchor or heading in target.read_text("utf-8").lower(), (page.name, anchor)
