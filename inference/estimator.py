"""Any model and method as a scikit-learn transformer."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ppl_models import AspectBernoulli, BinaryMatrix, Model, RepeatVisits
from ppl_models.arguments import positive_number
from ppl_models.data.facts import with_facts
from ppl_models.data.foreign import sound_labels, split_labels
from ppl_models.data.labels import positions_of

from .analysis.evidence import row_log_evidence
from .analysis.splits import row_folds
from .fitting import check_arguments, fit
from .methods.method import Method
from .posterior.prediction import memberships, require_table
from .runtime.isolation import default_settings
from .runtime.job import Job

USUAL_COMPONENTS = 10


class BinaryDecomposition(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Turn rows of 0-1 data into memberships of hidden components, as a scikit-learn transformer.

    ``X`` is an array, DataFrame, sparse matrix or BinaryMatrix (observation, attribute). NaN is missing.
    The columns that the model's covariates, effort and labels name come from a BinaryMatrix's metadata, or
    from a DataFrame, whose other columns are the attributes. Only `fit` reads the labels.

    Parameters
    ----------
    model
        Such as ``MCMM(8)``. None stands for ``AspectBernoulli(10)``.
    method
        Such as ``Gibbs()``. None leaves the choice to `fit`.
    n_components
        Takes the place of the model's own, so that a search can vary it.
    threshold
        Numbers at or above it are presences, and those below it absences. None accepts only 0 and 1.
    random_state
        An integer is the ``seed`` of `fit`. None draws a fresh one.
    n_jobs
        The cores for one fit. None stands for 1, as elsewhere in scikit-learn, -1 for all, and -2 for all
        but one.

    Attributes
    ----------
    components_
        The profiles, of shape (component, attribute).
    result_
        The `Fit`, for diagnostics, intervals, plots and saving.
    n_features_in_, feature_names_in_
        The number of attributes, and their names (attribute,) if all are strings.
    """

    def __init__(
        self,
        model: Model | None = None,
        method: Method | None = None,
        *,
        n_components: int | None = None,
        threshold: float | None = None,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.model, self.method, self.n_components = model, method, n_components
        self.threshold, self.random_state, self.n_jobs = threshold, random_state, n_jobs

    @default_settings()
    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the model to X (observation, attribute). ``y`` is ignored."""
        model = AspectBernoulli(USUAL_COMPONENTS) if self.model is None else self.model
        check_arguments(model, self.method)
        if isinstance(model, RepeatVisits):
            raise ValueError(
                f"{type(model).__name__} reads the rows' metadata to join them into sites, but a transformer "
                "must answer row by row. Use inference.fit."
            )
        if self.n_components is not None:
            model = replace(model, n_components=self.n_components)
        seed: Any = self.random_state
        if not isinstance(seed, Integral | None):
            seed = check_random_state(seed).randint(2**31)
        n_jobs = 1 if self.n_jobs is None else self.n_jobs
        self.result_ = fit(
            model, self._table(X, model), self.method, seed=seed, progress=False, n_jobs=n_jobs
        )
        self.components_ = self.result_.params["profiles"].to_numpy().copy()
        return self

    @default_settings()
    def transform(self, X: Any) -> np.ndarray:
        """Memberships (n, component) of rows X (n, attribute), each taken alone with the profiles fixed."""
        check_is_fitted(self, "result_")
        return memberships(self.result_.core, self._unlabelled(X))

    @default_settings()
    def inverse_transform(self, X: Any) -> np.ndarray:
        """P(x = 1), of shape (n, attribute), for memberships X (n, component)."""
        check_is_fitted(self, "result_")
        model, shares = self.result_.model, check_array(X, dtype=np.float64)
        if shares.shape[1] != len(self.components_):
            raise ValueError(
                f"X has {shares.shape[1]} columns, but needs one for each of the {len(self.components_)} "
                "components. Pass memberships, as transform returns them."
            )
        if others := [
            n for n, each in self.result_.bound.parameters.items() if each.per_row and n != "memberships"
        ]:
            raise ValueError(f"{type(model).__name__} also needs each row's {others}. Use result_.predict.")
        require_table((len(shares), self.n_features_in_), "Probabilities")
        params = self.result_.core.axes.shared(self.result_.core.reported.estimate()) | {
            "memberships": shares
        }
        one_draw = {name: value[None] for name, value in params.items()}
        return self.result_.core.solver().probability(one_draw)[0].astype(np.float64).clip(0, 1)

    @default_settings()
    def score(self, X: Any, y: Any = None) -> float:
        """The log-likelihood of new rows X (n, attribute), in nats for each observed cell. Higher is better.

        The rows' memberships are integrated out by Monte Carlo, and never fitted, so surplus components gain
        nothing. A large X is scored on a sample of its rows, which is the same for every estimator.
        """
        check_is_fitted(self, "result_")
        table, job = self._unlabelled(X), Job(seed=0)
        if not table.n_observed:
            raise ValueError("Every cell of X is missing. Pass rows with something to score.")
        rows = table.take(row_folds(table, 1, job.rng("rows"))[0].rows)
        return float(row_log_evidence(self.result_.core, rows, job.rng("evidence")).sum() / rows.n_observed)

    def _unlabelled(self, X: Any) -> BinaryMatrix:
        """New rows with their facts. Their labels would leak the answer into a cross-validation."""
        table = self._table(X)
        described = table.metadata.drop(
            columns=getattr(self.result_.model, "labels", None) or [], errors="ignore"
        )
        return with_facts(table, self.result_.bound.facts(described))

    def _table(self, X: Any, to_fit: Model | None = None) -> BinaryMatrix:
        """``to_fit`` is the model, if X is its training table."""
        read = (to_fit or self.result_.model).metadata_columns
        if not (isinstance(X, pd.DataFrame) and (described := [name for name in X if name in read])):
            return self._cells(X, reset=to_fit is not None)
        table = self._cells(X.drop(columns=described), reset=to_fit is not None)
        return BinaryMatrix(table, metadata=X[described].set_axis(table.observations))

    def _cells(self, X: Any, reset: bool) -> BinaryMatrix:
        if isinstance(X, BinaryMatrix):
            validate_data(self, pd.DataFrame(columns=X.attributes), reset=reset, skip_check_array=True)
            return X if reset else self._in_fitted_order(X)
        X, rows, columns = split_labels(X)
        if columns is not None and not isinstance(X, pd.DataFrame):
            X = pd.DataFrame(np.asarray(X), rows, columns, copy=False)
        cells = validate_data(self, X, reset=reset, accept_sparse="csr", ensure_all_finite="allow-nan")
        if self.threshold is not None:
            cells = _binarised(cells, positive_number("threshold", self.threshold))
        # scikit-learn resamples rows and allows any index, so labels are kept only where they are sound.
        table = BinaryMatrix(cells, observations=sound_labels(rows), attributes=sound_labels(columns))
        return table if reset else self._in_fitted_order(table)

    def _in_fitted_order(self, table: BinaryMatrix) -> BinaryMatrix:
        """scikit-learn checks the order of columns only where their labels are strings."""
        fitted = self.result_.data
        if positions_of(table.attributes, fitted.attributes).min() >= 0:
            return fitted.match_columns(table)
        return BinaryMatrix(table, attributes=fitted.attributes)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


def _binarised(cells: Any, threshold: float) -> Any:
    if not sparse.issparse(cells):
        return np.where(np.isnan(cells), np.float32(np.nan), cells >= threshold)
    cells = cells.copy()
    cells.sum_duplicates()
    cells.data = _binarised(cells.data, threshold)
    return cells
