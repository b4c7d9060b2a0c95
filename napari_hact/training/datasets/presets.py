"""The tasks of the two papers."""

from napari_hact.spec.gleason import grade_groups
from napari_hact.spec.task import Group, Question, Task

_BRACS = {
    "N": "Normal",
    "PB": "Benign",
    "UDH": "Usual ductal hyperplasia",
    "FEA": "Flat epithelial atypia",
    "ADH": "Atypical ductal hyperplasia",
    "DCIS": "Ductal carcinoma in situ",
    "IC": "Invasive carcinoma",
}
_BRACS_GROUPS = {
    "Normal": ("N",),
    "Noncancerous": ("PB", "UDH"),
    "Precancerous": ("ADH", "FEA"),
    "Cancerous": ("DCIS", "IC"),
}
_BRACS_QUESTIONS = (
    ("N PB UDH ADH FEA DCIS", "IC"),
    ("N PB UDH", "ADH FEA DCIS"),
    ("N", "PB UDH"),
    ("PB", "UDH"),
    ("ADH FEA", "DCIS"),
    ("FEA", "ADH"),
)
_GRADE_GROUPS = {"Benign": "Benign"} | {f"GG{n}": f"Grade group {n}" for n in range(1, 6)}


def _breast(classes: dict[str, str], **more: object) -> Task:
    fields = {"organ": "breast", "classes": classes, "ordered": True, "worst_part_decides": True}
    return Task.model_validate(fields | more)


def _cancer(title: str, lowest: int) -> Group:
    return Group(title=title, classes=tuple(_GRADE_GROUPS)[lowest:])


def _gleason_aliases() -> dict[str, str]:
    numbers = {str(number): name for number, name in enumerate(_GRADE_GROUPS)}
    return {"negative": "Benign", "0+0": "Benign"} | numbers | grade_groups()


PRESETS = {
    "bach": _breast(
        {
            "Normal": "Normal",
            "Benign": "Benign",
            "InSitu": "In situ carcinoma",
            "Invasive": "Invasive carcinoma",
        },
        cannot_call="atypia (ADH, FEA)",
        groups={
            "NoCarcinoma": Group(title="No carcinoma seen", classes=("Normal", "Benign")),
            "Carcinoma": Group(
                title="Carcinoma: in situ or invasive", classes=("InSitu", "Invasive")
            ),
        },
        aliases={"Malignant": "Carcinoma"},
    ),
    "bracs-7": _breast(_BRACS),
    "bracs-4": _breast(
        {name: name for name in _BRACS_GROUPS},
        aliases={label: name for name, labels in _BRACS_GROUPS.items() for label in labels},
    ),
    "bracs-tree": _breast(
        _BRACS,
        questions=[
            Question(milder=tuple(milder.split()), worse=tuple(worse.split()))
            for milder, worse in _BRACS_QUESTIONS
        ],
    ),
    "grade-groups": Task(
        organ="prostate",
        classes=_GRADE_GROUPS,
        ordered=True,
        aliases=_gleason_aliases(),
        groups={
            "GG4+": _cancer("Cancer, grade group 4 or 5", lowest=4),
            "GG2+": _cancer("Cancer, grade group 2 or higher", lowest=2),
            "Cancer": _cancer("Cancer, grade not certain", lowest=1),
        },
    ),
}
