"""The table that a comparison gives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_hact.exchange.files import write_table
from napari_hact.images.grids import Floats, Indices
from napari_hact.models.task import Task
from napari_hact.runtime.files import replacing
from napari_hact.training.datasets.cases import Case
from napari_hact.training.metrics import balanced_accuracy
from napari_hact.training.options import ComparisonOptions
from napari_hact.training.scores import BALANCED_ACCURACY, TITLES, Estimate, gain, score
from napari_hact.training.variants import VARIANTS

_GAIN = "gain"


class Trial(NamedTuple):
    """One network's answers for the cases that it was not fitted to."""

    arch: str
    seed: int
    fold: int
    cases: Indices
    probabilities: Floats


@dataclass(frozen=True, eq=False)
class Comparison:
    task: Task
    cases: Sequence[Case]
    labels: Indices
    groups: Indices
    trials: Sequence[Trial]
    options: ComparisonOptions

    @cached_property
    def scores(self) -> dict[str, dict[str, Estimate]]:
        """By variant, over all folds and seeds. `gain` is in balanced accuracy, on `reference`."""
        results, classes = {}, list(self.task.classes)
        for arch in self.options.archs:
            cases, answers = self._answers(arch)
            truth, groups = self.labels[cases], self.groups[cases]
            results[arch] = score(truth, answers, groups, classes, ordered=self.task.ordered)
            if (other := self.reference(arch)) != arch:
                theirs = self._answers(other)[1]
                results[arch][_GAIN] = gain(truth, answers.argmax(1), theirs.argmax(1), groups)
        return results

    def reference(self, arch: str) -> str:
        """The first variant that reads the same kind of graph."""
        is_hact = {name: VARIANTS[name].changes["kind"] == "hact" for name in self.options.archs}
        return next(name for name in is_hact if is_hact[name] == is_hact[arch])

    def markdown(self) -> str:
        keys = [key for key in TITLES if key in self.scores[self.options.archs[0]]]
        lines = [["`--arch`", *(TITLES[key] for key in keys), "Gain in balanced accuracy"]]
        lines.append(["---"] * len(lines[0]))
        for arch, scores in self.scores.items():
            gained = f"{scores[_GAIN]} on `{self.reference(arch)}`" if _GAIN in scores else ""
            lines.append([f"`{arch}`", *(str(scores[key]) for key in keys), gained])
        return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)

    def write(self, folder: Path) -> None:
        rows = [self._row(arch) for arch in self.options.archs]
        write_table(
            folder / "comparison.csv", list(dict.fromkeys(k for r in rows for k in r)), rows
        )
        columns = ["arch", "seed", "fold", "image", "label", "group"]
        columns += [f"p_{name}" for name in self.task.classes]
        predictions = (dict(zip(columns, row, strict=True)) for row in self._predictions())
        write_table(folder / "predictions.csv", columns, predictions)
        settings = self.options.model_dump_json(indent=2, exclude={"scheduler"})
        for name, text in {"comparison.md": self.markdown(), "options.json": settings}.items():
            with replacing(folder / name) as draft:
                draft.write_text(text, encoding="utf-8")

    def _answers(self, arch: str, seed: int | None = None) -> tuple[Indices, Floats]:
        own = [each for each in self.trials if each.arch == arch and seed in (None, each.seed)]
        return np.hstack([each.cases for each in own]), np.vstack([e.probabilities for e in own])

    def _row(self, arch: str) -> dict[str, object]:
        seeds = [self._answers(arch, seed) for seed in {each.seed for each in self.trials}]
        each_seed = [balanced_accuracy(self.labels[cases], p.argmax(axis=1)) for cases, p in seeds]
        row: dict[str, object] = {"arch": arch, "cases": len(seeds[0][0]), "seeds": len(seeds)}
        if len(seeds) > 1:
            row[f"{BALANCED_ACCURACY}_seed_sd"] = round(float(np.std(each_seed, ddof=1)), 4)
        for key, estimate in self.scores[arch].items():
            row |= zip((key, f"{key}_low", f"{key}_high"), estimate, strict=True)
        return row | {"gain_on": self.reference(arch)}

    def _predictions(self) -> Iterator[tuple[object, ...]]:
        for trial in self.trials:
            for index, answers in zip(trial.cases, trial.probabilities, strict=True):
                case = self.cases[index]
                known = case.name, case.label, self.groups[index]
                yield *trial[:3], *known, *answers.astype(float).round(6).tolist()
