import gzip
import json
import zipfile

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from napari_hact.exchange.outlines import is_outline_file, read_outlines
from napari_hact.images.outlines import Plane, plane_at
from napari_hact.images.picture import Picture
from napari_hact.review.marks import outline_of, strokes_of
from napari_hact.runtime.errors import InputError

words = st.sampled_from(
    ["type", "features", "geometry", "coordinates", "properties", "Polygon", "Feature"]
)
documents = st.recursive(
    words | st.integers() | st.none(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(words, inner, max_size=4),
    max_leaves=12,
)


@given(documents | st.fixed_dictionaries({"type": st.just("Polygon"), "coordinates": documents}))
def test_any_json_gives_outlines_or_a_message(tmp_path_factory, document):
    (path := tmp_path_factory.getbasetemp() / "any.json").write_text(json.dumps(document))
    try:
        outcome = {outline.geometry.geom_type for outline in read_outlines(path)}
    except InputError as error:
        outcome = str(error).split()[0]
    assert outcome in ({"Polygon"}, "any.json")


@given(
    st.lists(st.tuples(*[st.integers(0, 10**6)] * 2, st.integers(1, 999)), min_size=1), documents
)
def test_any_polygons_are_read_whatever_else_they_carry(tmp_path_factory, discs, extra):
    areas = [shapely.Point(x, y).buffer(radius, 2) for x, y, radius in discs]
    features = [{"geometry": each.__geo_interface__, "properties": {"x": extra}} for each in areas]
    found = written(tmp_path_factory.getbasetemp(), json.dumps({"features": features}))
    assert [each.geometry for each in found] == areas


@pytest.mark.parametrize("name", ["holed.geojson", "qupath05.geojson", "geojson_example.json"])
def test_geojson_that_other_tools_wrote(name, data):
    assert all(outline.geometry.area > 0 for outline in read_outlines(data / "formats" / name))


def written(folder, text, encoding="utf-8"):
    (path := folder / "a.xml").write_text(text, encoding=encoding)
    return read_outlines(path)


def aperio_region(corners, kind=0, negative=0):
    vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in corners)
    return (
        f'<Region Type="{kind}" NegativeROA="{negative}"><Vertices>{vertices}</Vertices></Region>'
    )


def test_nested_and_classified_qupath_objects(tmp_path):
    def feature(side, **properties):
        geometry = shapely.box(0, 0, side, side).__geo_interface__
        return {"type": "Feature", "geometry": geometry, "properties": properties}

    children = [feature(2, objectType="cell"), feature(3, classification={"names": ["A", "B"]})]
    document = [feature(9, childObjects=children, classification={"name": "Tumor"}), feature(5)]
    found = written(tmp_path, json.dumps(document))
    assert [(each.name, each.label, each.geometry.area) for each in found] == [
        ("1", "Tumor", 81),
        ("2", "", 25),
        ("3", "A: B", 9),
    ]


def test_aperio_areas_are_those_that_imagescope_measured(data):
    found = read_outlines(data / "formats/TCGA-EJ-5518-01Z-00-DX1.xml")
    measured = [29046449.6, 641099844.1, 3853031.2, 8308723.7]
    assert [each.geometry.area for each in found] == pytest.approx(measured, rel=0.01)


def test_asap_groups_name_its_areas(data):
    found = read_outlines(data / "formats/CMU-1_segmentation.xml")
    assert [each.label for each in found] == ["malignant", "malignant", "benign", "benign"]
    assert found[0].geometry.exterior.coords[0] == (6197.44482, 20333.0215)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_aperio_holes_ellipses_and_arrows(encoding, tmp_path):
    regions = [
        aperio_region([(0, 0), ("100,0", 0), (100, 100), (0, 100)]),
        aperio_region([(20, 20), (60, 60)], kind=1, negative=1),
        aperio_region([(30, 30), (40, 50)], kind=2),
        aperio_region([(0, 0), (9, 9)], kind=3),
    ]
    text = (
        f"<Annotations><Annotation><Regions>{''.join(regions)}</Regions></Annotation></Annotations>"
    )
    areas = [each.geometry.area for each in written(tmp_path, text, encoding)]
    assert areas == pytest.approx([8400, 157], abs=0.1)


def test_xml_expands_no_entities(tmp_path):
    with pytest.raises(InputError, match="EntitiesForbidden"):
        written(tmp_path, '<!DOCTYPE a [<!ENTITY e "x">]><Annotations>&e;</Annotations>')


numbers = st.sampled_from(["0", "7", "-3,5", "1e400", "nan", "", "x"]) | st.integers(0, 50)
corner_lists = st.lists(st.tuples(numbers, numbers), max_size=6)


@pytest.mark.filterwarnings("ignore:invalid value")
@given(st.lists(st.builds(aperio_region, corner_lists, st.integers(0, 4), st.integers(0, 1))))
def test_any_aperio_xml_gives_areas_or_a_message(tmp_path_factory, regions):
    layers = aperio_region([(0, 0), (30, 20)], kind=1), "".join(regions)
    text = "".join(f"<Annotation>{each}</Annotation>" for each in layers)
    try:
        found = written(tmp_path_factory.getbasetemp(), f"<Annotations>{text}</Annotations>")
        outcome = found[0].geometry.area == 600 and all(each.geometry.is_valid for each in found)
    except InputError as error:
        has_no_number = any(f'"{each}"' in text for each in ("1e400", "nan", "", "x"))
        outcome = has_no_number and str(error).startswith("a.xml")
    assert outcome


@given(
    st.lists(
        st.tuples(st.integers(0, 60), st.integers(0, 60), st.integers(2, 30)),
        min_size=1,
        max_size=6,
    )
)
def test_strokes_keep_holes_and_the_islands_in_them(discs):
    area = shapely.box(-40, -40, 100, 100)
    for x, y, radius in discs:
        area ^= shapely.Point(x, y).buffer(radius, 3)
    assert (outline_of(strokes_of(area)) ^ area).area < 1e-6


BOX = shapely.box(0, 0, 30, 20)


def zipped(path, *names):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, shapely.to_geojson(BOX))
    return path


def test_compressed_outlines_are_read_as_the_plain_file(tmp_path):
    (packed := tmp_path / "a.geojson.gz").write_bytes(
        gzip.compress(shapely.to_geojson(BOX).encode())
    )
    for path in (packed, zipped(tmp_path / "a.zip", "a.geojson", "__MACOSX/._a.geojson")):
        assert is_outline_file(path)
        assert [each.geometry for each in read_outlines(path)] == [BOX]
        path.write_bytes(path.read_bytes()[:-30])
        with pytest.raises(InputError, match=f"{path.name} cannot be read"):
            read_outlines(path)


def test_other_archives_are_not_taken_for_outlines(tmp_path, monkeypatch):
    assert not is_outline_file(zipped(tmp_path / "a.zip", "a.tif"))
    assert not is_outline_file(tmp_path / "brain.nii.gz")
    with pytest.raises(InputError, match="holds 2 outline files"):
        read_outlines(zipped(tmp_path / "a.zip", "a.geojson", "b.geojson"))
    monkeypatch.setattr("napari_hact.exchange.outlines._MAX_BYTES", 1000)
    (tmp_path / "a.gz").write_bytes(gzip.compress(bytes(100_000)))
    with pytest.raises(InputError, match="over the limit"):
        read_outlines(tmp_path / "a.gz")


@pytest.mark.parametrize("form", ["parts", "rings"])
def test_an_island_in_a_hole_counts(form, tmp_path):
    rings = [shapely.box(n, n, 200 - n, 200 - n).exterior.coords[:] for n in (0, 30, 60, 90)]
    parts = [rings[:2], rings[2:]] if form == "parts" else [rings]
    (outline,) = written(tmp_path, json.dumps({"type": "MultiPolygon", "coordinates": parts}))
    region = Picture(np.zeros((200, 200, 3), np.uint8)).region(1, outline.geometry)
    assert region.area_mm2 * 1e6 == pytest.approx(200**2 - 140**2 + 80**2 - 20**2)
    assert region.inside((200, 200))[100, [15, 45, 75, 100]].tolist() == [1, 0, 1, 0]


def test_an_outline_belongs_to_its_plane(tmp_path):
    def on_planes(*depths, shown=None):
        areas = [BOX.__geo_interface__ | {"plane": {"c": -1, "z": z, "t": 0}} for z in depths]
        (path := tmp_path / "a.json").write_text(json.dumps([{"geometry": a} for a in areas]))
        return read_outlines(path, shown)

    assert [each.other_plane for each in on_planes(0, 2, shown=Plane(z=2))] == [Plane(), None]
    picture, (first, second) = Picture(np.zeros((50, 50, 3))), on_planes(0, 2)
    assert first.on(picture) == on_planes(2)[0].on(picture) == BOX
    with pytest.raises(InputError, match=r"another plane of the stack \(z=2"):
        second.on(picture)


@pytest.mark.parametrize(
    ("axes", "plane"),
    [(["-3"], (4, 0)), ("T", (0, 4)), (["-4", "-3"], (7, 4)), ("ZT", (4, 7)), ("ZC", (4, 0))],
)
def test_a_stacks_axes_give_the_plane(axes, plane):
    assert plane_at([4, 7][: len(axes)], axes) == plane
