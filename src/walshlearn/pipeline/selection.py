"""The predictor that each output's spectrum gives."""

from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import BoolArray, FloatArray, map_in_threads
from walshlearn.core.context import Budget, RunContext
from walshlearn.core.outputs import OutputBatch, OutputKind
from walshlearn.core.samples import SampleBuffer
from walshlearn.core.spectrum import Spectrum
from walshlearn.logic.predictors import ParitySum, Predictor
from walshlearn.logic.threshold import Threshold
from walshlearn.spectral.exhaustive import MAX_ENUMERATED_INPUTS
from walshlearn.spectral.margins import fit_threshold, refit_threshold
from walshlearn.spectral.output_state import OutputSearchState
from walshlearn.spectral.regression import ShrinkageRegression
from walshlearn.spectral.shrinkage import ShrinkageFit
from walshlearn.spectral.staged_search import StagedSearch

MAX_TUNING_ROWS = 1 << 17
"""The examples on which a threshold is tuned."""
_MAX_KEPT_RESIDUALS = 1 << 15


@dataclass(frozen=True, kw_only=True)
class SelectionConfig:
    """How spectral predictors are refitted and truncated.

    Attributes:
        max_refitted_terms: The largest terms whose weights are refitted for the sign.
        rows_per_refitted_term: Limits those to what the examples support.
        max_refitting_rows: The examples for that refit.
        refit_error_ratio: The refit is kept if it has less than this share of the error.
        truncated_term_counts: Smaller spectra to try, which make smaller netlists.
        truncation_error_ratio: One is kept if it has at most this multiple of the error.
        max_shrinkage_labels: Boolean outputs are refitted with shrinkage only up to this many
            examples in all.
        min_shrinkage_rows: An output counts as at least this many.
    """

    max_refitted_terms: int = 256
    rows_per_refitted_term: int = 30
    max_refitting_rows: int = 2**15
    refit_error_ratio: float = 0.7
    truncated_term_counts: tuple[int, ...] = (16, 128, 1024)
    truncation_error_ratio: float = 1.1
    max_shrinkage_labels: int = 2**15
    min_shrinkage_rows: int = 2000


_CONFIG = SelectionConfig()


@dataclass(frozen=True)
class ScoredPredictor:
    """One output's predictor, with its errors on the training examples.

    Attributes:
        spectrum: The spectrum to report.
        predictor: The function that predicts.
        error: A Boolean predictor's error rate.
        is_refuted: Whether a Boolean predictor has any known counterexample.
        max_residual: A real predictor's largest absolute residual.
        has_logic_spectrum: Whether the predictor's own spectrum should be reported instead.
        residuals: A real predictor's absolute residuals, unless they would take much memory.
    """

    spectrum: Spectrum
    predictor: Predictor
    error: float = 0.0
    is_refuted: bool = False
    max_residual: float = 0.0
    has_logic_spectrum: bool = False
    residuals: FloatArray | None = None

    @classmethod
    def from_real_predictor(
        cls, spectrum: Spectrum, predictor: ParitySum, inputs: BitMatrix, values: FloatArray
    ) -> Self:
        residuals = np.abs(values - predictor(inputs))
        max_residual = float(residuals.max())
        kept = residuals if len(residuals) <= _MAX_KEPT_RESIDUALS else None
        return cls(spectrum, predictor, max_residual=max_residual, residuals=kept)


def get_tuning_examples(sample: SampleBuffer) -> tuple[BitMatrix, OutputBatch]:
    """Return enough of `sample` to tune on, and all of it where it may hold every input."""
    inputs, outputs = sample.concatenate_chunks()
    if inputs.column_count <= MAX_ENUMERATED_INPUTS:
        return inputs, outputs
    return inputs.slice_rows(0, MAX_TUNING_ROWS), outputs.slice_rows(0, MAX_TUNING_ROWS)


def build_spectral_predictors(
    context: RunContext, spectra: Sequence[Spectrum], refitted_outputs: Container[int] = ()
) -> list[ScoredPredictor]:
    """Return the paper's hypothesis for each spectrum, tuned on the run's sample.

    Args:
        context: The run.
        spectra: One for each output.
        refitted_outputs: Boolean outputs whose weights may be refitted or truncated.
    """
    inputs, outputs = get_tuning_examples(context.sample)

    def build_predictor(index: int) -> ScoredPredictor:
        spectrum = spectra[index]
        if context.encoding.get_kind(index) == OutputKind.REAL:
            predictor = ParitySum(spectrum.parities, spectrum.coefficients)
            values = outputs.get_column(index)
            return ScoredPredictor.from_real_predictor(spectrum, predictor, inputs, values)
        labels = context.encoding.get_labels(outputs, index)
        if index in refitted_outputs:
            return _select_threshold(spectrum, inputs, labels, context.budget)
        return score_threshold(spectrum, fit_threshold(spectrum, inputs, labels), inputs, labels)

    return map_in_threads(build_predictor, range(len(spectra)))


def score_threshold(
    spectrum: Spectrum, threshold: Threshold, inputs: BitMatrix, labels: BoolArray
) -> ScoredPredictor:
    error = float(np.mean(threshold(inputs) != labels))
    return ScoredPredictor(spectrum, threshold, error, is_refuted=error > 0)


def _select_threshold(
    spectrum: Spectrum, inputs: BitMatrix, labels: BoolArray, budget: Budget
) -> ScoredPredictor:
    """Return a much better refit, a much smaller truncation, or else the tuned spectrum."""
    score_candidate = partial(score_threshold, spectrum, inputs=inputs, labels=labels)
    baseline = score_candidate(fit_threshold(spectrum, inputs, labels))
    if not baseline.error:
        return baseline
    supported_count = inputs.row_count // _CONFIG.rows_per_refitted_term
    term_count = min(len(spectrum), supported_count, _CONFIG.max_refitted_terms)
    if term_count > 1 and not budget.is_past_deadline:
        subset = inputs.slice_rows(0, _CONFIG.max_refitting_rows)
        threshold = refit_threshold(spectrum, term_count, subset, labels[: subset.row_count])
        if (refit := score_candidate(threshold)).error < _CONFIG.refit_error_ratio * baseline.error:
            return refit
    for term_count in _CONFIG.truncated_term_counts:
        if 2 * term_count < len(spectrum):
            truncated = score_candidate(fit_threshold(spectrum, inputs, labels, term_count))
            if truncated.error <= _CONFIG.truncation_error_ratio * baseline.error:
                return truncated
    return baseline


def refit_with_shrinkage(
    context: RunContext,
    predictors: Sequence[ScoredPredictor],
    search: StagedSearch,
    unresolved_outputs: Collection[int],
) -> list[ScoredPredictor]:
    """Refit each output whose spectrum decays below what the search has resolved.

    Args:
        context: The run.
        predictors: One for each output. An output keeps it unless the refit is better.
        search: The finished search.
        unresolved_outputs: The Boolean outputs that synthesis has not fitted. Only those are
            refitted, and only while examples are few.
    """
    label_count = len(unresolved_outputs) * max(
        context.sample.row_count, _CONFIG.min_shrinkage_rows
    )
    boolean_outputs = unresolved_outputs if label_count <= _CONFIG.max_shrinkage_labels else ()

    def refit_output(state: OutputSearchState) -> ScoredPredictor:
        original = predictors[state.output_index]
        is_real = state.kind == OutputKind.REAL
        if not (state.has_decaying_spectrum and (is_real or state.output_index in boolean_outputs)):
            return original
        data = state.get_regression_data()
        regression = ShrinkageRegression(
            state.fit, context.input_count, context.budget.check_deadline
        )
        regression.fit_examples(data, allow_link=is_real)
        # Weights from hashing never saw the sample, so their residual on it is a fair baseline.
        baseline_error = state.fit.residual.square_sum / max(state.fit.residual.row_count, 1)
        is_worse = state.has_hashed_weights and baseline_error < regression.validation_error
        if is_worse or not regression.has_improved:
            return original
        input_names = context.properties.input_names
        spectrum = build_shrinkage_spectrum(regression.linear_fit, input_names, state.resolution)
        if stats := original.spectrum.stats:
            spectrum.stats = replace(stats, theta=state.compute_certified_theta(spectrum.parities))
        if is_real:
            refit = ScoredPredictor.from_real_predictor(
                spectrum, regression.predictor, data.inputs, data.values
            )
        else:
            refit = _select_threshold(spectrum, data.inputs, data.values < 0, context.budget)
        return replace(refit, spectrum=original.spectrum) if search.criteria.theta else refit

    # The threads must find the sample in one chunk.
    context.sample.concatenate_chunks()
    return map_in_threads(refit_output, search.output_states)


def build_shrinkage_spectrum(
    shrinkage: ShrinkageFit, input_names: tuple[str, ...], resolution: float
) -> Spectrum:
    """Return the terms of `shrinkage` that exceed `resolution`, with their posterior errors."""
    is_kept = np.abs(shrinkage.fit.weights) > resolution
    return Spectrum(
        shrinkage.fit.parities[is_kept],
        shrinkage.fit.weights[is_kept],
        np.sqrt(shrinkage.posterior_variances[is_kept]),
        input_names,
    )
