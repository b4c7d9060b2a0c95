"""Gleason scores, and the grade groups that they make."""

from itertools import product


def grade_groups() -> dict[str, str]:
    """For each score, as in `3+4` and `3+4=7`."""
    groups = {}
    for first, second in product((3, 4, 5), repeat=2):
        total = first + second
        group = {6: 1, 7: first - 1, 8: 4}.get(total, 5)
        groups[f"{first}+{second}"] = groups[f"{first}+{second}={total}"] = f"GG{group}"
    return groups
