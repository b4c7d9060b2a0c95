"""`run.py` and the version of Python. Real environments are made, but nothing is installed."""

import importlib.util
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture
def script(tmp_path, monkeypatch):
    spec = importlib.util.spec_from_file_location("run", ROOT / "run.py")
    spec.loader.exec_module(script := importlib.util.module_from_spec(spec))
    script.ENVIRONMENT, script.calls = tmp_path / ".venv", []
    script.call = lambda *words: script.calls.append(words)
    monkeypatch.setattr(venv.EnvBuilder, "_setup_pip", lambda *_: None)  # It takes seconds.
    return script


def test_an_older_python_is_told_which_is_needed(script, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["run.py", "test"])
    with monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", (3, 11, 9))
        with pytest.raises(SystemExit, match="2"):
            script.main()
    assert "needs Python 3.14 or later, and this is 3.11." in capsys.readouterr().err
    assert not script.ENVIRONMENT.exists()


def test_an_environment_is_kept_unless_an_older_python_made_it(script):
    script.install("all")
    (package := script.ENVIRONMENT / "package").touch()
    script.install("all")
    assert (len(script.calls), package.exists()) == (1, True)
    script.install("test")
    assert (len(script.calls), package.exists()) == (2, True)
    (script.ENVIRONMENT / "pyvenv.cfg").write_text("version = 3.11.9\n")
    script.install("all")
    assert (len(script.calls), package.exists()) == (3, False)
