"""Merging an initial spectral predictor with a new one, which was trained on other queries."""

from dataclasses import replace

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import FloatArray
from walshlearn.core.context import RunContext
from walshlearn.core.outputs import OutputBatch
from walshlearn.core.spectrum import Spectrum
from walshlearn.logic.predictors import ParitySum
from walshlearn.logic.threshold import Threshold
from walshlearn.pipeline.initial_model import InitialOutput
from walshlearn.pipeline.selection import ScoredPredictor

_MIN_VALIDATION_ROWS = 3
_PRIOR_SHARE_VARIANCE = 0.25**2
_MIN_MIXED_SHARE = 0.1
"""A mixture has the terms of both predictors, so a smaller share of either is rounded to 0."""


def merge_predictors(
    context: RunContext,
    index: int,
    initial: InitialOutput,
    scored: ScoredPredictor,
    validation_set: tuple[BitMatrix, OutputBatch] | None,
) -> ScoredPredictor:
    """Return the better of an output's two predictors or, for a real output, their mixture.

    Args:
        context: The run.
        index: The output.
        initial: Has the initial predictor, which is kept in a tie.
        scored: The new predictor, of the same kind.
        validation_set: Fresh examples. With too few, the initial predictor is kept.
    """
    predictor = initial.predictor
    assert predictor is not None
    new_share = 0.0
    if validation_set and validation_set[0].row_count >= _MIN_VALIDATION_ROWS:
        inputs, outputs = validation_set
        is_boolean = isinstance(predictor, Threshold)
        labels = context.encoding.get_labels(outputs, index)
        values = labels.astype(float) if is_boolean else outputs.get_column(index)
        query_count = context.budget.query_count
        new_share = _estimate_share(
            values - predictor(inputs),
            values - scored.predictor(inputs),
            prior_share=query_count / (query_count + initial.training_count),
            is_boolean=is_boolean,
        )
    can_mix = all(
        isinstance(each, ParitySum) and not each.link for each in (predictor, scored.predictor)
    )
    if not (can_mix and _MIN_MIXED_SHARE < new_share < 1 - _MIN_MIXED_SHARE):
        new_share = float(new_share > 0.5)
    if new_share == 1:
        return scored
    spectrum = _mix_spectra(initial.spectrum, scored.spectrum, new_share)
    if new_share:
        predictor = ParitySum(spectrum.parities, spectrum.coefficients)
    # The search's guarantee holds only for its own terms.
    if (stats := scored.spectrum.stats) and not stats.guaranteed:
        spectrum.stats = replace(stats, theta=None)
    else:
        spectrum = scored.spectrum
    inputs, outputs = context.sample.concatenate_chunks()
    if isinstance(predictor, ParitySum):
        values = outputs.get_column(index)
        return ScoredPredictor.from_real_predictor(spectrum, predictor, inputs, values)
    error = float(np.mean(predictor(inputs) != context.encoding.get_labels(outputs, index)))
    return ScoredPredictor(spectrum, predictor, error, is_refuted=initial.is_refuted or error > 0)


def _estimate_share(
    initial_residuals: FloatArray, new_residuals: FloatArray, prior_share: float, is_boolean: bool
) -> float:
    """Return the posterior mean of the new predictor's best weight in a mixture.

    A few validation rows would choose by chance, so the least-squares weight is shrunk toward
    `prior_share`, unless one predictor is exact on them.
    """
    step = initial_residuals - new_residuals
    if not step.any():
        return 0.0
    # A Boolean predictor can be right on a few rows by chance, so it is charged one more error.
    square_sum = min(np.sum(initial_residuals**2), np.sum(new_residuals**2)) + is_boolean
    prior_weight = square_sum / len(step) / _PRIOR_SHARE_VARIANCE
    numerator = np.sum(initial_residuals * step) + prior_weight * prior_share
    return float(numerator / (np.sum(step**2) + prior_weight))


def _mix_spectra(initial: Spectrum, new: Spectrum, new_share: float) -> Spectrum:
    """Return the weighted mean. Its standard errors add, since `new` may build on `initial`."""
    parities = initial.parities
    if new_share:
        parities += new.parities.exclude_terms(parities)
    terms = list(parities.iter_terms())
    coefficients = np.zeros(len(terms))
    errors = np.zeros(len(terms))
    for share, spectrum in ((1 - new_share, initial), (new_share, new)):
        weights = dict(spectrum.items())
        standard_errors = spectrum.standard_errors
        coefficients += share * np.array([weights.get(term, 0.0) for term in terms])
        errors += share * np.array([standard_errors.get(term, 0.0) for term in terms])
    return Spectrum(parities, coefficients, errors, new.input_names)
