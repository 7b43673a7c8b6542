import gzip

import pytest

from ppl_models import datasets


def test_a_table_comes_with_its_metadata_and_image_shape(tmp_path, monkeypatch):
    (tmp_path / "dots.csv.gz").write_bytes(gzip.compress(b"image,r00c00,r00c01\np,1,\nq,1,1\n"))
    (tmp_path / "dots.rows.csv").write_text("image,digit\nq,2\np,1\n")
    monkeypatch.setenv("PPL_MODELS_DATA", str(tmp_path))
    dots = datasets.local("dots")
    assert dots.codes().tolist() == [[1, -1], [1, 1]]
    assert (dots.image_shape, dots.metadata["digit"].tolist()) == ((1, 2), [1, 2])
    with pytest.raises(ValueError, match=r"no spots\.csv\.gz.*'dots'"):
        datasets.local("spots")


def test_the_folder_must_be_named(monkeypatch):
    monkeypatch.delenv("PPL_MODELS_DATA", raising=False)
    with pytest.raises(ValueError, match="Set the environment variable PPL_MODELS_DATA"):
        datasets.local("unvotes")


@pytest.mark.slow
def test_real_tables(shared_data):
    digits, votes = datasets.local("digits_mfeat"), datasets.local("unvotes")
    assert (digits.image_shape, digits.metadata["digit"].nunique()) == ((16, 15), 10)
    assert votes.n_observed / 250_000 == pytest.approx(1 - 0.133, abs=0.001)
    assert datasets.newsgroups().metadata["group"].value_counts().tolist() == [100] * 4
    assert datasets.newsgroups("full").shape == (3965, 1500)
