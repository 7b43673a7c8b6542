"""The shape of a block's steps: that of a normal posterior, with the rows' squared slopes as information."""

import numpy as np
from scipy.linalg import block_diag, cholesky
from scipy.linalg.lapack import dtrtri

from ..contract import Arrays
from ..kernels.lanes import WIDTH, padded
from .laws import diagonal_of
from .leapfrogs import Design, information

#: float32 sums over many rows are off by this share, which must not leave a direction with a negative mass.
ROUNDING = 1e-4


class Metric:
    """For white values (column, padded block), of which the mask ``moves`` marks those that are sampled."""

    def __init__(self, moves: np.ndarray, n_coupled: int) -> None:
        self._moves, self._n_coupled, (width, size) = moves, n_coupled, moves.shape
        lengths = np.where(np.arange(width) < n_coupled, 1 + np.arange(width), 1)
        self.starts = np.r_[0, np.cumsum(lengths)]
        self.shapes = np.zeros((size // WIDTH, self.starts[-1], WIDTH), np.float32)
        #: Each value's information, under the roots whose diagonal (column,) goes with it.
        self._information, self._diagonal = np.zeros(moves.shape), np.ones(width)

    def fit(self, design: Design, by_row: np.ndarray, roots: list[np.ndarray]) -> None:
        """To the rows' information (predictor, padded block), under the priors' roots."""
        size, self._diagonal[:] = self._n_coupled, np.concatenate(list(map(diagonal_of, roots)))
        among, own = information(*design, by_row, len(self._moves), size)
        n_roots = np.searchsorted(np.cumsum(list(map(len, roots))), size, "right")
        root = block_diag(
            np.empty((0, 0)), *(each if each.ndim > 1 else np.diag(each) for each in roots[:n_roots])
        )
        self._information[:] = own * self._diagonal[:, None] ** 2
        for block in np.flatnonzero(self._moves.any(0)):
            moves, values = self._moves[:, block], among[..., block].astype(float)
            pairs = np.outer(moves[:size], moves[:size])
            mass = root.T @ (values + ROUNDING * np.diag(values.diagonal())) @ root * pairs
            self._information[:size, block] = mass.diagonal()
            inverse = (
                dtrtri(cholesky(mass + np.eye(size), lower=True), lower=True)[0] * pairs if size else mass
            )
            rest = moves[size:] / np.sqrt(1 + self._information[size:, block])
            self.shapes[block // WIDTH, :, block % WIDTH] = np.r_[inverse[np.tri(size, dtype=bool)], rest]

    def spread(self, diagonal: np.ndarray, columns: slice = slice(None)) -> np.ndarray:
        """About the posterior sd (column, padded block) of white values, under roots with this diagonal."""
        return (1 + self._information[columns] * (diagonal / self._diagonal[columns])[:, None] ** 2) ** -0.5

    def stretch(self, roots: list[np.ndarray]) -> np.ndarray:
        """The factors that suit the shapes to other roots than they were fitted under."""
        return padded(
            self.spread(np.concatenate(list(map(diagonal_of, roots)))) / self.spread(self._diagonal), 0
        )

    def state(self) -> Arrays:
        return {"shapes": self.shapes, "information": self._information, "diagonal": self._diagonal}
