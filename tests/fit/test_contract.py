"""Every exported model, and one from outside, under every method that can fit it."""

import random
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import sparse

import ppl_models
from inference import EM, MAP, NUTS, SVI, ConvergenceWarning, Gibbs, fit, load
from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, LogisticPCA, Model, Parameter

pytestmark = pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")


@dataclass(frozen=True)
class PoissonLink(Model):
    """A model defined outside the package, with a scalar and positive parameters."""

    rate: float = 2.0

    def parameters(self):
        return {
            "profiles": Parameter(("component", "attribute"), dist.Gamma(1.0, self.rate)),
            "background": Parameter((), dist.Exponential(10.0)),
            "memberships": Parameter(("observation", "component"), dist.Gamma(1.0, 1.0)),
        }

    def probability(self, params):
        return -torch.expm1(
            -params["memberships"] @ params["profiles"] - params["background"][..., None, None]
        )


EXPORTED = [getattr(ppl_models, name) for name in ppl_models.__all__]
# Its rows are not its units, so it has a contract of its own, in test_repeat_visits.py.
EXPORTED.remove(ppl_models.RepeatVisits)
MODELS = [kind(2) for kind in EXPORTED if isinstance(kind, type) and Model in kind.__mro__[1:]]
MODELS += [PoissonLink(2), AspectBernoulli(3, phantoms=("absence",))]
QUICK = {
    "EM": EM(restarts=2, draws=20),
    "MAP": MAP(restarts=2, draws=20, max_iterations=60),
    "SVI": SVI(steps=60, draws=20, restarts=1),
    "Gibbs": Gibbs(chains=2, tune=20, draws=20),
    "NUTS": NUTS(chains=1, tune=10, draws=10, max_tree_depth=3),
}
COMPILED = {AspectBernoulli: ["EM", "Gibbs"], BernoulliMixture: ["EM", "Gibbs"], MCMM: ["Gibbs"]}
PAIRS = [
    (model, QUICK[name])
    for model in MODELS
    for name in ["MAP", "SVI", "NUTS", *COMPILED.get(type(model), [])]
]


def global_state():
    generators = random.getstate(), str(np.random.get_state()), torch.get_rng_state().tolist()  # noqa: NPY002
    return (
        generators,
        torch.get_default_dtype(),
        torch.get_num_threads(),
        dict(pyro.get_param_store().items()),
    )


@pytest.mark.parametrize(("model", "method"), PAIRS, ids=lambda value: type(value).__name__)
def test_a_fit_keeps_the_contract(model, method, sites, tmp_path):
    before = global_state()
    result = fit(model, sites, method, seed=3, progress=False, n_jobs=1)
    frame = sites.to_frame()

    assert result.params["profiles"].dims == ("component", "attribute")
    assert result.params["memberships"].dims == ("observation", "component")
    assert list(result.params["attribute"]) == list(frame.columns)
    for name, value in result.params.items():
        assert result.posterior[name].dims == ("chain", "draw", *value.dims)
        assert np.isfinite(result.posterior[name]).all()
    assert ("r_hat" in result.summary()) == isinstance(method, Gibbs | NUTS)

    chances = result.predict()
    assert chances.index.equals(frame.index)
    assert 0 <= chances.min(axis=None) <= chances.max(axis=None) <= 1
    assert ((chances - frame) ** 2).mean(axis=None) < ((frame.mean() - frame) ** 2).mean(axis=None)

    np.testing.assert_array_equal(result.transform(frame.iloc[:, ::-1]), result.params["memberships"])
    new_rows = frame.iloc[:7].rename(index=str.upper)
    assert np.abs(result.predict(new_rows).to_numpy() - chances.iloc[:7].to_numpy()).mean() < 0.08

    result.save(tmp_path / "fit.nc")
    loaded = load(tmp_path / "fit.nc")
    assert (loaded.model, loaded.method, loaded.seed, loaded.run) == (result.model, method, 3, result.run)
    assert loaded.posterior.identical(result.posterior)
    pd.testing.assert_frame_equal(loaded.transform(new_rows), result.transform(new_rows))
    assert global_state() == before


@pytest.mark.parametrize("name", ["EM", "Gibbs", "SVI"])
def test_the_seed_alone_fixes_the_result(name, sites):
    one, two, other = (
        fit(AspectBernoulli(3), sites, QUICK[name], seed=seed, progress=False, n_jobs=n_jobs)
        for seed, n_jobs in [(1, 1), (1, 4), (2, 1)]
    )
    assert one.posterior.identical(two.posterior)
    assert not one.posterior.equals(other.posterior)


def test_a_seed_that_was_drawn_repeats_the_fit(sites):
    first = fit(AspectBernoulli(2), sites, QUICK["EM"], progress=False)
    assert fit(AspectBernoulli(2), sites, QUICK["EM"], seed=first.seed, progress=False).params.identical(
        first.params
    )


@pytest.mark.slow
def test_every_kind_of_table_gives_the_same_fit(sites):
    cells = sites.to_frame().fillna(0).to_numpy()
    tables = [cells, pd.DataFrame(cells), torch.tensor(cells), sparse.csr_matrix(cells), cells.astype(bool)]
    first, *others = (fit(AspectBernoulli(3), table, QUICK["EM"], seed=0, progress=False) for table in tables)
    assert all(other.posterior.identical(first.posterior) for other in others)


@pytest.mark.slow
def test_missing_cells_are_not_zeros(sites):
    frame = sites.to_frame()
    frame["always"] = [1.0] * 20 + [np.nan] * 40
    for method in QUICK["EM"], QUICK["Gibbs"], QUICK["SVI"]:
        assert fit(AspectBernoulli(2), frame, method, seed=0, progress=False).predict()["always"].min() > 0.8


def test_priors_left_unset_are_recorded_and_given_ones_are_kept(sites, by_em, by_gibbs):
    assert by_em.model == AspectBernoulli(3)
    assert by_em.priors["profile_level"].item() == pytest.approx(0, abs=0.6)
    assert by_em.priors["membership_alpha"].mean().item() == pytest.approx(0.3, rel=0.6)
    assert by_gibbs.posterior["high_share"].dims == ("chain", "draw", "component")
    half_set = fit(AspectBernoulli(3, membership_prior=2.0), sites, QUICK["Gibbs"], seed=0, progress=False)
    assert half_set.model.membership_prior == 2.0
    assert "membership_alpha" not in half_set.posterior


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: fit(LogisticPCA(2), x, EM()), "EM cannot fit LogisticPCA.*MAP, SVI, NUTS"),
        (lambda x: fit(LogisticPCA(2), x, Gibbs()), "MAP, SVI, NUTS"),
        (lambda x: fit(AspectBernoulli, x), "the class AspectBernoulli itself"),
        (lambda x: fit(MCMM(2), x, "map"), r"MAP\(\)"),
        (lambda x: fit(MCMM(2), [[0, 2]], MAP()), "2"),
        (lambda x: fit(MCMM(2), x, MAP(), seed=-1), "seed"),
        (lambda x: fit(MCMM(2), x, MAP(), n_jobs=0), "n_jobs"),
        (lambda x: fit(MCMM(2), x, MAP(draws=10**9)), "GB.*draws="),
        (lambda x: fit(MCMM(2), x, MAP(device="cuda:99")), "needs a GPU"),
        (lambda x: MAP(device="gpu"), "'cuda'"),
        (lambda x: EM(restarts=0), "restarts"),
        (lambda x: Gibbs(draws=0), "draws"),
    ],
)
def test_bad_arguments_name_their_cause(call, words, sites):
    with pytest.raises(ValueError, match=words):
        call(sites)


def test_new_rows_with_unknown_columns_are_refused(by_em):
    with pytest.raises(ValueError, match=r"unknown columns.*dodo"):
        by_em.transform(pd.DataFrame({"genus 1": [1], "dodo": [0]}))


def test_a_row_is_known_by_its_cells_and_not_by_its_label(by_em, sites):
    swapped = sites.to_frame().iloc[[0, 1]].set_axis(["site 1", "site 0"])
    np.testing.assert_allclose(by_em.transform(swapped), by_em.params["memberships"][:2])


def test_an_unfinished_fit_warns(sites):
    with pytest.warns(ConvergenceWarning, match="max_iterations"):
        assert (
            not fit(AspectBernoulli(3), sites, EM(max_iterations=2), seed=0, progress=False).diagnostics().ok
        )


def test_progress_goes_to_standard_error_on_request(sites, capsys):
    fit(AspectBernoulli(2), sites, QUICK["EM"], seed=0, progress=False)
    assert capsys.readouterr() == ("", "")
    fit(AspectBernoulli(2), sites, QUICK["EM"], seed=0)
    written = capsys.readouterr()
    assert (written.out, "Seeking the mode" in written.err) == ("", True)


def test_names_carry_into_tables_and_stay_text(by_em, sites):
    named = by_em.rename_components({0: "<b>old</b>"})
    assert list(named.transform(sites).columns) == ["<b>old</b>", "1", "2"]
    assert "profiles[<b>old</b>, genus 0]" in named.summary().index
    assert "&lt;b&gt;old" in named._repr_html_()
    for names in ["a", "a", "b"], ["a"], {7: "a"}:
        with pytest.raises(ValueError, match="component"):
            by_em.rename_components(names)


def test_a_request_beyond_the_memory_budget_is_refused(by_em, monkeypatch):
    whole = by_em.predict()
    monkeypatch.setenv("PPL_MODELS_MEMORY_GB", "0.0001")
    pd.testing.assert_frame_equal(by_em.predict(), whole, atol=1e-6)
    monkeypatch.setenv("PPL_MODELS_MEMORY_GB", "0.00001")
    for request in by_em.predict, lambda: by_em.to_arviz(log_likelihood=True):
        with pytest.raises(ValueError, match=r"would take .* GB.*PPL_MODELS_MEMORY_GB"):
            request()
