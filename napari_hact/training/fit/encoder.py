"""Fine-tuning an encoder on several kinds of label at once, at all the scales that it runs at."""

import shutil
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from napari_hact.backbone import N_SCALES
from napari_hact.backbone.encoder import DIAGNOSIS, Encoder, Head, ResNetSettings, TunedEncoder
from napari_hact.backbone.vit import VitEncoder, VitSettings
from napari_hact.runtime.device import device_of
from napari_hact.runtime.errors import CancelledError
from napari_hact.runtime.weights import load_weights, save_weights, sha256
from napari_hact.training.features.crops import (
    EVERY_SCALE,
    TRUTH_STEP,
    Batch,
    Sampler,
    Source,
    Stratum,
    Zoom,
    strata,
)
from napari_hact.training.features.encoding import Encoding
from napari_hact.training.features.preparation import Labelled
from napari_hact.training.features.pretrained import start_from_imagenet
from napari_hact.training.fit.loop import Schedule, Watch, fit, label_losses
from napari_hact.training.fit.schedules import Effort
from napari_hact.training.job import Job
from napari_hact.training.monitor import ENCODER

Label = Mapping[str, Sequence[str]]
"""For each head that it speaks to, the classes that it allows."""

_VALIDATION_BATCHES = 6
_HEAD_RATE = 1e-3
# A region's label is true of most of its places, though not of all.
_LOCAL_WEIGHT = 0.2


class _Supervision(NamedTuple):
    head: Head
    labels: Sequence[Label]
    training: Sequence[Source]
    validation: Sequence[Source]


def new_encoder(
    job: Job, training: Labelled, validation: Labelled, effort: Effort
) -> Encoder | None:
    """None keeps the starting model's."""
    if effort.encoder is None and job.start:
        return None
    encoder, settings = _starting_encoder(job), job.recipe.settings
    if effort.encoder is None:
        return encoder
    zooms = [EVERY_SCALE]
    if settings.encoder == ResNetSettings(per_scale=True):
        zooms = [Zoom.around(scale.mpp) for scale in settings.features.scales]
    for index, zoom in enumerate(zooms):
        one = encoder.at_scale(index)
        assert isinstance(one, TunedEncoder)
        _fit(one, zoom, job, (training, validation), effort)
    return encoder


def stored_encoding(job: Job, encoder: Encoder | None, folder: Path) -> Encoding:
    """Write the encoder, or else the starting model's, and read it as `classify` will."""
    path, settings = folder / "encoder.safetensors", job.recipe.settings.encoder
    if encoder is not None:
        save_weights(encoder, path)
    elif job.start is not None:
        shutil.copyfile(job.start.file("encoder"), path)
    if isinstance(encoder, VitEncoder):
        settings = VitSettings(heads=tuple(encoder.heads))
    return Encoding(settings, path.resolve(), sha256(path), job.architecture, job.options.device)


def _starting_encoder(job: Job) -> Encoder:
    if job.recipe.pretrained:
        return job.recipe.pretrained
    encoder = job.recipe.settings.encoder.blank()
    if job.start:
        return load_weights(encoder, job.start.file("encoder"), job.device)
    for one in {encoder.at_scale(index) for index in range(N_SCALES)}:
        start_from_imagenet(one.get_submodule("trunk"))
    return encoder


def _fit(
    encoder: TunedEncoder, zoom: Zoom, job: Job, sides: tuple[Labelled, Labelled], effort: Effort
) -> None:
    """After a cancel it is the best so far, and the job is in a hurry."""
    assert effort.encoder is not None
    head, labels, sources, held_out = _supervision(job, *sides, zoom)
    if job.is_hurried:
        return
    torch.manual_seed(effort.encoder.seed)
    # Its other heads would not follow the features as they change.
    encoder.set_heads([head])
    start = job.start and job.start.card.weights
    watch = job.watch(ENCODER, sides[0], start, effort.encoder, zoom)
    is_raw = not job.recipe.settings.features.normalised
    try:
        train_encoder(
            encoder.to(job.device),
            labels,
            strata(sources),
            strata(held_out),
            effort.encoder,
            watch,
            zoom,
            is_raw=is_raw,
        )
    except CancelledError:
        job.hurry()
    if not isinstance(encoder, VitEncoder):
        encoder.set_heads([])


def _supervision(job: Job, training: Labelled, validation: Labelled, zoom: Zoom) -> _Supervision:
    """Labelled patches if there are any, or else masks, or else the cases' own labels."""

    def of_own_classes(name: str, classes: Sequence[str], *sides: list[Source]) -> _Supervision:
        labels = [{name: (each,)} for each in classes]
        return _Supervision(Head(name=name, classes=tuple(classes)), labels, *sides)

    if job.patches:
        names = [str(n) for n in range(1 + max(label for _, label in job.patches))]
        sources = [item.whole_source(label, zoom) for item, label in job.patches]
        return of_own_classes("patch", names, sources, [])
    names = sorted({name for item, _ in (*training, *validation) for _, name in item.case.codes})
    masked, held_out = (
        [
            source
            for item, _ in side
            if item.case.masks and (source := item.mask_source(names, zoom)).labels
        ]
        for side in (training, validation)
    )
    if len({label for source in masked for label in source.labels}) > 1:
        job.note(f"The encoder learns from the masks of {len(masked):,} training images.")
        return of_own_classes("mask", names, masked, held_out)
    whole, held_out = (
        [item.whole_source(n, zoom) for item, n in side] for side in (training, validation)
    )
    labels = [{DIAGNOSIS: classes} for classes in job.task.labels.values()]
    head = Head(name=DIAGNOSIS, classes=tuple(job.task.classes))
    return _Supervision(head, labels, whole, held_out)


def train_encoder(
    encoder: TunedEncoder,
    labels: Sequence[Label],
    training: Sequence[Stratum],
    validation: Sequence[Stratum],
    schedule: Schedule,
    watch: Watch,
    zoom: Zoom,
    *,
    is_raw: bool,
) -> None:
    """The sources' truth maps hold indices into `labels`. Raw sources are not stain-normalised."""
    encoder.unfreeze()
    allowed = [
        torch.tensor(
            [[name in label.get(head.name, ()) for name in head.classes] for label in labels],
            device=device_of(encoder),
        )
        for head in encoder.heads
    ]
    sampler = Sampler(training, encoder, zoom)

    def next_loss(rng: Generator) -> Tensor:
        batch = sampler.changed(rng, schedule.batch_size, is_raw=is_raw)
        losses, _, areas = _losses(encoder, batch, allowed, schedule)
        return (losses * areas).sum() / areas.sum().clamp(min=1e-3)

    @cache
    def fixed_batches() -> list[Batch]:
        rng, held_out = np.random.default_rng(schedule.seed), Sampler(validation, encoder, zoom)
        return [held_out.plain(rng, schedule.batch_size) for _ in range(_VALIDATION_BATCHES)]

    def validate(average: TunedEncoder) -> tuple[float, float]:
        results = [_losses(average, batch, allowed, schedule) for batch in fixed_batches()]
        losses, hits, areas = (torch.vstack(column) for column in zip(*results, strict=True))
        loss, score = (((each * areas).sum(0) / areas.sum(0)).nanmean() for each in (losses, hits))
        return float(loss), float(score)

    rates = {"head.": _HEAD_RATE}
    fit(encoder, next_loss, schedule, watch, validate if validation else None, rates)


def _losses(
    encoder: TunedEncoder, batch: Batch, allowed: Sequence[Tensor], schedule: Schedule
) -> tuple[Tensor, Tensor, Tensor]:
    """The loss, the hit and the area of each label's part of each crop."""
    device = device_of(encoder)
    with torch.autocast(device.type, torch.bfloat16, enabled=schedule.bfloat16):
        features = encoder.deepest(torch.from_numpy(batch.images).to(device))
    parts = _parts(batch, len(allowed[0]), encoder).to(device)
    areas = parts.sum(dim=2)
    parts /= areas.clamp(min=1e-3)[..., None]
    # Whole channels drop out: noise on single places would average away.
    kept = functional.dropout(torch.ones_like(features[:, :1, :1]), 0.2, encoder.training)
    losses, hits = torch.zeros_like(areas), torch.ones_like(areas, dtype=torch.bool)
    by_head = encoder.logits((features * kept).flatten(1, 2))
    for head, classes in zip(encoder.heads, allowed, strict=True):
        local, is_asked = by_head[head.name], classes.any(dim=1)
        pooled, classes = parts @ local, classes | ~is_asked[:, None]
        each = (parts * label_losses(local[:, None], classes[:, None])).sum(dim=2)
        losses += head.weight * is_asked * (label_losses(pooled, classes) + _LOCAL_WEIGHT * each)
        hits &= classes[torch.arange(len(classes)), pooled.argmax(dim=2)]
    # A small focus counts for nearly as much as the tissue around it.
    return losses, hits, areas.sqrt()


def _parts(batch: Batch, n_labels: int, encoder: TunedEncoder) -> Tensor:
    """By crop and label, the share of each cell of the deepest map that has the label."""
    masks = torch.from_numpy(batch.truths[:, None] == np.arange(n_labels)[:, None, None]).float()
    stride, first_centre = encoder.spacings[-1]
    cell, count = int(stride) // TRUTH_STEP, batch.images.shape[1] // int(stride)
    before = int((stride / 2 - first_centre) / TRUTH_STEP)
    shares = functional.avg_pool2d(masks, cell, padding=before, count_include_pad=False)
    return shares[..., :count, :count].flatten(2)
