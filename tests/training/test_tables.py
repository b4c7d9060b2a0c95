import csv
import io

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_hact.exchange.tables import read_table
from napari_hact.runtime.errors import InputError
from napari_hact.training.datasets.opening import open_dataset
from napari_hact.training.options import DataOptions

CLEAN = """image,label,patient,split,mpp
img/a.png,Bénin,1,train,0.5
img/b.png,Malin,2,test,0.25
"""
EXPECTED = [
    ("img/a.png", "Bénin", "1", "train", (0.5, 0.5)),
    ("img/b.png", "Malin", "2", "test", (0.25, 0.25)),
]


@pytest.fixture
def read(tmp_path):
    (tmp_path / "img").mkdir()
    for name in "ab":
        (tmp_path / "img" / f"{name}.png").touch()

    def run(content=None, name="cases.csv"):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        cases = open_dataset(tmp_path / name, DataOptions()).cases
        return [(c.name, c.label, c.patient, c.split, c.pixel_size) for c in cases]

    return run


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").replace("0.", "0,"),
        "sep=;\r\n" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", " , "),
        "Our cases, 2024\n\n" + CLEAN.replace("\n", "\n,,,,\n\n"),
        CLEAN.replace("image,label,patient,split,mpp", "File Name,CLASS,Patient_ID,Set,MPP (µm)"),
        CLEAN.replace("train", "Training").replace("test", "TEST"),
        CLEAN.replace("img/", "img\\"),
        CLEAN.replace("img/", "C:\\Users\\me\\study\\img\\"),
        CLEAN.replace("img/a.png", "IMG/A.PNG").replace("b.png", "b"),
        CLEAN + CLEAN,
        CLEAN + "img/a.png,,,,\n",
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(content, read):
    assert read(content) == EXPECTED


def test_utf_8_is_never_taken_for_another_encoding(read):
    assert read(CLEAN.replace("Malin", "滥核慷兜滥核"))[1][1] == "滥核慷兜滥核"


def test_absolute_paths(read, tmp_path):
    assert read(CLEAN.replace("img/", f"{tmp_path}/img/")) == EXPECTED


def test_a_workbook_with_a_cover_sheet_and_numbers(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this study"])
    sheet = book.create_sheet()
    for row in (["Title"], [], ["Image", "Label", "Patient", "Split", "mpp"]):
        sheet.append([None, *row])
    sheet.append([None, "img/a.png", "Bénin", 1, "train", 0.5])
    sheet.append([None, "img/b.png", "Malin", 2.0, "test", 0.25])
    book.save(tmp_path / "cases.xlsx")
    assert read(name="cases.xlsx") == EXPECTED


def test_a_patient_in_a_merged_cell_is_in_each_row(read, tmp_path):
    book = openpyxl.Workbook()
    for line in CLEAN.splitlines():
        book.active.append(line.split(","))
    book.active.merge_cells("C2:C3")
    book.save(tmp_path / "cases.xlsx")
    assert [case[2] for case in read(name="cases.xlsx")] == ["1", "1"]


def test_a_table_in_a_folder_wins_over_the_folders(read):
    read(CLEAN)
    assert read(name="") == EXPECTED


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (CLEAN.replace("a.png", "x.png").replace("b.png", "y.png"), r"x.png \(row 2\), img/y.png"),
        (CLEAN.replace("label", "kind"), "columns image, label"),
        (CLEAN.replace("patient", "Label"), "more than one 'label'"),
        (CLEAN.replace("test", "fold 3"), "Row 3 .* 'fold 3'"),
        (CLEAN.replace("0.25", "40"), "Row 3 .* '40'"),
        (CLEAN.replace("0.25", "0,25"), "Row 3 .* more cells"),
        (CLEAN.replace("b.png", "a.png"), "two labels: img/a.png"),
        (CLEAN.splitlines()[0], "no labelled image"),
        (bytes(range(256)), "header row"),
    ],
)
def test_a_faulty_table_names_the_cause(content, reason, read):
    with pytest.raises(InputError, match=reason):
        read(content)


CELL = st.text('ab1é ,;\t"\n', min_size=1).map(str.strip).filter(bool)


@given(st.lists(st.tuples(CELL, CELL), max_size=5), st.sampled_from(",;\t"))
def test_any_cell_survives(tmp_path_factory, rows, separator):
    text, path = io.StringIO(), tmp_path_factory.mktemp("table") / "any.csv"
    csv.writer(text, delimiter=separator).writerows([("x", "y"), *rows])
    path.write_bytes(text.getvalue().encode())
    found = read_table(path, {"x": ["x"], "y": ["y"]}, required="xy")
    assert [tuple(row.cells.values()) for row in found] == rows
