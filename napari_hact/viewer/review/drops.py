"""Opening dropped files by their content. napari alone would ask which reader to use."""

from collections.abc import Callable
from pathlib import Path

from napari.plugins.utils import get_preferred_reader
from napari.viewer import ViewerModel
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QWidget

from napari_hact.exchange.outlines import OUTLINE_SUFFIXES
from napari_hact.exchange.saved_review import REVIEW_SUFFIX
from napari_hact.images.reading import SLIDE_SUFFIXES, is_slide
from napari_hact.viewer.worker import soon


class Drops(QObject):
    def __init__(self, dock: QWidget, viewer: ViewerModel, open_paths: Callable[..., None]) -> None:
        super().__init__(dock)
        self._viewer, self._open_paths = viewer, open_paths
        soon(self, self._watch_the_window).start()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() != QEvent.Type.Drop or event.modifiers() != Qt.KeyboardModifier.NoModifier:
            return False
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls()]
        ours = [
            p
            for p in paths
            if p.suffix.lower() in (REVIEW_SUFFIX, *OUTLINE_SUFFIXES) or is_slide(p)
        ]
        ordinary = [path for path in paths if path not in ours]
        if not paths or not all(map(_would_be_asked_about, ordinary)):
            return False
        self._open_paths(*ours)
        for path in ordinary:
            self._viewer.open(path, plugin="napari")
        event.accept()
        return True

    def _watch_the_window(self) -> None:
        window = self.parent().window()
        for widget in (window, *window.findChildren(QWidget)):
            if widget.acceptDrops():
                widget.installEventFilter(self)


def _would_be_asked_about(path: Path) -> bool:
    return path.suffix.lower() in SLIDE_SUFFIXES and not get_preferred_reader(str(path))
