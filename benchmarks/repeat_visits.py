"""A quarter of the sites keep all visits and the rest one. The withheld ones score the unseen cells."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from inference import EM, detectability
from ppl_models import AspectBernoulli, BinaryMatrix, RepeatVisits, datasets
from ppl_models.terms import Design

from .measuring import ONE_CHAIN, Row, cost_of, in_new_process, log_loss, quiet_fit, timed

#: For each survey: K, and its effort.
SURVEYS = {
    "mhb2014_visits": (10, "date + I(date**2) + log(duration_min)"),
    "hbef2015_visits": (6, "day + I(day**2) + time_of_day"),
}
N_DRAWS = 5
MIGRANTS = ["Common Swift", "Red-backed Shrike", "Spotted Flycatcher"]

#: From the kept visits and the withheld ones' metadata, P(x = 1) of shape (withheld visit, attribute).
Predictor = Callable[[BinaryMatrix, pd.DataFrame], np.ndarray]


def survey(name: str) -> BinaryMatrix:
    """Without the few visits whose effort was not written down."""
    data = datasets.local(name)
    effort = data.metadata.filter(["date", "duration_min", "day", "time_of_day"])
    return data.take(np.flatnonzero(effort.notna().all(axis=1)))


def split(data: BinaryMatrix, keeps_first: bool, seed: int) -> tuple[BinaryMatrix, BinaryMatrix]:
    sites, rng = data.metadata["site"], np.random.default_rng(seed)
    whole = rng.choice(sites.unique(), sites.nunique() // 4, replace=False)
    in_order = sites if keeps_first else sites.sample(frac=1, random_state=rng)
    kept = sites.isin(whole) | ~in_order.duplicated()
    return data.take(np.flatnonzero(kept.loc[sites.index])), data.take(np.flatnonzero(~kept.loc[sites.index]))


def ours(model: RepeatVisits, method: Any, kept: BinaryMatrix, visits: pd.DataFrame) -> np.ndarray:
    blank = BinaryMatrix(pd.DataFrame(np.nan, visits.index, kept.attributes), metadata=visits)
    return quiet_fit(model, kept, method).predict(blank).to_numpy()


def community_occupancy(effort: str, kept: BinaryMatrix, visits: pd.DataFrame) -> np.ndarray:
    """Each species has an occupancy, a detection and slopes, from normals that the community shares."""
    import jax
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    design, (site_of, sites) = Design("effort", effort, kept.metadata), pd.factorize(kept.metadata["site"])
    terms, new_terms = (np.c_[np.ones(len(each)), design.matrix(each)] for each in (kept.metadata, visits))
    ones, gather = np.float32(kept.codes() == 1), np.float32(site_of == np.arange(len(sites))[:, None])
    is_seen, size = gather @ ones > 0, 1 + terms.shape[1]

    def program() -> None:
        mean, sd = (
            numpyro.sample(name, law.expand([size, 1]))
            for name, law in (("mean", dist.Normal(0, 1.65)), ("sd", dist.HalfNormal(2)))
        )
        own = numpyro.deterministic(
            "own", mean + sd * numpyro.sample("z", dist.Normal().expand([size, ones.shape[1]]))
        )
        logits = terms @ own[1:]
        present = jax.nn.log_sigmoid(own[0]) + gather @ (ones * logits - jax.nn.softplus(logits))
        numpyro.factor(
            "x", jnp.where(is_seen, present, jnp.logaddexp(present, jax.nn.log_sigmoid(-own[0]))).sum()
        )

    sampler = numpyro.infer.MCMC(
        numpyro.infer.NUTS(program), num_warmup=300, num_samples=300, progress_bar=False
    )
    sampler.run(jax.random.PRNGKey(0))
    draws, among = np.asarray(sampler.get_samples()["own"]), sites.get_indexer(visits["site"])
    unseen = (expit(own[0] - gather @ np.logaddexp(0, terms @ own[1:])) for own in draws)
    return np.mean(
        [
            np.where(is_seen, 1, each)[among] * expit(new_terms @ own[1:])
            for each, own in zip(unseen, draws, strict=True)
        ],
        0,
    )


def scores(predictor: Predictor, data: BinaryMatrix, keeps_first: bool, n_draws: int) -> Row:
    """Over the cells of all the draws together. The first draw's loss is given apart."""
    found, losses, seconds = [], [], 0.0
    for seed in range(n_draws):
        kept, withheld = split(data, keeps_first, seed)
        chances, took = timed(predictor, kept, withheld.metadata)
        seen = kept.to_frame().groupby(kept.metadata["site"]).max().loc[withheld.metadata["site"]]
        cells, seconds = (seen == 0).to_numpy() & (withheld.codes() >= 0), seconds + took
        found.append([withheld.codes()[cells], chances[cells]])
        losses.append(log_loss(*found[-1]))
    codes, chances = np.hstack(found)
    slope = LogisticRegression(C=1e9).fit(logit(chances.clip(1e-6, 1 - 1e-6))[:, None], codes).coef_.item()
    return {
        "Draws": n_draws,
        "Loss": f"{np.mean(losses):.4f}",
        "Loss, first draw": f"{losses[0]:.4f}",
        "Expected / found": f"{chances.sum() / codes.sum():.2f}",
        "Slope": f"{slope:.2f}",
        "Seconds a fit": f"{seconds / n_draws:.0f}",
    }


def withheld_visits() -> Iterator[Row]:
    for name, (size, effort) in SURVEYS.items():
        model = RepeatVisits(AspectBernoulli(size), effort=effort)
        fits = {
            "Default": (partial(ours, model, None), N_DRAWS),
            "One short chain": (partial(ours, model, ONE_CHAIN), 1),
            "Community occupancy": (partial(community_occupancy, effort), 1),
        }
        for keeps_first in True, False:
            for label, (predictor, n_draws) in fits.items():
                row = {"": name, "Kept visit": "first" if keeps_first else "random", "Fit": label}
                yield row | scores(predictor, survey(name), keeps_first, n_draws)


def migrants() -> Iterator[Row]:
    size, effort = SURVEYS["mhb2014_visits"]
    result = quiet_fit(
        RepeatVisits(AspectBernoulli(size), effort=effort), survey("mhb2014_visits"), ONE_CHAIN
    )
    for name, curve in detectability(result, "date", MIGRANTS, values=[20, 45, 70]).groupby("attribute"):
        bands = {
            f"Day {each.value}": f"{each.estimate:.2f} ({each.lower:.2f} to {each.upper:.2f})"
            for each in curve.itertuples()
        }
        yield {"Detection": name} | bands


def nine_years() -> str:
    model = RepeatVisits(AspectBernoulli(3), ["point", "year"], effort=SURVEYS["hbef2015_visits"][1])
    result, seconds = timed(quiet_fit, model, survey("hbef_trends_visits"), None)
    return f"{cost_of(result, seconds)}, {len(result.diagnostics().problems)} problems"


def large_survey() -> str:
    return cost_of(*timed(quiet_fit, RepeatVisits(AspectBernoulli(10)), datasets.local("bbs_visits"), EM()))


def run() -> Iterator[Row]:
    yield from withheld_visits()
    yield from migrants()
    yield {"Work": "hbef_trends_visits, K = 3", "Result": in_new_process(nine_years)}
    yield {"Work": "bbs_visits, K = 10, `EM()`", "Result": in_new_process(large_survey)}
