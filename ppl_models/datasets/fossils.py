"""Fossil sites by mammal genera, from the files published with Puolamäki, Fortelius and Mannila (2006)."""

from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from ..data import BinaryMatrix
from .folder import find_local, local

_BASE_URL = (
    "https://raw.githubusercontent.com/PrayagS/Seriation-in-Paleontological-Data-using-MCMC/"
    "647d0774efa1149e14af7d1c42d4db0b59fd25e1/Dataset/"
)
_FILE_STEMS = {"501x139": "g10s2", "124x139": "g10s10"}
_SHA256 = {
    "g10s10.genus": "3389a81054180c601e2cf57f805b347f8e008b3a930a6c1daf633b0d28bade2f",
    "g10s10.sites": "5b831882fbf79dd2ce4cd312f16003d16300b142fc2440851d7172d1892c2c3a",
    "g10s10.txt": "fda3f483c2bae8df3ddf8df4a18b464cb69085ef84ee1e5f47b2474d2445fe12",
    "g10s2.genus": "3389a81054180c601e2cf57f805b347f8e008b3a930a6c1daf633b0d28bade2f",
    "g10s2.sites": "88129353f70ed281c01ec6e25626365a2426196327d6dca9034df671a28516e9",
    "g10s2.txt": "88b5e513ed1f3655b922648c6e82ab221dae14c9599362f90069d062ca5e9e17",
}
_SITE_LINE = r"(?P<site>\S+) \[(?P<mn_unit>\d+),(?P<age_ma>[\d.]+)\]\s*(?P<starred>\*?)"


def paleo(table: Literal["501x139", "124x139"] = "501x139") -> BinaryMatrix:
    """Load the genera of large land mammals found at European fossil sites.

    The folder that ``PPL_MODELS_DATA`` names is tried first. Otherwise three small files are downloaded once
    into the user's cache folder, and checked by hash.

    Parameters
    ----------
    table : {"501x139", "124x139"}
        The smaller table keeps the sites with many genera.

    Returns
    -------
    BinaryMatrix of shape (501, 139) or (124, 139)
        Sites by genera, oldest unit first. The metadata are `mn_unit` (the Mammal Neogene unit), `age_ma`
        (millions of years) and `starred` (1 where the source marks the site).
    """
    if table not in _FILE_STEMS:
        raise ValueError(f"table must be '501x139' or '124x139', not {table!r}.")
    if find_local(f"paleo_{table}.csv.gz") and find_local(f"paleo_{table}.rows.csv"):
        return local(f"paleo_{table}")
    cells, site_lines, genera = (
        _fetch(f"{_FILE_STEMS[table]}.{part}").read_text(encoding="latin-1").strip().splitlines()
        for part in ("txt", "sites", "genus")
    )
    sites = pd.Series(site_lines).str.extract(_SITE_LINE).set_index("site")
    sites["starred"] = sites["starred"] == "*"
    return BinaryMatrix(
        np.loadtxt(cells, comments="*", skiprows=1, ndmin=2),  # A starred site's line ends in a star.
        observations=sites.index,
        attributes=[genus.strip() for genus in genera],
        metadata=sites.astype({"mn_unit": "int64", "age_ma": "float64", "starred": "int64"}),
    )


def _fetch(name: str) -> Path:
    import pooch

    if path := find_local(f"paleo/{name}"):
        if pooch.file_hash(str(path)) != _SHA256[name]:
            raise ValueError(
                f"{path} is not the published file: its SHA256 hash differs. Replace or remove it."
            )
        return path
    try:
        return Path(pooch.retrieve(_BASE_URL + name, _SHA256[name], name, pooch.os_cache("ppl-models")))
    except OSError as error:
        raise OSError(
            f"Could not download {_BASE_URL}{name} ({error}). To work offline, put the file in a folder "
            "named paleo inside the folder that PPL_MODELS_DATA names."
        ) from error
