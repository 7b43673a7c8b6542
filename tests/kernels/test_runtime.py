import os
import threading
from contextlib import nullcontext

import numpy as np
import pytest
import torch

from inference.runtime.backend import backend_on
from inference.runtime.files import remembered, replacing
from inference.runtime.isolation import default_settings, isolated_pyro
from inference.runtime.job import Job


@pytest.mark.parametrize(("n_jobs", "cores"), [(None, 8), (-1, 8), (-2, 7), (-20, 1), (3, 3)])
def test_n_jobs_counts_as_in_joblib(monkeypatch, n_jobs, cores):
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    assert Job.checked(0, False, n_jobs).n_jobs == cores


@pytest.mark.parametrize(("device", "current", "used"), [("cuda:1", 0, 1), ("cuda", 1, 1), ("cuda:0", 1, 0)])
def test_only_the_gpu_in_use_is_seeded_and_restored(device, current, used, monkeypatch):
    """Generators of the CPU stand in for those of two GPUs."""
    generators, forked = [torch.Generator().manual_seed(7) for _ in range(2)], []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: current)
    monkeypatch.setattr(torch.cuda, "default_generators", generators)
    monkeypatch.setattr(torch.random, "fork_rng", lambda devices: forked.extend(devices) or nullcontext())
    with isolated_pyro(np.random.default_rng(0), backend_on(device, True, 1).device):
        assert [gpu for gpu, each in enumerate(generators) if each.initial_seed() != 7] == forked == [used]


def test_a_write_removes_what_a_killed_one_left_but_not_a_rivals_work(tmp_path):
    left, other = tmp_path / ".a[1].csv.0123abcd.partial", tmp_path / ".b.csv.0123abcd.partial"
    for path in left, other:
        path.touch()
        os.utime(path, (0, 0))
    with replacing(tmp_path / "a[1].csv") as slow:
        with replacing(tmp_path / "a[1].csv") as quick:
            quick.write_text("quick")
            slow.write_text("slow")
            os.utime(slow, (2**32, 2**32))
        assert (tmp_path / "a[1].csv").read_text() == "quick"
    assert {path.name for path in tmp_path.iterdir()} == {"a[1].csv", other.name}


@pytest.mark.parametrize("kept", [0, 0.5])
def test_remembered_work_is_done_again_only_if_its_file_is_damaged(tmp_path, kept):
    assert remembered(tmp_path, "sum", lambda: {"value": 1})["value"] == 1
    assert remembered(tmp_path, "sum", lambda: {"value": 2})["value"] == 1
    whole = (tmp_path / "sum.npz").read_bytes()
    (tmp_path / "sum.npz").write_bytes(whole[: int(kept * len(whole))])
    assert remembered(tmp_path, "sum", lambda: {"value": 3})["value"] == 3


def test_calls_that_overlap_in_threads_keep_the_defaults_until_the_last_ends(float64):
    entered, may_leave, seen = threading.Event(), threading.Event(), []

    def other_call():
        with default_settings():
            entered.set()
            may_leave.wait()
            seen.append(torch.get_default_dtype())

    thread = threading.Thread(target=other_call)
    with default_settings():
        thread.start()
        entered.wait()
    may_leave.set()
    thread.join()
    assert [*seen, torch.get_default_dtype()] == [torch.float32, torch.float64]
