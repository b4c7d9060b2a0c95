"""The one optimisation loop, for nuclei, encoders and classifiers."""

import math
from collections.abc import Callable

import timm
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from napari_hact.runtime.errors import HactError
from napari_hact.runtime.progress import Progress, silent
from napari_hact.runtime.settings import Settings

IMAGENET_WEIGHTS = "resnet18.tv_in1k"


class Schedule(Settings):
    steps: int
    batch_size: int
    learning_rate: float
    weight_decay: float = 0.05
    seed: int = 0
    bfloat16: bool = False
    """Worth it only on processors that have bfloat16 instructions."""


def start_from_imagenet(trunk: nn.Module) -> None:
    """Give a whole or shortened ResNet-18 its ImageNet weights, from the Hugging Face hub."""
    pretrained = timm.create_model(IMAGENET_WEIGHTS, pretrained=True).state_dict()
    trunk.load_state_dict({name: pretrained[name] for name in trunk.state_dict()})


def fit(
    network: nn.Module,
    next_loss: Callable[[], Tensor],
    schedule: Schedule,
    progress: Progress = silent,
) -> None:
    """Minimise `next_loss`, and leave `network` with the running average of its late weights."""
    optimiser = torch.optim.AdamW(
        network.parameters(), schedule.learning_rate, weight_decay=schedule.weight_decay, fused=True
    )
    warm_up = max(1, schedule.steps // 25)
    rate = torch.optim.lr_scheduler.LambdaLR(
        optimiser,
        lambda step: (
            min(1, (step + 1) / warm_up) * (0.51 + 0.49 * math.cos(math.pi * step / schedule.steps))
        ),
    )
    decay = max(0.0, 1 - 10 / schedule.steps)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(decay), use_buffers=True)
    network.train()
    recent = 0.0
    for step in range(1, schedule.steps + 1):
        loss = next_loss()
        if not loss.isfinite():
            raise HactError(f"Training stopped at step {step}: the loss is not a number.")
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 5.0)
        optimiser.step()
        rate.step()
        average.update_parameters(network)
        recent += (loss.item() - recent) / min(step, 50)
        progress(f"Training, loss {recent:.3f}", step / schedule.steps)
    network.load_state_dict(average.module.state_dict())
    network.eval()
