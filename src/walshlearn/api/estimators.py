"""`WalshRegressor` and `WalshClassifier`: `fit` as scikit-learn estimators."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
    from sklearn.utils import _safe_indexing, check_array, check_random_state, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data
except ModuleNotFoundError as error:
    error.add_note("WalshRegressor and WalshClassifier need scikit-learn: pip install scikit-learn")
    raise

from walshlearn import analysis
from walshlearn.api import estimator_inputs
from walshlearn.api.examples import read_examples
from walshlearn.api.fit import fit_examples
from walshlearn.api.settings import Settings
from walshlearn.bits.runtime import FloatArray
from walshlearn.core import frames
from walshlearn.core.levels import get_column_names
from walshlearn.core.variables import LevelValue
from walshlearn.model.model import Model
from walshlearn.utils.errors import InputError

_MAX_DENSE_CELLS = 2**30
_MIN_MARGIN = 1e-6  # of a predicted class's probability over one half
_MIN_PROBABILITY = 1e-12


class _WalshEstimator(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        degree: int | None = None,
        *,
        handle_unknown: Literal["error", "average"] = "error",
        random_state: Any = 0,
    ) -> None:
        self.degree = degree
        self.handle_unknown = handle_unknown
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def feature_importances_(self) -> FloatArray:
        """Each feature's total Sobol index, averaged over the outputs and normalized to sum 1."""
        check_is_fitted(self)
        model = self.model_
        totals = np.mean([analysis.sobol(model[index]).total for index in range(len(model))], 0)
        columns: list[tuple[str, ...]] = [(name,) for name in model.input_names]
        if not isinstance(model, Model):
            columns = [variable.column_names for variable in model.space.variables]
        indices = {name: index for index, name in enumerate(self._feature_names)}
        importances = np.zeros(self.n_features_in_)
        for names, total in zip(columns, totals, strict=True):
            for name in names:
                # A site of a sequence counts for its column.
                index = indices.get(name, indices.get(name.rpartition("[")[0], 0))
                importances[index] += total / len(names)
        return importances / (importances.sum() or 1.0)

    def _validate_features(self, x: Any, *, reset: bool) -> tuple[Any, NDArray[Any]]:
        """Return `x` as a DataFrame with named columns or as an array, and as an array."""
        is_frame = get_column_names(x) is not None
        rows = check_array(
            frames.convert_to_array(x) if is_frame or isinstance(x, list) else x,
            accept_sparse="csr",
            dtype=None,
            estimator=self,
        )
        validate_data(self, x if is_frame else rows, reset=reset, skip_check_array=True)
        if not isinstance(rows, np.ndarray):
            if np.prod(rows.shape) > _MAX_DENSE_CELLS:
                raise InputError(f"X has shape {rows.shape}, over {_MAX_DENSE_CELLS:,} cells")
            rows = rows.toarray()
        if rows.dtype == object:
            for value in rows.flat:
                if not isinstance(frames.unwrap_scalar(value), LevelValue.__value__):
                    raise TypeError(f"each X argument must be a string or a number, not {value!r}")
        return (x if is_frame else rows), rows

    def _fit_model(self, x: Any, targets: NDArray[Any], sample_weight: Any, kind: Any) -> None:
        if self.handle_unknown not in ("error", "average"):
            raise InputError(
                f"handle_unknown must be 'error' or 'average', not {self.handle_unknown!r}"
            )
        x, rows = self._validate_features(x, reset=True)
        check_consistent_length(rows, targets)
        weights = _validate_weights(sample_weight, len(rows))
        indices, weights = estimator_inputs.merge_duplicate_rows(rows, targets, weights)
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        examples = read_examples(_safe_indexing(x, indices), targets[indices], None)
        settings = Settings.from_options({"kind": kind, "seed": seed})
        self.model_ = fit_examples(*examples, settings, self.degree, weights=weights)
        self._feature_names = get_column_names(x) or [f"x{index}" for index in range(rows.shape[1])]

    def _predict_means(self, x: Any) -> FloatArray:
        """Return each output's value or its probability of 1, shape (rows, outputs)."""
        check_is_fitted(self)
        x, rows = self._validate_features(x, reset=False)
        model = self.model_
        if isinstance(model, Model):
            x = estimator_inputs.round_to_levels(model, x)
            means = model.predict(x).astype(np.float64)
            if model.outputs[0].calibration:
                means = 0.5 + (2 * means - 1) * np.maximum(model.confidence(x) - 0.5, _MIN_MARGIN)
            return means.reshape(len(rows), -1)
        # Numbers are unknown only in a one-hot group, where an encoder means just that.
        allow_unknown = self.handle_unknown == "average" or rows.dtype.kind in "biuf"
        codes = model.space.encode_rows(x, allow_unknown=allow_unknown)
        return np.column_stack(
            [
                estimator_inputs.average_over_unknown_levels(model, codes, output.predict_means)
                for output in model.outputs
            ]
        )


class WalshRegressor(MultiOutputMixin, RegressorMixin, _WalshEstimator):  # type: ignore[misc]
    """A regressor over `walshlearn.fit`, for Boolean, categorical and numeric features.

    Args:
        degree: The maximum number of features in an interaction. Unbounded by default.
        handle_unknown: For a label that training did not have, `predict` raises an "error", or
            gives the "average" over the known ones.
        random_state: Seeds the fit.

    Attributes:
        model_: The fitted `Model` or `CategoricalModel`, for effects, plots and reports.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit `y`, of shape (rows,) or (rows, outputs). A weight of 2 equals a repeated row."""
        _validate_target_presence(y, self)
        targets = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        self._fit_model(X, targets, sample_weight, "real")
        return self

    def predict(self, X: Any) -> FloatArray:
        """Return predictions with the shape that `y` had."""
        means = self._predict_means(X)
        return means[:, 0] if self.model_.flat else means


class WalshClassifier(ClassifierMixin, _WalshEstimator):  # type: ignore[misc]
    """A classifier over `walshlearn.fit`. Its parameters are those of `WalshRegressor`.

    Attributes:
        classes_: The sorted labels.
        model_: The fitted model. It has one Boolean output, for `classes_[1]`, if there are two
            classes, and otherwise one for each class.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the labels `y`, of shape (rows,). A weight of 2 equals a repeated row."""
        _validate_target_presence(y, self)
        labels = column_or_1d(
            check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True
        )
        check_classification_targets(labels)
        self.classes_, indices = np.unique(labels, return_inverse=True)
        targets = indices[:, None] == np.arange(len(self.classes_))
        self._fit_model(
            X, targets[:, 1] if len(self.classes_) == 2 else targets, sample_weight, "boolean"
        )
        return self

    def predict_proba(self, X: Any) -> FloatArray:
        """Return the probability of each class, shape (rows, classes)."""
        means = self._predict_means(X)
        if len(self.classes_) == 2:
            means = np.hstack([1 - means, means])
        probabilities = np.maximum(means, _MIN_PROBABILITY)
        return np.asarray(probabilities / probabilities.sum(axis=1, keepdims=True))

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the most probable label of each row."""
        indices = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[indices])


def _validate_target_presence(y: Any, estimator: _WalshEstimator) -> None:
    if y is None:
        name = type(estimator).__name__
        raise InputError(f"{name} requires y to be passed, but the target y is None")


def _validate_weights(sample_weight: Any, row_count: int) -> FloatArray:
    if sample_weight is None:
        return np.ones(row_count)
    weights: FloatArray = check_array(
        sample_weight,
        ensure_2d=False,
        dtype=np.float64,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weights.shape != (row_count,):
        raise InputError(f"sample_weight must have shape ({row_count},), not {weights.shape}")
    if not weights.any():
        raise InputError("sample_weight must have at least one non-zero weight")
    return weights
