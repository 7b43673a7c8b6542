from contextlib import nullcontext

import numpy as np
import pytest
import torch
from pyro.infer.autoguide import AutoNormal

from inference import EM, SVI, fit
from inference.runtime.backend import backend_on
from inference.runtime.isolation import isolated_pyro
from ppl_models import AspectBernoulli


@pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")
@pytest.mark.parametrize(
    "method",
    [lambda device: EM(1, 0, device=device), lambda device: SVI(3, draws=2, guide=AutoNormal, device=device)],
    ids=["EM", "own guide"],
)
def test_a_numbered_cpu_is_the_cpu(method):
    model = AspectBernoulli(2, (), (1, 1), 1)
    first, second = (fit(model, np.eye(4), method(each), seed=0, progress=False) for each in ("cpu", "cpu:0"))
    assert first.params.equals(second.params)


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
