import hashlib
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pooch
import pytest
from pandas.testing import assert_frame_equal

from ppl_models import datasets

FILES = {
    "g10s2.txt": b"2 3\n1 0 1 * \n0 1 0 \n",
    "g10s2.sites": "Höwenegg [9,10.3] *\nPikermi [12,7]\n".encode("latin-1"),
    "g10s2.genus": b"Hipparion \nGazella \nUrsavus \n",
}


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder of made-up files, served on loopback in place of the published ones."""
    folder = tmp_path / "served" / "paleo"
    folder.mkdir(parents=True)
    for name, content in FILES.items():
        (folder / name).write_bytes(content)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.delenv("PPL_MODELS_DATA", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(pooch, "os_cache", lambda _: tmp_path / "cache")
        monkeypatch.setattr(
            "ppl_models.datasets.fossils._BASE_URL", f"http://127.0.0.1:{server.server_port}/"
        )
        monkeypatch.setattr(
            "ppl_models.datasets.fossils._SHA256",
            {name: hashlib.sha256(FILES[name]).hexdigest() for name in FILES},
        )
        yield folder
        server.shutdown()


def test_the_files_are_downloaded_once(served):
    sites = datasets.paleo()
    assert sites.to_frame().loc["Höwenegg"].to_dict() == {"Hipparion": 1, "Gazella": 0, "Ursavus": 1}
    assert sites.metadata.to_dict("list") == {"mn_unit": [9, 12], "age_ma": [10.3, 7], "starred": [1, 0]}
    shutil.rmtree(served)
    assert_frame_equal(datasets.paleo().to_frame(), sites.to_frame())


@pytest.mark.parametrize("is_local", [False, True])
def test_an_altered_file_is_refused(served, monkeypatch, is_local):
    (served / "g10s2.txt").write_text("2 3\n1 1 1\n0 1 0\n")
    if is_local:
        monkeypatch.setenv("PPL_MODELS_DATA", str(served.parent))
    with pytest.raises(ValueError, match="SHA256"):
        datasets.paleo()


def test_a_failed_download_says_how_to_work_offline(served):
    (served / "g10s2.sites").unlink()
    with pytest.raises(OSError, match="PPL_MODELS_DATA"):
        datasets.paleo()


@pytest.mark.parametrize("table", ["501x139", "124x139"])
def test_the_published_files_give_the_ready_table(shared_data, tmp_path, monkeypatch, table):
    monkeypatch.delattr(pooch, "retrieve")
    ready = datasets.paleo(table)
    shutil.copytree(shared_data / "paleo", tmp_path / "paleo")
    (tmp_path / "paleo").chmod(0o755)
    monkeypatch.setenv("PPL_MODELS_DATA", str(tmp_path))
    parsed = datasets.paleo(table)
    assert "{}x{}".format(*parsed.shape) == table
    assert_frame_equal(parsed.to_frame(), ready.to_frame())
    assert_frame_equal(parsed.metadata, ready.metadata)
