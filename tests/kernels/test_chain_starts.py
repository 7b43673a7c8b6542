from unittest import mock

import numpy as np
import pytest

from inference.methods import searches as search
from inference.methods.pilot import Pilot
from inference.runtime.backend import Backend
from inference.runtime.job import Job
from inference.solvers import solver_for
from inference.solvers.contract import Ascent
from ppl_models import BernoulliMixture, BinaryMatrix

# Four groups of rows for three components, so that two must share one. The last two lose least by it.
SIZES = (40, 20, 20, 10)
GROUPS = np.repeat(np.arange(4), SIZES)
BLOCKS = np.array([[1, 1, 0, 0, 0, 0], [0, 0, 1, 1, 0, 0], [0, 0, 0, 1, 1, 0], [0, 0, 0, 0, 1, 1]])
CELLS = np.random.default_rng(0).random((90, 60)) < 0.05 + 0.9 * BLOCKS.repeat(10, 1)[GROUPS]
BETTER, WORSE = (0, 1, 2, 2), (0, 1, 1, 2)


def searched(luck, model):
    """The groups' classes in each chain's start, when ``luck(chain, count)`` says what an attempt finds."""
    data, job, counts = BinaryMatrix(CELLS), Job(0), {}
    solver = solver_for(model.bind(data), backend=Backend())

    def start(rng, attempt):
        counts[rng] = counts.get(rng, 0) + 1
        classes = np.array(luck(list(counts).index(rng), counts[rng]))[GROUPS]
        profiles = np.array([CELLS[classes == k].mean(0) for k in range(3)]).clip(0.01, 0.99)
        return {"profiles": profiles, "weights": np.bincount(classes) / len(classes)}

    solver.promising_start = start
    starts, notes = search.chain_starts(solver, Pilot(solver.bound, job), 2, job)
    centres = 0.05 + 0.9 * BLOCKS.repeat(10, 1)
    found = [tuple(((centres[:, None] - each["profiles"]) ** 2).sum(2).argmin(1)) for each in starts]
    return found, list(counts.values()), notes


@pytest.fixture(params=[None, 1], ids=["learned priors", "set priors"])
def model(request):
    return BernoulliMixture(3, profile_prior=request.param and (1, 1), membership_prior=request.param)


def test_a_chain_in_a_poor_mode_searches_until_it_finds_as_good_a_one(model):
    found, counts, [note] = searched(lambda chain, count: WORSE if chain and count < 7 else BETTER, model)
    assert (found, counts) == ([BETTER, BETTER], [3, 7])
    assert note.startswith("1 of 2 chains")


def test_a_chain_is_never_given_anothers_mode(model):
    found = searched(lambda chain, _: WORSE if chain else BETTER, model)
    assert found == ([BETTER, WORSE], [3, search.MOST_STARTS], ())


def test_chains_that_agree_search_no_further(model):
    assert searched(lambda *_: WORSE, model) == ([WORSE, WORSE], [3, 3], ())


def test_a_rival_of_nearly_the_same_height_is_kept(model, monkeypatch):
    monkeypatch.setattr(search, "FAR_BELOW", 1e4)
    found = searched(lambda chain, count: WORSE if chain and count < 7 else BETTER, model)
    assert found == ([BETTER, WORSE], [3, 3], ())


@pytest.mark.parametrize(("poor", "n_left"), [({1}, 0), ({1, 5, 8}, 1), ({1, 2, 3}, 3)])
def test_only_a_few_failed_restarts_get_a_second_try(poor, n_left):
    solver = solver_for(BernoulliMixture(3, profile_prior=(1, 1), membership_prior=1).bind(CELLS))

    def start(rng, attempt, *_):
        classes = np.array(WORSE if attempt in poor else BETTER)[GROUPS]
        profiles = np.array([CELLS[classes == k].mean(0) for k in range(3)]).clip(0.01, 0.99)
        return {"profiles": profiles, "weights": np.bincount(classes) / len(classes)}

    with mock.patch.object(type(solver), "promising_start", staticmethod(start)):
        heights = np.array(search.search_modes(solver, {}, Ascent(), 8, Job(0)).objectives)
    assert (heights < heights.max() - 15).sum() == n_left
