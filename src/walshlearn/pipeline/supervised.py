"""Supervised learning: one predictor for each output, from a fixed set of examples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from threadpoolctl import threadpool_limits

from walshlearn.bits import sampling
from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.parities import Parities
from walshlearn.bits.runtime import BoolArray, FloatArray, map_in_threads
from walshlearn.bits.walsh_hadamard import apply_walsh_hadamard
from walshlearn.core.outputs import OutputBatch, OutputEncoding, OutputKind
from walshlearn.core.spectrum import Spectrum
from walshlearn.logic.predictors import ParitySum
from walshlearn.logic.threshold import Threshold
from walshlearn.pipeline.classification import ClassifierSelector
from walshlearn.pipeline.selection import ScoredPredictor, build_shrinkage_spectrum
from walshlearn.spectral.designs import find_design
from walshlearn.spectral.forward_selection import enumerate_low_degree_terms, run_forward_selection
from walshlearn.spectral.least_squares import RegressionData, ResidualMoments, SparseFit
from walshlearn.spectral.positive_links import clamp_negative_sums
from walshlearn.spectral.regression import MAX_SELECTION_ROWS, ShrinkageRegression
from walshlearn.spectral.shrinkage import MAX_TERMS
from walshlearn.synthesis.passive.portfolio import Candidate
from walshlearn.synthesis.passive.problem import Classifier, Examples


@dataclass(frozen=True, kw_only=True)
class SupervisedConfig:
    """Limits of `SupervisedFitter`.

    Attributes:
        max_enumeration_work: Budget of `enumerate_low_degree_terms`, shared by all outputs.
        max_truth_table_inputs: The most inputs for which a complete table is transformed.
        max_sparse_residual_ratio: Residuals are sparse if their median absolute value over their
            root mean square is below this. Gaussian noise has 0.67.
    """

    max_enumeration_work: int = 2**38
    max_truth_table_inputs: int = 14
    max_sparse_residual_ratio: float = 0.25


_CONFIG = SupervisedConfig()


class SupervisedFitter:
    """Fits predictors to examples. The first call selects the form of each Boolean one.

    Args:
        encoding: The kind and resolution of each output.
        input_names: The name of each of the n inputs.
        aliased_inputs: Shape (n,). True for an input that no term may contain.
        max_degree: The maximum number of inputs in a term.
        max_gates: Limit on the gates of all Boolean predictors together, or None.
        seed: Seeds the learners.
    """

    def __init__(
        self,
        encoding: OutputEncoding,
        input_names: tuple[str, ...],
        aliased_inputs: BoolArray,
        max_degree: int,
        max_gates: int | None,
        seed: int,
    ) -> None:
        self.encoding = encoding
        self.input_names = input_names
        self.max_degree = max_degree
        self._free_indices = np.flatnonzero(~aliased_inputs)
        self._is_degree_unbounded = max_degree >= len(input_names)
        self._selector = ClassifierSelector(
            fit_spectrum=cache(self._fit_boolean_spectrum),
            input_names=input_names,
            input_indices=self._free_indices,
            allows_logic=self._is_degree_unbounded,
            max_gates=math.inf if max_gates is None else max_gates,
            seed=seed,
        )
        self._selected: dict[int, Candidate] = {}
        self._classifiers: dict[int, Classifier] = {}

    def fit_predictors(
        self, inputs: BitMatrix, outputs: OutputBatch, indices: Sequence[int], is_provisional: bool
    ) -> dict[int, ScoredPredictor]:
        """Return a predictor for each of the outputs `indices`.

        Args:
            inputs: The rows, in random order.
            outputs: All their outputs.
            indices: The outputs to fit.
            is_provisional: Whether another call follows, so that no spectrum is reported.
        """
        real_indices = [k for k in indices if self.encoding.get_kind(k) == OutputKind.REAL]
        predictors = map_in_threads(partial(self.fit_real_output, inputs, outputs), real_indices)
        if boolean_indices := sorted(set(indices) - set(real_indices)):
            examples = {
                k: Examples(inputs, self.encoding.get_labels(outputs, k)) for k in boolean_indices
            }
            predictors += self._fit_boolean_outputs(examples, is_provisional)
        return dict(zip([*real_indices, *boolean_indices], predictors, strict=True))

    def fit_real_output(
        self, inputs: BitMatrix, outputs: OutputBatch, output_index: int
    ) -> ScoredPredictor:
        """Return the predictor of one real output."""
        values = self.encoding.get_signed_values(outputs, output_index)
        resolution = self.encoding.get_resolution(output_index)
        spectrum, predictor = self._fit_spectrum(inputs, values, resolution, is_real=True)
        if self._is_degree_unbounded:
            predictor = clamp_negative_sums(predictor, inputs, values)
        return ScoredPredictor.from_real_predictor(spectrum, predictor, inputs, values)

    def _fit_boolean_spectrum(self, examples: Examples) -> Spectrum:
        resolution = self.encoding.get_resolution(self.encoding.boolean_outputs[0])
        return self._fit_spectrum(examples.inputs, 1.0 - 2 * examples.labels, resolution, False)[0]

    def _fit_boolean_outputs(
        self, outputs: dict[int, Examples], is_provisional: bool
    ) -> list[ScoredPredictor]:
        """Return the classifier of each of `outputs`, which maps output indices to examples."""
        selector = self._selector
        new_outputs = {k: each for k, each in outputs.items() if k not in self._selected}
        # Sums in BLAS vary with its number of threads.
        with threadpool_limits(1, "blas"):
            selected, spectra = selector.select_candidates(
                list(new_outputs.values()), is_provisional
            )
            self._selected.update(zip(new_outputs, selected, strict=True))
            selected = [self._selected[index] for index in outputs]
            tested = [self._classifiers.get(index) for index in outputs]
            classifiers = selector.refit_candidates(selected, list(outputs.values()), tested)
        self._classifiers.update(zip(outputs, classifiers, strict=True))
        hints = dict(zip(new_outputs, spectra, strict=True))

        def score_classifier(output: tuple[int, Classifier]) -> ScoredPredictor:
            index, classifier = output
            is_hint_kept = index in hints and not isinstance(classifier, Threshold)
            spectrum = hints[index] if is_hint_kept else selector.fit_spectrum(outputs[index])
            is_refuted = outputs[index].count_errors(classifier) > 0
            return ScoredPredictor(spectrum, classifier, is_refuted=is_refuted)

        return map_in_threads(score_classifier, list(zip(outputs, classifiers, strict=True)))

    def _fit_spectrum(
        self, inputs: BitMatrix, values: FloatArray, resolution: float, is_real: bool
    ) -> tuple[Spectrum, ParitySum]:
        """Fit `values` on the inputs that are not aliased. The predictor may have a link."""
        free_indices = self._free_indices
        free_inputs = BitMatrix(inputs.words[free_indices], inputs.row_count)
        regression = self._fit_regression(RegressionData(free_inputs, values, resolution), is_real)
        free_names = tuple(self.input_names[index] for index in free_indices)
        free_spectrum = build_shrinkage_spectrum(regression.linear_fit, free_names, resolution)
        spectrum = Spectrum(
            free_spectrum.parities.remap_inputs(inputs.column_count, free_indices),
            free_spectrum.coefficients,
            free_spectrum.errors,
            self.input_names,
        )
        predictor: ParitySum = regression.predictor
        parities = predictor.parities.remap_inputs(inputs.column_count, free_indices)
        return spectrum, replace(predictor, parities=parities)

    def _fit_regression(self, examples: RegressionData, is_real: bool) -> ShrinkageRegression:
        """Return the fit of a design or truth table, or else a sparse regression."""

        def create_regression(initial_fit: SparseFit) -> ShrinkageRegression:
            return ShrinkageRegression(initial_fit, self.max_degree, lambda: None)

        if not is_real and (table_fit := self._transform_truth_table(examples)):
            return create_regression(table_fit)
        design = find_design(examples.inputs, self.max_degree)
        if design and design.is_orthogonal:
            return create_regression(design.fit_terms(examples))
        sparse_fit = self._select_terms(examples)
        is_interpolated = sparse_fit.residual.is_negligible(examples.resolution)
        if design and not (is_interpolated and 2 * len(sparse_fit.weights) <= len(design.runs)):
            return create_regression(design.fit_terms(examples))
        regression = create_regression(sparse_fit)
        if is_interpolated:
            return regression
        regression.fit_examples(examples, allow_link=is_real and self._is_degree_unbounded)
        # Errors on a few rows of a complete table are part of the function, not noise.
        residuals = np.abs(examples.values - regression.predictor(examples.inputs))
        root_mean_square = np.mean(residuals**2) ** 0.5
        is_sparse = np.median(residuals) < _CONFIG.max_sparse_residual_ratio * root_mean_square
        if is_sparse and (table_fit := self._transform_truth_table(examples)):
            return create_regression(table_fit)
        return regression

    def _transform_truth_table(self, examples: RegressionData) -> SparseFit | None:
        """Return the transform of the mean outputs, or None unless every input vector occurs."""
        n = examples.inputs.column_count
        if n > _CONFIG.max_truth_table_inputs or examples.inputs.row_count < 1 << n:
            return None
        codes = sampling.encode_integers(examples.inputs, np.arange(n))
        repeat_counts = np.bincount(codes, minlength=1 << n)
        if not repeat_counts.all():
            return None
        means = np.bincount(codes, examples.values) / repeat_counts
        term_codes = np.flatnonzero(np.bitwise_count(np.arange(1 << n)) <= self.max_degree)
        parities = Parities.from_codes(n, np.arange(n), term_codes)
        weights = (apply_walsh_hadamard(means) / len(means))[term_codes]
        residuals = examples.values - parities.evaluate_sum(weights, examples.inputs)
        return SparseFit(parities, weights, ResidualMoments.from_residuals(residuals))

    def _select_terms(self, examples: RegressionData) -> SparseFit:
        """Select terms by forward selection on the first rows, and fit them to all `examples`."""
        empty_fit = SparseFit.create_empty(examples.inputs.column_count)
        subset = examples.slice_rows(0, MAX_SELECTION_ROWS)
        max_work = _CONFIG.max_enumeration_work // self.encoding.output_count
        parents = enumerate_low_degree_terms(subset.inputs, self.max_degree, max_work)
        *_, fit = run_forward_selection(empty_fit, subset, 0.0, MAX_TERMS, self.max_degree, parents)
        if subset.inputs.row_count < examples.inputs.row_count:
            return examples.fit_least_squares(fit.parities, fit.weights)[0]
        return fit
