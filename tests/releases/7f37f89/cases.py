"""The calls whose files and answers this folder holds. They use public names only."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from inference import EM, MAP, NUTS, SVI, Gibbs, denoise, detectability, effects, occupancy, richness
from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, BinaryMatrix, LogisticPCA, RepeatVisits

HERE = Path(__file__).parent
FACTS = ["elev", "month", "soil", "plot", "grazed", "hours", "habitat", "site"]


def table(name):
    """The training rows of a table, and its new ones, of which the last has no cells."""
    frame = pd.read_csv(HERE / "tables" / f"{name}.csv", index_col=0)
    metadata, cells = frame[frame.columns.intersection(FACTS)], frame.drop(columns=FACTS, errors="ignore")
    if "plot" in metadata:
        metadata = metadata.astype({"plot": pd.CategoricalDtype([10, 2, 7])})
    held = sparse.csr_array(cells.to_numpy()) if name == "nearly_empty" else cells.to_numpy()
    whole = BinaryMatrix(held, observations=cells.index, attributes=cells.columns, metadata=metadata)
    is_new = cells.index.str.startswith("new")
    return whole.take(np.flatnonzero(~is_new)), whole.take(np.flatnonzero(is_new))


def known(**arguments):
    profile = pd.DataFrame([[0.05] * 8 + [0.9] * 4], ["alpine"], list("abcdefghijkl"))
    return {"labels": "habitat", "fixed_profiles": profile} | arguments


#: A table and a model. Each model is made when it is needed, so that a refusal fails only its own cases.
MODELS = {
    "plain": ("plots", lambda: AspectBernoulli(3)),
    "set_priors": ("plots", lambda: AspectBernoulli(3, (), (0.5, 0.8), 0.4)),
    "found_phantom": ("corroded", lambda: AspectBernoulli(3)),
    "both_phantoms": ("plots", lambda: AspectBernoulli(5, ("absence", "presence"))),
    "effort": ("plots", lambda: AspectBernoulli(4, ("absence",), effort="log(hours)")),
    "splines": ("plots", lambda: AspectBernoulli(3, covariates="cr(elev, df=4) + bs(hours, df=4)")),
    "cyclic": ("plots", lambda: AspectBernoulli(3, covariates="cc(month, df=3) + elev")),
    "categories": ("plots", lambda: AspectBernoulli(3, covariates="poly(elev, 2) + C(plot) + soil + grazed")),
    "interactions": (
        "plots",
        lambda: AspectBernoulli(
            4, ("absence",), effort="hours", covariates="scale(elev) * C(soil) + I(elev**2) + elev:hours"
        ),
    ),
    "known": ("plots", lambda: AspectBernoulli(4, ("absence",), **known(covariates="elev + C(soil)"))),
    "labels": ("plots", lambda: AspectBernoulli(3, labels="habitat")),
    "mcmm": ("plots", lambda: MCMM(2)),
    "mcmm_covariates": ("plots", lambda: MCMM(3, "noisy_or", covariates="elev + C(soil)")),
    "mixture": ("plots", lambda: BernoulliMixture(3)),
    "mixture_covariates": ("plots", lambda: BernoulliMixture(3, covariates="cr(elev, df=3) + soil")),
    "mixture_known": ("plots", lambda: BernoulliMixture(3, **known(covariates="elev"))),
    "logistic_pca": ("plots", lambda: LogisticPCA(2)),
    "visits": ("visits", lambda: RepeatVisits(AspectBernoulli(2), "site")),
    "visits_effort": (
        "visits",
        lambda: RepeatVisits(AspectBernoulli(3, covariates="elev"), "site", effort="log(hours) + C(soil)"),
    ),
    "visits_mcmm": ("visits", lambda: RepeatVisits(MCMM(2, "noisy_or"), "site", effort="hours")),
    "nearly_empty": ("nearly_empty", lambda: AspectBernoulli(2)),
    "nearly_empty_covariates": ("nearly_empty", lambda: AspectBernoulli(2, covariates="elev")),
    "nearly_empty_mcmm": ("nearly_empty", lambda: MCMM(2, "noisy_or")),
}

METHODS = {
    "point": EM(2, 0),
    "em": EM(2, 20),
    "map": MAP(2, 20),
    "svi": SVI(60, draws=20, restarts=2),
    "low_rank": SVI(60, 16, 20, guide="low_rank", restarts=2),
    "amortized": SVI(60, draws=20, guide="amortized", restarts=2),
    "gibbs": Gibbs(2, 30, 10, thin=2),
    "nuts": NUTS(chains=1, tune=30, draws=15),
}

#: Each is "model-method". A third word says what else was done before it was saved.
FITS = [
    "plain-gibbs-renamed",
    "plain-point-read",
    "set_priors-nuts",
    "found_phantom-em",
    "both_phantoms-svi",
    "effort-gibbs",
    "splines-em",
    "cyclic-svi",
    "categories-gibbs",
    "interactions-em",
    "known-gibbs",
    "labels-amortized",
    "mcmm-map",
    "mcmm_covariates-gibbs",
    "mixture_covariates-em",
    "mixture_known-gibbs",
    "logistic_pca-svi",
    "visits-em",
    "visits_effort-gibbs",
    "visits_mcmm-map",
    "nearly_empty-em-entries",
    "nearly_empty_covariates-gibbs",
]

CHECKPOINTS = [
    "plain-gibbs",
    "plain-gibbs-tuning",
    "plain-gibbs-streaming",
    "found_phantom-gibbs",
    "effort-gibbs",
    "known-gibbs",
    "splines-gibbs",
    "cyclic-gibbs",
    "mcmm-gibbs",
    "mcmm_covariates-gibbs",
    "mixture_covariates-gibbs",
    "visits_effort-gibbs",
    "nearly_empty-gibbs",
    "nearly_empty_mcmm-gibbs",
    "plain-low_rank",
    "plain-amortized",
    "found_phantom-svi",
    "interactions-svi",
    "known-svi",
    "categories-svi",
    "mcmm_covariates-svi",
    "mixture_covariates-svi",
    "logistic_pca-svi",
    "visits_effort-svi",
    "nearly_empty-svi",
]


def call(case):
    """The model, the training rows and the method of a case, and its new rows."""
    model, method, *_ = case.split("-")
    name, make = MODELS[model]
    data, new = table(name)
    return make(), data, METHODS[method], new


def going_on(method, path):
    """The method of a run that has a checkpoint."""
    longer = {"draws": 100} if isinstance(method, Gibbs) else {}
    return replace(method, checkpoint=path, **longer)


def numbers(answers):
    """Of the nearly empty table only the first columns, which keeps the files small."""
    return {name: each.select_dtypes("number").to_numpy(float)[:, :24] for name, each in answers.items()}


def settled_answers(result):
    """What follows from the stored draws with no random numbers."""
    answers = {
        "predict": result.predict(),
        "transform": result.transform(result.data),
        "denoise": denoise(result),
    }
    community = getattr(result.model, "model", result.model)
    for name in FACTS:
        if name in (getattr(community, "covariates", None) or ""):
            values = {"elev": [800, 1500, 2200], "month": [1, 4, 12], "hours": [1.5, 3]}.get(name)
            answers[f"effects of {name}"] = effects(result, name, values=values).drop(
                columns=["component", "value"]
            )
    if isinstance(result.model, RepeatVisits):
        answers["detectability"] = detectability(result)
    if isinstance(result.model, RepeatVisits) or "absence" in getattr(community, "phantoms", ()):
        answers["occupancy"] = occupancy(result)
        answers["richness"] = richness(result)[["recorded", "estimate"]]
    return numbers(answers)


def new_row_answers(result, new):
    return numbers(
        {
            "predict": result.predict(new),
            "transform": result.transform(new),
            "transform's mean": result.transform(new, interval=0.9)["estimate"],
            "denoise": denoise(result, new),
        }
    )


def resumed_answers(result, new):
    """What does not depend on the order of the components."""
    answers = {"predict": result.predict(), "denoise": denoise(result), "predict new": result.predict(new)}
    return numbers(answers | {"objective": result.trace[-20:].mean().to_frame()})


def kept_part(result, length):
    """The start of a resumed run, which its checkpoint held. Alignment may reorder a draw's components."""
    kept = {"trace": result.trace[:length].to_numpy()}
    if isinstance(result.method, Gibbs):
        for name, draws in result.posterior.isel(draw=slice(length)).items():
            has_components = "component" in draws.dims
            kept[name] = np.sort(draws, draws.get_axis_num("component")) if has_components else draws.values
    return kept


def distance(first, second):
    return np.sqrt(np.nanmean((first - second) ** 2))
