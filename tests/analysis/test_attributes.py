import numpy as np
import pandas as pd
import pytest

from inference import expand_query, top_attributes
from ppl_models import AspectBernoulli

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


def test_intervals_are_quantiles_of_the_draws(noisy):
    draws = noisy.posterior["profiles"][0].to_numpy()
    for by, values in ("probability", draws[:, 0]), ("distinctiveness", draws[:, 0] - draws[:, 1]):
        first = top_attributes(noisy, 100, by=by, interval=0.5).query("component == 0")
        assert len(first) == 12
        expected = np.quantile(values[:, first["attribute"]], (0.25, 0.75), axis=0)
        np.testing.assert_allclose(first[["lower", "upper"]].T, expected, atol=1e-6)


def test_a_query_gets_its_topics_other_words_unthinned_by_the_phantom(topics):
    found = expand_query(topics, ["key", "code"], top=2)
    assert list(found.index) == ["the", "public key"]
    fullest = 1 - np.quantile(topics.params["memberships"].sel(component="brevity"), 0.05)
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
