import numpy as np
import openpyxl
import pytest
import shapely
import tifffile
from PIL import Image

from napari_hact.images.picture import Picture
from napari_hact.images.reading import read_label_image
from napari_hact.runtime.errors import MissingPixelSizeError
from napari_hact.training.datasets.opening import open_dataset
from napari_hact.training.datasets.training_set import TrainingSet
from napari_hact.training.options import DataOptions


@pytest.fixture
def tree(tmp_path):
    """Lay out files, which are empty unless they are given an image."""

    def make(*names, **options):
        for name, image in (each if isinstance(each, tuple) else (each, None) for each in names):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            image.save(tmp_path / name) if image else (tmp_path / name).touch()
        return open_dataset(tmp_path, DataOptions(**options))

    return make


def mask(*values, palette=False):
    """Stripes of equal area."""
    image = Image.fromarray(np.repeat(np.uint8(values), 8)[:, None].repeat(16, axis=1))
    if palette:
        image.putpalette([0, 255, 0, 0, 0, 255, 255, 255, 0, 255, 0, 0, 255, 255, 255])
    return image


def test_class_folders_within_split_folders(tree):
    dataset = tree("Train/A/1.png", "Train/B/1.png", "val/A/2.png", "x.png", "A/._3.png", mpp=0.5)
    assert [(c.label, c.split) for c in dataset.cases] == [
        ("A", "train"),
        ("B", "train"),
        ("A", "validation"),
    ]
    assert "x.png" in dataset.notes[0]


def test_subfolders_of_a_class_are_kept_together(tree):
    dataset = tree("A/p1/1.png", "A/p1/2.png", "A/p2/1.png", "B/p3/1.png", "B/p4/1.png", mpp=0.5)
    assert [case.slide for case in dataset.cases] == ["p1", "p1", "p2", "p3", "p4"]


def test_a_missing_pixel_size_is_named_before_any_work(tree):
    with pytest.raises(MissingPixelSizeError, match=r"A/1.png.*--mpp"):
        tree(("A/1.png", mask(1)))


def test_bracs(tree, tmp_path):
    book = openpyxl.Workbook()
    for row in (["WSI Filename", "Patient Id", "Set"], ["BRACS_1", 67, "x"], ["BRACS_2", 67, "y"]):
        book.active.append(row)
    book.save(tmp_path / "BRACS.xlsx")
    dataset = tree(
        "BRACS_RoI/latest_version/test/3_FEA/BRACS_2_FEA_1.png",
        "BRACS_RoI/latest_version/train/4_ADH/BRACS_1_ADH_12.png",
        "BRACS_RoI/previous_versions/train/3_ADH/BRACS_1_ADH_12.png",
    )
    assert [(c.label, c.split, c.patient, c.slide, c.pixel_size[0]) for c in dataset.cases] == [
        ("FEA", "test", "67", "BRACS_2", 0.25),
        ("ADH", "train", "67", "BRACS_1", 0.25),
    ]
    assert dataset.task == "bracs-7"


def test_bracs_images_in_a_users_own_classes_keep_those(tree):
    assert tree("Atypia/BRACS_1_ADH_1.png", mpp=0.25).cases[0].label == "Atypia"


def test_bach_has_the_published_268_and_132(tree):
    prefixes = {"Normal": "n", "Benign": "b", "InSitu": "is", "Invasive": "iv"}
    dataset = tree(
        *(
            f"ICIAR2018_BACH_Challenge/Photos/{label}/{prefix}{number:03}.tif"
            for label, prefix in prefixes.items()
            for number in range(1, 101)
        ),
        "ICIAR2018_BACH_Challenge/WSI/A01.svs",
    )
    splits = [case.split for case in dataset.cases]
    assert (splits.count("train"), splits.count("test"), dataset.task) == (268, 132, "bach")


def test_panda(tree, tmp_path):
    rows = ["a,karolinska,0,0+0", "b,radboud,3,4+3", "gone,radboud,1,3+3"]
    header = "image_id,data_provider,isup_grade,gleason_score"
    (tmp_path / "train.csv").write_text("\n".join([header, *rows]))
    dataset = tree("train_images/a.tiff", "train_images/b.tiff", "train_label_masks/b_mask.tiff")
    assert [(c.label, c.split, len(c.masks)) for c in dataset.cases] == [
        ("0", "train", 0),
        ("3", "test", 1),
    ]
    assert "gone" in dataset.notes[0]


def test_a_real_panda_biopsy_is_packed_with_its_mask(data):
    (case,) = open_dataset(data / "prostate/panda", DataOptions()).cases
    region, classes = case.read(), ["Benign", "3", "4", "5"]
    votes, whole = case.read_masks(classes), read_label_image(case.masks[0])
    assert region.pixels[..., 0].size < 0.75 * whole.size
    for pattern in (3, 4):
        packed = 16 * (votes == classes.index(str(pattern))).sum()
        assert packed == pytest.approx((whole == pattern).sum(), rel=0.03)
    assert (region.pixels[::4, ::4, 1][votes > 0] < 220).mean() > 0.8


def test_a_slide_over_the_size_limits_is_packed(tmp_path, skin):
    """Real biopsies lie across 100 mm² or more of glass."""
    (tmp_path / "train.csv").write_text("image_id,data_provider,isup_grade\na,karolinska,1")
    glass, piece = np.full((256, 256, 3), 255, np.uint8), np.ascontiguousarray(skin[:256, :256])
    with tifffile.TiffWriter(tmp_path / "a.tiff") as tiff:
        options = {"tile": (256, 256), "compression": "jpeg", "photometric": "rgb"}
        tiles = (piece if number in (33, 1000) else glass for number in range(32 * 32))
        tiff.write(tiles, shape=(8192, 8192, 3), dtype="uint8", **options)
    (case,) = open_dataset(tmp_path, DataOptions(mpp=0.5)).cases
    assert case.read().shape == (512, 1024)


def test_zurich(tree, tmp_path):
    (tmp_path / "ZT76_gleason_scores.csv").write_text(
        "TMA_spot\tclass_primary\tclass_secondary\nZT76_39_A_1_1\t2\t1\nZT76_39_A_1_2\t0\t0\n"
    )
    dataset = tree(
        "ZT111_4_A/ZT111_4_A_1_1.jpg",
        ("Gleason_masks_train/mask_ZT111_4_A_1_1.png", mask(4, 4, 4, 0, 1, 3, 3, palette=True)),
        "ZT76_39_A/ZT76_39_A_1_1.jpg",
        "ZT76_39_A/ZT76_39_A_1_2.jpg",
        "ZT76_39_A/ZT76_39_A_1_3.jpg",
        "ZT80_38_A/ZT80_38_A_1_1.jpg",
        ("Gleason_masks_test_pathologist1/mask1_ZT80_38_A_1_1.png", mask(1, 4, palette=True)),
        ("Gleason_masks_test_pathologist2/mask2_ZT80_38_A_1_1.png", mask(2, 4, palette=True)),
    )
    assert [(case.label, case.split) for case in dataset.cases] == [
        ("5+3", "train"),
        ("4+3", "validation"),
        ("Benign", "validation"),
        ("3+3", "test"),
    ]
    assert "ZT76_39_A_1_3" in dataset.notes[0]


@pytest.mark.parametrize(("fold", "splits"), [(1, ["test", "train"]), (2, ["train", "validation"])])
def test_vancouver_takes_the_pathologists_vote(fold, splits, tree):
    dataset = tree(
        "Train Imgs/slide001_core003.jpg",
        "Train Imgs/slide002_core001.jpg",
        ("Maps1_T/slide001_core003_classimg_nonconvex.png", mask(0, 4, 4, 3)),
        ("Maps3_T/slide001_core003_classimg_nonconvex.png", mask(0, 4, 4, 3)),
        ("Maps4_T/slide001_core003_classimg_nonconvex.png", mask(0, 5, 5, 5)),
        ("Maps1_T/slide002_core001_classimg_nonconvex.png", mask(0, 1, 6, 0)),
        published_split=fold,
    )
    assert [case.label for case in dataset.cases] == ["4+3", "Benign"]
    assert [case.split for case in dataset.cases] == splits


@pytest.mark.parametrize(
    ("drawn", "label"),
    [
        ([(0, 5), *[(0, 0)] * 5], None),
        ([(1, 5), *[(1, 0)] * 5], "Benign"),
        ([(3, 5), *[(3, 0)] * 5], "3+3"),
        ([(0, 0), (0, 0), (0, 4), (0, 4), (0, 3)], "4+4"),
    ],
)
def test_a_pathologist_who_left_a_place_blank_has_a_vote(drawn, label, tree):
    masks = [
        (f"Maps{n}_T/slide001_core003_classimg_nonconvex.png", mask(*values))
        for n, values in enumerate(drawn)
    ]
    other = "Maps0_T/slide002_core001_classimg_nonconvex.png", mask(1)
    dataset = tree("slide001_core003.jpg", "slide002_core001.jpg", other, *masks)
    assert {case.name: case.label for case in dataset.cases}.get("slide001_core003.jpg") == label
    assert ("slide001_core003" in " ".join(dataset.notes)) == (label is None)


def test_a_training_set_gives_back_what_was_added(tmp_path, skin):
    region = Picture(skin, (0.5, 0.25)).region(outline=shapely.Point(230, 200).buffer(150))
    regions = TrainingSet(tmp_path / "set")
    first = regions.add(region, "=Tumour", " P1 ", "slides/a.svs")
    second = regions.add(Picture(skin).region(0.5), "Other", "", "b")
    assert regions.add(region, "Tumour", "P2", "slides/a.svs") == first
    regions.relabel(first, "Stroma")
    regions.remove(second)
    (case,) = open_dataset(tmp_path / "set", DataOptions()).cases
    assert (case.label, case.patient, case.cluster) == ("Stroma", "P2", "slides/a.svs")
    np.testing.assert_array_equal(case.read().pixels, region.pixels)
    assert case.read().size_um == region.size_um
    assert case.read().outline.symmetric_difference(region.outline).area < 1


def test_a_failed_write_leaves_no_half_region(tmp_path, skin, monkeypatch):
    def full_disk(*_, **__):
        raise OSError("No space left on device")

    monkeypatch.setattr("imagecodecs.jpeg_encode", full_disk)
    with pytest.raises(OSError, match="No space"):
        TrainingSet(tmp_path).add(Picture(skin).region(0.5), "A", "", "a")
    assert list((tmp_path / "regions").iterdir()) == []
