import importlib
import signal
import sys

import numba
import numpy as np
import pytest
from numba.core import caching

from inference.runtime.kernels import kernel

SOURCES = {
    "__init__": "",
    "constants": "SCALE = 1.0\n",
    "deep": "from inference.solvers.kernels.lanes import inlined\n@inlined\ndef offset():\n    return 10\n",
    "helper": (
        "from inference.solvers.kernels.lanes import inlined\n"
        "from . import deep\nfrom .constants import SCALE\n"
        "@inlined\ndef shifted(x):\n    return SCALE * x + deep.offset()\n"
    ),
    "main": (
        "from inference.solvers.kernels.lanes import kernel\nfrom .helper import shifted\n"
        "@kernel\ndef answer(x):\n    return shifted(x)\n"
    ),
}


@pytest.fixture
def run_anew(tmp_path, monkeypatch):
    """Import a small package as a new process would, and return its kernel's answer and cache hits."""
    from inference.runtime import kernels

    (tmp_path / "toy").mkdir()
    for name, source in SOURCES.items():
        (tmp_path / "toy" / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run():
        kernels._file_digest.cache_clear()
        try:
            answer = importlib.import_module("toy.main").answer
            return answer(2.0), len(answer.stats.cache_hits)
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
                del sys.modules[name]

    return run


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [("helper", " + ", " - ", -8), ("deep", "10", "20", 22), ("constants", "1.0", "3.0", 16)],
)
def test_a_kernel_is_compiled_again_when_what_it_uses_changes(run_anew, tmp_path, file, old, new, expected):
    assert [run_anew(), run_anew()] == [(12, 0), (12, 1)]
    (tmp_path / "toy" / f"{file}.py").write_text(SOURCES[file].replace(old, new))
    assert run_anew() == (expected, 0)


@pytest.mark.parametrize(
    ("owner", "step"), [(caching._CacheLocator, "ensure_cache_path"), (caching.IndexDataCacheFile, "save")]
)
def test_a_kernel_runs_where_no_cache_can_be_written(run_anew, monkeypatch, owner, step):
    def refuse(*_):
        raise OSError("No room")

    monkeypatch.setattr(owner, step, refuse)
    assert [run_anew(), run_anew()] == [(12, 0), (12, 0)]


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_cache_that_was_cut_short_is_made_anew(run_anew, tmp_path, ending, kept):
    run_anew()
    (file,) = tmp_path.rglob(f"*.{ending}")
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    assert [run_anew(), run_anew()] == [(12, 0), (12, 1)]


_raise_signal = numba.types.ExternalFunction("raise", numba.int32(numba.int32))


@pytest.mark.skipif(sys.platform == "win32", reason="the signal comes from the C library of Unix")
def test_ctrl_c_inside_a_kernel_is_a_keyboard_interrupt():
    @kernel
    def interrupted(number):
        _raise_signal(number)
        return np.zeros(2), np.zeros(2)

    # Signal 0 is none. numba drops an interrupt that comes while it first wraps an array.
    interrupted(0)
    # A job that a shell starts in the background ignores SIGINT.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            interrupted(int(signal.SIGINT))
    finally:
        signal.signal(signal.SIGINT, before)
