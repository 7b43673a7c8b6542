"""Every model and method on odd tables: finite, valid probabilities, and a saved fit that opens."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from inference import (
    EM,
    MAP,
    NUTS,
    SVI,
    Gibbs,
    check,
    denoise,
    expand_query,
    fit,
    load,
    phantoms,
    suspect_cells,
    top_attributes,
)
from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, BinaryMatrix, LogisticPCA

METHODS = {
    "EM": st.builds(EM, st.just(2), st.sampled_from([0, 3]), st.booleans(), compiled=st.booleans()),
    "MAP": st.builds(MAP, st.just(1), st.sampled_from([0, 3]), st.booleans(), max_iterations=st.just(20)),
    "SVI": st.builds(
        SVI,
        steps=st.just(8),
        batch_size=st.sampled_from([None, 1, 3]),
        draws=st.just(3),
        guide=st.sampled_from(["normal", "low_rank", "amortized"]),
        restarts=st.just(1),
    ),
    "Gibbs": st.builds(Gibbs, st.integers(1, 2), st.sampled_from([0, 5]), st.sampled_from([1, 6])),
    "NUTS": st.just(NUTS(1, 3, 3, max_tree_depth=2)),
}

sizes = st.sampled_from([1, 2, 3, 9])
# The first two are the ends of the range that a model accepts.
concentrations = st.sampled_from([1e-6, 1e6, 1e-3, 0.5, 1.0, 1e3])
betas = st.none() | st.tuples(concentrations, concentrations)
MODELS = {
    AspectBernoulli: st.builds(AspectBernoulli, sizes, st.just(()), betas, st.none() | concentrations)
    | st.builds(AspectBernoulli, st.just(3), st.sampled_from(["absence", ("presence", "absence")]), betas),
    MCMM: st.builds(MCMM, sizes, st.sampled_from(["signed", "sigmoid", "noisy_or"]), betas, betas),
    BernoulliMixture: st.builds(BernoulliMixture, sizes, betas, st.none() | concentrations),
    LogisticPCA: st.builds(LogisticPCA, sizes, st.none() | concentrations),
}
LACKING = {MCMM: ["EM"], LogisticPCA: ["EM", "Gibbs"]}
words = st.sampled_from(
    ["", " ", "NA", "=1+1", "$x^$", "<b>", "0", "chain", "北", "a/b", "x" * 300]
) | st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=4)


@st.composite
def tables(draw):
    shape = draw(st.tuples(*[st.sampled_from([1, 2, 5, 16, 17])] * 2))
    values = st.sampled_from([0.0, 1.0, np.nan])
    cells = draw(
        arrays(float, shape, elements=values, fill=st.nothing()) | arrays(float, shape, elements=values)
    )
    if draw(st.booleans()):
        cells[0], cells[:, -1] = draw(values), draw(values)
    observations, attributes = (
        draw(
            st.lists(
                draw(st.sampled_from([words, st.integers(-99, 99)])), min_size=n, max_size=n, unique=True
            )
        )
        for n in shape
    )
    stored = sparse.csr_array(cells) if draw(st.booleans()) else cells
    return stored, observations, attributes


def assert_probabilities(values):
    values = np.asarray(values, float)
    assert ((values >= 0) & (values <= 1)).all()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning", "ignore:This fit has no phantom")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("kind", "method"),
    [(kind, method) for kind in MODELS for method in METHODS if method not in LACKING.get(kind, ())],
    ids=lambda value: getattr(value, "__name__", value),
)
@given(st.data())
@settings(deadline=None, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
def test_odd_input_gives_valid_probabilities(tmp_path_factory, kind, method, source):
    cells, observations, attributes = source.draw(tables())
    data = BinaryMatrix(cells, observations=observations, attributes=attributes)
    model, settings = source.draw(MODELS[kind]), source.draw(METHODS[method])
    if not data.n_observed:
        with pytest.raises(ValueError, match="missing"):
            fit(model, data, settings, progress=False)
        return
    result = fit(model, data, settings, seed=0, progress=False, n_jobs=1)
    assert all(np.isfinite(values).all() for values in result.posterior.values())
    assert_probabilities(result.predict())
    assert_probabilities(denoise(result))
    assert_probabilities(suspect_cells(result)["probability"])
    assert_probabilities(expand_query(result, [data.attributes[0]]))
    assert_probabilities(check(result, draws=10)["p_value"])
    assert_probabilities(phantoms(result)["share"])
    assert np.isfinite(top_attributes(result)["estimate"]).all()
    assert np.isfinite(result.summary()["estimate"]).all()
    new_rows = pd.DataFrame([[0] * len(attributes), [np.nan] * len(attributes)], columns=data.attributes)
    assert np.isfinite(result.transform(new_rows)).all(axis=None)
    path = tmp_path_factory.mktemp("stress") / "fit.nc"
    result.save(path)
    loaded = load(path)
    pd.testing.assert_frame_equal(loaded.predict(), result.predict())
    assert repr(loaded) == repr(result)
