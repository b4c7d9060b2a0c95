import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from napari_hact.images.colour import as_rgb
from napari_hact.images.reading import read_picture, read_pixel_size
from napari_hact.runtime.errors import InputError


def with_alpha(rgb):
    return np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)])


def planes(rgb):
    return np.moveaxis(rgb, 2, 0)


LOSSLESS = {
    "rgb.png": lambda path, rgb: Image.fromarray(rgb).save(path),
    "rgba.png": lambda path, rgb: Image.fromarray(with_alpha(rgb)).save(path),
    "16.png": lambda path, rgb: path.write_bytes(imagecodecs.png_encode(rgb * np.uint16(257))),
    "12.png": lambda path, rgb: path.write_bytes(imagecodecs.png_encode(rgb * np.uint16(16))),
    "really-png.tif": lambda path, rgb: Image.fromarray(rgb).save(path, "PNG"),
    "really-tiff.jpg": lambda path, rgb: Image.fromarray(rgb).save(path, "TIFF"),
    "rgba.tif": lambda path, rgb: Image.fromarray(with_alpha(rgb)).save(path),
    "cmyk.tif": lambda path, rgb: Image.fromarray(rgb).convert("CMYK").save(path),
    "16.tif": lambda path, rgb: tifffile.imwrite(path, rgb * np.uint16(256), byteorder=">"),
    "float.tif": lambda path, rgb: tifffile.imwrite(path, rgb / np.float32(255), photometric="rgb"),
    "planar.tif": lambda path, rgb: tifffile.imwrite(
        path, planes(rgb), photometric="rgb", planarconfig="separate", compression="lzw"
    ),
    "channels.ome.tif": lambda path, rgb: tifffile.imwrite(
        path, planes(rgb), photometric="minisblack", metadata={"axes": "CYX"}
    ),
}


@pytest.mark.parametrize("name", LOSSLESS)
def test_every_storage_gives_the_plain_pixels(name, skin, tmp_path):
    LOSSLESS[name](tmp_path / name, skin)
    np.testing.assert_array_equal(read_picture(tmp_path / name).pixels, skin)


@pytest.mark.parametrize("name", ["palette.png", "palette.tif"])
def test_palette_files_give_their_colours(name, skin, tmp_path):
    image = Image.fromarray(skin).quantize(200)
    image.save(tmp_path / name)
    np.testing.assert_array_equal(read_picture(tmp_path / name).pixels, image.convert("RGB"))


def test_cmyk_jpeg_is_not_inverted(skin, tmp_path):
    Image.fromarray(skin).convert("CMYK").save(tmp_path / "a.jpg", quality=98)
    assert np.abs(read_picture(tmp_path / "a.jpg").pixels - skin.astype(int)).mean() < 2


def test_what_is_transparent_becomes_glass():
    pixels = np.array([[[0, 0, 0, 0], [100, 0, 200, 255], [0, 0, 0, 128]]], np.uint8)
    assert as_rgb(pixels).tolist() == [[[255, 255, 255], [100, 0, 200], [127, 127, 127]]]


@pytest.mark.parametrize("value", [np.nan, np.inf, -40.0, 1e9])
def test_values_that_are_not_light_are_rejected(value):
    with pytest.raises(InputError, match="not light intensities"):
        as_rgb(np.full((4, 4, 3), value))


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])
@pytest.mark.parametrize(("dpi", "mpp"), [(72, None), (96, None), (300, None), (50_800, 0.5)])
def test_print_resolutions_are_not_pixel_sizes(suffix, dpi, mpp, skin, tmp_path):
    Image.fromarray(skin).save(path := tmp_path / f"a{suffix}", dpi=(dpi, dpi))
    assert read_pixel_size(path) == (mpp and pytest.approx((mpp, mpp), rel=1e-4))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, None),
        (
            {"resolution": ((200_000, 7), (200_000, 7)), "resolutionunit": "centimeter"},
            (0.35, 0.35),
        ),
        ({"resolution": (4, 2), "imagej": True, "metadata": {"unit": "um"}}, (0.5, 0.25)),
        (
            {"description": "Aperio Image Library|MPP = 0.2520|Left = 2", "metadata": None},
            (0.252, 0.252),
        ),
        ({"ome": True, "metadata": {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5}}, (0.5, 0.25)),
        ({"ome": True, "metadata": {"PhysicalSizeX": 352.8, "PhysicalSizeY": 352.8}}, None),
        (
            {
                "ome": True,
                "metadata": {f"PhysicalSize{axis}": 460 for axis in "XY"}
                | {f"PhysicalSize{axis}Unit": "nm" for axis in "XY"},
            },
            (0.46, 0.46),
        ),
    ],
)
def test_tiff_pixel_sizes(options, expected, skin, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", skin, **options)
    assert read_pixel_size(tmp_path / "a.tif") == (expected and pytest.approx(expected))


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])
@pytest.mark.parametrize("share", [0, 0.0001, 0.5])
def test_cut_off_files_are_named(suffix, share, skin, tmp_path):
    Image.fromarray(skin).save(path := tmp_path / f"cut{suffix}")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=path.name):
        read_picture(path)


def test_a_stack_is_not_taken_for_colours(skin, tmp_path):
    tifffile.imwrite(tmp_path / "z.ome.tif", np.stack([skin] * 3), metadata={"axes": "ZYXS"})
    with pytest.raises(InputError, match="is a stack"):
        read_picture(tmp_path / "z.ome.tif")


def test_a_huge_file_is_refused_from_its_header(tmp_path):
    tifffile.imwrite(tmp_path / "huge.tif", shape=(14_000, 14_000), dtype=np.uint8)
    with pytest.raises(InputError, match="over the limit"):
        read_picture(tmp_path / "huge.tif")


@pytest.mark.parametrize(
    ("name", "mpp"),
    [
        ("CMU-1-Small-Region.svs", 0.499),
        ("OS-1-detail.ome.tif", 0.2271),
        ("pil123p.png", None),
        ("pil_sample_cmyk.jpg", None),
        ("tiff_16bit_RGB.tiff", None),
        ("tiff_strip_planar_lzw.tiff", None),
    ],
)
def test_files_that_other_tools_wrote(name, mpp, data):
    picture = read_picture(data / "formats" / name)
    assert (picture.pixels.dtype, picture.pixels.shape[2]) == (np.uint8, 3)
    assert picture.pixel_size == (mpp and pytest.approx((mpp, mpp), abs=1e-4))


def test_premultiplied_colours_fade_to_glass(tmp_path):
    pixels = np.array([[[50, 0, 100, 128], [100, 0, 200, 255]]], np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb", extrasamples=["assocalpha"])
    assert read_picture(tmp_path / "a.tif").pixels.tolist() == [[[177, 127, 227], [100, 0, 200]]]
