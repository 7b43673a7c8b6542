import pytest

from inference import fit
from ppl_models import AspectBernoulli


@pytest.mark.parametrize("n_jobs", [0, 1.5, True, "2"])
def test_other_n_jobs_are_refused(n_jobs):
    with pytest.raises(ValueError, match="n_jobs must be"):
        fit(AspectBernoulli(2), [[0, 1], [1, 0]], n_jobs=n_jobs)
