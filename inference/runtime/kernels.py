"""numba's decorators, with a disk cache that is optional and never stale, and a Ctrl-C that stays one."""

import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from types import CodeType
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.registry import CPUDispatcher
from numba.extending import register_jitable

from ppl_models.collection import paused_collection

OPTIONS = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. Without the interpreter lock, kernels run side by side."""
    _file_digest(function.__module__)
    compiled: Any = _Kernel(function, targetoptions=dict(OPTIONS))
    # numba raises this where no folder can be written. Each process then compiles for itself.
    with suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return compiled


def helper(function: Callable[..., Any], **options: bool) -> Any:
    """Compile a function for kernels to call. Python gets it as it is, which saves compiling a wrapper."""
    _file_digest(function.__module__)
    return register_jitable(error_model="numpy", **options)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """`helper`, for a small function in an inner loop."""
    return helper(function, forceinline=True)


def uncounted(function: Callable[..., Any]) -> Any:
    """`inlined`, for a function that makes no array. Counting references to its arguments would slow it."""
    return helper(function, forceinline=True, _nrt=False)


class _Kernel(CPUDispatcher):
    def compile(self, sig: Any) -> Any:
        with paused_collection():
            return super().compile(sig)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().__call__(*args, **kwargs)
        except SystemError as error:
            # A signal's handler runs while numba wraps the results, and numba misses what it raises.
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__:
                cause = cause.__cause__
            if cause is error:
                raise
            raise cause from None


class _Cache(FunctionCache):
    """numba watches only a kernel's own file. This also watches the helpers and constants compiled in."""

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        ingredients = sorted(set(_ingredients(self._py_func, set())))
        return *super()._index_key(sig, codegen), hashlib.sha256(repr(ingredients).encode()).hexdigest()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except (EOFError, UnpicklingError):
            # A kill or a full disk leaves files that are empty or cut short. Saving reads the index too.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        # A full disk should cost the next run its time, and not this one its result.
        with suppress(OSError, EOFError, UnpicklingError):
            super().save_overload(sig, data)


def _ingredients(function: Any, seen: set[Any]) -> Iterator[str]:
    seen.add(function)
    yield _file_digest(function.__module__)
    package, names = function.__module__.partition(".")[0], set(_names(function.__code__))

    def is_ours(module: str) -> bool:
        return module.partition(".")[0] == package

    scopes = [function.__globals__]
    modules = filter(inspect.ismodule, map(function.__globals__.get, names))
    scopes += [vars(module) for module in modules if is_ours(module.__name__)]
    for name, value in ((name, scope[name]) for scope in scopes for name in names & scope.keys()):
        if callable(value):
            called = inspect.unwrap(value)
            if inspect.isfunction(called) and is_ours(called.__module__) and called not in seen:
                yield from _ingredients(called, seen)
        elif isinstance(value, int | float | str | tuple) or hasattr(value, "tolist"):
            yield f"{name} = {value.tolist() if hasattr(value, 'tolist') else value!r}"


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


@cache
def _file_digest(module: str) -> str:
    """First asked for on import, so that an upgrade under a running program cannot mislabel its old code."""
    file = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else ""
