"""A training run's first stage: the encoder."""

import shutil
from pathlib import Path

import torch

from napari_hact.graphs.encoder import Encoder
from napari_hact.runtime.errors import CancelledError
from napari_hact.runtime.weights import load_weights, save_weights, sha256
from napari_hact.training.effort import Effort
from napari_hact.training.encoder import MeanPooled, Source, train_encoder
from napari_hact.training.encoding import Encoding
from napari_hact.training.job import Job
from napari_hact.training.loop import start_from_imagenet
from napari_hact.training.preparation import Labelled
from napari_hact.training.timeline import ENCODER


def fitted_encoder(
    job: Job, training: Labelled, validation: Labelled, effort: Effort
) -> MeanPooled:
    """After a cancel it is the best so far, and the job is in a hurry."""
    assert effort.encoder is not None
    encoder = Encoder()
    if job.start is None:
        start_from_imagenet(encoder.trunk)
    else:
        load_weights(encoder, job.start.file("encoder"), job.device)
    sources, held_out = _sources(job, training, validation)
    torch.manual_seed(effort.encoder.seed)
    n_classes = 1 + max(max(each.classes) for each in (*sources, *held_out))
    network = MeanPooled(encoder, n_classes).to(job.device)
    watch = job.watch(ENCODER, training, job.start and job.start.card.weights, effort.encoder)
    try:
        train_encoder(network, sources, held_out, effort.encoder, watch)
    except CancelledError:
        job.hurry()
    return network


def stored_encoding(job: Job, encoder: Encoder | None, folder: Path) -> Encoding:
    """Write the encoder, or else the starting model's, and read it as `classify` will."""
    path = folder / "encoder.safetensors"
    if encoder is not None:
        save_weights(encoder, path)
    elif job.start is not None:
        shutil.copyfile(job.start.file("encoder"), path)
    return Encoding(path.resolve(), sha256(path), job.architecture, job.options.device)


def _sources(
    job: Job, training: Labelled, validation: Labelled
) -> tuple[list[Source], list[Source]]:
    """Labelled patches if there are any, or else masks, or else the cases' own labels."""
    if job.patches:
        return [item.whole_source(label) for item, label in job.patches], []
    names = sorted({name for item, _ in (*training, *validation) for _, name in item.case.codes})
    masked, held_out = (
        [
            source
            for item, _ in side
            if item.case.masks and (source := item.mask_source(names)).classes
        ]
        for side in (training, validation)
    )
    if len({label for source in masked for label in source.classes}) > 1:
        job.note(f"The encoder learns from the masks of {len(masked):,} training images.")
        return masked, held_out
    whole, held_out = (
        [item.whole_source(n) for item, n in side] for side in (training, validation)
    )
    return whole, held_out
