"""The mixture against enumeration of its classes, and logistic PCA against its definition."""

import math

import pytest
import torch
from pyro import poutine
from torch.testing import assert_close

from ppl_models import BernoulliMixture, LogisticPCA

pytestmark = pytest.mark.usefixtures("float64")


def joint_by_class(params, x):
    """P(row, class), of shape (observation, component), by plain loops."""

    def likelihood(row, profile):
        return math.prod(a if v else 1 - a for v, a in zip(row, profile, strict=True) if not math.isnan(v))

    classes = list(zip(params["weights"].tolist(), params["profiles"].tolist(), strict=True))
    return torch.tensor([[w * likelihood(row, profile) for w, profile in classes] for row in x.tolist()])


def test_the_mixture_sums_over_its_classes(x, draw_sites):
    model = BernoulliMixture(3)
    params = draw_sites(model, 6, 4)
    joint = joint_by_class(params, x)
    assert_close(model.row_log_likelihood(params, x), joint.sum(-1).log())
    assert_close(model.derived(params, x)["memberships"], joint / joint.sum(-1, keepdim=True))


def test_a_mixture_cell_is_scored_given_the_rest_of_its_row(x, draw_sites):
    model = BernoulliMixture(3)
    params = draw_sites(model, 6, 4)
    rest = [joint_by_class(params, x.index_fill(1, torch.tensor(t), torch.nan)).sum(-1) for t in range(4)]
    expected = joint_by_class(params, x).sum(-1, keepdim=True) / torch.stack(rest, dim=1)
    assert_close(model.cell_log_likelihood(params, x), expected.log())


def test_a_mixture_row_has_one_class():
    params = {"weights": torch.tensor([0.2, 0.8]), "profiles": torch.tensor([[1.0] * 4, [0.0] * 4])}
    model = BernoulliMixture(2, profile_prior=(1, 1))
    drawn = poutine.trace(poutine.condition(model, params)).get_trace(shape=(4000, 4)).nodes["x"]["value"]
    simulated = torch.tensor(model.simulate(4000, params=params, seed=0).data.codes()).double()
    for table in (drawn, simulated):
        assert table.sum(-1).unique().tolist() == [0, 4]
        assert table.mean().item() == pytest.approx(0.2, abs=4 * math.sqrt(0.16 / 4000))


def test_logistic_pca_has_low_rank_log_odds(draw_sites):
    model = LogisticPCA(3)
    params = draw_sites(model, 6, 4)
    scores, loadings = params["memberships"], params["profiles"]
    log_odds = sum(torch.outer(scores[:, k], loadings[k]) for k in range(3)) + params["intercept"]
    assert_close(model.probability(params).logit(), log_odds)


def test_a_rotation_leaves_logistic_pca_and_its_prior_unchanged(x, draw_sites):
    model = LogisticPCA(3)
    sites, rotation = draw_sites(model, 6, 4), torch.linalg.qr(torch.randn(3, 3)).Q
    turned = {"memberships": sites["memberships"] @ rotation, "profiles": rotation.T @ sites["profiles"]}
    traces = [poutine.trace(poutine.condition(model, s)).get_trace(x) for s in (sites, sites | turned)]
    assert_close(traces[0].log_prob_sum(), traces[1].log_prob_sum())
