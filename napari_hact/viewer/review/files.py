"""A review's files: saving, exporting, reopening, and opening what is dropped on the window."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path, PureWindowsPath

from napari.plugins.utils import get_preferred_reader
from napari.viewer import ViewerModel
from qtpy.QtCore import QEvent, QObject, Qt, QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QWidget

from napari_hact.exchange.outlines import is_outline_file
from napari_hact.exchange.qupath import write_review_geojson
from napari_hact.exchange.report import write_report
from napari_hact.exchange.review_tables import write_nuclei, write_regions
from napari_hact.exchange.saved_review import REVIEW_SUFFIX, is_slide_of, read_review
from napari_hact.images.reading import IMAGE_SUFFIXES, is_slide
from napari_hact.review.review import Review
from napari_hact.runtime.errors import InputError
from napari_hact.runtime.progress import Progress
from napari_hact.viewer.session import Session
from napari_hact.viewer.state.images import picture_of, plane_of
from napari_hact.viewer.state.reader import PICTURE, LayerData, scene_layers
from napari_hact.viewer.text import text_label
from napari_hact.viewer.widgets.activity import showing_errors
from napari_hact.viewer.widgets.controls import (
    ask_to_open,
    ask_to_save,
    button,
    confirmed,
    menu_button,
    shortcut,
)
from napari_hact.viewer.widgets.image_picker import ImagePicker
from napari_hact.viewer.widgets.layouts import fill, row
from napari_hact.viewer.worker import FILES, Runner, single_shot

type Writer = Callable[[Review, Path], None]

_SAVE_KEY = "Alt+S"
_NOTICE = "For research use only"
_EXPORTS: dict[str, tuple[str, Writer]] = {
    "Regions and nuclei for QuPath": (".geojson", write_review_geojson),
    "Table of regions": (".regions.csv", write_regions),
    "Table of nuclei": (".nuclei.csv", write_nuclei),
}


class FileButtons(QWidget):
    def __init__(self, session: Session, show_error: Callable[[str], None]) -> None:
        super().__init__()
        self._session, self._state, self._show_error = session, session.state, show_error
        self.runner = Runner(self, FILES)
        self.save = button("Save", f"Save the whole review as one file. ({_SAVE_KEY})", self._save)
        exports = {
            f"{title}…": partial(self._export, title, *how) for title, how in _EXPORTS.items()
        }
        self.export = menu_button(
            "Export",
            "Write the results for other tools.",
            exports | {"Save the review as…": partial(self._save, asks=True)},
        )
        self.report = button(
            "Report",
            "Write one page for this case, and open it in the browser.",
            partial(self._export, "Report", ".html", write_report),
        )
        self.notice = text_label("color: gray;")
        fill(self, row(self.notice, self.save, self.export, self.report))
        self.layout().setContentsMargins(6, 0, 6, 0)
        shortcut(self, _SAVE_KEY, self.save.click)
        self.runner.failed.connect(show_error)
        self.runner.busy_changed.connect(self._show)
        self._state.changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        copy = self._state.working_copy
        self.save.setText("Saved" if copy and copy.saved_as and copy.is_saved else "Save")
        self.save.setEnabled(copy is not None)
        # A second export would supersede the first before it was written.
        for each in (self.export, self.report):
            each.setEnabled(copy is not None and not self.runner.busy)
        self.notice.setText("Writing…" if self.runner.busy else _NOTICE)

    def _save(self, *, asks: bool = False) -> None:
        with showing_errors(self._show_error):
            self._session.finish_edits()
            copy = self._state.require_review()
            is_known = copy.saved_as and not asks and Path(copy.saved_as).exists()
            path = Path(copy.saved_as or "") if is_known else self._ask("Review", REVIEW_SUFFIX)
            if path:
                self._state.save(path)

    def _export(self, title: str, suffix: str, write: Writer) -> None:
        with showing_errors(self._show_error):
            self._session.finish_edits()
            review = self._state.review
            if write is write_review_geojson:
                plane = plane_of(self._session.viewer, self._state.image)
                write = partial(write_review_geojson, plane=plane)
            if path := self._ask(title, suffix):
                self.runner.finish(partial(write, review, path), lambda _: _show_file(path))

    def _ask(self, title: str, suffix: str) -> Path | None:
        copy = self._state.require_review()
        beside = Path(copy.saved_as or copy.slide_path or Path.home() / "review").parent
        return ask_to_save(self, title, beside / (Path(copy.review.slide.name).stem + suffix))


def _show_file(path: Path) -> None:
    if path.suffix == ".html":
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(path)))


class ReviewOpener(QObject):
    """Opens a saved review with its slide, wherever that now is."""

    def __init__(
        self, session: Session, picker: ImagePicker, show_error: Callable[[str], None]
    ) -> None:
        super().__init__(picker)
        self._session, self._state, self._picker = session, session.state, picker
        self._show_error = show_error
        self.runner = Runner(self, FILES)
        self.runner.failed.connect(show_error)

    def open(self, path: Path) -> None:
        with showing_errors(self._show_error):
            review, state = read_review(path), self._state
            if state.is_open and is_slide_of(review, picture_of(self._session.viewer, state.image)):
                self._restore(review, path)
                return
            # A Windows path splits at either slash, so the name cannot lead out of the folder.
            name = PureWindowsPath(review.slide.name).name
            places = [path.parent / name, *state.working_copies.slide_paths(name)]
            show = partial(self._show, review, path)
            self.runner.start(partial(_first_match, review, places), show)

    def _show(self, review: Review, path: Path, layer: LayerData | None) -> None:
        if layer:
            self._picker.add(layer)
            self._restore(review, path)
        elif slide := ask_to_open(self._picker, f"Where is {review.slide.name}?", IMAGE_SUFFIXES):
            show = partial(self._show, review, path)
            self.runner.start(lambda _: [_matching_layer(review, slide)], show)
        else:
            self._show_error(f"{path.name} needs its slide, {review.slide.name}, which has moved.")

    def _restore(self, review: Review, path: Path) -> None:
        question = (
            f"This slide has work that was never saved to a file. Replace it with {path.name}? "
            "No keeps that work open."
        )
        if not self._state.has_unsaved_work or confirmed(self._picker, question):
            self._state.restore(review, path)


def _first_match(review: Review, places: Sequence[Path], _: Progress) -> Iterator[LayerData | None]:
    for place in places:
        with suppress(InputError):
            yield _matching_layer(review, place)
            return
    yield None


def _matching_layer(review: Review, slide: Path) -> LayerData:
    for layer in scene_layers(slide):
        if is_slide_of(review, layer[1]["metadata"][PICTURE]):
            return layer
    raise InputError(f"{slide.name} is not the slide of this review, {review.slide.name}.")


class DropFilter(QObject):
    """Opens dropped files by their content. napari alone goes by their suffix."""

    def __init__(self, dock: QWidget, viewer: ViewerModel, open_paths: Callable[..., None]) -> None:
        super().__init__(dock)
        self._viewer, self._open_paths = viewer, open_paths
        single_shot(self, self._watch_the_window).start()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() != QEvent.Type.Drop or event.modifiers() != Qt.KeyboardModifier.NoModifier:
            return False
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls()]
        ours = list(filter(_is_ours, paths))
        ordinary = [path for path in paths if path not in ours]
        if not ours or not all(path.suffix.lower() in IMAGE_SUFFIXES for path in ordinary):
            return False
        self._open_paths(*ours)
        for path in ordinary:
            self._viewer.open(path, plugin=get_preferred_reader(str(path)) or "napari")
        event.accept()
        return True

    def _watch_the_window(self) -> None:
        window = self.parent().window()
        for widget in (window, *window.findChildren(QWidget)):
            if widget.acceptDrops():
                widget.installEventFilter(self)


def _is_ours(path: Path) -> bool:
    return path.suffix.lower() == REVIEW_SUFFIX or is_outline_file(path) or is_slide(path)
