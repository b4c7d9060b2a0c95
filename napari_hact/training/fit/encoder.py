"""Fine-tuning an encoder on several kinds of label at once, at all the scales that it runs at."""

import shutil
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from napari_hact.backbone.building import blank_encoder
from napari_hact.backbone.encoder import Encoder, TunedEncoder
from napari_hact.backbone.vit import VitEncoder
from napari_hact.runtime.device import device_of
from napari_hact.runtime.files import sha256
from napari_hact.runtime.weights import load_weights, save_weights
from napari_hact.spec.encoders import DIAGNOSIS, N_SCALES, Head, VitSettings
from napari_hact.spec.task import Task
from napari_hact.training.config import RunConfig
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
from napari_hact.training.features.pretrained import start_from_imagenet
from napari_hact.training.fit.loop import Hooks, Schedule, fit, label_losses
from napari_hact.training.fit.patterns import start_from_patterns
from napari_hact.training.fit.schedules import (
    begin_fit,
    crop_share,
    effort_for,
    encoder_schedule,
)
from napari_hact.training.monitor import ENCODER, Monitor, Note
from napari_hact.training.splits.cohort import Partition

Label = Mapping[str, Sequence[str]]
"""For each head that it applies to, the classes that it allows."""

_VALIDATION_BATCHES = 6
_HEAD_RATE = 1e-3
# A region's label is true of most of its places, though not of all.
_LOCAL_WEIGHT = 0.2


def starting_encoder(config: RunConfig) -> Encoder | None:
    """None keeps the starting model's file as it is."""
    if config.start and not config.fine_tunes:
        return None
    if config.pretrained:
        return config.pretrained
    encoder = blank_encoder(config.preprocessing.encoder)
    if config.start:
        return load_weights(encoder, config.start.file("encoder"), config.device)
    for one in {encoder.at_scale(index) for index in range(N_SCALES)}:
        start_from_imagenet(one.get_submodule("trunk"))
    return encoder


def fine_tune(
    encoder: Encoder | None, config: RunConfig, partition: Partition, monitor: Monitor
) -> None:
    """Does nothing to a frozen encoder. Even if cancelled, `encoder` ends as the best so far."""
    if encoder is None or not config.fine_tunes:
        return
    features, training = config.preprocessing.features, partition.training
    effort = effort_for(config, len(training), training.tissue_mm2)
    schedule, is_raw = encoder_schedule(config, len(training), effort), not features.normalised
    start = config.start and config.start.card.weights
    per_scale = [Zoom.around(scale.mpp) for scale in features.scales]
    for index, zoom in enumerate(per_scale if config.has_encoder_per_scale else [EVERY_SCALE]):
        one = encoder.at_scale(index)
        assert isinstance(one, TunedEncoder)
        head, labels, sources, held_out = _supervision(config.task, partition, zoom, monitor.note)
        torch.manual_seed(schedule.seed)
        # Its other heads would not follow the features as they change.
        one.set_heads([head])
        one.to(config.device)
        start_from_patterns(one, config)
        hooks = begin_fit(ENCODER, config, training, monitor, start, schedule, zoom)
        data = labels, strata(sources), strata(held_out)
        try:
            train_encoder(one, *data, schedule, hooks, zoom, is_raw=is_raw, side=crop_share(effort))
        finally:
            if not isinstance(one, VitEncoder):
                one.set_heads([])


def store_encoder(encoder: Encoder | None, config: RunConfig, folder: Path) -> Encoding:
    """Write the encoder, or else the starting model's, and read it back as `classify` will."""
    path, settings = folder / "encoder.safetensors", config.preprocessing.encoder
    if encoder is not None:
        save_weights(encoder, path)
    elif config.start is not None:
        shutil.copyfile(config.start.file("encoder"), path)
    if isinstance(encoder, VitEncoder):
        settings = VitSettings(heads=tuple(encoder.heads))
    device = config.options.device
    return Encoding(settings, path.resolve(), sha256(path), config.architecture, device)


def train_encoder(
    encoder: TunedEncoder,
    labels: Sequence[Label],
    training: Sequence[Stratum],
    validation: Sequence[Stratum],
    schedule: Schedule,
    hooks: Hooks,
    zoom: Zoom,
    *,
    is_raw: bool,
    side: float = 1.0,
) -> None:
    """The sources' truth maps hold indices into `labels`. Raw sources are not stain-normalised.

    `side` is the share of the encoder's window that a typical crop may span.
    """
    encoder.unfreeze()
    allowed = [
        torch.tensor(
            [[name in label.get(head.name, ()) for name in head.classes] for label in labels],
            device=device_of(encoder),
        )
        for head in encoder.heads
    ]
    sampler = Sampler(training, encoder, zoom, side)

    def next_loss(rng: Generator) -> Tensor:
        batch = sampler.augmented(rng, schedule.batch_size, is_raw=is_raw)
        losses, _, areas = _losses(encoder, batch, allowed, schedule)
        return (losses * areas).sum() / areas.sum().clamp(min=1e-3)

    @cache
    def fixed_batches() -> list[Batch]:
        rng = np.random.default_rng(schedule.seed)
        held_out = Sampler(validation, encoder, zoom, side)
        # Or a short schedule would spend longer on its checks than on learning.
        count = min(_VALIDATION_BATCHES, 1 + schedule.steps // 30)
        return [held_out.plain(rng, schedule.batch_size) for _ in range(count)]

    def validate(average: TunedEncoder) -> tuple[float, float]:
        results = [_losses(average, batch, allowed, schedule) for batch in fixed_batches()]
        losses, hits, areas = (torch.vstack(column) for column in zip(*results, strict=True))
        loss, score = (((each * areas).sum(0) / areas.sum(0)).nanmean() for each in (losses, hits))
        return float(loss), float(score)

    rates = {"head.": _HEAD_RATE}
    fit(encoder, next_loss, schedule, hooks, validate if validation else None, rates)


def _supervision(
    task: Task, partition: Partition, zoom: Zoom, note: Note
) -> tuple[Head, list[Label], list[Source], list[Source]]:
    """The head, its labels, and the training and validation sources.

    They come from labelled patches if there are any, or else masks, or else the cases' own labels.
    """

    def own_head(name: str, classes: Sequence[str]) -> tuple[Head, list[Label]]:
        return Head(name=name, classes=tuple(classes)), [{name: (each,)} for each in classes]

    if patches := partition.cohort.patches:
        names = [str(n) for n in range(1 + max(label for _, label in patches))]
        return *own_head("patch", names), [item.whole_source(n, zoom) for item, n in patches], []
    splits = partition.training, partition.validation
    names = sorted({name for split in splits for case in split.cases for _, name in case.codes})
    masks = ([i.mask_source(names, zoom) for i in split.items if i.case.masks] for split in splits)
    masked, held_out = ([each for each in sources if each.labels] for sources in masks)
    if len({label for source in masked for label in source.labels}) > 1:
        note(f"The encoder learns from the masks of {len(masked):,} training images.")
        return *own_head("mask", names), masked, held_out
    whole, held_out = ([item.whole_source(n, zoom) for item, n in s.labelled] for s in splits)
    head = Head(name=DIAGNOSIS, classes=tuple(task.classes))
    return head, [{DIAGNOSIS: classes} for classes in task.labels.values()], whole, held_out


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
