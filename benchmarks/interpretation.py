"""What goal="interpret" recommends from K = 2 to 10, and whether Gibbs with another seed passes there.

All the tables take hours. ``python -m benchmarks.interpretation NAME ...`` runs those named.
"""

import sys
import time
import warnings
from collections.abc import Iterator

from inference import EM, Gibbs, compare
from ppl_models import AspectBernoulli, datasets

from .measuring import Row, quiet_fit
from .modes import verdict

# Every table of under 2,000 rows, the quickest first.
TABLES = (
    "animals",
    "aravo",
    "letters_sans",
    "letters_serif",
    "hbef2015_visits",
    "parliament",
    "paleo_124x139",
    "news4_400x100",
    "paleo_273x202",
    "norberg_butterfly",
    "paleo_501x139",
    "norberg_trees",
    "mhb2014_visits",
    "paleo_526x296",
    "norberg_birds",
    "paleo_902x253",
    "unvotes",
    "lastfm",
    "digits_semeion",
)
# From this many cells on, the comparison has fewer folds, restarts and draws.
LARGE = 75_000


def outcome(name: str) -> Row:
    data, began = datasets.local(name), time.process_time()
    with warnings.catch_warnings(action="ignore"):
        models = [AspectBernoulli(size) for size in range(2, 11)]
        method, folds = (EM(), 5) if data.n_observed < LARGE else (EM(2, 50), 3)
        found = compare(models, data, method, folds=folds, goal="interpret", seed=0, progress=False)
    seconds, chosen = time.process_time() - began, found[found["recommended"]].iloc[0]
    sizes = found["n_components"]
    return {
        "Table": name,
        "K to predict": int(sizes[found["difference"] <= 2 * found["se"]].min()),
        "K to interpret": int(chosen["n_components"]),
        "Reproducibility": f"{chosen['reproducibility']:.2f}",
        "Its chains": chosen["chains"],
        "Chains disagree at": ", ".join(map(str, sizes[found["chains"] == "disagree"])),
        "Processor time": f"{seconds:.0f} s",
        "Gibbs, another seed": verdict(quiet_fit(models[chosen.name], data, Gibbs(), seed=1)),
    }


def run() -> Iterator[Row]:
    return map(outcome, TABLES)


if __name__ == "__main__":
    for table in sys.argv[1:] or TABLES:
        print(outcome(table), flush=True)
