"""Choosing the image, and showing or asking for its pixel size."""

from functools import partial
from pathlib import Path
from typing import Any

from napari.layers import Image
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QFormLayout, QLineEdit, QWidget

from napari_hact.images.limits import check_mpp
from napari_hact.images.reading import IMAGE_SUFFIXES
from napari_hact.runtime.errors import InputError
from napari_hact.viewer.opening import NOTE, LayerData, image_layer
from napari_hact.viewer.overlays import is_overlay
from napari_hact.viewer.session import Session
from napari_hact.viewer.source import TYPED_MPP, pixel_size_of
from napari_hact.viewer.widgets import AMBER, button, choice, row, say, text_label
from napari_hact.viewer.worker import Runner

_PRESETS = {"20x": 0.5, "40x": 0.25}


class ImagePicker(QWidget):
    changed = Signal()
    """Another image or another pixel size."""

    def __init__(self, session: Session, runner: Runner) -> None:
        super().__init__()
        self._session, self._runner = session, runner
        self._images: list[Image] = []
        self._chosen: tuple[Image | None, Any] = None, None
        self.images = choice("The image to analyse.")
        self.images.setPlaceholderText("Open or drop an image")
        self.mpp = QLineEdit()
        self.mpp.setToolTip("Micrometres per pixel. A wrong value gives a wrong class.")
        self.mpp.setFixedWidth(58)
        self.origin = text_label()
        self.note = text_label(f"color: {AMBER};")
        self.presets = {
            name: button(
                name, f"Scanned at {name}: {mpp} µm per pixel.", partial(self.set_mpp, mpp)
            )
            for name, mpp in _PRESETS.items()
        }
        opener = button("Open…", "Open a PNG, JPEG, TIFF or OME-TIFF image.", self._ask_for_file)
        self.form = QFormLayout(self)
        self.form.setContentsMargins(0, 0, 0, 0)
        self.form.setVerticalSpacing(4)
        self.form.addRow("Image", row(self.images, opener))
        self.form.addRow(
            "Pixel size", row(self.mpp, self.origin, *self.presets.values(), stretch=1)
        )
        self.form.addRow(self.note)

        self.images.currentIndexChanged.connect(self._show_image)
        self.images.activated.connect(self._bring_to_front)
        self.mpp.editingFinished.connect(self.take_typed_mpp)
        session.pixel_size_changed.connect(self._show_image)
        events = session.viewer.layers.events
        for event in (events.inserted, events.removed):
            event.connect(self._list_images)
        self._list_images()

    @property
    def image(self) -> Image | None:
        index = self.images.currentIndex()
        return self._images[index] if 0 <= index < len(self._images) else None

    def open(self, path: Path) -> None:
        self._runner.start(lambda _: [image_layer(path)], self._add_image)

    def set_mpp(self, mpp: float | None) -> None:
        if self.image is not None:
            self.image.metadata[TYPED_MPP] = mpp
            self._session.pixel_size_changed.emit()

    def take_typed_mpp(self) -> bool:
        """Adopt what was typed, and say whether the field now holds something usable."""
        if not self.mpp.isModified():
            return True
        text = self.mpp.text().strip().replace(",", ".")
        try:
            if text:
                check_mpp(float(text))
        except ValueError as error:
            say(self.note, str(error) if isinstance(error, InputError) else "Type a number in µm.")
            return False
        self.set_mpp(float(text) if text else None)
        return True

    def _ask_for_file(self) -> None:
        patterns = " ".join(f"*{suffix}" for suffix in IMAGE_SUFFIXES)
        name, _ = QFileDialog.getOpenFileName(self, "Open an H&E image", "", f"Images ({patterns})")
        if name:
            self.open(Path(name))

    def _add_image(self, layer: LayerData) -> None:
        self._session.viewer.add_image(layer[0], **layer[1])
        self._session.viewer.reset_view()

    def _bring_to_front(self) -> None:
        """Other images would hide the one that the answer is about."""
        layers, image = self._session.viewer.layers, self.image
        if image is not None:
            image.visible = True
            if any(layers.index(other) > layers.index(image) for other in self._images):
                layers.move(layers.index(image), len(layers))

    def _list_images(self, _: Any = None) -> None:
        layers = self._session.viewer.layers
        images = [layer for layer in layers if isinstance(layer, Image) and not is_overlay(layer)]
        added = [image for image in images if image not in self._images]
        preferred = [image for image in added if image.rgb or image.source.path]
        chosen = (preferred or [self.image] * (self.image in images) or images or [None])[-1]
        for image in added:
            for event in (image.events.name, image.events.scale, image.events.units):
                event.connect(self._list_images)
        self._images = images
        self.images.blockSignals(True)
        self.images.clear()
        self.images.addItems([image.name for image in images])
        self.images.setCurrentIndex(images.index(chosen) if images else -1)
        self.images.blockSignals(False)
        self._show_image()

    def _show_image(self) -> None:
        image = self.image
        size, origin = (None, "") if image is None else pixel_size_of(image)
        missing = image is not None and size is None
        self.mpp.setText(f"{max(size):.4g}" if size else "")
        self.origin.setText("µm: needed" if missing else f"µm, {origin}" if size else "µm")
        self.origin.setStyleSheet(f"color: {AMBER};" if missing else "")
        say(self.note, "" if image is None else image.metadata.get(NOTE, ""))
        if self._chosen != (image, size):
            self._chosen = image, size
            self.changed.emit()
