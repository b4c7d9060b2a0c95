"""A training run's first stage: the encoder."""

import shutil
from pathlib import Path

import torch

from napari_hact.graphs.encoder import Encoder, ResNetEncoder, ResNetSettings
from napari_hact.graphs.multiscale import N_SCALES
from napari_hact.runtime.errors import CancelledError
from napari_hact.runtime.weights import load_weights, save_weights, sha256
from napari_hact.training.effort import Effort
from napari_hact.training.encoder import EVERY_SCALE, MeanPooled, Source, Zoom, train_encoder
from napari_hact.training.encoding import Encoding
from napari_hact.training.hub import start_from_imagenet
from napari_hact.training.job import Job
from napari_hact.training.preparation import Labelled
from napari_hact.training.timeline import ENCODER


def new_encoder(
    job: Job, training: Labelled, validation: Labelled, effort: Effort
) -> Encoder | None:
    """None keeps the starting model's."""
    if effort.encoder is None:
        return None if job.start else _starting_encoder(job)
    if job.recipe.settings.encoder != ResNetSettings(per_scale=True):
        return fitted_encoder(job, training, validation, effort).encoder
    encoder = _starting_encoder(job)
    for index, scale in enumerate(job.recipe.settings.features.scales):
        one, zoom = encoder.at_scale(index), Zoom.around(scale.mpp)
        assert isinstance(one, ResNetEncoder)
        _fitted(one, zoom, job, (training, validation), effort)
    return encoder


def fitted_encoder(
    job: Job, training: Labelled, validation: Labelled, effort: Effort
) -> MeanPooled:
    """One encoder for every scale."""
    encoder = _starting_encoder(job)
    assert isinstance(encoder, ResNetEncoder)
    return _fitted(encoder, EVERY_SCALE, job, (training, validation), effort)


def stored_encoding(job: Job, encoder: Encoder | None, folder: Path) -> Encoding:
    """Write the encoder, or else the starting model's, and read it as `classify` will."""
    path = folder / "encoder.safetensors"
    if encoder is not None:
        save_weights(encoder, path)
    elif job.start is not None:
        shutil.copyfile(job.start.file("encoder"), path)
    return Encoding(path.resolve(), sha256(path), job.architecture, job.options.device)


def _starting_encoder(job: Job) -> Encoder:
    if job.recipe.pretrained:
        return job.recipe.pretrained
    encoder = job.recipe.settings.encoder.blank()
    if job.start:
        return load_weights(encoder, job.start.file("encoder"), job.device)
    for one in {encoder.at_scale(index) for index in range(N_SCALES)}:
        start_from_imagenet(one.get_submodule("trunk"))
    return encoder


def _fitted(
    encoder: ResNetEncoder, zoom: Zoom, job: Job, sides: tuple[Labelled, Labelled], effort: Effort
) -> MeanPooled:
    """After a cancel it is the best so far, and the job is in a hurry."""
    assert effort.encoder is not None
    sources, held_out = _sources(job, *sides, zoom)
    torch.manual_seed(effort.encoder.seed)
    n_classes = 1 + max(max(each.classes) for each in (*sources, *held_out))
    network = MeanPooled(encoder, n_classes).to(job.device)
    if job.is_hurried:
        return network
    start = job.start and job.start.card.weights
    watch = job.watch(ENCODER, sides[0], start, effort.encoder, zoom)
    try:
        train_encoder(network, sources, held_out, effort.encoder, watch, zoom)
    except CancelledError:
        job.hurry()
    return network


def _sources(
    job: Job, training: Labelled, validation: Labelled, zoom: Zoom
) -> tuple[list[Source], list[Source]]:
    """Labelled patches if there are any, or else masks, or else the cases' own labels."""
    if job.patches:
        return [item.whole_source(label, zoom) for item, label in job.patches], []
    names = sorted({name for item, _ in (*training, *validation) for _, name in item.case.codes})
    masked, held_out = (
        [
            source
            for item, _ in side
            if item.case.masks and (source := item.mask_source(names, zoom)).classes
        ]
        for side in (training, validation)
    )
    if len({label for source in masked for label in source.classes}) > 1:
        job.note(f"The encoder learns from the masks of {len(masked):,} training images.")
        return masked, held_out
    whole, held_out = (
        [item.whole_source(n, zoom) for item, n in side] for side in (training, validation)
    )
    return whole, held_out
