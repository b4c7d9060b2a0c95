"""What `classify` prints and writes of each kind of answer."""

import pytest
from commands import command, rows_of
from made_answers import CLASSES, answer_fields
from PIL import Image

import napari_hact
from napari_hact.analysis.result import Analysis
from napari_hact.batch import runs
from napari_hact.spec.answer import Answer


@pytest.mark.parametrize(
    ("kind", "line", "among"),
    [
        ("sure", "ok: Invasive carcinoma 93%", "Invasive"),
        ("carcinoma", "uncertain: Carcinoma: in situ or invasive", "InSitu|Invasive"),
        ("close", "uncertain: Cannot tell", "|".join(CLASSES)),
        ("unfamiliar", "unfamiliar: Why.", "|".join(CLASSES)),
    ],
)
def test_the_line_has_the_headline_and_the_table_the_likeliest_class(
    kind, line, among, skin, trusting_models, home, tmp_path, monkeypatch
):
    def analysed(_, model, **__):
        return Analysis(Answer(message="Why.", **answer_fields(kind)), model.card)

    monkeypatch.setattr(runs, "analyse_extent", analysed)
    Image.fromarray(skin).save(path := tmp_path / "a.png")
    model = trusting_models / "breast-hact"
    done = command("classify", path, "--mpp", 0.5, "--model", model, "--out", tmp_path)
    assert done.output.splitlines()[0] == f"[1/1] a.png: {line}"
    (row,) = rows_of(tmp_path)
    assert (row["prediction"], row["among"]) == ("Invasive", among)


def test_an_evaluation_gives_among(skin, trusting_models, home, tmp_path):
    Image.fromarray(skin[:200, 200:]).save(tmp_path / "a.png")
    Image.fromarray(skin[200:, 200:]).save(tmp_path / "b.png")
    (table := tmp_path / "labels.csv").write_text("image,label\na.png,Normal\nb.png,Benign\n")
    model = trusting_models / "breast-hact"
    napari_hact.evaluate(table, model=model, out=tmp_path / "out", mpp=0.5)
    rows = rows_of(tmp_path / "out")
    assert [row["among"] == row["prediction"] in CLASSES for row in rows] == [True, True]
