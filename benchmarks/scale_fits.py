"""Whole fits of nearly empty tables, and scikit-learn's of one of them."""

from collections.abc import Iterator

from .measuring import Row
from .scale import CLOCK, compared, measured


def run() -> Iterator[Row]:
    peer, ours = measured("scikit_learn_fit"), measured("retail_fit")
    yield compared("Retail, K = 12: scikit-learn's LDA and `EM()`", peer, ours, "above 1")
    for name, method in ("simulated_em", "`EM()`"), ("simulated_svi", "`SVI()`"):
        found = measured(name)
        outcome = f"{found[CLOCK]:.0f} s, loss {found['loss']:.5g}" + ", not converged" * (
            not found["converged"]
        )
        yield {"Work": f"{method} on 200,000 x 5,000", "Result": outcome, "Target": ""}
    found = measured("command_line")
    yield {
        "Work": "`ppl-models fit` on retail, from the file to the report",
        "Result": f"{found[CLOCK]:.0f} s, {found['peak']:.2f} GB at the peak",
        "Target": "under 2 GB",
    }
