"""Regression of a real output on stored examples, by shrinkage and an optional link function."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from walshlearn.bits.runtime import FloatArray
from walshlearn.core.tasks import LimitReached
from walshlearn.logic.predictors import LinkFunction, ParitySum
from walshlearn.spectral.least_squares import RegressionData, SparseFit
from walshlearn.spectral.positive_links import (
    create_exponential_link,
    is_log_fit_better,
    is_log_scale_plausible,
)
from walshlearn.spectral.shrinkage import ShrinkageFit

MAX_SELECTION_ROWS = 1 << 15
"""Upper bound on the rows that model selection uses."""
_TRANSFORMED_RESOLUTION = 1e-12


@dataclass(frozen=True, kw_only=True)
class RegressionConfig:
    """The parameters of model selection and of the link function.

    Attributes:
        min_validated_rows: With fewer examples, there is no validation set and no link.
        rows_per_validation_row: Sets the size of the validation set.
        rows_per_initial_term: Limits the terms that validation takes from the initial fit.
        max_iterations: Upper bound on the shrinkage iterations before the final ones.
        final_iterations: The iterations at each sample size, after validation.
        intermediate_row_counts: The sample sizes between the selection rows and all rows.
        early_stopping_ratio: Validation stops unless two iterations cut the error to this ratio.
        max_link_error_ratio: A link is used only if it cuts the validation error to this ratio.
        min_residual_scale: Lower bound on the ratio of training to out-of-sample residuals.
        link_tail_rows: The expected rows beyond each outer quantile of the link.
        link_knot_exponent: The link has twice the row count to this power of quantiles.
        max_link_knots: Upper bound on that number.
    """

    min_validated_rows: int = 40
    rows_per_validation_row: int = 5
    rows_per_initial_term: int = 8
    max_iterations: int = 8
    final_iterations: int = 2
    intermediate_row_counts: tuple[int, ...] = (8 * MAX_SELECTION_ROWS, 64 * MAX_SELECTION_ROWS)
    early_stopping_ratio: float = 0.97
    max_link_error_ratio: float = 0.95
    min_residual_scale: float = 0.25
    link_tail_rows: int = 3
    link_knot_exponent: float = 0.35
    max_link_knots: int = 200


_CONFIG = RegressionConfig()


class _Transform(Enum):
    """What the sum of parities is fitted to."""

    NONE = auto()
    NORMAL_SCORES = auto()
    LOGARITHM = auto()

    def transform_examples(self, examples: RegressionData) -> RegressionData:
        if self is _Transform.NONE:
            return examples
        function = np.log if self is _Transform.LOGARITHM else _compute_normal_scores
        return RegressionData(examples.inputs, function(examples.values), _TRANSFORMED_RESOLUTION)


@dataclass(frozen=True)
class _Candidate:
    """A fit to transformed values, with the `link` that maps its sum back."""

    shrinkage: ShrinkageFit
    transform: _Transform = _Transform.NONE
    link: LinkFunction | None = None

    @property
    def predictor(self) -> ParitySum:
        return ParitySum(self.shrinkage.fit.parities, self.shrinkage.fit.weights, self.link)

    def run_iteration(
        self, values: FloatArray, targets: RegressionData, max_degree: int
    ) -> _Candidate:
        """Return the next candidate, given the `values` and their transform `targets`."""
        shrinkage = self.shrinkage.run_iteration(targets, max_degree)
        if self.transform is _Transform.NONE:
            return _Candidate(shrinkage)
        residual = shrinkage.fit.compute_residual(targets.inputs, targets.values)
        # The link must suit out-of-sample sums, whose residuals exceed the training residuals.
        residual /= max(1 - shrinkage.optimism / len(values), _CONFIG.min_residual_scale)
        if self.transform is _Transform.LOGARITHM:
            link = create_exponential_link(targets.values, float(residual.var()))
        else:
            link = _fit_monotone_link(targets.values - residual, values)
        return _Candidate(shrinkage, self.transform, link)


class ShrinkageRegression:
    """Improves a sparse fit by iterated empirical Bayes shrinkage.

    Args:
        initial_fit: The fit to improve.
        max_degree: Upper bound on the number of inputs in a term.
        check_deadline: Called before each iteration. LimitReached keeps the best fit so far.

    Attributes:
        validation_error: The mean squared error of `predictor` on the validation set.
    """

    def __init__(
        self, initial_fit: SparseFit, max_degree: int, check_deadline: Callable[[], None]
    ) -> None:
        self.validation_error = math.inf
        self._initial_fit = initial_fit
        self._max_degree = max_degree
        self._check_deadline = check_deadline
        # The key says whether the candidate has a link.
        self._best = {False: _Candidate(ShrinkageFit.from_fit(initial_fit))}

    @property
    def has_improved(self) -> bool:
        return self.linear_fit.fit is not self._initial_fit

    @property
    def linear_fit(self) -> ShrinkageFit:
        """The best fit without a link, in the output's own units."""
        return self._best[False].shrinkage

    @property
    def predictor(self) -> ParitySum:
        """The best predictor, which may have a link."""
        return self._best.get(True, self._best[False]).predictor

    def fit_examples(self, examples: RegressionData, allow_link: bool = True) -> None:
        """Select the iteration count and the link on a validation set, then fit all `examples`."""
        row_count = examples.inputs.row_count
        iteration_count = _CONFIG.max_iterations
        sizes = [size for size in _CONFIG.intermediate_row_counts if 2 * size < row_count]
        with suppress(LimitReached):
            if row_count >= _CONFIG.min_validated_rows:
                self._select_model(examples, allow_link)
                iteration_count = _CONFIG.final_iterations
            for size in (*sizes, row_count):
                self._run_iterations(examples.slice_rows(0, size), iteration_count)

    def _select_model(self, examples: RegressionData, allow_link: bool) -> None:
        row_count = min(examples.inputs.row_count, MAX_SELECTION_ROWS)
        training_count = row_count - row_count // _CONFIG.rows_per_validation_row
        training = examples.slice_rows(0, training_count)
        validation = examples.slice_rows(training_count, row_count)
        self.validation_error, self._best[False] = self._fit_with_early_stopping(
            training, validation, _Transform.NONE
        )
        if allow_link:
            error, candidate = self._fit_with_early_stopping(
                training, validation, _Transform.NORMAL_SCORES
            )
            if error < _CONFIG.max_link_error_ratio * self.validation_error:
                self.validation_error = error
                self._best[True] = candidate
            if is_log_scale_plausible(examples.values):
                error, candidate = self._fit_with_early_stopping(
                    training, validation, _Transform.LOGARITHM
                )
                if is_log_fit_better(candidate.predictor, self.predictor, validation):
                    self.validation_error = error
                    self._best[True] = candidate

    def _run_iterations(self, examples: RegressionData, iteration_count: int) -> None:
        for has_link in list(self._best):
            targets = self._best[has_link].transform.transform_examples(examples)
            for _ in range(iteration_count):
                self._check_deadline()
                candidate = self._best[has_link]
                self._best[has_link] = candidate.run_iteration(
                    examples.values, targets, self._max_degree
                )

    def _fit_with_early_stopping(
        self, training: RegressionData, validation: RegressionData, transform: _Transform
    ) -> tuple[float, _Candidate]:
        """Return the lowest validation error after the first iteration, and its candidate."""
        targets = transform.transform_examples(training)
        # The initial fit has used the validation set, so only its largest terms are reused.
        order = np.argsort(-np.abs(self._initial_fit.weights[1:]), kind="stable")
        max_terms = training.inputs.row_count // _CONFIG.rows_per_initial_term
        parities = self._initial_fit.parities[np.append(0, 1 + order[:max_terms])]
        fit, _ = targets.fit_least_squares(parities, np.zeros(len(parities)))
        candidate = _Candidate(ShrinkageFit.from_fit(fit), transform)
        history: list[tuple[float, _Candidate]] = []
        while len(history) < _CONFIG.max_iterations:
            self._check_deadline()
            candidate = candidate.run_iteration(training.values, targets, self._max_degree)
            predicted = candidate.predictor(validation.inputs)
            error = float(np.mean((predicted - validation.values) ** 2))
            history.append((error, candidate))
            if len(history) > 2 and error > _CONFIG.early_stopping_ratio * history[-3][0]:
                break
        return min(history[1:], key=lambda entry: entry[0])


def _compute_normal_scores(values: FloatArray) -> FloatArray:
    """Return the standard normal quantile of each value's mid-rank."""
    from scipy.special import ndtri

    _, indices, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(ndtri((np.cumsum(counts) - counts / 2) / len(values))[indices])


def _fit_monotone_link(sums: FloatArray, values: FloatArray) -> LinkFunction:
    """Return the isotonic regression of `values` on quantile bins, narrower in the tails."""
    from scipy.optimize import isotonic_regression
    from scipy.special import ndtr, ndtri

    max_score = -ndtri(_CONFIG.link_tail_rows / len(sums))
    knot_count = min(int(2 * len(sums) ** _CONFIG.link_knot_exponent), _CONFIG.max_link_knots)
    edges = np.quantile(sums, ndtr(np.linspace(-max_score, max_score, knot_count)))
    _, groups = np.unique(np.searchsorted(edges, sums), return_inverse=True)
    counts = np.bincount(groups)
    means = isotonic_regression(np.bincount(groups, values) / counts, weights=counts).x
    return LinkFunction(np.bincount(groups, sums) / counts, means)
