"""Posts to four newsgroups as word occurrences, after the table in Bingham's slides."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import entr

from ..data import BinaryMatrix
from .folder import find_local, local

_GROUPS = ("sci.crypt", "sci.med", "sci.space", "soc.religion.christian")
_FULL_STEMS = 1500
_SMALL_STEMS, _SMALL_POSTS_PER_GROUP = 100, 100
_LEAST_POSTS_PER_STEM, _LEAST_STEMS_PER_POST = 20, 2
_LONGEST_SIGNATURE = 10

_QUOTED_HEADER = (
    r"^[>|:\s]*(?:from|subject|date|newsgroups|organization|lines|path|sender|references|message-id|reply-to"
    r"|distribution|keywords|summary|followup-to|nntp-posting-host):"
)
_ATTRIBUTION = r"^[>|:\s]*in article\b|\b(?:writes|wrote):\s*$"
_NOT_PROSE = re.compile(f"{_QUOTED_HEADER}|{_ATTRIBUTION}")
_ADDRESS = re.compile(r"\S*@\S+|\b(?:[a-z0-9-]+\.)+(?:edu|com|gov|org|net|mil|uucp|bitnet|[a-z]{2})\b")
_CONTRACTION_STUBS = (
    "ain aren couldn didn doesn don hadn hasn haven isn mustn needn shouldn wasn weren won wouldn"
)
_USENET_WORDS = "does did writes wrote article edu com clh"


def newsgroups(table: Literal["400x100", "full"] = "400x100") -> BinaryMatrix:
    """Load the word stems that occur in posts on cryptography, medicine, space and Christianity.

    A ready table in the folder that ``PPL_MODELS_DATA`` names is used first. Otherwise the table is built
    from 20 Newsgroups, which scikit-learn downloads once.

    Parameters
    ----------
    table : {"400x100", "full"}
        "full" has every post and the 1,500 stems found in most posts. "400x100" has 100 posts of each group
        and the 100 stems that best tell the groups apart, so clustering scores on it are optimistic.

    Returns
    -------
    BinaryMatrix of shape (400, 100), or about (4000, 1500)
        Posts by stems, sorted by group, with the metadata `group` and `bydate_split`.
    """
    if table not in ("400x100", "full"):
        raise ValueError(f"table must be '400x100' or 'full', not {table!r}.")
    if find_local(f"news4_{table}.csv.gz") and find_local(f"news4_{table}.rows.csv"):
        return local(f"news4_{table}")
    posts = _fetch_posts()
    occurs, stems = _find_stems(posts["text"])
    if table == "full":
        rows, columns = np.arange(len(posts)), np.sort(_largest(occurs.sum(axis=0), _FULL_STEMS))
    else:
        rows, columns = _select_small_table(occurs, posts["group"].to_numpy())
    return BinaryMatrix(
        occurs[rows][:, columns].toarray(),
        observations=posts.index[rows],
        attributes=stems[columns],
        metadata=posts.drop(columns="text"),
    )


def _fetch_posts() -> pd.DataFrame:
    from sklearn.datasets import fetch_20newsgroups

    posts = []
    for split in ("train", "test"):
        try:
            part = fetch_20newsgroups(subset=split, categories=list(_GROUPS), shuffle=False)
        except OSError as error:
            raise OSError(
                f"Could not download 20 Newsgroups ({error}). To work offline, set PPL_MODELS_DATA to a "
                "folder that holds the ready tables."
            ) from error
        for text, target, file in zip(part.data, part.target, part.filenames, strict=True):
            group = part.target_names[target]
            posts.append((f"{group}/{Path(file).name}", group, split, text))
    return pd.DataFrame(sorted(posts), columns=["doc", "group", "bydate_split", "text"]).set_index("doc")


def _prose(post: str) -> str:
    """Drop a post's header, short signature, attributions and addresses. Quoted text stays."""
    lines = post.lower().partition("\n\n")[2].rstrip().splitlines()
    dashes = [number for number, line in enumerate(lines) if line.strip() == "--"]
    if dashes and len(lines) - dashes[-1] - 1 <= _LONGEST_SIGNATURE:
        lines = lines[: dashes[-1]]
    return _ADDRESS.sub(" ", "\n".join(line for line in lines if not _NOT_PROSE.search(line)))


def _find_stems(posts: Sequence[str]) -> tuple[sparse.csr_array, np.ndarray]:
    """Return which of S stems occur in each of N posts, of shape (N, S), and the sorted stems."""
    import snowballstemmer
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

    stop_words = (ENGLISH_STOP_WORDS - {"system"}).union(_CONTRACTION_STUBS.split(), _USENET_WORDS.split())
    stem = cache(snowballstemmer.stemmer("porter").stemWord)

    def stems_of(post: str) -> list[str]:
        words = set(re.findall("[a-z]+", _prose(post))) - stop_words
        return [stem(word) for word in words if 3 <= len(word) <= 20 and len(stem(word)) >= 3]

    vectorizer = CountVectorizer(analyzer=stems_of, binary=True)
    return sparse.csr_array(vectorizer.fit_transform(posts)), vectorizer.get_feature_names_out()


def _select_small_table(occurs: sparse.csr_array, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    common = np.flatnonzero(occurs.sum(axis=0) >= _LEAST_POSTS_PER_STEM)
    columns = common[_largest(_information_gain(occurs[:, common], groups), _SMALL_STEMS)]
    long_enough = occurs[:, columns].sum(axis=1) >= _LEAST_STEMS_PER_POST
    generator = np.random.default_rng(0)
    rows = [
        generator.choice(
            np.flatnonzero(long_enough & (groups == group)), _SMALL_POSTS_PER_GROUP, replace=False
        )
        for group in _GROUPS
    ]
    return np.sort(np.concatenate(rows)), columns


def _information_gain(occurs: sparse.csr_array, groups: np.ndarray) -> np.ndarray:
    def entropy(posts: sparse.csr_array) -> np.ndarray:
        share = posts.sum(axis=0) / posts.shape[0]
        return entr(share) + entr(1 - share)

    within_groups = sum(np.mean(groups == group) * entropy(occurs[groups == group]) for group in _GROUPS)
    return entropy(occurs) - within_groups


def _largest(scores: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-scores, kind="stable")[:count]
