"""A review as one self-contained HTML page."""

import base64
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from napari_hact.analysis.maps import PLACE_UM, Maps
from napari_hact.analysis.measurements import MEASURES, SIZE_BINS_UM2, size_histogram
from napari_hact.exchange.figures import (
    TISSUE_OPACITY,
    at_most,
    overlaid,
    overview_with_map,
    with_types,
)
from napari_hact.images.grids import RGB
from napari_hact.models.evidence import EXPLAINER_NAMES
from napari_hact.review import colouring
from napari_hact.review.diagnoses import UNLIKE, Reading
from napari_hact.review.packing import as_jpeg
from napari_hact.review.result import Result
from napari_hact.review.review import Review, Roi
from napari_hact.review.scan import Scan
from napari_hact.review.scan_colours import map_colours, map_key, map_names
from napari_hact.review.slide_map import SlideMap
from napari_hact.review.wording import (
    blinding_in_words,
    decisive_nuclei_in_words,
    not_ruled_out,
    reasons,
    scope_of,
    second_opinion_in_words,
    verdict_in_words,
)
from napari_hact.runtime.files import replacing
from napari_hact.spec.answer import percent
from napari_hact.spec.preprocessing import TISSUE_CLASSES

_FIGURE_SIDE = 800
_MOST_HEATMAPS = 3


def rendered(template: str, **values: object) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": percent, "data_url": _data_url, "not_ruled_out": not_ruled_out}
    templates.filters |= {"reasons": reasons, "scope": scope_of, "verdict": verdict_in_words}
    return templates.get_template(template).render(today=date.today(), **values)


def write_page(page: str, path: Path) -> None:
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="backslashreplace")


def write_report(review: Review, path: Path) -> None:
    scan, blinded = review.fresh_scan, review.as_blinded()
    results = filter(None, map(review.fresh_result, review.regions))
    models = [each.model for result in results for each in result.opinions]
    models += [scan.model] if scan else []
    page = rendered(
        "report.html.jinja",
        review=review,
        case=review.case_reading,
        blinding=blinding_in_words(review),
        unlike=UNLIKE,
        regions=[
            _section(review, roi, blinded.reading(then))
            for roi, then in zip(review.regions, blinded.regions, strict=True)
        ],
        scan=scan and _scan(review, scan),
        models={each.card_sha256: each for each in models}.values(),
        tissue_opacity=TISSUE_OPACITY,
        pattern_key=colouring.PATTERN_COLOURS,
        size_bins=SIZE_BINS_UM2,
        heat=[f"rgba{(*(round(255 * c) for c in each[:3]), each[3])}" for each in colouring.HEAT],
    )
    write_page(page, path)


def _section(review: Review, roi: Roi, blinded: Reading) -> dict[str, Any]:
    result, outline, reading = review.fresh_result(roi), roi.outline, review.reading(roi)
    absent = "Hidden" if review.is_withheld else "Out of date" if roi.result else "Not classified"
    second = result.second if result else None
    return {
        "region": roi,
        "result": result,
        "reading": reading,
        "blinded": blinded,
        "opinions": [each for each in (result.opinions[0], second) if each] if result else [],
        "second": second_opinion_in_words(result.opinions[0], second, reading)
        if result and second
        else "",
        "wording": reading.answered or absent,
        "colour": reading.colour,
        "path": _svg_path(outline),
        "corner": outline.bounds[:2] if outline else None,
        "figures": _figures(result) if result else None,
    }


def _figures(result: Result) -> dict[str, Any]:
    maps = _without_evidence_on_empty(result.maps())
    region, pixels = maps.region, at_most(maps.region.pixels, _FIGURE_SIDE)
    panels, places, words = {"Tissue": pixels}, [], ""
    for opinion in result.opinions:
        if opinion.n_regions is None or maps.superpixels is None:
            continue
        names = result.shown_unasked(opinion, maps)[:_MOST_HEATMAPS]
        for name in names:
            heat = colouring.evidence_heat(maps, name)
            caption = f"{opinion.model.network}'s evidence for {opinion.model.classes[name]}"
            panels[caption] = overlaid(pixels, colouring.heat_colours(heat))
        if names:
            places = _places(maps, names[0])
            words = decisive_nuclei_in_words(maps.concepts, maps.evidence[names[0]].nuclei)
    if maps.tiles and maps.attention is not None and result.opinions[0].is_meaningful:
        heat = colouring.on_tissue(
            colouring.attention_heat(region, maps.tiles, maps.attention), maps
        )
        caption = "Where the model looked, which is not where tumour is"
        panels[caption] = overlaid(pixels, colouring.heat_colours(heat))
    return {
        "panels": panels,
        "places": places,
        "words": words,
        "explainer": EXPLAINER_NAMES[result.explainer],
        "size_um": region.size_um,
        "path": _svg_path(region.outline),
        "types": _types(pixels, maps),
        "lesion": _lesion(pixels, result, maps),
        "patterns": _patterns(pixels, result, maps),
        "measurements": _measurements(result),
        "histogram": _histogram(result, maps),
    }


def _without_evidence_on_empty(maps: Maps) -> Maps:
    """So that no decisive place is a lumen."""
    if maps.tissue_classes is None:
        return maps
    is_tissue = maps.tissue_classes.names != "empty"
    evidence = {k: replace(v, regions=v.regions * is_tissue) for k, v in maps.evidence.items()}
    return maps.extended(evidence=evidence)


def _types(pixels: RGB, maps: Maps) -> dict[str, Any] | None:
    if maps.nuclei is None or maps.nuclei.types is None:
        return None
    classes = TISSUE_CLASSES if maps.tissue_classes else {}
    return {
        "pixels": with_types(pixels, maps),
        "nuclei": {k.capitalize(): v for k, v in colouring.type_colours(maps.nuclei.types).items()},
        "tissue": {title: colouring.TISSUE_COLOURS[name] for name, title in classes.items()},
    }


def _lesion(pixels: RGB, result: Result, maps: Maps) -> RGB | None:
    """It was measured only if the answer leaves a severe class open."""
    if maps.lesion is None or "lesion_mm2" not in result.measurements:
        return None
    return overlaid(pixels, colouring.lesion_colours(maps), 1)


def _patterns(pixels: RGB, result: Result, maps: Maps) -> RGB | None:
    if maps.patterns is None or "tumour_share" not in result.measurements:
        return None
    return overlaid(pixels, colouring.pattern_colours(maps), 1)


def _measurements(result: Result) -> list[tuple[str, str]]:
    """Lymphocytes are both a tissue class and a type, so a class's share says what it is of."""
    endings = {f"{name}_share": " of the tissue" for name in TISSUE_CLASSES}
    return [
        (each.title, each.text(result.measurements[name]) + endings.get(name, ""))
        for name, each in MEASURES.items()
        if name in result.measurements
    ]


def _histogram(result: Result, maps: Maps) -> list[int]:
    """Empty where there were too few nuclei to measure their spread."""
    if maps.nuclei is None or "epithelial_area_median_um2" not in result.measurements:
        return []
    return size_histogram(maps.nuclei).tolist()


def _places(maps: Maps, name: str) -> list[RGB]:
    centres = maps.decisive_places(name)
    return [maps.region.around(centre, PLACE_UM) for centre in centres]


def _scan(review: Review, scan: Scan) -> dict[str, Any]:
    slide = SlideMap(scan)
    maps = {name: map_colours(slide, name) for name in map_names(slide)}
    overview, shape = review.slide.pixels, review.slide.shape
    return {
        "scan": scan,
        "keys": {name: map_key(scan, name) for name in maps},
        "lesions": [each for each in slide.findings() if each.lesion],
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
