"""Train the shared encoder of one run on every data set at once."""

from argparse import Namespace
from pathlib import Path

from common import log_every
from corpus import HEADS, Corpus
from runs import RUNS

from napari_hact.backbone.pretrained import timm_model
from napari_hact.backbone.vit import VitEncoder, weights_from_timm
from napari_hact.runtime.device import choose_device, prefers_bfloat16
from napari_hact.runtime.weights import save_weights
from napari_hact.training.features.crops import EVERY_SCALE
from napari_hact.training.fit.encoder import train_encoder
from napari_hact.training.fit.loop import Hooks, Schedule

DINOV2 = "vit_small_patch14_dinov2.lvd142m"


def encoder_file(options: Namespace, run: str) -> Path:
    path = options.out / run / "encoder.safetensors"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        device, corpus = (
            choose_device(options.device),
            Corpus(options.data, options.more, RUNS[run]),
        )
        strata = corpus.strata()
        encoder, pretrained = VitEncoder(), timm_model(DINOV2, {}, pretrained=True)
        encoder.load_state_dict(weights_from_timm(pretrained.state_dict()))
        encoder.set_heads(HEADS)
        schedule = Schedule(
            steps=RUNS[run].encoder_steps,
            batch_size=20,
            learning_rate=3e-5,
            bfloat16=prefers_bfloat16(device),
        )
        hooks = Hooks(log_every(60), checkpoint=path.with_suffix(".checkpoint"))
        train_encoder(
            encoder.to(device), corpus.labels, strata, [], schedule, hooks, EVERY_SCALE, is_raw=True
        )
        save_weights(encoder, path)
    return path
