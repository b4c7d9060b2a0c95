"""The live loss and score curves."""

from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from qtpy.QtCore import QEvent

from napari_hact.training.monitor import ENCODER, NETWORK, Check
from napari_hact.viewer.text import AMBER, SKY
from napari_hact.viewer.worker import single_shot

_STAGES = {ENCODER: "Encoder", NETWORK: "Graph network"}


class Curves(FigureCanvasQTAgg):
    def __init__(self) -> None:
        super().__init__(Figure(layout="constrained", facecolor="none"))
        self.checks: dict[str, list[Check]] = {}
        self._replotter = single_shot(self, self._plot)
        self.setFixedHeight(150)
        self.setToolTip("Loss should fall, and balanced accuracy on the validation cases rise.")
        self._losses, self._scores = self.figure.subplots(1, 2)
        self.clear()

    def clear(self) -> None:
        self.checks = {}
        self.hide()

    def add(self, stage: str, check: Check) -> None:
        earlier = self.checks.get(stage)
        if earlier and check.done <= earlier[-1].done:  # The next fold.
            self.checks = {}
        self.checks.setdefault(stage, []).append(check)
        self._plot()
        self.show()

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.StyleChange and self.checks:
            self._replotter.start()

    def _plot(self) -> None:
        ink = self.parentWidget().palette().windowText().color().name()
        for axes, title in ((self._losses, "Loss"), (self._scores, "Balanced accuracy")):
            axes.clear()
            axes.set_title(title, color=ink, size=8)
            axes.set(facecolor="none", xlim=(0, len(self.checks)))
            axes.set_xticks(
                [n + 0.5 for n in range(len(self.checks))], map(_STAGES.get, self.checks)
            )
            axes.tick_params(colors=ink, labelsize=7, length=0)
            axes.spines[:].set_color("gray")
        for place, checks in enumerate(self.checks.values()):
            done = [place + check.done for check in checks]
            _, losses, validation_losses, scores = zip(*checks, strict=True)
            lines = self._losses.plot(done, losses, ".-", color=SKY, markersize=3)
            lines += self._losses.plot(done, validation_losses, ".-", color=AMBER, markersize=3)
            self._scores.plot(done, scores, ".-", color=AMBER, markersize=3)
        self._losses.set_ylim(bottom=0)
        self._scores.set_ylim(0, 1.04)
        names = ["training", "validation"]
        self._scores.legend(
            lines, names, loc="lower right", fontsize=7, frameon=False, labelcolor=ink
        )
        self.draw_idle()
