"""A review as one self-contained HTML page."""

import base64
from datetime import date
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from napari_hact.analysis.maps import PLACE_UM, Maps
from napari_hact.exchange.figures import at_most, overlaid, overview_with_map
from napari_hact.images.grids import RGB
from napari_hact.models.evidence import EXPLAINER_NAMES
from napari_hact.review import colouring
from napari_hact.review.packing import as_jpeg
from napari_hact.review.result import Result
from napari_hact.review.review import Review, Roi
from napari_hact.review.scan import Scan
from napari_hact.review.wording import (
    decisive_nuclei_in_words,
    not_ruled_out,
    second_opinion_in_words,
)
from napari_hact.runtime.files import replacing
from napari_hact.spec.answer import percent

_FIGURE_SIDE = 800
_MOST_HEATMAPS = 3


def write_report(review: Review, path: Path) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": percent, "data_url": _data_url, "not_ruled_out": not_ruled_out}
    scan = review.fresh_scan
    results = filter(None, map(review.fresh_result, review.regions))
    models = [each.model for result in results for each in result.opinions]
    models += [scan.model] if scan else []
    page = templates.get_template("report.html.jinja").render(
        review=review,
        today=date.today(),
        regions=[_section(review, roi) for roi in review.regions],
        scan=scan and _scan(review, scan),
        models={each.card_sha256: each for each in models}.values(),
        heat=[f"rgba{(*(round(255 * c) for c in each[:3]), each[3])}" for each in colouring.HEAT],
    )
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="backslashreplace")


def _section(review: Review, roi: Roi) -> dict[str, Any]:
    result, outline = review.fresh_result(roi), roi.outline
    diagnosis, model = review.diagnosed(roi)
    second = result.second if result else None
    return {
        "region": roi,
        "result": result,
        "diagnosis": (model.titles[diagnosis] if model else diagnosis) or "None given",
        "opinions": [each for each in (result.opinions[0], second) if each] if result else [],
        "second": second_opinion_in_words(result.opinions[0], second) if result and second else "",
        "wording": review.wording(roi) or "Not classified",
        "colour": review.colour(roi),
        "path": _svg_path(outline),
        "corner": outline.bounds[:2] if outline else None,
        "figures": _figures(result) if result else None,
    }


def _figures(result: Result) -> dict[str, Any]:
    maps = result.maps()
    region, pixels = maps.region, at_most(maps.region.pixels, _FIGURE_SIDE)
    panels, places, words = {"Tissue": pixels}, [], ""
    for opinion in result.opinions:
        if opinion.n_regions is None or maps.superpixels is None:
            continue
        names = result.shown_unasked(opinion, maps)[:_MOST_HEATMAPS]
        for name in names:
            heat = colouring.ranked_heat(maps.superpixels.labels, maps.evidence[name].regions)
            caption = f"{opinion.model.network}'s evidence for {opinion.model.classes[name]}"
            panels[caption] = overlaid(pixels, colouring.heat_colours(heat))
        if names:
            places = _places(maps, names[0])
            words = decisive_nuclei_in_words(maps.concepts, maps.evidence[names[0]].nuclei)
    if maps.tiles and maps.attention is not None and result.opinions[0].is_meaningful:
        heat = colouring.attention_heat(region, maps.tiles, maps.attention)
        caption = "Where the model looked, which is not where tumour is"
        panels[caption] = overlaid(pixels, colouring.heat_colours(heat))
    return {
        "panels": panels,
        "places": places,
        "words": words,
        "explainer": EXPLAINER_NAMES[result.explainer],
        "size_um": region.size_um,
        "path": _svg_path(region.outline),
    }


def _places(maps: Maps, name: str) -> list[RGB]:
    centres = maps.decisive_places(name)
    return [maps.region.around(centre, PLACE_UM) for centre in centres]


def _scan(review: Review, scan: Scan) -> dict[str, Any]:
    maps = {"Class": colouring.class_map(scan)}
    maps |= {"Suspicion": colouring.suspicion_map(scan)} if scan.weights else {}
    overview, shape = review.slide.pixels, review.slide.shape
    return {
        "scan": scan,
        "key": colouring.class_key(scan.model),
        "not_judged": colouring.NOT_JUDGED,
        "panels": {
            k: overview_with_map(overview, shape, scan.box, each) for k, each in maps.items()
        },
    }


def _svg_path(outline: BaseGeometry | None) -> str:
    rings = shapely.get_rings(shapely.get_parts(outline)) if outline else []
    return " ".join(
        "M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in shapely.get_coordinates(ring)) + "Z"
        for ring in rings
    )


def _data_url(pixels: RGB) -> str:
    content = as_jpeg(np.ascontiguousarray(pixels)).tobytes()
    return f"data:image/jpeg;base64,{base64.b64encode(content).decode()}"
