"""The Pipeline dock itself: a button for each stage, under that stage's settings."""

from functools import partial
from pathlib import Path
from typing import Any

import napari
from magicgui.widgets import ComboBox, Container, FileEdit, FloatSpinBox, PushButton, SpinBox
from napari.layers import Image, Labels
from qtpy.QtWidgets import QLabel, QWidget

from napari_hact.runtime.bundled import BUNDLED, DEFAULT_MODEL
from napari_hact.spec.folder import read_card
from napari_hact.spec.settings import Settings
from napari_hact.viewer.layers import drawing
from napari_hact.viewer.layers.overlays import Subject
from napari_hact.viewer.pipeline.jobs import Outcome, Stage, run_stage
from napari_hact.viewer.session import session_of
from napari_hact.viewer.state.placement import RANK
from napari_hact.viewer.text import show_text, text_label
from napari_hact.viewer.widgets.activity import Activity
from napari_hact.viewer.widgets.device_choice import DeviceChoice
from napari_hact.viewer.widgets.image_picker import ImagePicker
from napari_hact.viewer.widgets.layouts import fill_with_column, tabify_when_docked
from napari_hact.viewer.widgets.overlay_key import OverlayKey
from napari_hact.viewer.worker import Runner

_LABEL_WIDTH = 116
_NOTICE = "Classify in Review uses your Labels layers, but the model's own settings."
# A setting's group and name, with its label, tooltip and step.
_NUMBERS: dict[tuple[str, str], tuple[str, str, float]] = {
    ("nuclei", "min_area_um2"): ("Smallest (µm²)", "Smaller nuclei are dropped.", 1),
    ("nuclei", "threshold"): ("Threshold", "Lower finds fainter nuclei.", 0.05),
    ("regions", "superpixel_um"): ("Superpixel (µm)", "Its width before any are merged.", 2),
    ("regions", "compactness"): ("Compactness", "Higher gives squarer superpixels.", 5),
    ("regions", "merge_below"): ("Merge below", "Higher merges less similar neighbours.", 0.01),
    ("regions", "max_area_um2"): ("Largest (µm²)", "Superpixels do not merge past this.", 1000),
    ("cells", "k"): ("Neighbours", "How many of its nearest nuclei each is joined to.", 1),
    ("cells", "max_length_um"): ("Max edge (µm)", "Nuclei further apart are not joined.", 2.5),
}
# A stage's group of settings, its button's text, and the overlays that it shows.
_STAGES = {
    Stage.STAIN: ("stain", "Normalise stain", [drawing.NORMALISED]),
    Stage.NUCLEI: ("nuclei", "Find nuclei", [drawing.NUCLEI]),
    Stage.SUPERPIXELS: ("regions", "Find superpixels", [drawing.SUPERPIXELS]),
    Stage.GRAPHS: ("cells", "Build graphs", [drawing.CELL_GRAPH, drawing.TISSUE_GRAPH]),
}


class PipelineDock(QWidget):
    def __init__(self, viewer: "napari.viewer.Viewer") -> None:
        super().__init__()
        self.session = session_of(viewer)
        self.runner = Runner(self)
        self.picker = ImagePicker(self.session)
        self.activity = Activity(self.runner)
        self.summary, self.device = text_label(), DeviceChoice(self.session)
        self.method = ComboBox(
            label="Method",
            choices=[("Macenko", "macenko"), ("Vahadane", "vahadane"), ("None", "none")],
            tooltip="How the two stains are told apart.",
        )
        self.reference = FileEdit(
            label="Reference", tooltip="An H&E image whose colours to match. Empty: standard ones."
        )
        self.hover_net = FileEdit(
            label="Full HoVer-Net",
            tooltip="Its checkpoint, or a name such as hovernet_fast-pannuke. It gives finer "
            "types, and takes minutes without a graphics card. Empty: the quick network.",
        )
        self.reference.choose_btn.text = self.hover_net.choose_btn.text = "Choose…"
        self.key = OverlayKey(self.session.overlays)
        self.own_nuclei = self._labels_choice("Nuclei from")
        self.own_superpixels = self._labels_choice("Superpixels from")
        defaults = read_card(BUNDLED / DEFAULT_MODEL).preprocessing
        self.numbers = {
            (group, field): _number(getattr(defaults, group), field, *texts)
            for (group, field), texts in _NUMBERS.items()
        }
        self.buttons: dict[Stage, PushButton] = {}
        leading = {
            Stage.STAIN: [self.method, self.reference],
            Stage.NUCLEI: [self.own_nuclei, self.hover_net],
            Stage.SUPERPIXELS: [self.own_superpixels],
        }
        self._form = Container()
        self._form.margins = 0, 0, 0, 0
        self._form.native.layout().setSpacing(3)
        for stage, (group, text, _) in _STAGES.items():
            run = self.buttons[stage] = PushButton(text=f"▶  {stage.value}. {text}")
            run.tooltip = "Run this stage, and any that it needs, on the outline or the image."
            run.changed.connect(partial(self.run, stage))
            numbers = [widget for key, widget in self.numbers.items() if key[0] == group]
            self._form.extend([*leading.get(stage, []), *numbers, run])
        # magicgui measures the labels in another font than napari's.
        for label in self._form.native.findChildren(QLabel):
            label.setMinimumWidth(_LABEL_WIDTH)
        notice = text_label("color: gray;", text=_NOTICE)
        outcome = self.activity, self.summary, self.key
        fill_with_column(self, self.picker, self._form.native, *outcome, self.device, notice)

        tabify_when_docked(self)
        self._share_labels()
        self.session.overlays.claimed.connect(self._on_overlays_claimed)
        self.picker.runner.failed.connect(self.activity.show_error)
        self.session.overlays.changed.connect(self._list_labels)
        self.session.viewer.layers.events.inserted.connect(self._list_labels)
        self.picker.changed.connect(self._clear_overlays)

    def settings(self) -> dict[str, dict[str, Any]]:
        groups: dict[str, dict[str, Any]] = {"stain": {"method": self.method.value}}
        for (group, field), widget in self.numbers.items():
            groups.setdefault(group, {})[field] = widget.value
        return groups

    def run(self, stage: Stage, *_: Any) -> None:
        image, reference = self.picker.image, self.reference.line_edit.value.strip()
        with self.activity.showing_errors():
            self.picker.whole_extent()
            extent, maker = self.session.chosen_extent(image), self.session.stages_maker(image)
            self.session.overlays.claim(self)
            path = Path(reference) if reference else None
            hover_net = self.hover_net.line_edit.value.strip()
            given = self.settings(), path, hover_net, self.session.device
            work = partial(run_stage, stage, *given, lambda mpp: maker(extent.read(mpp)))
            self.runner.start(work, partial(self._show, image, stage))

    def _show(self, image: Image, stage: Stage, outcome: Outcome) -> None:
        for toggle in drawing.TOGGLES:
            if toggle is not drawing.EVIDENCE:
                self.session.overlays.set_shown(toggle, toggle in _STAGES[stage][2])
        self.session.overlays.draw(image, outcome.drawings)
        self.session.overlays.subject = Subject(image, outcome.maps)
        show_text(self.summary, outcome.summary)

    def _clear_overlays(self) -> None:
        if self.session.overlays.owner is self:
            self.session.overlays.claim(None)
            self.session.overlays.move_to(self.picker.image)

    def _on_overlays_claimed(self) -> None:
        self.runner.cancel()
        show_text(self.summary, "")

    def _labels_choice(self, label: str) -> ComboBox:
        def choices(_: ComboBox) -> list[tuple[str, Any]]:
            layers = (each for each in self.session.viewer.layers if isinstance(each, Labels))
            return [("Automatic", ""), *((x.name, x) for x in layers if RANK not in x.metadata)]

        made = ComboBox(label=label, choices=choices, tooltip="Or a Labels layer of your own.")
        made.changed.connect(self._share_labels)
        return made

    def _list_labels(self, _: Any = None) -> None:
        self.own_nuclei.reset_choices()
        self.own_superpixels.reset_choices()

    def _share_labels(self) -> None:
        self.session.own_nuclei = self.own_nuclei.value or None
        self.session.own_superpixels = self.own_superpixels.value or None


def _number(defaults: Settings, field: str, label: str, tooltip: str, step: float) -> Any:
    """Make a spin box with the default model's value, and the range of the setting itself."""
    schema = defaults.model_json_schema()["properties"][field]
    kind = SpinBox if schema["type"] == "integer" else FloatSpinBox
    limits = {"min": schema["minimum"], "max": schema["maximum"], "step": step}
    return kind(value=getattr(defaults, field), label=label, tooltip=tooltip, **limits)
