"""How often a model agreed with the pathologist: a confusion matrix, and shares with intervals."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import sqrt
from typing import NamedTuple

from napari_hact.review.diagnoses import Reading, Verdict, classes_of
from napari_hact.spec.answer import CANNOT_TELL, ModelNote

_Z = 1.959964
_RULED_OUT, _NOT_JUDGED = "Only rules yours out", "Not judged"


class Share(NamedTuple):
    part: int
    whole: int

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, which stays honest for a few cases, and at 0% and 100%."""
        middle = self.part + _Z**2 / 2
        half = _Z * sqrt(self.part * (self.whole - self.part) / self.whole + _Z**2 / 4)
        low, high = (each / (self.whole + _Z**2) for each in (middle - half, middle + half))
        return max(low, 0.0), min(high, 1.0)

    def __str__(self) -> str:
        if not self.whole:
            return "0 of 0"
        low, high = self.interval
        share = self.part / self.whole
        return f"{self.part:,} of {self.whole:,}: {share:.0%} ({low:.0%} to {high:.0%})"


class Cell(NamedTuple):
    readings: int
    verdict: Verdict | None


class MatrixRow(NamedTuple):
    title: str
    cells: list[Cell]
    agreed: Share


class Agreement(NamedTuple):
    """One model against the diagnoses that it has a class or a group for."""

    model: ModelNote
    columns: list[str]
    rows: list[MatrixRow]
    shares: dict[str, Share]


def agreements(readings: Iterable[Reading]) -> list[Agreement]:
    """One for each model, as the answers of two must not be pooled."""
    by_model: dict[str, list[Reading]] = defaultdict(list)
    for each in readings:
        if each.verdict and each.model:
            by_model[each.model.card_sha256].append(each)
    return [_agreement(each) for each in by_model.values()]


def _agreement(readings: Sequence[Reading]) -> Agreement:
    model = readings[0].model
    assert model is not None
    places = [(each.label, _column(each)) for each in readings]
    counts = Counter(places)
    verdicts = dict(zip(places, (each.verdict for each in readings), strict=True))
    used = [column for _, column in places]
    others = *(group.title for group in model.groups.values()), *sorted(used)
    ending = _RULED_OUT, CANNOT_TELL, _NOT_JUDGED
    named = [each for each in others if each not in ending]
    columns = [*model.classes.values(), *(each for each in (*named, *ending) if each in used)]
    columns = list(dict.fromkeys(columns))
    rows = []
    for label in dict.fromkeys([*model.classes, *model.groups]):
        own = [each for each in readings if each.label == label]
        if own or label in model.classes:
            cells = [Cell(counts[label, each], verdicts.get((label, each))) for each in columns]
            agreed = Share(sum(each.verdict == "agrees" for each in own), len(own))
            rows.append(MatrixRow(model.titles[label], cells, agreed))
    return Agreement(model, columns, rows, _shares(readings, model))


def _column(reading: Reading) -> str:
    assert reading.answer is not None
    assert reading.model is not None
    headline = reading.answer.headline(reading.model)
    if len(headline.classes) == 1:
        return reading.model.classes[headline.classes[0]]
    if headline.classes:
        return headline.title
    if reading.verdict == "disagrees":
        return _RULED_OUT
    return CANNOT_TELL if reading.answer.is_meaningful else _NOT_JUDGED


def _shares(readings: Sequence[Reading], model: ModelNote) -> dict[str, Share]:
    count, verdicts = len(readings), Counter(each.verdict for each in readings)
    # Each pair is the places, among the classes, of the diagnosis and of what is not ruled out.
    rank = {name: place for place, name in enumerate(model.classes)}
    pairs = [
        [
            {rank[name] for name in some}
            for some in (classes_of(each.label, model), each.answer.among)
        ]
        for each in readings
        if each.label and each.answer and each.verdict != "undecided"
    ]
    shares = {
        "Agreed with you": Share(verdicts["agrees"], count),
        "Agreed, where it took a side": Share(verdicts["agrees"], len(pairs)),
        "Agreed, and was as specific as you": Share(sum(its <= own for own, its in pairs), count),
        "Took no side": Share(verdicts["undecided"], count),
        "Disagreed": Share(verdicts["disagrees"], count),
    }
    if model.ordered:
        milder = sum(max(its) < min(own) for own, its in pairs)
        graver = sum(min(its) > max(own) for own, its in pairs)
        shares |= {
            "Disagreed, and was milder than you": Share(milder, count),
            "Disagreed, and was graver than you": Share(graver, count),
        }
    return shares
