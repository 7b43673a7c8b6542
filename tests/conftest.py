import os
from pathlib import Path

import matplotlib
import pytest

matplotlib.use("Agg")


@pytest.fixture(scope="session")
def shared_data():
    folder = os.environ.get("PPL_MODELS_DATA")
    if not folder or not (Path(folder) / "animals.csv.gz").exists():
        pytest.skip("PPL_MODELS_DATA does not name the folder of real tables")
    return Path(folder)
