"""No global setting changes an answer, and each is left as it was found."""

from contextlib import ExitStack, contextmanager
from functools import cache

import numpy as np
import pyro
import pytest
import sklearn
import torch
import xarray as xr

from inference import EM, MAP, NUTS, SVI, BinaryDecomposition, check, denoise, fit
from ppl_models import MCMM, AspectBernoulli, LogisticPCA

pytestmark = pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")

CELLS = (np.random.default_rng(0).random((16, 7)) < 0.4).astype(float)
TRAINING, NEW = CELLS[:12], CELLS[12:]


@contextmanager
def set_to(setter, value, usual):
    setter(value)
    try:
        yield
    finally:
        setter(usual)


SETTINGS = {
    "inference_mode": torch.inference_mode,
    "no_grad": torch.no_grad,
    "float64": lambda: set_to(torch.set_default_dtype, torch.float64, torch.float32),
    "device": lambda: set_to(torch.set_default_device, "meta", None),
    "autocast": lambda: torch.autocast("cpu"),
    "rounded_products": lambda: set_to(torch.set_float32_matmul_precision, "medium", "highest"),
    "module_local_params": lambda: pyro.settings.context(module_local_params=True),
    "pyro_handler": lambda: pyro.poutine.mask(mask=False),
    "numpy_raises": lambda: np.errstate(all="raise"),
    "pandas_output": lambda: sklearn.config_context(transform_output="pandas"),
    "exact_joins": lambda: xr.set_options(arithmetic_join="exact"),
}
FITS = {
    "map": (LogisticPCA(2), MAP(restarts=1, draws=4, max_iterations=5)),
    "plain_em": (AspectBernoulli(2), EM(restarts=1, draws=0, max_iterations=5, compiled=False)),
    "plain_map": (MCMM(2), MAP(restarts=1, draws=0, max_iterations=5, compiled=False)),
    "svi": (LogisticPCA(2), SVI(steps=3, draws=4, restarts=1, guide=pyro.infer.autoguide.AutoNormal)),
    "amortized": (LogisticPCA(2), SVI(steps=3, draws=4, restarts=1, guide="amortized")),
    "nuts": (LogisticPCA(2), NUTS(chains=1, draws=4, tune=2, max_tree_depth=2)),
}


def state():
    return (
        torch.is_inference_mode_enabled(),
        torch.is_grad_enabled(),
        torch.get_default_dtype(),
        torch.empty(0).device,
        (torch.ones(1, 1, device="cpu") @ torch.ones(1, 1, device="cpu")).dtype,
        torch.get_float32_matmul_precision(),
        pyro.settings.get(),
        np.geterr(),
    )


def fitted(name):
    model, method = FITS[name]
    return fit(model, TRAINING, method, seed=0, progress=False, n_jobs=1)


def scored():
    estimator = BinaryDecomposition(*FITS["map"], random_state=0).fit(TRAINING)
    return np.append(estimator.inverse_transform(np.asarray(estimator.transform(NEW))), estimator.score(NEW))


usual_fit = cache(fitted)
CALLS = {
    **{name: lambda name=name: fitted(name).params["profiles"] for name in FITS},
    "transform": lambda: usual_fit("map").transform(NEW),
    "encode": lambda: usual_fit("amortized").transform(NEW),
    "predict": lambda: usual_fit("map").predict(NEW),
    "denoise": lambda: denoise(usual_fit("map"), NEW),
    "check": lambda: check(usual_fit("map"), seed=0).select_dtypes("number"),
    "estimator": scored,
    "simulate": lambda: LogisticPCA(2).simulate(20, 9, seed=0).params["profiles"],
}


@pytest.mark.slow
@pytest.mark.parametrize("call", CALLS)
def test_the_settings_change_no_answer_and_survive(call):
    expected = np.asarray(CALLS[call]())
    with ExitStack() as settings:
        for setting in SETTINGS.values():
            settings.enter_context(setting())
        before, answer = state(), CALLS[call]()
        assert state() == before
    np.testing.assert_array_equal(answer, expected)
