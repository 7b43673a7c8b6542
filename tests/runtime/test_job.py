import pytest

from inference.runtime.job import Job


@pytest.mark.parametrize(("n_jobs", "cores"), [(None, 8), (-1, 8), (-2, 7), (-20, 1), (3, 3)])
def test_n_jobs_counts_as_in_joblib(monkeypatch, n_jobs, cores):
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    assert Job.checked(0, False, n_jobs).n_jobs == cores


@pytest.mark.parametrize("n_jobs", [0, 1.5, True, "2"])
def test_other_n_jobs_are_refused(n_jobs):
    with pytest.raises(ValueError, match="n_jobs must be"):
        Job.checked(0, False, n_jobs)
