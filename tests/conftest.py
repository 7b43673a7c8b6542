import io
import os
import pkgutil
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import replace
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

# Workers that each start a thread for every core spend most of their time waiting on one another.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ.setdefault("LOKY_MAX_CPU_COUNT", "1")

import matplotlib
import numpy as np
import pytest
import torch
import xarray as xr
from hypothesis import settings
from matplotlib import pyplot

import ppl_models
from inference import Fit
from ppl_models import MCMM, AspectBernoulli, Model, RepeatVisits

matplotlib.use("Agg")

# For a wider search, run pytest with --hypothesis-profile=thorough.
settings.register_profile("thorough", max_examples=100, database=None)
settings.register_profile("quick", max_examples=8, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="session")
def shared_data():
    folder = os.environ.get("PPL_MODELS_DATA")
    if not folder or not (Path(folder) / "animals.csv.gz").exists():
        pytest.skip("PPL_MODELS_DATA does not name the folder of real tables")
    return Path(folder)


EXPORTED = [
    item
    for item in map(vars(ppl_models).get, ppl_models.__all__)
    if isinstance(item, type) and issubclass(item, Model) and item not in (Model, RepeatVisits)
]
MODELS = {kind.__name__: kind(3) for kind in EXPORTED} | {
    "phantoms": AspectBernoulli(3, phantoms=("absence", "presence")),
    "sigmoid": MCMM(3, mixing="sigmoid"),
    "noisy_or": MCMM(3, mixing="noisy_or"),
}


@pytest.fixture
def float64():
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(before)


@pytest.fixture(params=EXPORTED)
def model_type(request):
    return request.param


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param]


@pytest.fixture
def x():
    """Six rows by four columns, so that no axis can stand in for another when K is 3."""
    nan = torch.nan
    rows = [[1, 0, 1, 0], [0, nan, 1, 1], [nan] * 4, [1, 1, 0, nan], [0, 0, 0, 0], [1, 1, 1, 0]]
    return torch.tensor(rows, dtype=torch.float64)


@pytest.fixture(scope="session")
def sure_of():
    """A fit whose posterior is a point mass. Pinned profiles, which are no sites, may be among the values."""

    def fit_of(model, data, params):
        sites = {name: np.array(value, float) for name, value in params.items()}
        sites["profiles"] = sites["profiles"][: model.n_components - len(getattr(model, "phantoms", ()))]
        return Fit.from_draws(model, data, sites)

    return fit_of


@pytest.fixture(scope="session")
def fit_at(sure_of):
    """A fit with a known estimate and no draws, as ``draws=0`` gives."""

    def fit_of(model, data, params):
        result = sure_of(model, data, params)
        return replace(result, run=replace(result.run, kind="point"))

    return fit_of


@pytest.fixture(scope="session")
def noisy():
    """Two real aspects, then an absence and a presence phantom, with 30 draws and some missing cells."""
    rng = np.random.default_rng(0)
    real = np.repeat([[0.9, 0.1], [0.1, 0.9]], 6, axis=1)
    profiles = np.vstack([real, np.full(12, 0.03), np.full(12, 0.96)])
    memberships = rng.dirichlet([4, 3, 2, 1], 40)
    cells = (rng.random((40, 12)) < memberships @ profiles).astype(float)
    cells[rng.random(cells.shape) < 0.1] = np.nan
    draws = {
        "profiles": rng.beta(200 * profiles, 200 * (1 - profiles), (30, 4, 12)),
        "memberships": np.stack([rng.dirichlet(100 * row, 30) for row in memberships], 1),
    }
    return Fit.from_draws(AspectBernoulli(4), cells, draws)


@pytest.fixture(scope="session")
def ess():
    """ArviZ's bulk effective sample size of each value of one chain (draw, value)."""
    import arviz

    return lambda draws: arviz.ess(xr.Dataset({"v": (("chain", "draw", "value"), draws[None])}))["v"].values


@cache
def console_script():
    return entry_points(group="console_scripts")["ppl-models"].load()


def run_command(words, encoding="utf-8"):
    """Run ``ppl-models`` in this process, on a console with that encoding."""
    out, err = (
        io.TextIOWrapper(io.BytesIO(), encoding, errors, write_through=True)
        for errors in ("strict", "backslashreplace")
    )
    with (
        mock.patch.object(sys, "argv", ["ppl-models", *words]),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as ended,
    ):
        console_script()()
    stdout, stderr = (each.buffer.getvalue().decode().replace("\r\n", "\n") for each in (out, err))
    return SimpleNamespace(exit_code=ended.value.code or 0, stdout=stdout, stderr=stderr)


@pytest.fixture(scope="session")
def command():
    return run_command


@pytest.fixture
def blank_report(monkeypatch):
    """Drawing the figures takes longer than all else, so tests of other things leave it out."""
    monkeypatch.setattr("inference.cli.training.report", lambda result, path, **_: path.write_text("page"))


@pytest.fixture(scope="session")
def intercepted():
    """To inject a fault: within the block, calls of a dotted name go to ``act(original, *arguments)``."""

    @contextmanager
    def block(name, act):
        original = pkgutil.resolve_name(name)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(name, lambda *given, **named: act(original, *given, **named))
            yield

    return block


@pytest.fixture(scope="session")
def ctrl_c_after_checkpoint(intercepted):
    """Within the block, Ctrl-C comes as soon as a checkpoint is written whose record ``is_time`` accepts."""

    def block(is_time=lambda record: True):
        def write_and_stop(write, checkpoint, record, *rest):
            write(checkpoint, record, *rest)
            if is_time(record):
                raise KeyboardInterrupt

        return intercepted("inference.methods.checkpoint.Checkpoint.write", write_and_stop)

    return block
