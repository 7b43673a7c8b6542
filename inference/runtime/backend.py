"""Where a solver's arithmetic runs."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from os import getpid
from typing import Any, TypeVar

import torch

from ppl_models.errors import Option, OptionError

Result = TypeVar("Result")


@dataclass(frozen=True)
class Backend:
    """Compiled kernels on some threads of the CPU, or plain torch code on any device."""

    compiled: bool = True
    device: str = "cpu"
    threads: int = 1

    def map(self, function: Callable[[Any], Result], items: Iterable[Any]) -> list[Result]:
        """Apply a kernel to each item, in order. Results never depend on the number of threads."""
        items = list(items)
        n_threads = min(self.threads, len(items))
        if n_threads <= 1:
            return [function(item) for item in items]
        results: list[Any] = [None] * len(items)
        queue = iter(range(len(items)))

        def work() -> None:
            for index in queue:
                results[index] = function(items[index])

        # The caller works too, which saves waking a thread for each short call.
        helpers = [_pool(getpid()).submit(work) for _ in range(n_threads - 1)]
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return results


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process: threads do not survive a fork."""
    return ThreadPoolExecutor(256, thread_name_prefix="ppl-models")


def device_name(device: Any) -> str:
    try:
        return str(torch.device(device))
    except (RuntimeError, TypeError):
        raise OptionError(
            Option("device"), f" must be 'cpu', 'cuda' or such as 'cuda:1', not {device!r}."
        ) from None


def backend_on(device: str, compiled: bool, threads: int) -> Backend:
    """The backend for a method's settings, once the device is known to be there."""
    place = torch.device(device)
    if place.type not in ("cpu", "cuda"):
        raise OptionError(Option("device"), f" must be 'cpu' or 'cuda', not {device!r}.")
    if place.type == "cuda" and (place.index or 0) >= torch.cuda.device_count():
        reason = "sees no such GPU" if torch.version.cuda else "was built without CUDA"
        lack = f" needs a GPU, but torch {torch.__version__} {reason}. Use "
        raise OptionError(Option("device", device), lack, Option("device", "cpu"), ".")
    if place.type == "cpu":
        return Backend(compiled, "cpu", threads)
    # Plain "cuda" is the current GPU, and its number says which generator to seed.
    return Backend(
        False, f"cuda:{torch.cuda.current_device() if place.index is None else place.index}", threads
    )
