"""Wrote this folder's files, with release 7f37f89 on the path. It is a record, and runs under no other code.

An answer that takes random numbers is stored as its mean over other seeds, beside the largest distance of
any one of them from that mean.
"""

import json
import os
import shutil
import tempfile
import warnings
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import cases
import numpy as np
import pandas as pd

from inference import Gibbs, fit, load, phantoms
from inference.methods.checkpoint import Checkpoint
from ppl_models import read_table

N_SEEDS = 16


def write_tables():
    rng = np.random.default_rng(7)

    def write(name, chances, facts, n_new=5, missing=0.03):
        cells = (rng.random(chances.shape) < chances).astype(float)
        cells[rng.random(cells.shape) < missing], cells[-1] = np.nan, np.nan
        rows = [f"row{n}" for n in range(len(cells) - n_new)] + [f"new{n}" for n in range(n_new)]
        columns = list("abcdefghijkl") if cells.shape[1] == 12 else [f"t{n}" for n in range(cells.shape[1])]
        frame = pd.DataFrame(cells, rows, columns).astype("Int8")
        pd.DataFrame(facts, rows).join(frame).to_csv(f"tables/{name}.csv", index_label="row")

    def gradient(n_rows):
        elev = rng.uniform(500, 2500, n_rows).round()
        elev[:2] = 500, 2500
        weights = np.exp(-(((elev[:, None] - [600, 1500, 2400]) / 600) ** 2)) + 0.01
        return elev, np.array([rng.dirichlet(each) for each in weights])

    profiles = 0.03 + np.eye(3).repeat(4, 1) * 0.9
    elev, shares = gradient(41)
    hours = np.r_[1, 4, rng.uniform(1, 4, 39).round(1)]
    habitat = np.take(["meadow", "forest", None], shares.argmax(1))
    habitat[(shares.max(1) < 0.9) | (np.arange(41) > 24)] = None
    facts = {
        "elev": elev,
        "month": np.arange(41) % 12 + 1,
        "soil": rng.choice(["lime", "granite"], 41),
        "plot": rng.choice([2, 7, 10], 41),
        "grazed": rng.random(41) < 0.5,
        "hours": hours,
        "habitat": habitat,
    }
    write("plots", shares @ profiles * (0.6 + hours[:, None] / 10), facts)
    kept = rng.choice([0.02, 0.5, 1], (65, 1))
    write("corroded", np.eye(2).repeat(6, 1)[np.arange(65) % 2] * kept, {})
    # Of the new visits, the first two are to a site of the fit.
    elev, shares = gradient(22)
    site = np.r_[np.arange(20).repeat(2), np.arange(6), 3, 3, 20, 20, 21]
    hours = np.r_[1, 4, rng.uniform(1, 4, 49).round(1)]
    facts = {"site": [f"s{n}" for n in site], "elev": elev[site], "hours": hours}
    there = rng.random((22, 12)) < shares @ profiles
    write(
        "visits", there[site] * (0.4 + hours[:, None] / 8), facts | {"soil": rng.choice(["wet", "dry"], 51)}
    )
    elev, shares = gradient(44)
    halves = np.c_[shares[:, 0] + shares[:, 1] / 2, shares[:, 2] + shares[:, 1] / 2]
    rare = np.c_[profiles[::2], rng.beta(0.04, 2.5, (2, 488))]
    write("nearly_empty", halves @ rare, {"elev": elev}, 4, 0.002)


def run(model, data, method):
    return fit(model, data, method, seed=3, progress=False, n_jobs=1)


def with_spread(group, repeats):
    stored = {}
    for name in repeats[0]:
        mean = np.mean([each[name] for each in repeats], 0)
        stored[f"{group}/{name}"] = mean.astype(np.float32)
        stored[f"spread/{name}"] = max(cases.distance(each[name], mean) for each in repeats)
    return stored


def described(result):
    return {
        "model": type(result.model).__name__,
        "method": type(result.method).__name__,
        "components": result.components.tolist(),
        "phantoms": list(getattr(result.model, "phantoms", ())),
    }


def freeze_fit(case):
    model, data, method, new = cases.call(case)
    if case.endswith("-read"):
        cells = data.to_frame().fillna(-9).astype(int).T
        cells.to_csv("turned.csv", sep=";")
        data = read_table("turned.csv", transpose=True, missing_values=["-9"])
        Path("turned.csv").unlink()
    result, path = run(model, data, method), f"fits/{case}.nc"
    if case.endswith("-renamed"):
        result = result.rename_components(["früh", "mid", "late"])
    with patch("inference.solvers.entries.MOST_LISTED_CELLS", 0 if case.endswith("-entries") else 2**27):
        result.save(path)
    saved = load(path)
    settled = {f"settled/{name}": value for name, value in cases.settled_answers(result).items()}
    repeats = [cases.new_row_answers(replace(result, seed=seed), new) for seed in range(N_SEEDS)]
    np.savez_compressed(
        f"fits/{case}.npz",
        **{name: value.astype(np.float32) for name, value in settled.items()},
        **with_spread("new", repeats),
        described=json.dumps(described(saved)),
    )
    if case.startswith("found"):
        assert phantoms(saved)["kind"].tolist() == ["absence"]


def stop_part_way(case, model, data, method):
    """Returns the number of draws or steps that the checkpoint holds."""
    if not isinstance(method, Gibbs):
        run(model, data, replace(method, callback=lambda step, _: step == 35))
        return 35
    write, n_kept = Checkpoint.write, 0 if case.endswith("-tuning") else 5

    def write_and_stop(self, record, arrays):
        write(self, record, arrays)
        if record["sampling"]["n_kept"] == n_kept and record["sampling"]["n_tune"] <= 10:
            raise KeyboardInterrupt

    with ExitStack() as stack:
        stack.enter_context(patch.object(Checkpoint, "write", write_and_stop))
        if case.endswith("-streaming"):
            stack.enter_context(patch("inference.solvers.aspect.solver.budget", lambda: 1000))
        stack.enter_context(suppress(KeyboardInterrupt))
        run(model, data, replace(method, checkpoint_every=5))
    return n_kept


def reseeded(path, copy, seed):
    """A copy that goes on from the same place with other random numbers."""
    with np.load(path) as file:
        entries = dict(file)
    record = json.loads(str(entries["record"]))
    record["plan"]["seed"] = 100 + seed
    for chain in record.get("sampling", {}).get("chains", []):
        chain[0] = "AnotherChain"
    np.savez(copy, **entries | {"record": json.dumps(record)})
    return copy


def freeze_checkpoint(case, scratch):
    model, data, method, new = cases.call(case)
    path, copy = Path(f"checkpoints/{case}.npz"), scratch / "copy.npz"
    path.unlink(missing_ok=True)
    length = stop_part_way(case, model, data, cases.going_on(method, path))
    result = run(model, data, cases.going_on(method, shutil.copy(path, copy)))
    repeats = [cases.resumed_answers(result, new)] + [
        cases.resumed_answers(run(model, data, cases.going_on(method, reseeded(path, copy, seed))), new)
        for seed in range(N_SEEDS - 1)
    ]
    np.savez_compressed(
        f"resumed/{case}.npz",
        **{f"kept/{name}": value for name, value in cases.kept_part(result, length).items()},
        **with_spread("resumed", repeats),
        described=json.dumps(described(result) | {"length": len(result.trace)}),
    )


if __name__ == "__main__":
    os.chdir(cases.HERE)
    warnings.simplefilter("ignore")
    for folder in "tables", "fits", "checkpoints", "resumed":
        Path(folder).mkdir(exist_ok=True)
    write_tables()
    for case in cases.FITS:
        freeze_fit(case)
    with tempfile.TemporaryDirectory() as scratch:
        for case in cases.CHECKPOINTS:
            freeze_checkpoint(case, Path(scratch))
