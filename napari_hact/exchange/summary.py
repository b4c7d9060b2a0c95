"""How a model did against one reader over many cases, as a page that Qt and browsers both show."""

from collections.abc import Sequence

from napari_hact.exchange.report import rendered
from napari_hact.review.agreement import agreements
from napari_hact.review.diagnoses import Reading
from napari_hact.review.review import Review


def summary_page(reviews: Sequence[Review], *, by_region: bool, blinded_only: bool) -> str:
    """A diagnosis that was committed blinded counts as it was then, whatever it is now."""
    pairs = [
        pair
        for review in reviews
        for pair in zip(
            _readings(review, by_region), _readings(review.as_blinded(), by_region), strict=True
        )
    ]
    counted = [then if then.diagnosis or blinded_only else now for now, then in pairs]
    blinded = [(now, then) for now, then in pairs if then.verdict]
    left_out = {
        "without a blinded diagnosis" if blinded_only else "without a diagnosis": sum(
            not each.diagnosis for each in counted
        ),
        "without an answer on show": sum(
            bool(each.diagnosis and not each.answer) for each in counted
        ),
        "with a diagnosis that counts as no class": sum(
            bool(each.diagnosis and each.answer and not each.label) for each in counted
        ),
    }
    return rendered(
        "summary.html.jinja",
        by_region=by_region,
        agreements=agreements(counted),
        total=len(counted),
        compared=sum(each.verdict is not None for each in counted),
        blinded=len(blinded),
        changed=sum(now.label != then.label for now, then in blinded),
        left_out=[f"{count:,} {why}" for why, count in left_out.items() if count],
    )


def _readings(review: Review, by_region: bool) -> list[Reading]:
    return [review.reading(roi) for roi in review.regions] if by_region else [review.case_reading]
