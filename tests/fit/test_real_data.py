"""What the papers found, with default settings."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from inference import EM, SVI, ConvergenceWarning, Gibbs, fit
from ppl_models import AspectBernoulli, datasets

pytestmark = pytest.mark.usefixtures("shared_data")
both_methods = pytest.mark.parametrize("method", [EM(), SVI()], ids=["EM", "SVI"])


def split_off_the_phantom(result):
    is_phantom = result.params["profiles"].mean("attribute").to_numpy() < 0.02
    memberships = result.params["memberships"].to_numpy()
    assert is_phantom.sum() == 1
    return memberships[:, is_phantom][:, 0], memberships[:, ~is_phantom]


@pytest.mark.slow
@both_methods
def test_fossil_sites_have_a_phantom_and_three_faunas(method):
    sites = datasets.paleo("501x139")
    phantom, faunas = split_off_the_phantom(fit(AspectBernoulli(4), sites, method, seed=0, progress=False))
    assert np.corrcoef(phantom, sites.row_ones)[0, 1] < -0.75
    ages = sites.metadata["age_ma"].to_numpy() @ faunas / faunas.sum(0)
    assert np.diff(np.sort(ages)).min() >= 2.5


@pytest.mark.slow
@both_methods
def test_newsgroups_have_a_phantom_and_four_topics(method):
    posts = datasets.newsgroups("400x100")
    _, topics = split_off_the_phantom(fit(AspectBernoulli(5), posts, method, seed=0, progress=False))
    assert adjusted_rand_score(posts.metadata["group"], topics.argmax(1)) >= 0.7


@pytest.mark.long
def test_chains_on_the_small_fossil_table_agree_with_four_aspects_and_not_with_nine():
    sites = datasets.paleo("124x139")
    assert fit(AspectBernoulli(4), sites, Gibbs(), seed=0, progress=False).diagnostics().ok
    with pytest.warns(ConvergenceWarning, match="different modes"):
        crowded = fit(AspectBernoulli(9), sites, Gibbs(draws=250, thin=2), seed=0, progress=False)
    assert not crowded.diagnostics().ok


@pytest.mark.slow
def test_a_mode_keeps_its_components_where_each_has_few_rows():
    """A sharp hump in the ascent would empty them, and no chain fills a component of so wide a table."""
    votes = datasets.local("unvotes")
    votes = votes.without_cells(*np.nonzero(np.random.default_rng(0).random(votes.shape) > 0.7))
    result = fit(AspectBernoulli(20), votes, EM(restarts=2, draws=0), seed=0, progress=False)
    assert (result.params["memberships"].mean("observation") > 0.01).sum() >= 10
