"""Places, years, groups and traits: held-out sites, rows and species, and growth with the sites."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from inference import EM, Fit, Gibbs
from ppl_models import AspectBernoulli, BinaryMatrix, datasets

from .field_bands import world
from .measuring import ONE_CHAIN, Row, in_new_process, log_loss, quiet_fit, timed
from .sparse_work import peak_gigabytes

LAND = "bio1 + bio2 + bio8 + bio12 + bio18 + water + barren + forest + grass + shrub + hay + wet + devel"
BBS = f"{LAND} + day + I(day**2) + tod + gp(x, y, degrees=True)"
BIRD_TRAITS = "C(Group) + C(Type) + log(Generation.Time) + log(Dispersal.Distance)"
#: For each table: K, its covariates, and its terms for groups and time.
GROUPED = {
    "kelp": (8, "KELP_FRONDS + PERCENT_ROCKY", "gp(YEAR) + (1|SITE/TRANSECT)"),
    "fungi": (8, "DBH.CM + AVERDP + CONNECT10 + TEMPR + PRECIP + log.AREA", "(1|REGION/RESERVE)"),
    "hbef_trends_visits": (4, "elevation + I(elevation**2)", "gp(year) + (1|point)"),
}


def unvisited(result: Fit, sites: pd.DataFrame) -> np.ndarray:
    blank = BinaryMatrix(pd.DataFrame(np.nan, sites.index, result.data.attributes), metadata=sites)
    with warnings.catch_warnings(action="ignore"):
        return result.predict(blank).to_numpy()


def routes() -> Iterator[Row]:
    data = datasets.local("bbs2018")
    train, test = (data.take(np.flatnonzero(data.metadata["split"] == part)) for part in ("train", "test"))
    result, seconds = timed(quiet_fit, AspectBernoulli(48, covariates=BBS), train, None)
    many, rng = (
        data.metadata.sample(5000, replace=True, random_state=0, ignore_index=True),
        np.random.default_rng(0),
    )
    many[["x", "y"]] += rng.normal(0, 0.3, (len(many), 2))
    yield {
        "bbs2018, K = 48": "Held-out routes",
        "Loss": f"{log_loss(test.codes(), unvisited(result, test.metadata)):.4f}",
        "Seconds to fit": f"{seconds:.0f}",
        "Seconds for 5,000 new sites": f"{timed(unvisited, result, many)[1]:.0f}",
    }


def groups() -> Iterator[Row]:
    for name, (size, plain, grouped) in GROUPED.items():
        data = datasets.local(name)
        data = data.take(np.flatnonzero(data.metadata.notna().all(axis=1)))
        # A point's visits in one year are held out together.
        units = pd.factorize(data.metadata.get("site", data.observations))[0]
        is_test = (np.random.default_rng(0).random(units.max() + 1) < 0.25)[units]
        train, test, row = data.take(np.flatnonzero(~is_test)), data.take(np.flatnonzero(is_test)), {"": name}
        for label, formula in ("Covariates", plain), ("With groups and time", f"{plain} + {grouped}"):
            result = quiet_fit(AspectBernoulli(size, covariates=formula), train, ONE_CHAIN)
            row[label] = f"{log_loss(test.codes(), unvisited(result, test.metadata), test.codes() >= 0):.4f}"
        yield row


def species(size: int = 16, n_folds: int = 5) -> Iterator[Row]:
    data, rng = datasets.local("bbs2018"), np.random.default_rng(0)
    noise = pd.DataFrame(rng.normal(size=(data.shape[1], 20)), data.attributes).add_prefix("noise")
    traits, codes, fold_of = (
        data.attribute_metadata.join(noise),
        data.codes(),
        rng.permutation(data.shape[1]) % n_folds,
    )
    of_noise = " + ".join(noise)
    formulas = {
        "None": None,
        "Four traits": BIRD_TRAITS,
        "Twenty of noise": of_noise,
        "Both": f"{BIRD_TRAITS} + {of_noise}",
    }
    for label, formula in formulas.items():
        chances = np.empty(codes.shape)
        for is_held in fold_of == np.arange(n_folds)[:, None]:
            table = BinaryMatrix(
                data.to_frame().mask(np.broadcast_to(is_held, codes.shape)), attribute_metadata=traits
            )
            chances[:, is_held] = (
                quiet_fit(AspectBernoulli(size, traits=formula), table, Gibbs(1, 100, 800, thin=1))
                .predict()
                .loc[:, is_held]
            )
        areas = [roc_auc_score(*pair) for pair in zip(codes.T, chances.T, strict=True)]
        yield {
            "Traits": label,
            "Loss": f"{log_loss(codes, chances):.4f}",
            "Mean AUC": f"{np.mean(areas):.3f}",
        }


def cost(n_sites: int) -> tuple[float, float]:
    """The seconds of a fit, and the gigabytes that it adds to the process's peak."""
    model = AspectBernoulli(4, covariates="gp(x, y) + (1|plot)")
    quiet_fit(model, world(0, 100).table, EM(2, 5))
    table = world(0, n_sites, n_columns=100).table
    # Making the table took more than the fit will, so the peak starts again from what is in use.
    Path("/proc/self/clear_refs").write_text("5")
    before = peak_gigabytes()
    return timed(quiet_fit, model, table, EM())[1], peak_gigabytes() - before


def growth() -> Iterator[Row]:
    for n_sites in 2500, 25_000:
        seconds, gigabytes = in_new_process(cost, n_sites)
        yield {"Sites": f"{n_sites:,}", "Seconds": f"{seconds:.0f}", "Gigabytes": f"{gigabytes:.2f}"}


def run() -> Iterator[Row]:
    for part in routes, groups, species, growth:
        yield from part()
