"""MS-RGCN on a whole biopsy: one graph, whose tiles are described a block at a time."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil, prod

import numpy as np
import torch
from scipy import ndimage

from napari_hact.analysis.maps import NO_MAPS
from napari_hact.analysis.result import Analysis
from napari_hact.analysis.stages import Stages
from napari_hact.entities.tissue import InkedError, require_area, rough_tissue
from napari_hact.graphs.structure import Graph, build_tile_grid
from napari_hact.graphs.tensors import tile_graph
from napari_hact.images.grids import RGB, Floats, Mask, resize, resize_nearest, shape_at, values_at
from napari_hact.images.limits import MAX_STREAMED_MM2
from napari_hact.images.picture import Extent
from napari_hact.images.tiling import Tile, tiles
from napari_hact.models.classifier import predict
from napari_hact.models.embeddings import Embeddings
from napari_hact.models.model import Model
from napari_hact.models.quality import Quality, sharpness, typical_nucleus_um2
from napari_hact.runtime.errors import RefusedError, TooLargeError
from napari_hact.runtime.progress import Progress, part
from napari_hact.spec.answer import Answer

BLOCK_UM = 1300.0
_HALO_UM = 128
_SAMPLE_PER_MM2 = 20_000


@torch.no_grad()
def analyse_streamed(
    extent: Extent, model: Model, progress: Progress, block_um: float = BLOCK_UM
) -> Analysis:
    card, settings = model.card, model.card.preprocessing
    architecture, mpp = card.architecture, settings.stain.mpp
    assert architecture.kind != "hact"
    tile_um = architecture.tile_um
    shape, side = shape_at(extent.size_um, tile_um), ceil(block_um / tile_um)
    halo = max(2, round(_HALO_UM / tile_um))
    progress("Finding the tissue", 0.0)
    try:
        shares, stain_sample = _survey(extent, shape, side, halo, part(progress, 0.0, 0.1))
    except RefusedError as reason:
        return Analysis(Answer.of_error(reason), card)
    # Even a model that keeps glass is spared a slide's worth of it.
    grid = build_tile_grid(shares, extent.size_um, tile_um)

    def stages_of(window: tuple[slice, slice]) -> Stages:
        region = extent.part(shape, *window).read(mpp)
        return Stages(region, given={"stain_sample": stain_sample}).using(model)

    features, compositions, numbers, embeddings, areas_um2, details = [], [], [], [], [], []
    blocks = list(_blocks(grid.labels > 0, side, halo))
    for done, block in enumerate(blocks):
        step = part(part(progress, 0.1, 0.95), done / len(blocks), (done + 1) / len(blocks))
        stages, is_core = stages_of(block.context), _core_mask(block)
        nuclei = stages.nuclei(part(step, 0.0, 0.5))
        areas_um2.append(nuclei.areas_um2[values_at(is_core, nuclei.size_um, nuclei.centroids_um)])
        stages.pyramid(part(step, 0.5, 1.0))
        numbers.append(own := grid.labels[block.core][grid.labels[block.core] > 0] - 1)
        corner_um = np.subtract(stages.region.origin, extent.box[1::-1]) * extent.pixel_size
        here = Graph(grid.graph.positions_um[own] - corner_um, grid.graph.edges[:, :0])
        tissue = stages.tissue()
        tissue = tissue & resize_nearest(is_core, (tissue.shape[0], tissue.shape[1]))
        core = stages.giving(tiles=replace(grid, graph=here), tissue=tissue, nuclei=nuclei)
        features.append(core.tile_features(part(step, 1.0, 1.0)))
        compositions.append(core.tile_composition())
        if tissue.any():
            embeddings.append(core.embeddings())
            details.append((*sharpness(core.normalised(), tissue), len(own)))

    progress("Classifying", 0.95)
    order, known = np.argsort(np.concatenate(numbers)), [c for c in compositions if c is not None]
    graph = tile_graph(grid, torch.cat(features)[order], torch.cat(known)[order] if known else None)
    *detail, weights = np.transpose(details)
    whole, softest = np.average(detail, axis=1, weights=weights).tolist()
    nucleus_um2 = typical_nucleus_um2(areas := np.concatenate(areas_um2))
    tissue_mm2 = float(shares.mean() * extent.span_mm2)
    quality = Quality(whole, nucleus_um2, tissue_mm2, max(extent.pixel_size), softest, len(areas))
    prediction = predict(model.classifier, graph, Embeddings.joined(embeddings), quality, card)
    return Analysis.of(prediction, card, replace(NO_MAPS, tiles=grid), graph)


def _survey(
    extent: Extent, shape: tuple[int, int], side: int, halo: int, progress: Progress
) -> tuple[Floats, RGB]:
    """Each tile's share of H&E tissue, and one sample of the stain."""
    rough, tile_mm2 = rough_tissue(extent, shape), extent.span_mm2 / prod(shape)
    if (tissue_mm2 := rough.sum() * tile_mm2) > MAX_STREAMED_MM2:
        raise TooLargeError(
            f"About {tissue_mm2:,.0f} mm² of tissue is over the limit of {MAX_STREAMED_MM2:g} mm² "
            "for one graph. Scan it, or outline a smaller region."
        )
    shares, samples = np.zeros(shape, np.float32), []
    refusal: RefusedError | None = None
    refused = 0.0
    blocks = list(_blocks(ndimage.binary_dilation(rough > 0), side, halo))
    for done, block in enumerate(blocks):
        progress("Finding the tissue", done / len(blocks))
        stages, core = Stages(extent.part(shape, *block.context).read()), _core_mask(block)
        try:
            tissue = stages.tissue()
        except InkedError as reason:  # A pen mark must not refuse the biopsy beside it.
            refusal = refusal or reason
            continue
        except RefusedError as reason:
            refusal, refused = reason, refused + float(rough[block.core].sum())
            continue
        own = shares[block.core]
        own[:] = resize(tissue.astype(np.float32), core.shape)[core].reshape(own.shape)
        sample = stages.stain_sample()
        wanted = ceil(_SAMPLE_PER_MM2 * tile_mm2 * own.sum())
        samples.append(sample[np.linspace(0, len(sample) - 1, wanted).astype(int)])
    if refusal and refused >= shares.sum():
        raise refusal
    require_area(float(shares.sum() * tile_mm2))
    return shares, np.concatenate(samples)


def _blocks(wanted: Mask, side: int, halo: int) -> Iterator[Tile]:
    """Blocks of tiles, each cut down to those that are wanted in it."""
    for rows, columns in (each.core for each in tiles(wanted.shape, size=side, halo=0, align=1)):
        found = np.argwhere(wanted[rows, columns]) + np.array([rows.start, columns.start])
        if len(found):
            first, last = found.min(axis=0), found.max(axis=0) + 1
            around = (
                np.maximum(first - halo, 0),
                np.minimum(last + halo, wanted.shape),
            )
            yield Tile(
                *((slice(a[0], b[0]), slice(a[1], b[1])) for a, b in ((first, last), around))
            )


def _core_mask(block: Tile) -> Mask:
    """Which of the context's tiles are the block's own."""
    down, across = (
        np.isin(np.r_[seen], np.r_[own])
        for seen, own in zip(block.context, block.core, strict=True)
    )
    return np.outer(down, across)
