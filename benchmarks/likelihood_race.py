"""Maximum likelihood: seconds for a whole fit, and its final loss in nats a cell."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import joblib
import numpy as np
from nbmf_mm import NBMF

from inference import EM
from ppl_models import AspectBernoulli, datasets

from . import admixture
from .measuring import Row, against, log_loss, quiet_fit, timed

METHOD = EM(restarts=1, draws=0, use_prior=False)
SIMULATED = ((10_000, 1000), 10), ((12_000, 900), 8)
REAL = ("news4_full", 10), ("news4_full", 6), ("digits_mfeat", 15)
SEEDS = range(9)
ALLOWED_GAP = 0.0003
PEER_LIMIT_SECONDS = 120


class Finish(NamedTuple):
    seconds: float
    loss: float

    def __str__(self) -> str:
        finished = np.isfinite(self.loss)
        return f"{self.seconds:.3g} s, {self.loss:.5f}" if finished else f"none in {self.seconds:.0f} s"


def ours(codes: np.ndarray, n_components: int) -> list[Finish]:
    model = AspectBernoulli(n_components)
    quiet_fit(model, codes[:100], METHOD)
    fits = (timed(quiet_fit, model, codes, METHOD, seed) for seed in SEEDS)
    return [Finish(seconds, log_loss(codes, result.predict())) for result, seconds in fits]


def geneticist(peer: str, codes: np.ndarray, n_components: int) -> Finish:
    with TemporaryDirectory() as folder:
        prefix = Path(folder, "table")
        admixture.write_plink(codes, prefix)
        command = [sys.executable, admixture.__file__, peer, prefix, n_components, joblib.cpu_count()]
        try:
            subprocess.run(
                list(map(str, command)), stdout=subprocess.DEVNULL, check=True, timeout=PEER_LIMIT_SECONDS
            )
        except subprocess.TimeoutExpired:
            return Finish(PEER_LIMIT_SECONDS, np.inf)
        with np.load(prefix.with_suffix(".npz")) as found:
            ones, seconds = found["shares"] @ found["frequencies"].T, float(found["seconds"])
    # The peers choose for themselves which allele they count.
    return Finish(seconds, min(log_loss(codes, ones), log_loss(codes, 1 - ones)))


def nbmf(codes: np.ndarray, n_components: int) -> Finish:
    peer = NBMF(n_components, alpha=1, beta=1, max_iter=500, random_state=0, orientation="beta-dir")
    _, seconds = timed(peer.fit, codes)
    return Finish(seconds, log_loss(codes, peer.W_ @ peer.components_))


def race(work: str, finishes: list[Finish], peers: dict[str, Finish], gap: float, target: float) -> Row:
    """The time is set against the first peer's, and the loss against the best peer's."""
    first, typical = next(iter(peers.values())), Finish(*np.median(finishes, axis=0))
    level = min(peer.loss for peer in peers.values()) + gap
    row = against(
        work,
        f"{typical}; level in {sum(finish.loss <= level for finish in finishes)} of {len(finishes)} seeds",
        "; ".join(f"{name} {finish}" for name, finish in peers.items()),
        first.seconds / typical.seconds,
        target,
    )
    return row if typical.loss <= level else row | {"Target": f"{target:g}, missed in likelihood"}


def run() -> Iterator[Row]:
    tables = [
        (f"simulated {shape[0]:,} x {shape[1]:,}", AspectBernoulli(size).simulate(*shape, seed=0).data, size)
        for shape, size in SIMULATED
    ]
    tables += [(name, datasets.local(name), size) for name, size in REAL]
    for place, (name, data, size) in enumerate(tables):
        work, codes = f"{name}, K = {size}", data.codes()
        finishes = ours(codes, size)
        if not place:
            yield race(work, finishes, {"nbmf-mm": nbmf(codes, size)}, 0, 30)
        peers = {peer: geneticist(peer, codes, size) for peer in admixture.PEERS}
        yield race(work, finishes, peers, ALLOWED_GAP, 7)
