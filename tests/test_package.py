import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from commands import rows_of
from npe2 import PluginManifest
from npe2.manifest.utils import import_python_name
from packaging.requirements import Requirement

from napari_hact.runtime.bundled import BUNDLED, SAMPLE, release

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]


def printed_by(code, environment=None):
    """In a process of its own, which has imported nothing yet."""
    return subprocess.check_output([sys.executable, "-c", code], text=True, env=environment).strip()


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
    assert printed_by(code) == "False"


@pytest.mark.parametrize("more", ["explainer='gnnexplainer').status", ").graph"])
def test_what_loads_triton_works_after_napari_has_drawn(more):
    code = (
        "import napari, napari_hact; napari.Viewer(); "
        f"print(bool(napari_hact.classify({str(SAMPLE)!r}, {more}))"
    )
    assert "True" in printed_by(code)


def test_reading_a_card_needs_no_torch():
    code = (
        "import sys; from napari_hact.spec.folder import installed_models; "
        "print(len(installed_models()), 'torch' in sys.modules)"
    )
    assert printed_by(code).split()[1] == "False"


def test_classifying_leaves_the_host_process_as_it_was():
    """What torch's own libraries do as they are imported is not ours."""
    code = (
        "import os, sys, warnings, torch._dynamo, torchvision, cv2, scipy.ndimage\n"
        "before, calls = dict(os.environ), []\n"
        "sys.addaudithook(lambda event, args: event == 'ctypes.dlsym' and calls.append(args[1]))\n"
        "import napari_hact\n"
        f"napari_hact.classify({str(SAMPLE)!r})\n"
        "print(dict(os.environ) == before, 'mallopt' in calls)"
    )
    # Another test may have run a command in this process.
    environment = {k: v for k, v in os.environ.items() if not k.endswith("_CACHE_CAPACITY")}
    printed = printed_by(code, environment)
    assert printed.split() == ["True", "False"]


def test_importing_pytorch_geometric_leaves_torch_as_it_was():
    code = (
        "import torch; before = dict(vars(torch.jit)); "
        "import napari_hact.runtime.torch_libraries; "
        "print(vars(torch.jit).get('script') is before.get('script'))"
    )
    assert printed_by(code) == "True"


def test_the_bundle_is_under_90_mb_and_each_file_under_50():
    sizes = [path.stat().st_size for path in BUNDLED.rglob("*")]
    assert sum(sizes) < 90e6
    assert max(sizes) < 50e6


def test_no_requirement_is_pinned_or_needs_a_compiler_or_dgl():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    for requirement in map(Requirement, project["dependencies"]):
        assert {each.operator for each in requirement.specifier} <= {">=", "<"}
        assert requirement.name not in ("dgl", "zarr", "opencv-python", "pyqt6", "pyside6")


def test_classifying_needs_no_extra_no_slow_import_and_no_network(tmp_path):
    code = (
        "import socket, sys; socket.socket.connect = None; "
        "sys.modules |= dict.fromkeys(['dgl', 'h5py', 'distributed', 'transformers', 'napari']); "
        "sys.modules |= dict.fromkeys(['torch_geometric', 'torchvision', 'torch._dynamo']); "
        "from napari_hact.cli import main; main()"
    )
    subprocess.check_call([sys.executable, "-c", code, "classify", SAMPLE, "--out", tmp_path])
    assert rows_of(tmp_path)[0]["prediction"]


def test_the_citation_credits_both_papers_and_this_release():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_bytes())
    assert citation["version"] == release()
    assert [each["authors"][0]["family-names"] for each in citation["references"]] == [
        "Pati",
        "Bazargani",
    ]
