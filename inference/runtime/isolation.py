"""Working apart from the user's global settings: they change no answer, and are left as they were."""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from typing import Any

import numpy as np
import pyro
import torch
from pyro.poutine.runtime import am_i_wrapped
from threadpoolctl import ThreadpoolController

# Pyro has one handler stack and one parameter store for all threads.
_PYRO_LOCK = threading.RLock()


class _Shared:
    """Settings that all threads share. The first call to enter sets them, and the last one restores."""

    def __init__(self, settings: Callable[[], AbstractContextManager[Any]]) -> None:
        self._settings, self._lock, self._n_calls, self._restore = settings, threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_calls:
                self._restore.enter_context(self._settings())
            self._n_calls += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_calls -= 1
            if not self._n_calls:
                self._restore.close()


@contextmanager
def _of_fresh_process() -> Iterator[None]:
    with pyro.settings.context(module_local_params=False), _exact_products(), ExitStack() as restore:
        restore.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        yield


@cache
def _thread_pools() -> ThreadpoolController:
    # SciPy brings a BLAS of its own, which is found only once it is loaded.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()


_PROCESS_SETTINGS = _Shared(_of_fresh_process)
#: Chains and restarts fill the cores. BLAS's threads would only wait beside them, and round another way.
SERIAL_BLAS = _Shared(lambda: _thread_pools().limit(limits=1, user_api="blas"))


@contextmanager
def _exact_products() -> Iterator[None]:
    """Keep float32 products from being rounded to TF32 or bfloat16."""
    with ExitStack() as restore:
        # torch 2.9 added a switch for each backend, and refuses to read the old one once they are in use.
        if hasattr(torch.backends, "fp32_precision"):
            for switch in (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul):  # type: ignore[attr-defined]
                if switch.fp32_precision not in ("none", "ieee"):
                    restore.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
                    switch.fp32_precision = "ieee"
        elif (precision := torch.get_float32_matmul_precision()) != "highest":
            restore.callback(torch.set_float32_matmul_precision, precision)
            torch.set_float32_matmul_precision("highest")
        yield


@contextmanager
def default_settings() -> Iterator[None]:
    """Give torch, Pyro and NumPy the settings of a fresh process, and restore the user's on the way out.

    Every public call that computes with torch runs inside it. It nests, and also serves as a decorator.
    """
    with (
        _PROCESS_SETTINGS,
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False) if torch.is_autocast_enabled() else nullcontext(),
        # A device context slows every torch call, so it is entered only to override another.
        nullcontext() if torch.empty(0).is_cpu else torch.device("cpu"),
        np.errstate(all="warn", under="ignore"),
    ):
        yield


@contextmanager
def isolated_pyro(rng: np.random.Generator, device: str = "cpu") -> Iterator[None]:
    """Seed torch, compute in float64, and hide the user's parameters and handlers; restore all afterwards."""
    gpus = [torch.device(device).index or 0] if device.startswith("cuda") else []
    with (
        default_settings(),
        _PYRO_LOCK,
        torch.random.fork_rng(devices=gpus),
        pyro.get_param_store().scope(),
        pyro.poutine.block() if am_i_wrapped() else nullcontext(),
    ):
        dtype, python_state = torch.get_default_dtype(), random.getstate()
        seed = int(rng.integers(2**63))
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        torch.set_default_dtype(torch.float64)
        try:
            yield
        finally:
            torch.set_default_dtype(dtype)
            random.setstate(python_state)


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold torch to one thread. Enter it inside `isolated_pyro`, whose lock keeps two calls apart."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
