import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import inference

KERNEL = """
import numpy as np
from inference.solvers.kernels.draws import log_gammas as kernel
from inference.solvers.kernels.lanes import padded, random_stream
kernel(padded(np.ones((1, 2)), 1), random_stream(np.random.default_rng(0)))
print(kernel.stats.cache_path, len(kernel.stats.cache_hits))
"""


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="the user's cache folder is set as on Linux")
def test_kernels_are_cached_for_the_user_or_not_at_all_when_the_install_cannot_be_written(tmp_path):
    copy = tmp_path / "inference"
    shutil.copytree(Path(inference.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    # Permissions would not stop root, but a file in the folder's place stops everyone.
    for package in list(copy.rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    for expected_hits in "01":
        printed = subprocess.check_output(
            [sys.executable, "-c", KERNEL], cwd=tmp_path, env=environment, text=True
        )
        assert printed.startswith(str(tmp_path / "cache"))
        assert printed.split()[-1] == expected_hits
    environment["XDG_CACHE_HOME"] = str(copy / "__pycache__")
    program = "from inference import fit" + KERNEL
    printed = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, text=True
    )
    assert printed.split() == ["None", "0"]
