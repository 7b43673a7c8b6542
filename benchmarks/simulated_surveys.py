"""True richness in its interval, the cost of detection's freedom, and how often `check` raises its alarm."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import torch
from pyro import poutine
from scipy.special import expit

from inference import Fit, check, richness
from ppl_models import AspectBernoulli, BinaryMatrix, RepeatVisits

from .field_bands import world
from .measuring import ONE_CHAIN, Row, quiet_fit
from .repeat_visits import ours, scores

N_SITES, N_SPECIES, N_VISITS, SIZE = 150, 48, 3, 3
N_SURVEYS, N_TABLES = 6, 12
KINDS = ("individuals and season", "community and season", "constant")
MODEL = RepeatVisits(AspectBernoulli(SIZE), effort="date")


def surveyed(kind: str, seed: int, n_late: int = 0) -> tuple[BinaryMatrix, np.ndarray]:
    """Visits, and each site's true richness. The first ``n_late`` species arrive in mid-season."""
    rng = np.random.default_rng(seed)
    chances = (rng.dirichlet([0.4] * SIZE, N_SITES) @ rng.beta(0.5, 1, (SIZE, N_SPECIES))).clip(max=0.999)
    chances[:, :n_late] = 0.6
    sites = np.arange(N_SITES).repeat(N_VISITS)
    counts, date = (
        rng.poisson(-np.log1p(-chances)),
        (np.tile(np.arange(N_VISITS), N_SITES) + rng.random(len(sites))) / N_VISITS * 2 - 1,
    )
    slopes = rng.normal(0.3, 0.8, N_SPECIES) * ("season" in kind)
    slopes[:n_late] = 4
    logits = rng.normal(-0.2, 0.8, N_SPECIES) + np.outer(date, slopes)
    if "individuals" in kind:
        detection = 1 - expit(-logits) ** counts[sites]
    else:
        detection = expit(logits + ("community" in kind) * (3 * chances[sites] - 1.2)) * (counts[sites] > 0)
    metadata = pd.DataFrame({"site": sites, "date": date})
    return BinaryMatrix(rng.random(detection.shape) < detection, metadata=metadata), (counts > 0).sum(1)


def richness_held() -> Iterator[Row]:
    for kind in KINDS:
        found = []
        for seed in range(N_SURVEYS):
            visits, truth = surveyed(kind, seed)
            counts = richness(quiet_fit(MODEL, visits, ONE_CHAIN, seed))
            found.append(
                [
                    ((counts["lower"] <= truth) & (truth <= counts["upper"])).mean(),
                    counts["estimate"].sum() / truth.sum(),
                ]
            )
        held, ratio = np.mean(found, 0)
        yield {"Detection follows": kind, "Richness held": f"{held:.1%}", "Estimate / truth": f"{ratio:.2f}"}


def cost_of_freedom() -> Iterator[Row]:
    models = {
        "Default": MODEL,
        "Constant detection": RepeatVisits(AspectBernoulli(SIZE), site_detection=False),
    }
    for label, model in models.items():
        losses = [
            scores(partial(ours, model, ONE_CHAIN), surveyed("constant", seed)[0], False, 1)["Loss"]
            for seed in range(N_SURVEYS)
        ]
        yield {"Fit to constant detection": label, "Loss": f"{np.mean(np.array(losses, float)):.4f}"}


def replicate(result: Fit, seed: int) -> BinaryMatrix:
    """New rows at the same places, under the fit's last draw of all that they share."""
    draw = {name: value[-1] for name, value in result.core.axes.shared(result.core.pooled()).items()}
    sites = {
        name: result.bound.variables[name].without_pinned(torch.tensor(value)) for name, value in draw.items()
    }
    model = AspectBernoulli(
        result.bound.n_components, result.bound.known.phantoms, covariates=result.model.covariates
    )
    with poutine.seed(rng_seed=seed):
        cells = (
            poutine.trace(poutine.condition(model.hierarchical, sites))
            .get_trace(like=result.data)
            .nodes["x"]["value"]
        )
    return BinaryMatrix(cells, metadata=result.data.metadata)


def alarms() -> Iterator[Row]:
    def alarm(model: AspectBernoulli | RepeatVisits, table: BinaryMatrix) -> bool:
        return not check(quiet_fit(model, table, ONE_CHAIN))["ok"].all()

    def placeless(seed: int) -> BinaryMatrix:
        return BinaryMatrix(world(seed).table.to_frame())

    plain, spatial = AspectBernoulli(SIZE), AspectBernoulli(SIZE, covariates="gp(x, y)")
    cases = {
        "None: from a fit, with places": lambda seed: alarm(
            plain, replicate(quiet_fit(plain, world(seed).table, ONE_CHAIN), seed)
        ),
        "None: from a fit with a field": lambda seed: alarm(
            spatial, replicate(quiet_fit(spatial, world(seed).table, ONE_CHAIN), seed)
        ),
        "None: a survey of constant detection": lambda seed: alarm(MODEL, surveyed("constant", seed)[0]),
        "Two components for three": lambda seed: alarm(AspectBernoulli(SIZE - 1), placeless(seed)),
        "One seasonal species": lambda seed: alarm(RepeatVisits(plain), surveyed("constant", seed, 1)[0]),
        "Space left out": lambda seed: alarm(plain, world(seed).table),
    }
    for label, case in cases.items():
        yield {"Fault": label, "Alarms": f"{sum(map(case, range(N_TABLES)))} of {N_TABLES}"}


def run() -> Iterator[Row]:
    for part in richness_held, cost_of_freedom, alarms:
        yield from part()
