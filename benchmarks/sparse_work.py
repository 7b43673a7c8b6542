"""The timed pieces of `scale` and `scale_fits`, each for a process of its own.

``python -m benchmarks.sparse_work NAME`` prints one line of JSON.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from scipy import sparse

from inference import EM, SVI, fit
from inference.runtime.backend import Backend
from inference.solvers import solver_for
from inference.solvers.contract import Ascent
from ppl_models import AspectBernoulli, BinaryMatrix, Model

N_ROWS, N_COLUMNS, DENSITY, BLOCK = 200_000, 5000, 0.01, 1000
MODEL, RETAIL_MODEL = AspectBernoulli(10), AspectBernoulli(12)
HELD_OUT_CELLS, WITHHELD_BASKETS, TOP = 1_000_000, 10_000, 10
CORES = int(os.environ.get("BENCH_CORES") or joblib.cpu_count())

Figures = dict[str, Any]


def clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def as_times(spent: np.ndarray) -> Figures:
    return {"wall": float(spent[0]), "processor": float(spent[1])}


def peak_gigabytes() -> float:
    # getrusage would report the parent's peak, which a spawned process inherits.
    kibibytes = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return int(kibibytes) * 1024 / 1e9


def simulated(n_rows: int = N_ROWS) -> sparse.csr_array:
    rng = np.random.default_rng(0)
    profiles = rng.beta(0.2, 0.2 / DENSITY - 0.2, (MODEL.n_components, N_COLUMNS)).astype(np.float32)
    blocks = []
    for _ in range(n_rows // BLOCK):
        ones = rng.dirichlet(np.full(MODEL.n_components, 0.2), BLOCK).astype(np.float32) @ profiles
        blocks.append(sparse.csr_array(rng.random(ones.shape, np.float32) < ones))
    return sparse.vstack(blocks, format="csr")


def retail_file() -> Path:
    return Path(os.environ["PPL_MODELS_DATA"]) / "retail.long.csv.gz"


def retail() -> sparse.csr_array:
    pairs = pd.read_csv(retail_file())
    places = tuple(pd.factorize(pairs[name])[0].astype(np.int32) for name in ("basket", "item"))
    return sparse.csr_array((np.ones(len(pairs), bool), places))


def with_empty_columns(table: sparse.csr_array) -> sparse.csr_array:
    return sparse.csr_array((table.data, table.indices, table.indptr), (table.shape[0], 10 * table.shape[1]))


def em_sweep(model: Model, table: Callable[[], Any], n_sweeps: int = 4) -> Figures:
    """The median time between two objectives of an ascent: an E-step and an M-step."""
    solver, ticks = solver_for(model.bind(table()), backend=Backend(threads=CORES)), []
    ascent = Ascent(False, n_sweeps + 1, 1e-12, lambda _: ticks.append(clocks()))
    solver.find_mode(solver.start(np.random.default_rng(0), 1), ascent)
    return as_times(np.median(np.diff(ticks, axis=0), 0))


def gibbs_sweep(model: Model, n_sweeps: int) -> Figures:
    """With the updates of the learned priors, after as many sweeps that are not timed."""
    solver, rng = (
        solver_for(model.bind(retail()), backend=Backend(threads=CORES)),
        np.random.default_rng(0),
    )
    mode = solver.find_mode(solver.start(rng, 1), Ascent(max_iterations=n_sweeps))
    chain = solver.chain(mode.params, rng, "per_component")
    chain.sweep(n_sweeps, tuning=True)
    began = clocks()
    chain.sweep(n_sweeps)
    return as_times((clocks() - began) / n_sweeps)


def tomotopy_sweep(n_sweeps: int = 40) -> Figures:
    import tomotopy

    table, peer = retail(), tomotopy.LDAModel(k=RETAIL_MODEL.n_components, seed=0)
    for items in np.split(table.indices, table.indptr[1:-1]):
        peer.add_doc(list(map(str, items)))
    peer.train(n_sweeps, workers=CORES)
    began = clocks()
    peer.train(n_sweeps, workers=CORES)
    return as_times((clocks() - began) / n_sweeps)


def timed_fit(model: Model, table: Any, method: Any) -> tuple[Any, Figures]:
    fit(model, MODEL.simulate(200, 30, seed=0).data, method, seed=0, progress=False, n_jobs=1)
    began = clocks()
    result = fit(model, table, method, seed=0, progress=False, n_jobs=CORES)
    return result, as_times(clocks() - began) | {"converged": result.run.converged, "peak": peak_gigabytes()}


def simulated_fit(method: Any) -> Figures:
    """A whole fit, and its log loss on cells that it did not see."""
    table = simulated()
    places = np.random.default_rng(1).choice(N_ROWS * N_COLUMNS, HELD_OUT_CELLS, replace=False)
    rows, columns = np.divmod(np.sort(places), N_COLUMNS)
    result, figures = timed_fit(MODEL, BinaryMatrix(table).without_cells(rows, columns), method)
    draws = [result.posterior[name].to_numpy()[0] for name in ("memberships", "profiles")]
    ones = sum((s[rows] * a.T[columns]).sum(1, dtype=float) for s, a in zip(*draws, strict=True))
    ones /= len(draws[0])
    return figures | {"loss": float(-np.log(np.where(table[rows, columns], ones, 1 - ones)).mean())}


def simulated_svi() -> Figures:
    """Training is stopped after BENCH_SVI_SECONDS of processor time, if that is set."""
    end = time.process_time() + float(os.environ.get("BENCH_SVI_SECONDS", "inf"))
    return simulated_fit(SVI(callback=lambda *_: time.process_time() > end))


def withheld_items() -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
    """The retail table less one item in each of some baskets, and those baskets and items."""
    table, rng = retail(), np.random.default_rng(0)
    sizes = np.diff(table.indptr)
    rows = np.sort(rng.choice(np.flatnonzero(sizes > 1), WITHHELD_BASKETS, replace=False))
    places = table.indptr[rows] + rng.integers(sizes[rows])
    items, table.data[places] = table.indices[places], False
    table.eliminate_zeros()
    return table, rows, items


def recall(table: Any, rows: np.ndarray, items: np.ndarray, by_row: Any, by_item: Any) -> float:
    """The share of withheld items that are among their basket's best unseen ones, by a product's scores."""
    found = 0
    for part in np.array_split(np.arange(len(rows)), 20):
        scores = np.where(table[rows[part]].toarray(), -1, by_row[part] @ by_item)
        found += ((scores >= scores[np.arange(len(part)), items[part], None]).sum(1) <= TOP).sum()
    return float(found / len(rows))


def retail_fit() -> Figures:
    table, rows, items = withheld_items()
    result, figures = timed_fit(RETAIL_MODEL, table, EM())
    memberships, profiles = (result.posterior[name].to_numpy()[0] for name in ("memberships", "profiles"))
    popular = recall(table, rows, items, np.ones((len(rows), 1)), table.sum(0)[None])
    ours = recall(table, rows, items, np.hstack(memberships[:, rows]), np.vstack(profiles))
    return figures | {"recall": ours, "popular": popular}


def scikit_learn_fit() -> Figures:
    from joblib.externals.loky import get_reusable_executor
    from sklearn.decomposition import LatentDirichletAllocation

    table, rows, items = withheld_items()
    counts, before, began = table.astype(float), os.times(), clocks()
    peer = LatentDirichletAllocation(RETAIL_MODEL.n_components, n_jobs=CORES, random_state=0).fit(counts)
    spent = clocks() - began
    # A worker's processor time is counted once it has ended.
    get_reusable_executor(reuse=True).shutdown()
    spent[1] += sum(os.times()[2:4]) - sum(before[2:4])
    topics = peer.components_ / peer.components_.sum(1, keepdims=True)
    return as_times(spent) | {"recall": recall(table, rows, items, peer.transform(counts[rows]), topics)}


def command_line() -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        options = [
            "--layout",
            "long",
            "-k",
            "12",
            "--out",
            f"{folder}/results",
            "--quiet",
            "--jobs",
            str(CORES),
        ]
        command, began = [sys.executable, "-m", "inference.cli", "fit", retail_file(), *options], clocks()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=sys.stderr).pid, 0)
        if status or not Path(folder, "results", "report.html").exists():
            raise RuntimeError("ppl-models fit wrote no report.")
    spent = as_times(np.array([(clocks() - began)[0], usage.ru_utime + usage.ru_stime]))
    return spent | {"peak": usage.ru_maxrss * 1024 / 1e9}


WORK: dict[str, Callable[[], Figures]] = {
    "retail_sweep": partial(em_sweep, RETAIL_MODEL, retail),
    "wide_retail_sweep": partial(em_sweep, RETAIL_MODEL, lambda: with_empty_columns(retail())),
    "simulated_sweep": partial(em_sweep, MODEL, simulated),
    "short_sweep": partial(em_sweep, MODEL, partial(simulated, N_ROWS // 10)),
    "wide_sweep": partial(em_sweep, MODEL, lambda: with_empty_columns(simulated())),
    "gibbs_sweep": partial(gibbs_sweep, RETAIL_MODEL, 24),
    "tomotopy_sweep": tomotopy_sweep,
    "retail_fit": retail_fit,
    "scikit_learn_fit": scikit_learn_fit,
    "simulated_em": partial(simulated_fit, EM()),
    "simulated_svi": simulated_svi,
    "command_line": command_line,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(WORK[sys.argv[1]]()))
