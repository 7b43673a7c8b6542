"""Running Pyro without touching what the user's own code sees."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyro
import torch

# Pyro has one handler stack and one parameter store for all threads.
_PYRO_LOCK = threading.RLock()


@contextmanager
def isolated_pyro(rng: np.random.Generator, device: str = "cpu") -> Iterator[None]:
    """Seed torch, compute in float64 and use an empty parameter store; restore all on the way out."""
    gpus = [torch.device(device).index or 0] if device.startswith("cuda") else []
    with _PYRO_LOCK, torch.random.fork_rng(devices=gpus), pyro.get_param_store().scope():
        dtype, python_state = torch.get_default_dtype(), random.getstate()
        seed = int(rng.integers(2**63))
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        torch.set_default_dtype(torch.float64)
        try:
            with torch.enable_grad():
                yield
        finally:
            torch.set_default_dtype(dtype)
            random.setstate(python_state)
