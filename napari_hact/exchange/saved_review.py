"""A review as one file: a zip archive of versioned JSON and arrays."""

import json
import zipfile
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from napari_hact.images.grids import resize
from napari_hact.images.picture import Picture
from napari_hact.review.review import FORMAT_VERSION, Review
from napari_hact.runtime.errors import InputError
from napari_hact.runtime.files import replacing
from napari_hact.spec.settings import first_fault

REVIEW_SUFFIX = ".hact"
MAX_BYTES = 4_000_000_000
_MANIFEST = "review.json"
_MAX_MANIFEST_BYTES = 200_000_000
_COMPARED = 96, 96
_SAME_CORRELATION = 0.99


def write_review(review: Review, path: Path, comment: bytes = b"") -> None:
    contents: dict[str, bytes] = {}
    manifest = review.model_dump_json(context=contents)
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.comment = comment
        archive.writestr(_MANIFEST, manifest, zipfile.ZIP_DEFLATED, compresslevel=1)
        for name, content in contents.items():
            archive.writestr(name, content)


def read_review(path: Path) -> Review:
    try:
        with zipfile.ZipFile(path) as archive:
            if (
                sum(each.file_size for each in archive.infolist()) > MAX_BYTES
                or archive.getinfo(_MANIFEST).file_size > _MAX_MANIFEST_BYTES
            ):
                raise InputError("It is over the size limit for a review.")
            fields = json.loads(archive.read(_MANIFEST))
            if (version := fields["format_version"]) > FORMAT_VERSION:
                raise InputError(f"It has format {version}. Update napari-hact to open it.")
            contents = {name: archive.read(name) for name in archive.namelist()}
        review = Review.model_validate(fields, context=contents)
        # What the dock draws at once is tried now. The results are checked as they are shown.
        _ = review.slide.pixels, [region.outline for region in review.regions]
        return review
    except InputError as error:
        raise InputError(f"{path.name} cannot be opened: {error}") from error
    except ValidationError as error:
        raise InputError(f"{path.name} is a damaged review: {first_fault(error)}") from error
    except Exception as error:  # zipfile, zlib and json each have error types of their own.
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path.name} cannot be read as a review: {cause}") from error


def is_slide_of(review: Review, picture: Picture) -> bool:
    """By its size and its look, which a renamed or converted copy keeps."""
    if picture.shape != review.slide.shape:
        return False
    then, now = (
        resize(each, _COMPARED).mean(axis=2).ravel()
        for each in (review.slide.pixels, picture.overview)
    )
    if min(then.std(), now.std()) < 1:
        return bool(np.abs(then - now).max() < 4)
    return bool(np.corrcoef(then, now)[0, 1] > _SAME_CORRELATION)
