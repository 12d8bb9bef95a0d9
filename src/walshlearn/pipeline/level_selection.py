"""Chooses each output's predictor after a categorical search: its Fourier sum, or a posterior."""

from dataclasses import replace

import numpy as np

from walshlearn.bits.runtime import FloatArray, IntArray
from walshlearn.core.context import RunContext
from walshlearn.core.outputs import OutputKind
from walshlearn.core.variables import LevelPredictor
from walshlearn.pipeline.level_search import LevelTraining
from walshlearn.pipeline.level_validation import TrainedPredictor
from walshlearn.spectral.qary.fourier_sum import FourierSum
from walshlearn.spectral.qary.search import OutputState
from walshlearn.surrogate.conditioning import MAX_EXACT_ROWS
from walshlearn.surrogate.fitting import fit_posterior, refit_posterior
from walshlearn.utils.errors import InputError

_MIN_ROWS_PER_PARAMETER = 10
_MIN_ROWS_FOR_NO_STRUCTURE = 1 << 14
"""If this many rows show no term at all, a posterior would find nothing either."""
_MIN_HIGH_ORDER = 6
"""A posterior cannot learn a function whose energy is mostly in terms of this order or more."""


def select_level_predictors(
    context: RunContext, training: LevelTraining, can_fit_posterior: bool
) -> list[TrainedPredictor]:
    """Return a predictor for each output, from the training rows alone.

    Args:
        context: The run. No posterior starts past its deadline, since none can be stopped.
        training: The finished search or enumeration.
        can_fit_posterior: False if the result is needed at once.
    """
    codes, outputs = training.sample.get_rows()
    predictors = []
    for index in range(context.encoding.output_count):
        kind = context.encoding.get_kind(index)
        values = _convert_values(outputs.get_column(index), kind)
        state = None if training.enumeration else training.search.states[index]
        is_nonnegative = float(values.min()) >= 0 and not (state and state.passing_count)
        predictor: LevelPredictor = _convert_terms(
            training.build_terms(index), kind, is_nonnegative
        )
        can_fit = can_fit_posterior and not context.noise_estimate.has_state[index]
        if can_fit and state and _needs_posterior(state) and not context.budget.is_past_deadline:
            predictor = _fit_better_posterior(training, state, kind, codes, values) or predictor
        trained = TrainedPredictor.from_examples(predictor, codes, values)
        if state and isinstance(predictor, FourierSum) and _may_interpolate(state):
            trained = replace(trained, unseen_residual=float(np.abs(values - values.mean()).max()))
        predictors.append(trained)
    return predictors


def _convert_values(values: FloatArray, kind: OutputKind) -> FloatArray:
    """Return the probability of 1 for a Boolean output's `values`, and any others unchanged."""
    if kind == OutputKind.REAL:
        return values
    return np.clip((values + 1) / 2 if kind == OutputKind.PLUS_MINUS else values, 0, 1)


def _convert_terms(terms: FourierSum, kind: OutputKind, is_nonnegative: bool) -> FourierSum:
    """Do to `terms` what `_convert_values` does, and keep a run time's estimate nonnegative."""
    if kind == OutputKind.REAL:
        return replace(terms, min_value=0.0) if is_nonnegative else terms
    if kind == OutputKind.PLUS_MINUS:
        terms = terms.rescale_values(0.5, 0.5)
    return replace(terms, min_value=0.0, max_value=1.0)


def _may_interpolate(state: OutputState) -> bool:
    """A table's cell with one row fits any outlier, and passes it on to the cell's other inputs."""
    is_large = _MIN_ROWS_PER_PARAMETER * state.fit.parameter_count > len(state.fit.residuals)
    return is_large and not state.is_explained


def _needs_posterior(state: OutputState) -> bool:
    fit = state.fit
    orders = np.count_nonzero(fit.terms.frequencies, axis=1)
    return not (
        state.is_explained
        or (len(orders) == 1 and len(fit.residuals) >= _MIN_ROWS_FOR_NO_STRUCTURE)
        or (fit.is_exact and 2 * fit.parameter_count < len(fit.residuals))
        or 2 * fit.terms.energies[orders >= _MIN_HIGH_ORDER].sum() > fit.examples.values.var()
    )


def _fit_better_posterior(
    training: LevelTraining,
    state: OutputState,
    kind: OutputKind,
    codes: IntArray,
    values: FloatArray,
) -> LevelPredictor | None:
    """Return a posterior, unless the Fourier sum did as well on the validation rows."""
    validation = training.search.validation_rows
    rows = np.delete(np.arange(len(values)), validation)
    try:
        posterior = fit_posterior(
            training.sample.space, codes[rows], values[rows], is_boolean=kind != OutputKind.REAL
        )
    except InputError:
        # The levels are over the regression's limit, which must not cost the run its result.
        return None
    if len(rows) == len(values):
        return posterior
    fourier_errors = _convert_values(state.validation_predictions, kind) - values[validation]
    posterior_errors = posterior.predict_values(codes[validation]) - values[validation]
    if fourier_errors @ fourier_errors <= posterior_errors @ posterior_errors:
        return None
    is_late = training.sample.context.budget.is_past_deadline
    # Past the exact method's size, the last batch is not worth a second conditioning.
    is_large = len(rows) > 2 * MAX_EXACT_ROWS
    return posterior if is_late or is_large else refit_posterior(posterior, codes, values)
