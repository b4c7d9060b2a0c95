import json

import numpy as np
import pytest
import shapely
from commands import command, rows_of
from made_answers import GROUPS, KINDS, answer_fields
from made_slides import write_huge, write_ome
from PIL import Image, ImageColor

import napari_hact
from napari_hact.entities.tissue import require_area
from napari_hact.exchange.outlines import read_outlines
from napari_hact.exchange.scan_files import write_scan
from napari_hact.images.picture import Picture
from napari_hact.images.reading import read_picture
from napari_hact.review.colouring import NOT_JUDGED, class_key
from napari_hact.review.scan import Scan, Window
from napari_hact.review.scan_colours import CLASS, SUSPICION, map_colours
from napari_hact.review.slide_map import SlideMap
from napari_hact.runtime.errors import CancelledError, RefusedError
from napari_hact.spec.answer import ModelNote


@pytest.fixture(scope="module")
def slide(data, tmp_path_factory):
    """Four windows by two: normal tissue, invasive carcinoma, and glass."""
    pixels = np.full((2000, 4000, 3), 244, np.uint8)
    pixels[:1000, :1000] = read_picture(data / "bach/Normal/n011.jpg").pixels[:1000, :1000]
    pixels[1000:, 3000:] = read_picture(data / "bach/Invasive/iv011.jpg").pixels[:1000, :1000]
    return write_ome(tmp_path_factory.mktemp("scan") / "slide.ome.tif", pixels)


def test_the_command_maps_the_slide_and_ranks_the_carcinoma_first(slide, home, tmp_path):
    done = command("scan", slide, "--out", tmp_path)
    assert done.exit_code == 0
    ranked = {row["rank"]: row for row in rows_of(tmp_path / "windows.csv") if row["prediction"]}
    assert {rank: (row["x"], row["y"], row["prediction"]) for rank, row in ranked.items()} == {
        "1": ("3000", "1000", "Invasive"),
        "2": ("0", "0", "Normal"),
    }
    top = read_outlines(tmp_path / "windows.geojson")[0].geometry
    assert top.equals(shapely.box(3000, 1000, 4000, 2000))
    alone = napari_hact.classify(slide, outline=top)
    assert float(ranked["1"]["p_Invasive"]) == pytest.approx(alone.probabilities["Invasive"])
    plain, painted = read_picture(slide).overview, np.array(Image.open(tmp_path / "suspicion.png"))
    change = np.abs(painted - plain.astype(int)).mean(axis=2)
    assert change[256:, 768:].mean() > 30 > 3 > change[:256, :768].mean()


def test_a_stopped_scan_resumes_even_from_a_torn_journal(slide, home, model):
    def stop_at_the_third(stage, _):
        if stage.startswith("Window 3"):
            raise CancelledError

    with pytest.raises(CancelledError):
        napari_hact.scan(slide, model=model, progress=stop_at_the_third)
    (journal,) = (home / "cache/journals").iterdir()
    journal.write_bytes(journal.read_bytes()[:-9])
    stages = []
    scan = napari_hact.scan(slide, model=model, progress=lambda stage, _: stages.append(stage))
    assert stages[1].startswith("Window 2 of")
    assert scan.is_complete
    assert [each.prediction for each in scan.top_windows()] == ["Invasive", "Normal"]
    assert napari_hact.scan(slide, model=model, progress=stop_at_the_third) == scan


def test_a_speck_of_tissue_is_found_on_a_huge_slide(skin, model, home, tmp_path):
    scan = napari_hact.scan(write_huge(tmp_path / "a.tif", skin, 71_680, 30_720), model=model)
    assert sum(each.tissue_mm2 or 0 for each in scan.windows) == pytest.approx(0.047, abs=0.01)


@pytest.mark.parametrize(
    ("classes", "ordered", "suspicion"),
    [(("Low", "High"), True, 0.8), (("Tumour", "benign"), False, 0.2), (("A", "B"), False, None)],
)
def test_suspicion_needs_an_order_or_a_harmless_class(classes, ordered, suspicion, model):
    note = ModelNote.of(model.card).model_copy(
        update={"classes": dict(zip(classes, classes, strict=True)), "ordered": ordered}
    )
    facts = {
        "probabilities": dict(zip(classes, (0.2, 0.8), strict=True)),
        "message": "",
        "n_nuclei": 1,
    }
    sure, strange = (
        Window(status=status, row=0, column=column, tissue_mm2=1, **facts)
        for column, status in ((0, "ok"), (2, "unfamiliar"))
    )
    scan = Scan(
        model=note,
        pixel_size=(1, 1),
        box=(0, 0, 9, 3),
        grid=(1, 3),
        planned=2,
        windows=(sure, strange),
    )
    assert (scan.suspicion(sure), scan.suspicion(strange)) == (suspicion, None)
    assert scan.top_windows() == [sure]
    assert map_colours(SlideMap(scan), SUSPICION)[0, 4, 3] > 0


def test_a_scan_shows_each_answer_and_all_that_it_could_not_judge(model, skin, tmp_path):
    note = ModelNote.of(model.card).model_copy(update={"groups": GROUPS})
    windows = [
        Window(row=0, column=2 * n, message=kind, n_nuclei=1, tissue_mm2=1, **answer_fields(kind))
        for n, kind in enumerate(KINDS)
    ]
    place = {"pixel_size": (1, 1), "box": (0, 0, 450, 30), "grid": (1, 15)}
    scan = Scan(model=note, planned=len(windows), windows=windows, **place)
    titles = {ImageColor.getrgb(colour): title for title, colour in class_key(note).items()}
    classes, suspicion = (map_colours(SlideMap(scan), name)[0, ::4] for name in (CLASS, SUSPICION))
    assert [titles[tuple(each)] for each in classes[:, :3].tolist()] == [
        *["Invasive carcinoma"] * 2,
        "Carcinoma: in situ or invasive",
        "No carcinoma seen",
        *["Cannot tell"] * 2,
        *["Not judged"] * 2,
    ]
    for colours in (classes, suspicion):
        assert colours[6:].tolist() == [[*ImageColor.getrgb(NOT_JUDGED), 255]] * 2
    assert "1 unfamiliar, 1 refused. The model could not judge 2" in scan.summary()
    assert [(caption, scan.wording(each)) for caption, each in scan.listing()[-2:]] == [
        ("Not judged 1", "Unfamiliar tissue"),
        ("Not judged 2", "refused"),
    ]
    write_scan(scan, Picture(skin), tmp_path)
    assert [row["among"] for row in rows_of(tmp_path / "windows.csv")][1:3] == [
        "Invasive",
        "InSitu|Invasive",
    ]
    features = json.loads((tmp_path / "windows.geojson").read_bytes())["features"]
    names = [each["properties"]["classification"]["name"] for each in features[-3:]]
    assert names == ["Cannot tell", "Unfamiliar", "Not classified"]


@pytest.mark.parametrize("area_mm2", [0, 0.001])
def test_glass_is_not_taken_for_tissue_that_was_not_judged(area_mm2):
    with pytest.raises(RefusedError) as refusal:
        require_area(area_mm2)
    facts = {"message": str(refusal.value), "n_nuclei": None, "tissue_mm2": None}
    assert not Window(row=0, column=0, **answer_fields("refused"), **facts).is_unjudged


def test_the_command_lists_tissue_that_it_refused(skin, home, tmp_path):
    Image.fromarray(skin[..., 1:2].repeat(3, axis=2)).save(tmp_path / "a.png")
    done = command("scan", tmp_path / "a.png", "--mpp", 0.5, "--out", tmp_path)
    assert "Not judged 1, x 0, y 0: This is not H&E" in done.output
    assert np.array(Image.open(tmp_path / "class.png")).mean() < 0.6 * skin[..., 1].mean()


def test_a_scan_resumes_from_a_journal_without_among(skin, trusting_models, home):
    scan = napari_hact.scan(skin, 0.5, model=trusting_models / "breast-hact")
    assert "groups" not in repr(scan.model)
    assert "encoder=" not in repr(scan.model)  # Or the journal would have another name.
    (journal,) = (home / "cache/journals").iterdir()
    ((key, (window, _)),) = json.loads(journal.read_bytes()).items()
    del window["among"]
    journal.write_text(json.dumps({key: [window | {"message": "From before."}, None]}))
    (resumed,) = napari_hact.scan(skin, 0.5, model=trusting_models / "breast-hact").windows
    assert (resumed.message, resumed.among) == ("From before.", scan.windows[0].among)
