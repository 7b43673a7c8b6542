from itertools import product

import numpy as np
import pytest
import sklearn.datasets
from sklearn.utils import Bunch

from ppl_models import datasets

POST = """From: someone@example.org
Subject: pelican

In article <1@example.org> a walrus
Ann Zebra writes:
> Subject: badger
> The government encrypts keys
It doesn't secure the system; ask otter@example.org or ftp.heron.edu.
--
Signed, a beaver
"""
FILLERS = ["zz" + "".join(letters) for letters in product("bcfghjkmnp", "bcfghjkmnpqr")]
TOPICS = ["cipher", "doctor", "orbit", "church"]


@pytest.fixture
def offer_posts(monkeypatch):
    def offer(posts_of_group):
        def fetch(subset, categories, shuffle):
            posts = [(group, text) for group in range(4) for text in posts_of_group(group)]
            files = [f"{subset}/{number + 1000 * (subset == 'test')}" for number in range(len(posts))]
            targets, texts = zip(*posts, strict=True)
            return Bunch(data=texts, target=targets, filenames=files, target_names=categories)

        monkeypatch.delenv("PPL_MODELS_DATA", raising=False)
        monkeypatch.setattr(sklearn.datasets, "fetch_20newsgroups", fetch)

    return offer


def test_only_the_prose_of_a_post_is_stemmed(offer_posts):
    offer_posts(lambda group: [POST])
    table = datasets.newsgroups("full")
    assert list(table.attributes) == ["ask", "encrypt", "govern", "kei", "secur", "system"]
    assert table.metadata.loc["sci.med/1001"].tolist() == ["sci.med", "test"]


def test_the_small_table_has_the_most_telling_stems(offer_posts):
    def posts_of_group(group):
        generator = np.random.default_rng(group)
        texts = [" ".join([TOPICS[group], *generator.choice(FILLERS, 30)]) for _ in range(60)]
        return [f"Subject: none\n\n{text}" for text in [*texts, "rarity"]]

    offer_posts(posts_of_group)
    table = datasets.newsgroups()
    assert table.shape == (400, 100)
    assert set(table.attributes[:4]) == set(TOPICS)
    assert table.row_ones.min() >= 2
    assert table.to_frame().groupby(table.metadata["group"])["orbit"].sum().tolist() == [0, 0, 100, 0]


def test_a_failed_download_says_how_to_work_offline(offer_posts):
    def fail(group):
        raise OSError("no network")

    offer_posts(fail)
    with pytest.raises(OSError, match="PPL_MODELS_DATA"):
        datasets.newsgroups()
