"""A regressor and a classifier for scikit-learn, which the `sklearn` extra installs. Nothing else imports this."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from kernelwright.core.arrays import Array
from kernelwright.core.data.table import Column, as_column, label
from kernelwright.core.errors import InputError
from kernelwright.core.fitting import fit
from kernelwright.core.model import Prediction
from kernelwright.core.spec import CrossValidation, Estimator, FamilyName, FitSpec, Interval

Features = Any
"""A data frame, or anything that scikit-learn takes for a dense matrix."""


def _unused(name: str, table: dict[str, Column]) -> str:
    """The core matches names in any letter case."""
    taken = {each.strip().casefold() for each in table}
    while name in taken:
        name += "_"
    return name


def _vector(values: ArrayLike, name: str, dtype: type | None) -> NDArray[Any]:
    checked = check_array(values, ensure_2d=False, dtype=dtype, input_name=name)
    return np.asarray(column_or_1d(checked, input_name=name, warn=True))


@dataclass(eq=False, repr=False)
class _Adapter(BaseEstimator):  # type: ignore[misc]
    estimator: Estimator | None = None
    cv: CrossValidation | None = None
    categories: list[str] | None = None
    group: str | None = None
    time: str | None = None
    missing: Literal["keep", "drop"] | None = None
    missing_codes: list[float] | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def answer(
        self, X: Features, interval: Interval | None = None, slopes: bool = False, quantiles: tuple[float, ...] = ()
    ) -> Prediction:
        """Predictions with their flags, and any bounds, slopes or quantiles."""
        check_is_fitted(self)
        return self.model_.predict(self._table(X, reset=False), interval, slopes, quantiles)

    def _table(self, X: Features, reset: bool) -> dict[str, Column]:
        if hasattr(X, "columns") and all(X.shape):
            validate_data(self, X, reset=reset, skip_check_array=True)
            columns = [X[name] for name in X.columns]
        else:
            columns = validate_data(
                self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan", ensure_min_samples=1 + reset
            ).T
        return dict(zip(self._names, map(as_column, columns), strict=True))

    @property
    def _names(self) -> list[str]:
        return list(getattr(self, "feature_names_in_", [f"x{at}" for at in range(self.n_features_in_)]))

    def _fit(self, X: Features, y: Column, sample_weight: ArrayLike | None) -> Self:
        if not isinstance(self.cv, CrossValidation | None):
            raise InputError('cv must be a CrossValidation, such as CrossValidation(scheme="kfold", folds=5).')
        table = self._table(X, reset=True)
        check_consistent_length(table[self._names[0]], y)
        typed = [name for name, dtype in zip(table, getattr(X, "dtypes", ()), strict=False) if str(dtype) == "category"]
        table[target := _unused("y", table)], weights = y, None
        if sample_weight is not None:
            table[weights := _unused("weight", table)] = _vector(sample_weight, "sample_weight", np.float64)
        labelled = [*(self.categories or []), *typed, *[target] * isinstance(self, ClassifierMixin)]
        settings = self.get_params(deep=False) | {"categories": labelled}
        fitted = fit(table, FitSpec(target=target, weights=weights, **settings))
        self.model_, self.report_, self.cv_report_ = fitted.model, fitted.report, fitted.cv
        return self

    def _target(self, y: ArrayLike | None, dtype: type | None) -> NDArray[Any]:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        return _vector(y, "y", dtype)


@dataclass(eq=False, repr=False)
class KernelRegressor(RegressorMixin, _Adapter):  # type: ignore[misc]
    """Kernel regression that tunes itself. The parameters are those of `FitSpec`.

    A fit leaves the core's `Model` in `model_`, its `FitReport` in `report_` and its `CvReport` in `cv_report_`.
    """

    family: FamilyName | None = None

    def fit(self, X: Features, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        return self._fit(X, self._target(y, np.float64), sample_weight)

    def predict(self, X: Features) -> Array:
        """NaN for a row with no answer: the flags of `answer` say why."""
        return self.answer(X).predictions


class KernelClassifier(ClassifierMixin, _Adapter):  # type: ignore[misc]
    """Kernel logistic regression of two or more classes, with the attributes of `KernelRegressor`, and `classes_`."""

    def fit(self, X: Features, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        check_classification_targets(labels := self._target(y, None))
        self.classes_ = np.unique(labels)
        if len(set(self._levels)) < len(self.classes_):
            raise InputError("y has integers too long for a float to tell apart: give them as text.")
        return self._fit(X, as_column(labels), sample_weight)

    @property
    def _levels(self) -> list[str]:
        """The classes, as the core spells them."""
        return [label(each) for each in self.classes_.tolist()]

    def predict_proba(self, X: Features) -> Array:
        """A column for each of `classes_`. A row with no answer is NaN."""
        answer = self.answer(X)
        by_label, absent = answer.probabilities or {}, 0 * answer.predictions
        return np.column_stack([by_label.get(level, absent) for level in self._levels])

    def predict(self, X: Features) -> NDArray[Any]:
        probabilities = self.predict_proba(X)
        if (unanswered := np.isnan(probabilities[:, 0])).any():
            raise InputError(f"Row {unanswered.argmax()} has no answer: the flags of answer(X) say why.")
        return np.asarray(self.classes_[probabilities.argmax(axis=1)])
