"""What the six estimators share."""

import os
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError

from sapwood.cluster import by_partition, place
from sapwood.data.fingerprint import recognise, take_fingerprint
from sapwood.data.schema import Schema
from sapwood.data.table import Table
from sapwood.data.target import as_labels, as_numbers, as_vector, class_positions
from sapwood.data.training import Training, make_training
from sapwood.estimators.parameters import COMMON, Allowed, check
from sapwood.kernels.threads import thread_count
from sapwood.model.checks import require_array
from sapwood.model.ensemble import FEW_ROWS, Ensemble

if TYPE_CHECKING:
    import pandas as pd


class Estimator(BaseEstimator):
    """A model that is a sum of trees.

    Attributes:
        ensemble_: The trees, with the schema of the columns.
        feature_importances_: Each column's share of the fall in impurity or loss.
        notes_: Plain data that is saved with the model, such as the comparison that chose it.
    """

    _allowed: ClassVar[dict[str, Allowed]] = {}
    _saved: ClassVar[tuple[str, ...]] = ("seed_", "target_name_", "notes_", "_fingerprint")

    random_state: Any
    n_jobs: int | None
    categorical_features: Any
    ensemble_: Ensemble
    _fingerprint: np.ndarray

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to a table as it comes. ``groups`` keeps a group's rows together wherever rows are held out."""
        return self._fit_checked(self.prepare(X, y, sample_weight, groups))

    def prepare(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Training:
        """Check and encode a table once, for any number of calls of ``fit_prepared``."""
        self._check_parameters()
        class_weight = getattr(self, "class_weight", None)
        classify, columns = isinstance(self, Classifier), self.categorical_features
        known = (self.schema_, getattr(self, "classes_", None)) if self._carries_on else (None, None)
        X, y, sample_weight, groups = place(X, y, sample_weight, groups)
        return make_training(X, y, classify, sample_weight, groups, class_weight, columns, *known)

    def fit_prepared(self, training: Training, **options: Any) -> Self:
        """Fit to the result of ``prepare``. If this fails or is interrupted, an earlier fit stays as it was."""
        self._check_parameters()
        return self._fit_checked(training, **options)

    def _fit_checked(self, training: Training, **options: Any) -> Self:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = int.from_bytes((seed or np.random.default_rng()).bytes(4))
        fitted = self._fit(training, int(seed), **options)
        fitted |= {"seed_": int(seed), "target_name_": training.target_name, "notes_": {}}
        if training.classes is not None:
            fitted["classes_"] = training.classes
        self.__dict__.update(fitted, _fingerprint=take_fingerprint(training))
        return self

    def _fit(self, training: Training, seed: int) -> dict[str, Any]:
        """Return the fitted attributes, ``ensemble_`` among them."""
        raise NotImplementedError

    def _check_parameters(self) -> None:
        for name, allowed in (COMMON | self._allowed).items():
            if hasattr(self, name):
                check(name, getattr(self, name), allowed)

    @property
    def _carries_on(self) -> bool:
        """Whether the next fit adds to the last one."""
        return False

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments unchanged, as scikit-learn's protocol asks."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _to_save(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._saved}

    def _restore(self) -> None:
        """Finish the attributes that were read from a file. Raise ``ValueError`` if they disagree."""

    @staticmethod
    def _by_given_row(training: Training, prediction: np.ndarray) -> np.ndarray:
        """Return predictions of the training rows, with NaN for those of weight zero and a column for each class."""
        return training.spread(prediction[:, :1] if training.n_classes == 1 else prediction, np.nan)

    def _require_training_predictions(self, prediction: Any) -> None:
        shape = self._fingerprint[0], *np.shape(getattr(self, "classes_", 0))
        require_array(prediction, np.float64, shape, "the list of held-out predictions")

    def _require_fitted(self) -> None:
        _ = self._model

    @property
    def _model(self) -> Ensemble:
        try:
            return self.ensemble_
        except AttributeError:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.") from None

    @property
    def _threads(self) -> int:
        return thread_count(self.n_jobs)

    @property
    def schema_(self) -> Schema:
        return self._model.schema

    @property
    def n_features_in_(self) -> int:
        return len(self.schema_.columns)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self.schema_.named:
            raise AttributeError("The model was fitted on columns without names.")
        return np.array(self.schema_.names, object)

    @property
    def feature_importances_(self) -> np.ndarray:
        gains = self._model.gain_by_column()
        return gains / gains.sum() if gains.any() else gains

    def encode(self, X: Any) -> Table:
        """Return a table as the numbers that the trees see."""
        return self.schema_.encode(X, type(self).__name__)

    def encode_target(self, y: Any, n_rows: int) -> np.ndarray:
        """Return a target as floats. A class is its position in ``classes_``."""
        return as_numbers(as_vector(y, n_rows, "y"), "y")

    def recognise(self, X: Any, y: Any) -> Literal["training", "overlap", "new"]:
        """Say whether these are the training rows in their order, include a good part of them, or are others."""
        table = self.encode(X)
        return recognise(self._fingerprint, table, self.encode_target(y, table.n_rows))

    def _raw(self, X: Any) -> np.ndarray:
        model = self._model
        if model.schema.is_encoded(X) and len(X) <= FEW_ROWS:  # a server's call, of which the trees take only 1 µs
            return model.raw_of_rows(X.astype(np.float64, "C"))
        return model.raw(self.encode(X), self._threads)

    @by_partition
    def predict_raw(self, X: Any) -> np.ndarray:
        """Return predictions before the link: one for each row or, with over two classes, for each class too."""
        raw = self._raw(X)
        return raw[:, 0] if raw.shape[1] == 1 else raw

    @by_partition
    def apply(self, X: Any) -> np.ndarray:
        """Return the leaf of each row in each tree, as the ``node`` of ``nodes()``."""
        return self._model.leaves(self.encode(X), self._threads)

    def nodes(self) -> "pd.DataFrame":
        """Return a row for each node of each tree."""
        from sapwood.views.nodes import node_table

        return node_table(self)

    def summary(self) -> str:
        """Describe the model in a few lines."""
        from sapwood.views.summary import summarise

        return summarise(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file that ``sapwood.load`` opens. If that fails, an earlier file is intact."""
        from sapwood.estimators.storage import save

        save(self, path)

    def _html_repr(self) -> str:
        """What scikit-learn's ``_repr_html_`` shows in a notebook."""
        from sapwood.views.report.page import model_card

        return model_card(self) if self.__sklearn_is_fitted__() else super()._html_repr()

    def __sklearn_is_fitted__(self) -> bool:
        return "ensemble_" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags


class Regressor(RegressorMixin, Estimator):
    @by_partition
    def predict(self, X: Any) -> np.ndarray:
        """Return a number for each row."""
        return self._model.respond(self._raw(X))


class Classifier(ClassifierMixin, Estimator):
    classes_: np.ndarray

    @by_partition
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each row's probability of each of ``classes_``."""
        return self._model.respond(self._raw(X))[:, : self.classes_.size]

    @by_partition
    def predict(self, X: Any) -> np.ndarray:
        """Return each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of the rows whose class is predicted rightly."""
        if self.__sklearn_is_fitted__() and self.classes_.dtype == object and not isinstance(self.classes_[0], str):
            predicted = self.predict(X)  # of labels that scikit-learn refuses, such as dates and intervals
            positions = as_labels(np.concatenate([as_vector(y, len(predicted), "y"), predicted]), "y")[1]
            return float(np.average(np.equal(*np.split(positions, 2)), weights=sample_weight))
        return super().score(X, y, sample_weight)

    def encode_target(self, y: Any, n_rows: int) -> np.ndarray:
        return class_positions(as_vector(y, n_rows, "y"), self.classes_)
