"""Runs a solver from population genetics on PLINK files: ``admixture.py PEER PREFIX K THREADS``.

It is a script of its own, so that a peer which does not finish can be stopped. Like ours, a peer is timed
after its imports. The result goes to PREFIX.npz.
"""

import sys
import time
from pathlib import Path

import numpy as np

BED_MAGIC = bytes([0x6C, 0x1B, 0x01])


def write_plink(codes: np.ndarray, prefix: Path) -> None:
    """Rows become individuals, and 0 and 1 the two homozygous genotypes."""
    n_rows, n_columns = codes.shape
    pairs = np.pad(3 * codes.T.astype(np.uint8), ((0, 0), (0, -n_rows % 4))).reshape(n_columns, -1, 4)
    packed = (pairs << np.arange(0, 8, 2, dtype=np.uint8)).sum(2, dtype=np.uint8)
    prefix.with_suffix(".bed").write_bytes(BED_MAGIC + packed.tobytes())
    prefix.with_suffix(".bim").write_text("".join(f"1\tc{t}\t0\t{t + 1}\tA\tG\n" for t in range(n_columns)))
    prefix.with_suffix(".fam").write_text("".join(f"r{n} r{n} 0 0 0 -9\n" for n in range(n_rows)))


def adamixture(prefix: str, k: str, threads: str) -> tuple[float, np.ndarray, np.ndarray]:
    from adamixture.api import run
    from adamixture.src import adamixture as _  # noqa: F401

    began = time.perf_counter()
    shares, frequencies = run(f"{prefix}.bed", k=int(k), threads=int(threads), verbose=False)
    return time.perf_counter() - began, shares, frequencies


def fastmixture(prefix: str, k: str, threads: str) -> tuple[float, np.ndarray, np.ndarray]:
    from fastmixture import functions, utils  # noqa: F401
    from fastmixture.main import main

    sys.argv = ["fastmixture", "--bfile", prefix, "--K", k, "--threads", threads, "--out", prefix]
    began = time.perf_counter()
    main()
    return time.perf_counter() - began, *(np.loadtxt(f"{prefix}.K{k}.s42.{part}") for part in "QP")


PEERS = {"ADAMIXTURE": adamixture, "fastmixture": fastmixture}

if __name__ == "__main__":
    peer, prefix, *settings = sys.argv[1:]
    seconds, shares, frequencies = PEERS[peer](prefix, *settings)
    np.savez(prefix, seconds=seconds, shares=shares, frequencies=frequencies)
