import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from inference import SVI, Gibbs, fit, load
from ppl_models import AspectBernoulli

pytestmark = pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")


@pytest.mark.parametrize("method", [SVI(6, draws=4, restarts=1), Gibbs(1, 2, 4)], ids=["SVI", "Gibbs"])
def test_a_run_outlives_its_checkpoints_and_says_so_once(method, tmp_path):
    def run(method):
        return fit(AspectBernoulli(2), np.eye(5), method, seed=0, progress=False, n_jobs=1)

    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="could not be written") as warned:
        result = run(replace(method, checkpoint=tmp_path / "file" / "run.npz", checkpoint_every=2))
    assert sum("could not be written" in str(each.message) for each in warned) == 1
    assert result.posterior.equals(run(method).posterior)


SAVES_UNDER_LIMITS = """
import os, resource, sys
from inference import load
result, size = load(sys.argv[1]), os.path.getsize(sys.argv[1])
for limit in range(0, size - 2000, size // 8):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))
    try:
        result.rename_components(["a", "b"]).save(sys.argv[1])
    except OSError as error:
        print(error)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_save_that_fails_at_any_byte_raises_and_leaves_the_earlier_file(tmp_path):
    path = tmp_path / "fit.nc"
    fit(AspectBernoulli(2), np.eye(5), Gibbs(1, 2, 4), seed=0, progress=False).save(path)
    done = subprocess.run([sys.executable, "-c", SAVES_UNDER_LIMITS, path], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count(f"File too large: '{path}'") == 8
    assert (list(tmp_path.iterdir()), list(load(path).components)) == ([path], [0, 1])
