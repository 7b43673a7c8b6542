"""The simplest model of a table, from which starts are made and against which fits are scored."""

import numpy as np

from ppl_models import BinaryMatrix


def column_means(data: BinaryMatrix) -> np.ndarray:
    """P(x = 1), of shape (attribute,). Half a one and half a zero keep it off the boundary."""
    return (data.column_ones + 0.5) / (data.column_observed + 1)


def most_varied(data: BinaryMatrix, count: int) -> np.ndarray:
    """The positions (count,) of the columns whose rarer value is the most common, in that order."""
    rarer = np.minimum(data.column_ones, data.column_observed - data.column_ones)
    return np.argsort(-rarer, kind="stable")[:count]
