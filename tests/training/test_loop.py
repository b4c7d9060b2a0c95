import pytest
import torch

from napari_hact.runtime.errors import CancelledError, HactError
from napari_hact.training.fit import loop
from napari_hact.training.fit.loop import Hooks, Schedule, fit

SCHEDULE = Schedule(steps=100, batch_size=1, learning_rate=0.1, weight_decay=0)


def fitted(hooks, validate=None, schedule=SCHEDULE, network=None):
    """A bias that starts at 0 and is pulled towards 3."""
    network = network or torch.nn.Linear(1, 1)
    torch.nn.init.zeros_(network.bias)

    def next_loss(rng):
        return (network.bias - 3 - rng.normal()).square().sum()

    fit(network, next_loss, schedule, hooks, validate)
    return network.bias.item()


def raising(error, at):
    def progress(_, done):
        if done >= at:
            raise error

    return progress


def test_a_killed_fit_resumes_and_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
    with pytest.raises(MemoryError):
        fitted(Hooks(raising(MemoryError, at=0.6), checkpoint=tmp_path / "state"))
    fractions, checks = [], []
    resumed = fitted(
        Hooks(lambda _, done: fractions.append(done), checks.append, tmp_path / "state")
    )
    assert (fractions[0], len(checks)) == (0.6, 10)
    assert resumed == fitted(Hooks()) == pytest.approx(3, abs=0.3)


def test_it_stops_early_and_keeps_the_best_weights():
    checks = []

    def validate(network):
        miss = abs(network.bias.item() - 0.5)
        return miss, -miss

    assert fitted(Hooks(on_check=checks.append), validate) == pytest.approx(0.5, abs=0.2)
    assert len(checks) == 5


def test_a_cancelled_fit_leaves_what_it_had_learnt():
    network = torch.nn.Linear(1, 1)
    with pytest.raises(CancelledError):
        fitted(Hooks(raising(CancelledError, at=0.7)), network=network)
    assert network.bias.item() == pytest.approx(3, abs=0.5)
    assert not network.training


def test_a_time_budget_shortens_the_schedule():
    fractions = []
    schedule = SCHEDULE.model_copy(update={"steps": 10**9, "minutes": 1e-9})
    fitted(Hooks(lambda _, done: fractions.append(done)), schedule=schedule)
    assert fractions == [0]


def test_it_stops_at_a_loss_that_is_not_a_number():
    network = torch.nn.Linear(1, 1)
    with pytest.raises(HactError, match="not a number"):
        fit(network, lambda _: network.bias.sum() * torch.nan, SCHEDULE, Hooks())
