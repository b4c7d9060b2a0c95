"""The one optimisation loop, for nuclei, encoders and classifiers."""

import io
import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from napari_hact.runtime.device import device_of
from napari_hact.runtime.errors import CancelledError, HactError
from napari_hact.runtime.files import replacing
from napari_hact.runtime.progress import Progress, silent
from napari_hact.spec.settings import Settings
from napari_hact.training.monitor import Check

_CHECKS = 10
_PATIENCE = 4
_WARM_UP = 0.04
_SMOOTHING = 0.1
_CHECKPOINT_SECONDS = 30

Validate = Callable[[Any], tuple[float, float]]
"""Gives a network's loss and balanced accuracy on cases that it is not fitted to."""


class Schedule(Settings):
    """How long and how fast one network learns."""

    steps: int
    batch_size: int
    learning_rate: float
    minutes: float | None = None
    """If the steps would take longer, the whole schedule is run in fewer."""
    weight_decay: float = 0.05
    seed: int = 0
    bfloat16: bool = False


@dataclass(frozen=True)
class Hooks:
    """The callbacks of a fit, and the checkpoint from which a later call can resume it."""

    progress: Progress = silent
    on_check: Callable[[Check], None] = lambda _: None
    checkpoint: Path | None = None


@dataclass
class _State:
    step: int = 0
    seconds: float = 0.0
    done: float = 0.0
    loss: float = 0.0
    checks: list[tuple[Any, ...]] = field(default_factory=list)
    checks_since_best: int = 0
    best: dict[str, Tensor] | None = None


def label_losses(logits: Tensor, allowed: Tensor) -> Tensor:
    """Smoothed cross-entropy, for labels that each allow one class or several."""
    logs = logits.log_softmax(dim=-1)
    together = torch.where(allowed, logs, -torch.inf).logsumexp(dim=-1)
    return -(1 - _SMOOTHING) * together - _SMOOTHING * logs.mean(dim=-1)


def fit(
    network: nn.Module,
    next_loss: Callable[[Generator], Tensor],
    schedule: Schedule,
    hooks: Hooks,
    validate: Validate | None = None,
    rates: Mapping[str, float] | None = None,
) -> None:
    """Minimise `next_loss`. Even if cancelled, `network` ends as its best running average.

    `rates` are other learning rates, for the parameters whose names start so.
    """
    groups = defaultdict(list)
    for name, parameter in network.named_parameters():
        own = (rate for start, rate in (rates or {}).items() if name.startswith(start))
        groups[next(own, schedule.learning_rate)].append(parameter)
    optimiser = torch.optim.AdamW(
        [{"params": each, "peak": rate} for rate, each in groups.items()],
        weight_decay=schedule.weight_decay,
        fused=True,
    )
    # Moving the copy packs an LSTM's weights again, as cuDNN wants them.
    average = deepcopy(network).to(device_of(network)).eval().requires_grad_(False)
    state = _State()
    parts: dict[str, Any] = {"network": network, "optimiser": optimiser, "average": average}
    if hooks.checkpoint and hooks.checkpoint.exists():
        saved = torch.load(hooks.checkpoint, map_location="cpu", weights_only=True)
        state = _State(**saved["state"])
        for name, each in parts.items():
            each.load_state_dict(saved[name])
        for check in state.checks:
            hooks.on_check(Check(*check))
    network.train()
    saved_at = state.seconds
    try:
        while state.done < 1:
            hooks.progress(f"loss {state.loss:.2f}" if state.step else "starting", state.done)
            started = time.monotonic()
            _step(network, next_loss, optimiser, schedule, state)
            state.seconds += time.monotonic() - started
            done = max(state.step / schedule.steps, state.seconds / 60 / (schedule.minutes or 1e9))
            decay = max(0.0, 1 - 10 * (done - state.done))
            get_ema_multi_avg_fn(decay)(_floats(average), _floats(network), None)
            is_due, state.done = int(done * _CHECKS) > int(state.done * _CHECKS), min(done, 1)
            if is_due:
                hooks.on_check(_check(average, validate, state))
            is_stale = state.seconds - saved_at > _CHECKPOINT_SECONDS
            if hooks.checkpoint and (is_stale or state.done == 1):
                weights = {name: each.state_dict() for name, each in parts.items()}
                # torch's own writer hides a full disk.
                torch.save(weights | {"state": vars(state)}, content := io.BytesIO())
                with replacing(hooks.checkpoint) as draft:
                    draft.write_bytes(content.getbuffer())
                saved_at = state.seconds
    except CancelledError:
        _finish(network, average, state)
        raise
    _finish(network, average, state)


def _step(
    network: nn.Module,
    next_loss: Callable[[Generator], Tensor],
    optimiser: torch.optim.Optimizer,
    schedule: Schedule,
    state: _State,
) -> None:
    state.step += 1
    # A step's own seed lets a resumed fit draw what an unbroken one would.
    rng = np.random.default_rng([schedule.seed, state.step])
    torch.manual_seed(int(rng.integers(2**31)))
    loss = next_loss(rng)
    if not loss.isfinite():
        raise HactError(f"Training stopped at step {state.step}: the loss is not a number.")
    warmth = min(1, (state.done + 1 / schedule.steps) / _WARM_UP)
    for group in optimiser.param_groups:
        group["lr"] = group["peak"] * warmth * (0.51 + 0.49 * math.cos(math.pi * state.done))
    optimiser.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(network.parameters(), 5.0)
    optimiser.step()
    state.loss += (loss.item() - state.loss) / min(state.step, 20)


def _check(average: nn.Module, validate: Validate | None, state: _State) -> Check:
    if validate is None:
        check = Check(state.done, state.loss, None, None)
    else:
        loss, score = validate(average)
        # Small validation sets are noisy, so later weights win unless they are clearly worse.
        if all(loss <= 1.1 * earlier[2] for earlier in state.checks) or all(
            score >= earlier[3] for earlier in state.checks
        ):
            state.best, state.checks_since_best = deepcopy(average.state_dict()), 0
        else:
            state.checks_since_best += 1
        check = Check(state.done, state.loss, loss, score)
        if state.checks_since_best >= _PATIENCE:
            state.done = 1
    state.checks.append(tuple(check))
    return check


def _finish(network: nn.Module, average: nn.Module, state: _State) -> None:
    network.load_state_dict(state.best or average.state_dict())
    network.eval()


def _floats(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
