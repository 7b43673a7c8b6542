import os
from pathlib import Path

# Workers that each start a thread for every core spend most of their time waiting on one another.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ.setdefault("LOKY_MAX_CPU_COUNT", "1")

import matplotlib
import pytest
from hypothesis import settings

matplotlib.use("Agg")

# For a wider search, run pytest with --hypothesis-profile=thorough.
settings.register_profile("thorough", max_examples=100, database=None)
settings.register_profile("quick", max_examples=8, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_data():
    folder = os.environ.get("PPL_MODELS_DATA")
    if not folder or not (Path(folder) / "animals.csv.gz").exists():
        pytest.skip("PPL_MODELS_DATA does not name the folder of real tables")
    return Path(folder)
