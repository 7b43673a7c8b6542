import numpy as np
import pytest

from inference import EM, clean_memberships, noise_share, phantoms
from ppl_models import AspectBernoulli, BernoulliMixture


def test_both_kinds_are_found_under_their_names(noisy):
    found = phantoms(noisy.rename_components(["left", "right", "lost", "added"]))
    assert found["kind"].to_dict() == {"lost": "absence", "added": "presence"}
    drawn = noisy.posterior["profiles"].astype(float).mean(("chain", "draw", "attribute"))
    np.testing.assert_allclose(found["mean_profile"], drawn[2:])
    assert found["mean_profile"].round(2).tolist() == [0.03, 0.96]
    np.testing.assert_allclose(found["share"], noisy.params["memberships"].mean("observation")[2:])
    assert not found["pinned"].any()


@pytest.mark.parametrize("flipped", [False, True])
def test_a_rare_topic_and_an_empty_component_are_no_phantoms(fit_at, flipped):
    profiles = np.full((5, 1000), 0.0002)
    profiles[0, :100] = profiles[1, 100:200] = 0.3
    profiles[3, 200:205] = 0.3
    memberships = np.random.default_rng(0).dirichlet([0.8, 0.6, 0.4, 0.2, 0.0001], 400)
    params = {"profiles": 1 - profiles if flipped else profiles, "memberships": memberships}
    data = AspectBernoulli(5).simulate(params=params, seed=0).data
    assert profiles[3].mean() < 0.1 * min(data.density, 1 - data.density)
    found = phantoms(fit_at(AspectBernoulli(5), data, params))
    assert found["kind"].to_dict() == {2: "presence" if flipped else "absence"}


def test_a_pinned_phantom_is_listed_even_if_unused(fit_at):
    params = {"profiles": [[0.2, 0.7], [1, 1]], "memberships": [[1, 0], [1, 0]]}
    found = phantoms(fit_at(AspectBernoulli(2, phantoms="presence"), np.eye(2), params))
    assert found[["kind", "pinned"]].to_numpy().tolist() == [["presence", True]]


def test_a_mixtures_blank_class_is_no_phantom(fit_at):
    params = {"profiles": [[0.9, 0.9], [0.01, 0.01]], "weights": [0.5, 0.5]}
    result = fit_at(BernoulliMixture(2), [[1, 1], [0, 0]], params)
    assert phantoms(result).empty
    assert list(phantoms(result)) == ["kind", "mean_profile", "share", "pinned"]
    assert (noise_share(result) == 0).all(axis=None)
    np.testing.assert_array_equal(clean_memberships(result), result.params["memberships"])


def test_memberships_split_into_clean_ones_and_noise(noisy):
    memberships, shares = noisy.params["memberships"].to_numpy(), noise_share(noisy)
    np.testing.assert_allclose(
        clean_memberships(noisy).mul(memberships[:, :2].sum(1), axis=0), memberships[:, :2]
    )
    np.testing.assert_allclose(shares["total"], shares["absence"] + shares["presence"])


def test_noise_is_measured_from_the_fullest_rows(fit_at):
    # Draws are kept in float32, which holds these exactly.
    lost = np.linspace(0.25, 0.875, 21)
    params = {"profiles": [np.linspace(0.9, 0.6, 21), np.zeros(21)], "memberships": np.c_[1 - lost, lost]}
    result = fit_at(AspectBernoulli(2, "absence"), np.eye(21), params)
    relative = np.maximum(lost - 0.265625, 0) / 0.734375
    np.testing.assert_allclose(noise_share(result)["absence"], relative, atol=1e-9)
    np.testing.assert_allclose(noise_share(result, detection=0.8)["absence"], 1 - 0.8 * (1 - relative))


def test_new_rows_get_the_noise_that_they_show(noisy):
    rows = np.array([[0] * 12, [1] * 12, [1] * 6 + [0] * 6])
    shares = noise_share(noisy, rows)
    assert (shares["absence"].idxmax(), shares["presence"].idxmax(), shares["total"].idxmin()) == (0, 1, 2)
    assert clean_memberships(noisy, rows).loc[2, 0] > 0.9


def test_a_row_that_is_all_noise_has_finite_memberships(fit_at):
    params = {"profiles": [[0.9, 0.1], [0.1, 0.9], [0, 0]], "memberships": [[0.6, 0.4, 0], [0, 0, 1]]}
    result = fit_at(AspectBernoulli(3, phantoms="absence"), [[1, 1], [0, 0]], params)
    np.testing.assert_allclose(clean_memberships(result), [[0.6, 0.4], [0.5, 0.5]])


def test_a_fit_shows_its_phantom_as_one(quiet_fit, planted):
    result = quiet_fit(AspectBernoulli(3, "presence"), planted(2, (20, 10)).data, EM(1, 0))
    assert repr(result).count("(presence phantom)") == result._repr_html_().count("(presence phantom)") == 1
