import numpy as np
from scipy import stats

from inference.posterior.intervals import count_bounds


def test_a_counts_interval_is_the_shortest_that_holds_its_share():
    laws = stats.poisson([0.05, 1.5, 4, 30])
    counts = laws.ppf((np.arange(2000)[:, None] + 0.5) / 2000)
    lower, upper = count_bounds(counts, 0.9)
    assert (laws.cdf(upper) - laws.cdf(lower - 1) >= 0.9).all()
    starts = np.arange(60)[:, None]
    assert (laws.cdf(starts + upper - lower - 1) - laws.cdf(starts - 1) < 0.9).all()
