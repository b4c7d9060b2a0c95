from pathlib import Path

import numpy as np
import pytest
import shapely
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from made_slides import write_aperio, write_dicom, write_huge, write_leica, write_ome, write_ventana
from PIL import Image

import napari_hact
from napari_hact.analysis.streaming import analyse_streamed
from napari_hact.batch.inputs import find_inputs
from napari_hact.exchange.outlines import read_outlines
from napari_hact.images.picture import Picture
from napari_hact.images.pyramid import Level
from napari_hact.images.reading import is_slide, read_picture
from napari_hact.runtime.bundled import SAMPLE
from napari_hact.runtime.errors import InputError, TooLargeError
from napari_hact.runtime.progress import silent

SLIDES = {
    "aperio": write_aperio,
    "ome": write_ome,
    "ome in strips": lambda path, rgb: write_ome(path, rgb, tile=None, rowsperstrip=50),
    "ome in planes": lambda path, rgb: write_ome(path, rgb, axes="SYX", planarconfig="separate"),
    "ome in channels": lambda path, rgb: write_ome(path, rgb, axes="CYX", compression="zlib"),
    "ome of 12 bits": lambda path, rgb: write_ome(path, rgb * np.uint16(16)),
    "leica": lambda path, rgb: write_leica(path, rgb, 300, 70),
    "ventana": write_ventana,
    "dicom": write_dicom,
}


@pytest.mark.parametrize("kind", SLIDES)
def test_a_slide_is_known_by_its_content_and_read_lazily(kind, skin, tmp_path):
    path = SLIDES[kind](tmp_path / "misnamed.png", skin)
    picture = read_picture(path)
    assert is_slide(path)
    assert isinstance(picture.pixels, Level)
    assert picture.pixel_size == pytest.approx((0.5, 0.5))
    np.testing.assert_array_equal(picture.pixels[100:390, 127:], skin[100:390, 127:])
    np.testing.assert_array_equal(picture.region().pixels, skin)


def test_ordinary_and_fluorescence_files_are_not_slides(skin, tmp_path):
    Image.fromarray(skin).save(tmp_path / "a.png")
    tifffile.imwrite(tmp_path / "a.tif", skin, tile=(64, 64))
    write_ome(tmp_path / "glow.ome.tif", skin * np.uint16(16), axes="CYX")
    assert not any(map(is_slide, tmp_path.iterdir()))


spans = st.builds(slice, st.integers(0, 5000), st.integers(0, 5000), st.integers(1, 3000))


@given(spans, spans)
def test_a_level_slices_like_an_array(rows, columns):
    values = np.broadcast_to(np.arange(4500, dtype=np.uint8)[:, None, None], (4500, 4300, 3))
    level = Level(Path(), (4500, 4300), lambda y, x, h, w: values[y : y + h, x : x + w])
    np.testing.assert_array_equal(level[rows, columns], values[rows, columns])


@given(st.floats(0, 700), st.floats(0, 500), st.floats(30, 200))
def test_a_coarser_level_is_read_at_its_true_place(x, y, side):
    def ramps(height, width):
        rows, columns = np.indices((height, width)) + 0.5
        return np.dstack([rows / height, columns / width, 0 * rows])

    picture = Picture(np.empty((803, 1001, 3)), (0.12, 0.12), (ramps(200, 250), ramps(50, 62)))
    region = picture.region(outline=shapely.box(x, y, x + side, y + side))
    assert region.mpp == pytest.approx(0.12)
    assert region.pixels.shape[0] == pytest.approx(side / 4, abs=3)
    centre = region.pixels[..., :2].mean(axis=(0, 1)) / 255 * picture.shape
    assert centre == pytest.approx(
        np.add(region.origin, np.divide(region.shape, 2)), abs=2.1
    )  # 8 bits


def test_a_40x_slide_is_classified_from_its_20x_level(skin, skin_analysis, model, tmp_path):
    path = write_aperio(tmp_path / "a.svs", skin.repeat(2, 0).repeat(2, 1), mpp=0.25)
    assert read_picture(path).region().pixels.shape == skin.shape
    analysis = napari_hact.classify(path, model=model)
    assert (analysis.probabilities, analysis.signals.mpp) == (skin_analysis.probabilities, 0.25)
    assert napari_hact.segment(path, model=model)[0].shape == (802, 946)


def test_a_region_of_a_huge_slide_gives_the_plain_answer(skin, skin_analysis, model, tmp_path):
    path = write_huge(tmp_path / "huge.tif", skin, top=71_680, left=30_720)
    outline = shapely.box(30_720, 71_680, 30_720 + 473, 71_680 + 401)
    analysis = napari_hact.classify(path, model=model, outline=outline)
    assert analysis.probabilities == skin_analysis.probabilities
    with pytest.raises(TooLargeError, match=r"for HACT-Net\. Scan it"):
        napari_hact.classify(path, model=model)
    streamed = napari_hact.classify(path, model="breast-ms-rgcn")
    assert streamed.n_nuclei == pytest.approx(skin_analysis.n_nuclei, rel=0.1)
    places = streamed.tiles.graph.positions_um / 0.5
    assert places.mean(axis=0) == pytest.approx((71_680 + 200, 30_720 + 236), abs=64)


def test_streaming_gives_the_answer_of_one_pass(data):
    model, path = napari_hact.load_model("breast-ms-rgcn"), data / "bach/InSitu/is024.jpg"
    whole = napari_hact.classify(path, 0.5, model=model)
    streamed = analyse_streamed(read_picture(path).extent(0.5), model, silent, block_um=450)
    assert streamed.status == whole.status
    assert streamed.probabilities == pytest.approx(whole.probabilities, abs=0.02)
    assert streamed.n_nuclei == pytest.approx(whole.n_nuclei, rel=0.02)
    assert streamed.tissue_mm2 == pytest.approx(whole.tissue_mm2, rel=0.02)
    assert np.corrcoef(streamed.attention, whole.attention)[0, 1] > 0.9


def test_qupath_counts_from_the_bounds_and_asap_from_the_files_corner(skin, tmp_path):
    picture = read_picture(write_leica(tmp_path / "a.scn", skin, left=300, top=70))
    box = shapely.box(10, 20, 210, 120)
    points = "".join(f'<Coordinate X="{x + 300}" Y="{y + 70}"/>' for x, y in box.exterior.coords)
    area = f'<Annotation Type="Polygon">{points}</Annotation>'
    files = {
        "a.json": shapely.to_geojson(box),
        "a.xml": f"<ASAP_Annotations>{area}</ASAP_Annotations>",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        (outline,) = read_outlines(tmp_path / name)
        np.testing.assert_array_equal(
            picture.region(None, outline.on(picture)).pixels, skin[20:120, 10:210]
        )


def test_the_files_of_a_dicom_slide_are_one_input(skin, tmp_path):
    for name in "ab":
        write_dicom(tmp_path / name, skin)
    assert [each.name for each in find_inputs([tmp_path])] == ["a/0.dcm", "b/0.dcm"]


def test_a_damaged_tile_names_the_slide(tmp_path):
    path = write_ome(tmp_path / "cut.ome.tif", read_picture(SAMPLE).pixels, compression="zlib")
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 3)
        file.write(bytes(100_000))
    with pytest.raises(InputError, match=r"cut\.ome\.tif cannot be read"):
        read_picture(path).region()
