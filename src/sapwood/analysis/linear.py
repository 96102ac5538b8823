"""Linear models that take any table that the trees take."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge

from sapwood.analysis.baselines import Linear
from sapwood.data.frames import Frame
from sapwood.data.training import make_training

_MOST_LEVELS = 200  # of one column that get a coefficient; the rarer ones share the intercept
_DENSE_CELLS = 4_000_000


class _Number:
    """A standardised column in which a missing value is the mean, and a flag for those if training had any."""

    def __init__(self, values: np.ndarray) -> None:
        is_finite = np.isfinite(values)
        finite = values[is_finite].astype(float) if is_finite.any() else np.zeros(1)
        self.low, self.high = float(finite.min()), float(finite.max())
        self.size = max(-self.low, self.high) or 1.0  # divided out first, so that squares stay finite
        finite /= self.size
        self.mean, self.spread = float(finite.mean()), float(finite.std()) or 1.0
        self.flagged = bool(np.isnan(values).any())

    def __call__(self, values: np.ndarray) -> Any:
        filled = np.nan_to_num(values.astype(float), nan=self.mean * self.size, neginf=self.low, posinf=self.high)
        scaled = (filled / self.size - self.mean) / self.spread
        return np.column_stack([scaled, np.isnan(values)]) if self.flagged else scaled[:, None]


class _Levels:
    """A flag for each common level, and for the missing ones."""

    def __init__(self, values: np.ndarray, n_levels: int) -> None:
        counts = np.bincount(np.nan_to_num(values, nan=n_levels).astype(np.intp), minlength=n_levels + 1)
        self.common = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
        self.flags = sparse.eye_array(n_levels + 1, format="csc")[:, self.common].tocsr()

    def __call__(self, values: np.ndarray) -> Any:
        return self.flags[np.nan_to_num(values, nan=self.flags.shape[0] - 1).astype(np.intp)]


class _Penalised(Linear):
    """A light ridge penalty on standardised columns keeps the fit defined, however alike the columns are."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        training = make_training(X, y, is_classifier(self), sample_weight)
        self.schema_, target = training.schema, training.y
        frame = Frame(X)
        if frame.is_sparse:
            sizes = abs(_finite(frame.matrix)).max(axis=0).toarray().ravel()
            self.scales_ = sparse.diags_array(1 / np.where(sizes > 0, sizes, 1))
        else:
            columns = zip(map(training.table.column, range(frame.n_columns)), self.schema_.n_levels, strict=True)
            self.terms_ = [_Levels(values, n_levels) if n_levels else _Number(values) for values, n_levels in columns]
        if training.classes is None:
            self.model_ = Ridge(alpha=0.1)
        else:
            self.classes_, target = training.classes, target.astype(np.intp)
            self.model_ = LogisticRegression(max_iter=1000, tol=1e-3) if np.ptp(target) else DummyClassifier()
        design = self._design(X)
        self.model_.fit(design if training.kept.all() else design[training.kept], target, sample_weight=training.weight)
        return self

    def _design(self, X: Any) -> Any:
        if hasattr(self, "scales_"):
            return _finite(Frame(X).matrix) @ self.scales_
        table = self.schema_.encode(X)
        parts = [term(table.column(j)) for j, term in enumerate(self.terms_)]
        numbers, flags = ([part for part in parts if sparse.issparse(part) == wanted] for wanted in (False, True))
        if not flags or table.n_rows * sum(part.shape[1] for part in parts) <= _DENSE_CELLS:
            return np.hstack([*numbers, *(part.toarray() for part in flags)])
        return sparse.hstack([*map(sparse.csr_array, numbers), *flags], format="csr")


def _finite(matrix: Any) -> Any:
    matrix = sparse.csr_array(matrix, dtype=float, copy=True)
    matrix.data[~np.isfinite(matrix.data)] = 0
    return matrix


class LinearRegressor(RegressorMixin, _Penalised):
    def predict(self, X: Any) -> np.ndarray:
        return self.model_.predict(self._design(X))


class LinearClassifier(ClassifierMixin, _Penalised):
    def predict_proba(self, X: Any) -> np.ndarray:
        known = self.model_.predict_proba(self._design(X))
        proba = np.zeros((known.shape[0], self.classes_.size))
        proba[:, self.model_.classes_] = known
        return proba

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]
