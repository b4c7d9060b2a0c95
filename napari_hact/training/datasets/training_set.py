"""Regions labelled in the viewer. `docs/formats.md` describes the folder."""

import hashlib
import json
import shutil
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import imagecodecs
import shapely
from pydantic import ValidationError

from napari_hact.images.grids import pixel_size, resize, shape_at
from napari_hact.images.region import Region
from napari_hact.runtime.errors import InputError
from napari_hact.runtime.files import replacing, training_sets_folder
from napari_hact.spec.settings import Settings
from napari_hact.training.datasets.cases import Case, Dataset

FORMAT_VERSION = 1
MANIFEST = "training-set.json"

_ENTRY, _IMAGE, _THUMBNAIL = "region.json", "image.png", "thumbnail.jpg"
_THUMBNAIL_PIXELS = 128


class Entry(Settings):
    label: str
    patient: str
    source: str
    """The image's path, or its layer's name if it has no file."""
    origin: tuple[int, int]
    """The row and column in the source at which the pixels start."""
    pixel_size_um: tuple[float, float]
    outline: str | None
    """Well-known text, in (x, y) pixels of the stored image."""
    added: datetime


class TrainingSet:
    """Each region is a folder of its own, which appears whole or not at all."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._regions = folder / "regions"
        if (manifest := folder / MANIFEST).exists():
            try:
                is_newer = json.loads(manifest.read_bytes())["format_version"] > FORMAT_VERSION
            except (ValueError, KeyError, TypeError) as error:
                raise InputError(f"{manifest} is damaged: {error}") from error
            if is_newer:
                raise InputError(f"{folder} has a newer format. Update napari-hact to use it.")

    def entries(self) -> dict[str, Entry]:
        """By id, oldest first."""
        found = {place.name: self._entry(place.name) for place in self._regions.glob("[!.]*/")}
        return dict(sorted(found.items(), key=lambda item: item[1].added))

    def add(self, region: Region, label: str, patient: str, source: str) -> str:
        """Return the region's id. Adding the same pixels and outline again replaces its details."""
        step = pixel_size(region.size_um, region.shape)
        outline = region.outline and shapely.transform(region.outline, lambda xy: xy / step[::-1])
        entry = Entry(
            label=_checked(label),
            patient=patient.strip(),
            source=source,
            origin=region.origin,
            pixel_size_um=tuple(step.round(9).tolist()),
            outline=outline and shapely.to_wkt(outline, rounding_precision=3),
            added=datetime.now(UTC),
        )
        content = region.pixels.tobytes() + repr((region.shape, entry.outline)).encode()
        place = self._regions / hashlib.sha256(content).hexdigest()[:16]
        if place.exists():
            _write(entry, place)
            return place.name
        self._regions.mkdir(parents=True, exist_ok=True)
        with replacing(self.folder / MANIFEST) as manifest:
            manifest.write_text(json.dumps({"format_version": FORMAT_VERSION}) + "\n")
        with tempfile.TemporaryDirectory(dir=self._regions, prefix=".") as scratch:
            draft = Path(scratch) / place.name
            _write(entry, draft)
            (draft / _IMAGE).write_bytes(imagecodecs.png_encode(region.pixels, level=1))
            small = shape_at(region.size_um, max(region.size_um) / _THUMBNAIL_PIXELS)
            (draft / _THUMBNAIL).write_bytes(imagecodecs.jpeg_encode(resize(region.pixels, small)))
            draft.rename(place)
        return place.name

    def relabel(self, region_id: str, label: str) -> None:
        entry = self._entry(region_id).model_copy(update={"label": _checked(label)})
        _write(entry, self._regions / region_id)

    def remove(self, region_id: str) -> None:
        with tempfile.TemporaryDirectory(dir=self._regions, prefix=".") as scratch:
            shutil.move(self._regions / region_id, scratch)

    def thumbnail(self, region_id: str) -> Path:
        return self._regions / region_id / _THUMBNAIL

    def case(self, region_id: str, entry: Entry) -> Case:
        source = entry.source.replace("\\", "/").rpartition("/")[2]
        return Case(
            f"{source} ({region_id[:6]})",
            self._regions / region_id / _IMAGE,
            entry.label,
            entry.patient,
            cluster=entry.source,
            pixel_size=entry.pixel_size_um,
            outline=shapely.from_wkt(entry.outline),
        )

    def dataset(self) -> Dataset:
        return Dataset([self.case(*item) for item in self.entries().items()])

    def _entry(self, region_id: str) -> Entry:
        path = self._regions / region_id / _ENTRY
        try:
            return Entry.model_validate_json(path.read_bytes())
        except (OSError, ValidationError) as error:
            raise InputError(f"{path} is missing or damaged.") from error


def training_set_folders() -> list[Path]:
    """Those that the Review dock has made, the last one added to last."""
    manifests = training_sets_folder().glob(f"*/{MANIFEST}")
    return [each.parent for each in sorted(manifests, key=lambda each: each.stat().st_mtime)]


def _checked(label: str) -> str:
    if not label.strip():
        raise InputError("Choose or type a label first.")
    return label.strip()


def _write(entry: Entry, place: Path) -> None:
    with replacing(place / _ENTRY) as draft:
        draft.write_text(entry.model_dump_json(indent=2) + "\n", encoding="utf-8")
