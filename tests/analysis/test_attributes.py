import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from inference import coherence, expand_query, top_attributes, typical_rows
from ppl_models import MCMM, AspectBernoulli, BinaryMatrix

WORDS = ["the", "key", "public key", "code", "orbit", "moon"]


@pytest.fixture(scope="module")
def topics(fit_at):
    profiles = [[0.95, 0.8, 0.7, 0.6, 0.01, 0.02], [0.95, 0.01, 0.02, 0.03, 0.8, 0.7], [0] * 6]
    params = {"profiles": profiles, "memberships": np.random.default_rng(0).dirichlet([3, 2, 1], 50)}
    model = AspectBernoulli(3, phantoms="absence", membership_prior=0.05)
    cells = pd.DataFrame(model.simulate(params=params, seed=0).data.codes(), columns=WORDS)
    return fit_at(model, cells, params).rename_components(["crypt", "space", "brevity"])


def test_a_word_common_to_all_topics_is_probable_but_not_distinctive(topics):
    probable = top_attributes(topics, 2).set_index(["component", "rank"])
    assert probable.loc["space", "attribute"].to_dict() == {1: "the", 2: "orbit"}
    distinctive = top_attributes(topics, 2, by="distinctiveness").set_index("component")
    assert list(distinctive.loc["space", "attribute"]) == ["orbit", "moon"]
    np.testing.assert_allclose(distinctive.loc["space", "estimate"], [0.79, 0.68])


def test_a_printed_fit_leads_with_what_sets_a_component_apart(topics):
    lines = repr(topics).splitlines()
    space = next(place for place, line in enumerate(lines) if line.startswith("space"))
    most = topics.posterior["memberships"].squeeze().sel(component="space").to_pandas().nlargest(3).index
    assert lines[space].endswith("  orbit, moon")
    assert lines[space + 1].strip() == f"typical rows: {', '.join(map(str, most))}"
    assert lines[space + 2].endswith("(absence phantom)")


def test_a_cause_shows_what_it_turns_off_and_never_what_it_ignores(fit_at):
    weights = [[0.9, -0.8, 0, -0.9], [0, 0.7, -0.9, -0.9]]
    cells = pd.DataFrame(np.eye(4), columns=["swims", "walks", "flies", "glows"])
    result = fit_at(MCMM(2), cells, {"profiles": weights, "memberships": np.tile([0.6, 0.4], (4, 1))})
    assert list(top_attributes(result, 2, lowest=True)["attribute"][:2]) == ["glows", "walks"]
    assert "  swims\n" in repr(result)
    assert "turns off: walks\n" in repr(result)


def test_typical_rows_have_most_of_a_component_and_ties_go_to_the_best_match(noisy, fit_at):
    draws = noisy.posterior["memberships"][0, :, :, 1].to_pandas()
    second = typical_rows(noisy, 3, interval=0.5).query("component == 1")
    assert list(second["observation"]) == list(draws.mean().nlargest(3).index)
    np.testing.assert_allclose(second["lower"], draws[second["observation"]].quantile(0.25), atol=1e-6)
    cells = [[1, 0, 1, 0], [1, 1, 0, 0], [1, 0, 0, 0]]
    tied = fit_at(
        AspectBernoulli(1), cells, {"profiles": [[0.9, 0.8, 0.1, 0.1]], "memberships": np.ones((3, 1))}
    )
    assert list(typical_rows(tied, 2)["observation"]) == [1, 2]


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
def test_coherence_is_the_mean_npmi_among_rows_that_observe_both(fit_at, hold):
    codes = np.array(
        [[1, 1, 1, 0], [1, 1, 0, 1], [1, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0], [1, -1, 0, 0]], np.int8
    )
    params = {"profiles": np.kron(np.eye(3, 2), [0.9, 0.8]), "memberships": np.tile([0.5, 0.3, 0.2], (6, 1))}
    result = fit_at(AspectBernoulli(3, "absence"), BinaryMatrix.from_codes(hold(codes)), params)
    np.testing.assert_allclose(coherence(result), [np.log(0.4 / (0.6 * 0.4)) / -np.log(0.4), -1, np.nan])


def test_intervals_are_quantiles_of_the_draws(noisy):
    draws = noisy.posterior["profiles"][0].to_numpy()
    for by, values in ("probability", draws[:, 0]), ("distinctiveness", draws[:, 0] - draws[:, 1]):
        first = top_attributes(noisy, 100, by=by, interval=0.5).query("component == 0")
        assert len(first) == (values.mean(0) > 0).sum()
        expected = np.quantile(values[:, first["attribute"]], (0.25, 0.75), axis=0)
        np.testing.assert_allclose(first[["lower", "upper"]].T, expected, atol=1e-6)


def test_a_query_gets_its_topics_other_words_unthinned_by_the_phantom(topics):
    found = expand_query(topics, ["key", "code"], top=2)
    assert list(found.index) == ["the", "public key"]
    fullest = 1 - np.quantile(topics.posterior["memberships"].squeeze().sel(component="brevity"), 0.025)
    assert found["the"] == pytest.approx(0.95 * fullest)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("key code", ["key", "code"]),
        ("public key", ["public key"]),
        ("public key, the", ["public key", "the"]),
    ],
)
def test_a_string_is_split_into_labels(topics, text, words):
    pd.testing.assert_series_equal(expand_query(topics, text), expand_query(topics, words))


@pytest.mark.parametrize(("query", "words"), [("key orbits", r"\['orbits'\].*\['orbit'\]"), (" ", "empty")])
def test_a_bad_query_is_explained(topics, query, words):
    with pytest.raises(ValueError, match=words):
        expand_query(topics, query)
