"""Choosing the image, and showing or asking for its pixel size."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image
from napari.layers._source import current_source
from qtpy.QtCore import QSignalBlocker, Signal
from qtpy.QtWidgets import QFormLayout, QLineEdit, QWidget

from napari_hact.exchange.saved_review import REVIEW_SUFFIX
from napari_hact.images.limits import check_mpp
from napari_hact.images.picture import Extent, PixelSize
from napari_hact.images.reading import IMAGE_SUFFIXES
from napari_hact.runtime.errors import CancelledError, InputError
from napari_hact.viewer.breast_sample import CREDIT
from napari_hact.viewer.session import Session
from napari_hact.viewer.state.images import (
    extent_of,
    layer_pixel_size,
    pixel_size_of,
    set_typed_mpp,
    share_units,
)
from napari_hact.viewer.state.placement import RANK, zoom_to
from napari_hact.viewer.state.reader import NOTE, SKIN_NOTE, SOURCE, LayerData, scene_layers
from napari_hact.viewer.text import AMBER, show_text, text_label
from napari_hact.viewer.widgets.activity import showing_errors
from napari_hact.viewer.widgets.controls import ask_to_open, button, choice
from napari_hact.viewer.widgets.layouts import row
from napari_hact.viewer.worker import FILES, Runner

_PRESETS = {"20x": 0.5, "40x": 0.25}


class ImagePicker(QWidget):
    changed = Signal()
    """The user chose another image or another pixel size."""

    def __init__(self, session: Session, open_file: Callable[[Path], None] | None = None) -> None:
        """With `open_file`, the Open button also takes saved reviews."""
        super().__init__()
        self._session, self._open_file = session, open_file
        self.runner = Runner(self, FILES)
        self._images: list[Image] = []
        self._chosen: tuple[Image | None, Any] = None, None
        self.images = choice("The image to analyse.")
        self.images.setPlaceholderText("Open or drop an image")
        self.mpp = QLineEdit()
        self.mpp.setToolTip("Micrometres per pixel. A wrong value gives a wrong class.")
        self.mpp.setFixedWidth(58)
        self.origin = text_label()
        self.note = text_label(f"color: {AMBER};")
        self.presets: dict[str, QWidget] = {}
        for name, mpp in _PRESETS.items():
            tip = f"Scanned at {name}: {mpp} µm per pixel."
            self.presets[name] = button(name, tip, partial(self.set_mpp, mpp))
        opener = button("Open…", "Open an image, a slide or a saved review.", self._ask_for_file)
        tip = f"Download a breast region (1 MB) from GitHub, once, and open it. {CREDIT}"
        self.breast = button("Try a breast sample", tip, self._open_breast_sample)
        self._remarks = row(self.note, self.breast)
        self.form = QFormLayout(self)
        self.form.setContentsMargins(0, 0, 0, 0)
        self.form.setVerticalSpacing(4)
        self.form.addRow("Image", row(self.images, opener))
        self.form.addRow(
            "Pixel size", row(self.mpp, self.origin, *self.presets.values(), stretch=1)
        )
        self.form.addRow(self._remarks)

        self.images.currentIndexChanged.connect(self._show_image)
        self.images.activated.connect(self._bring_to_front)
        self.mpp.editingFinished.connect(self.apply_typed_mpp)
        session.pixel_size_changed.connect(self._show_image)
        events = session.viewer.layers.events
        for event in (events.inserted, events.removed):
            event.connect(self._list_images)
        events.inserting.connect(self._prepare_units)
        self._list_images()

    @property
    def image(self) -> Image | None:
        index = self.images.currentIndex()
        return self._images[index] if 0 <= index < len(self._images) else None

    def open(self, *paths: Path) -> None:
        self.runner.start(lambda _: chain.from_iterable(map(scene_layers, paths)), self.add)

    def add(self, layer: LayerData) -> Image:
        share_units(self._images, in_um="units" in layer[1])
        image = self._session.viewer.add_image(layer[0], **layer[1])
        self._fit(image)
        return image

    def choose_none(self) -> None:
        for image in self._images:
            image.visible = False
        self.images.setCurrentIndex(-1)

    def whole_extent(self) -> Extent:
        """Return the whole image, at any pixel size that was typed but not yet entered."""
        if not self.apply_typed_mpp():
            raise InputError("Correct the pixel size first.")
        return extent_of(self._session.viewer, self.image, None)

    def set_mpp(self, mpp: float | None) -> None:
        if (image := self.image) is not None:
            scale = tuple(image.scale)
            set_typed_mpp(image, mpp)
            self._session.pixel_size_changed.emit()
            if tuple(image.scale) != scale:
                self._fit(image)

    def apply_typed_mpp(self) -> bool:
        """Adopt what was typed, and say whether the field now holds something usable."""
        if not self.mpp.isModified():
            return True
        text = self.mpp.text().strip().replace(",", ".")
        try:
            if text:
                check_mpp(float(text))
        except ValueError as error:
            problem = str(error) if isinstance(error, InputError) else "Type a number in µm."
            self._remark(problem)
            return False
        self.set_mpp(float(text) if text else None)
        return True

    def _ask_for_file(self) -> None:
        suffixes = (*IMAGE_SUFFIXES, REVIEW_SUFFIX) if self._open_file else IMAGE_SUFFIXES
        if path := ask_to_open(self, "Open an H&E image", suffixes):
            (self._open_file or self.open)(path)

    def _open_breast_sample(self) -> None:
        with showing_errors(self.runner.failed.emit), suppress(CancelledError):
            self._session.viewer.open_sample("napari-hact", "breast")

    def _remark(self, note: str) -> None:
        """Offer the breast sample while there is nothing that a model could classify."""
        show_text(self.note, note)
        self.breast.setVisible(is_offered := not self._images or note == SKIN_NOTE)
        self._remarks.setVisible(is_offered or bool(note))

    def _fit(self, image: Image) -> None:
        """Zoom to this image alone, as the others may be far larger."""
        zoom_to(self._session.viewer, image, (0, 0, *image.level_shapes[0][:-3:-1]), share=0.97)

    def _bring_to_front(self) -> None:
        """Raise the chosen image, which the other images would hide."""
        layers, image = self._session.viewer.layers, self.image
        if image is not None:
            image.visible = True
            highest = max(map(layers.index, self._images))
            if highest > layers.index(image):
                layers.move(layers.index(image), highest + 1)
            self._fit(image)

    def _prepare_units(self, _: Any) -> None:
        """napari checks the units of a file that it opens before any plugin gets the layer."""
        source = current_source()
        plugin = source.sample[0] if source.sample else source.reader_plugin
        if plugin in ("napari", "napari-hact"):
            share_units(self._images, in_um=plugin != "napari")

    def _share_units(self) -> None:
        if (image := self.image) is not None:
            size = pixel_size_of(image)[0] if SOURCE in image.metadata else layer_pixel_size(image)
            share_units(self._images, in_um=size is not None)

    def _list_images(self, _: Any = None) -> None:
        layers = self._session.viewer.layers
        images = [each for each in layers if isinstance(each, Image) and RANK not in each.metadata]
        added = [image for image in images if image not in self._images]
        preferred = [image for image in added if image.rgb or image.source.path]
        stays = self.image in images or (self.image is None and not added)
        chosen = (preferred or [self.image] * stays or images or [None])[-1]
        for image in added:
            image.events.name.connect(self._list_images)
            for event in (image.events.scale, image.events.units):
                event.connect(self._show_image)
        self._images = images
        with QSignalBlocker(self.images):
            self.images.clear()
            self.images.addItems([image.name for image in images])
            self.images.setCurrentIndex(-1 if chosen is None else images.index(chosen))
        self._share_units()
        self._show_image()
        if chosen in added and chosen.source.sample and SOURCE in chosen.metadata:
            self._fit(chosen)

    def _show_on_canvas(self, image: Image, size: PixelSize | None) -> None:
        shown = layer_pixel_size(image)
        is_true = bool(size and shown and np.allclose(size, shown))
        self._session.viewer.canvas.overlays.scale_bar.visible = is_true
        # Another case would show around this one, as if it were part of it.
        for other in self._images if image is not self._chosen[0] else ():
            if SOURCE in other.metadata:
                other.visible = other is image

    def _show_image(self) -> None:
        image = self.image
        size, origin = (None, "") if image is None else pixel_size_of(image)
        missing = image is not None and size is None
        self.mpp.setText(f"{max(size):.4g}" if size else "")
        self.origin.setText("µm: needed" if missing else f"µm, {origin}" if size else "µm")
        self.origin.setStyleSheet(f"color: {AMBER};" if missing else "")
        self._remark("" if image is None else image.metadata.get(NOTE, ""))
        if image is not None:
            self._show_on_canvas(image, size)
        if self._chosen != (image, size):
            self._chosen = image, size
            self._share_units()
            self.changed.emit()
