"""Whole fits of nearly empty tables, against scikit-learn and release 87c3e2b. The release's take long."""

from collections.abc import Iterator

from .measuring import Row
from .scale import CLOCK, compared, measured, release


def run() -> Iterator[Row]:
    peer, ours = measured("scikit_learn_fit"), measured("retail_fit")
    yield compared("Retail, K = 12: scikit-learn's LDA and `EM()`", peer, ours, "above 1")
    with release() as code:
        for name, method, target in ("simulated_em", "`EM()`", 10), ("simulated_svi", "`SVI()`", 5):
            work = f"{method} on 200,000 x 5,000: the release and this"
            yield compared(work, measured(name, code), measured(name), f"at least {target}")
    found = measured("command_line")
    yield {
        "Work": "`ppl-models fit` on retail, from the file to the report",
        "Result": f"{found[CLOCK]:.0f} s, {found['peak']:.2f} GB at the peak",
        "Target": "under 2 GB",
    }
