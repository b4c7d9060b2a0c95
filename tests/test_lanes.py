import threading
from functools import partial

import numpy as np
import pytest
import torch

import napari_hact
from napari_hact.images.picture import EVERY_PIXEL, Picture
from napari_hact.runtime.errors import CancelledError, InputError
from napari_hact.runtime.lanes import in_lanes, side_by_side
from napari_hact.runtime.progress import silent


@pytest.fixture
def four_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(before)


def endless(progress):
    while True:
        progress("Working", 0.5)


def test_two_jobs_run_at_once_on_half_the_threads_each(four_threads):
    together, counts = threading.Barrier(2, timeout=30), []

    def job(_):
        together.wait()
        counts.append(torch.get_num_threads())

    side_by_side({"a": job, "b": job}, silent)
    (later := threading.Thread(target=lambda: counts.append(torch.get_num_threads()))).start()
    later.join()
    assert [*counts, torch.get_num_threads()] == [2, 2, 4, 4]


def test_an_error_ends_the_other_jobs(four_threads):
    def failing(_):
        raise InputError("No.")

    with pytest.raises(InputError):
        side_by_side({"a": endless, "b": failing, "c": endless}, silent)


def test_the_callers_own_thread_hears_of_progress_and_cancels(four_threads):
    heard = []

    def cancel(stage, fraction):
        heard.append((threading.get_ident(), stage, fraction))
        if stage == "Working":
            raise CancelledError

    with pytest.raises(CancelledError):
        side_by_side({"a": endless}, cancel)
    assert heard[-1] == (threading.get_ident(), "Working", 0.5)


def test_a_region_gets_the_same_answer_in_lanes(skin, model, four_threads):
    beside = napari_hact.classify(skin, 0.5, model=model)
    torch.set_num_threads(1)
    in_turn = napari_hact.classify(skin, 0.5, model=model)
    assert beside.n_nuclei == pytest.approx(in_turn.n_nuclei, abs=1)
    assert beside.probabilities == pytest.approx(in_turn.probabilities, abs=0.01)


def test_calls_in_lanes_keep_their_order_and_their_errors(four_threads):
    ended = dict(in_lanes([partial(divmod, 12, n) for n in range(11)]))
    assert [ended[n]()[0] for n in range(1, 11)] == [12 // n for n in range(1, 11)]
    with pytest.raises(ZeroDivisionError):
        ended[0]()


def test_a_large_region_takes_its_stages_in_turn_with_the_same_answer(
    skin, skin_analysis, model, monkeypatch
):
    monkeypatch.setattr("napari_hact.analysis.stages._SIDE_BY_SIDE_MM2", 0)
    done = []
    found = napari_hact.classify(
        skin, 0.5, model=model, progress=lambda _, share: done.append(share)
    )
    assert found.probabilities == pytest.approx(skin_analysis.probabilities, abs=0.01)
    assert done == sorted(done)


def test_a_large_fine_image_is_read_at_the_resolution_that_is_wanted(skin, monkeypatch):
    monkeypatch.setattr("napari_hact.images.picture._COPIED_PIXELS", 1000)
    fine = skin.repeat(2, axis=0).repeat(2, axis=1)
    region = Picture(fine).region(0.25)
    assert (region.shape, region.mpp) == (fine.shape[:2], 0.25)
    np.testing.assert_array_equal(region.pixels, skin)
    np.testing.assert_array_equal(Picture(fine).extent((0.25, 0.25)).read(EVERY_PIXEL).pixels, fine)
