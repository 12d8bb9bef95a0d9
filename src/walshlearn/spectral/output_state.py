"""The search state of one output: its fit, its confidence bounds, and its stop reason."""

import math
from dataclasses import dataclass, replace

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.parities import Parities
from walshlearn.bits.runtime import FloatArray
from walshlearn.core.context import RunContext
from walshlearn.core.outputs import OutputBatch, OutputKind
from walshlearn.core.spectrum import Spectrum
from walshlearn.core.stop_reasons import StopReason
from walshlearn.spectral.exhaustive import TruthTable
from walshlearn.spectral.forward_selection import enumerate_low_degree_terms, run_forward_selection
from walshlearn.spectral.hashing.heavy_bins import HeavyBins
from walshlearn.spectral.hashing.subspace import HashedSample
from walshlearn.spectral.least_squares import RegressionData, ResidualMoments, SparseFit
from walshlearn.spectral.residual_bounds import CoefficientBounds, ResidualTest
from walshlearn.spectral.search_config import OutputSearchConfig
from walshlearn.spectral.stats import build_search_stats

_CONFIG = OutputSearchConfig()


@dataclass(frozen=True, kw_only=True)
class StoppingCriteria:
    """When the search of an output may end.

    Attributes:
        theta: Every coefficient of this magnitude must be found. If None, the search ends when
            the fit passes `required_passing_tests`, or when it stalls.
        delta: The failure probability of the bounds, over all stages and outputs.
        required_passing_tests: The fresh rows that a fit must predict without error.
        min_stall_sample_size: The smallest stage at which a lack of progress ends the search.
        requires_sign_only: Whether only the sign of a Boolean output's fit must be right.
    """

    theta: float | None
    delta: float
    required_passing_tests: int
    min_stall_sample_size: float
    requires_sign_only: bool


class OutputSearchState:
    """The progress of the staged search on one output.

    Attributes:
        fit: The current terms and weights.
        kind: The output's kind when `bounds` and `stop_reason` were last reset.
        bounds: The best confidence bounds so far, if any.
        stop_reason: Why the search of this output ended, or None while it is active.
        error: The last test's sign error rate or, for a real output, unexplained variance share.
    """

    def __init__(self, context: RunContext, criteria: StoppingCriteria, output_index: int) -> None:
        self._context = context
        self._criteria = criteria
        self.output_index = output_index
        self.fit = SparseFit.create_empty(context.input_count)
        self.reset_state()

    def reset_state(self) -> None:
        """Discard the bounds and stop reason, as a new output kind requires. Keep the fit."""
        has_state = self._context.noise_estimate.has_state[self.output_index]
        self.kind = self._context.encoding.get_kind(self.output_index)
        self.bounds: CoefficientBounds | None = None
        self.stop_reason: str | None = StopReason.HAS_STATE if has_state else None
        self.error: float | None = None
        self._effective_row_count = 0
        self._test_variances: list[float] = []
        self._linear_weight = 0.0

    @property
    def is_stale(self) -> bool:
        """Whether the output's kind, and so its signed values, changed since the last reset."""
        return self.kind != self._context.encoding.get_kind(self.output_index)

    @property
    def resolution(self) -> float:
        return self._context.encoding.get_resolution(self.output_index)

    @property
    def value_range(self) -> tuple[float, float]:
        """The assumed range of the output: no magnitude exceeds the largest observed.

        An offset far above theta would make that range too wide to certify, so it is clipped.
        """
        min_value, max_value = self._context.encoding.get_value_range(self.output_index)
        magnitude = max(-min_value, max_value)
        padding = _CONFIG.max_offset_ratio * (self._criteria.theta or np.inf)
        return max(-magnitude, min_value - padding), min(magnitude, max_value + padding)

    @property
    def is_explained(self) -> bool:
        """Whether the training residual is only rounding error."""
        return self.fit.residual.is_negligible(_CONFIG.training_tolerance * self.resolution)

    @property
    def has_decaying_spectrum(self) -> bool:
        """Whether smaller terms are likely: the residual exceeds the noise, or many are weak."""
        if self.is_explained or self.stop_reason == StopReason.HAS_STATE:
            return False
        magnitudes = np.abs(self.fit.weights[1:])
        noise_share = float(self._context.noise_estimate.noise[self.output_index])
        noise_variance = noise_share * (self.fit.variance + float(magnitudes @ magnitudes))
        weak_count = int(np.sum(magnitudes < _CONFIG.weak_term_z_score * self.fit.standard_error))
        return (
            self.fit.variance > _CONFIG.max_noise_ratio * noise_variance
            or _CONFIG.terms_per_weak_term * weak_count > len(magnitudes)
        )

    @property
    def has_hashed_weights(self) -> bool:
        """Whether the weights come from hashing, and are more precise than a fit to the sample."""
        return self._effective_row_count > self._context.sample.row_count

    @property
    def samples_per_bin(self) -> int:
        """The sample's rows for each bin of a peeling round: more where forward selection works."""
        fitted_weight = float(np.sum(self.fit.weights[1:] ** 2))
        covered_weight = fitted_weight + self._linear_weight
        if _CONFIG.high_coverage_ratio * covered_weight > self.fit.variance - self._linear_weight:
            return _CONFIG.high_coverage_rows_per_bin
        return 1

    @property
    def budget_multiplier(self) -> int:
        """The budget for decoding the whole residual, as a multiple of the queries so far."""
        if self.samples_per_bin == _CONFIG.high_coverage_rows_per_bin:
            return _CONFIG.high_coverage_budget_multiplier
        if self._requires_sign_only:
            return _CONFIG.sign_only_budget_multiplier
        return _CONFIG.default_budget_multiplier

    @property
    def _requires_sign_only(self) -> bool:
        return self._criteria.requires_sign_only and self.kind != OutputKind.REAL

    @property
    def _min_coefficient(self) -> float:
        return _CONFIG.min_coefficient_ratio * (self._criteria.theta or 0)

    @property
    def _max_terms(self) -> int:
        return _CONFIG.max_terms if self._criteria.theta is None else _CONFIG.max_theta_terms

    def get_regression_data(self) -> RegressionData:
        """Return this output's examples in the uniform sample."""
        inputs, outputs = self._context.sample.concatenate_chunks()
        values = self._context.encoding.get_signed_values(outputs, self.output_index)
        return RegressionData(inputs, values, self.resolution)

    def extend_fit(self) -> None:
        """Run forward selection, if the sample has more rows than the fit is based on."""
        context = self._context
        if self.stop_reason or context.sample.row_count <= self._effective_row_count:
            return
        context.budget.check_deadline()
        examples = self.get_regression_data()
        max_work = _CONFIG.max_root_work // context.encoding.output_count
        roots = enumerate_low_degree_terms(examples.inputs, context.input_count, max_work)
        for fit in run_forward_selection(
            self.fit, examples, self._min_coefficient, self._max_terms, roots=roots
        ):
            self.fit = fit
            context.budget.check_deadline()
        self._effective_row_count = context.sample.row_count
        self._linear_weight = examples.estimate_linear_weight(self.fit)

    def complete_fit(self, inputs: BitMatrix, outputs: OutputBatch) -> None:
        """Run forward selection on rows that are not uniform, and keep the fit if it is exact.

        Args:
            inputs: The rows of a round's flips. The uniform sample is added to them.
            outputs: Their outputs.
        """
        context = self._context
        uniform = self.get_regression_data()
        examples = RegressionData(
            BitMatrix.concatenate_rows([uniform.inputs, inputs]),
            np.append(
                uniform.values, context.encoding.get_signed_values(outputs, self.output_index)
            ),
            self.resolution,
        )
        for fit in run_forward_selection(self.fit, examples, 0.0, self._max_terms):
            context.budget.check_deadline()
            if fit.residual.is_negligible(self.resolution):
                self.fit = fit
                self._effective_row_count = _CONFIG.min_rows_per_decoded_term * len(fit.weights)

    def find_heavy_bins(self, hashed: HashedSample) -> HeavyBins:
        """Return the heavy bins of the fit's residual in the round `hashed`."""
        bins = hashed.compute_residual_bins(self._context.encoding, self.output_index, self.fit)
        max_count = min(
            _CONFIG.max_heavy_bins // self._context.encoding.output_count,
            _CONFIG.max_heavy_bin_bits // self._context.input_count,
        )
        max_count = max(max_count, _CONFIG.min_heavy_bin_limit)
        return HeavyBins.from_bins(bins, self._min_coefficient, self.resolution, max_count)

    def requires_decoding(self, heavy_bins: HeavyBins) -> bool:
        """Return whether a bin is so large that theta cannot be certified without its term."""
        theta = self._criteria.theta
        magnitude = abs(float(heavy_bins.values[0]))
        return theta is not None and magnitude > _CONFIG.required_decoding_ratio * theta

    def add_decoded_terms(
        self, parities: Parities, weights: FloatArray, heavy_bins: HeavyBins
    ) -> bool:
        """Add terms decoded from `heavy_bins`, and return whether the fit gained a term."""
        weight_variance = heavy_bins.residual_variance / heavy_bins.bin_count
        # A bin may have held several terms, so the round's size limits the precision.
        return self.add_terms(parities, weights, weight_variance, 2 * heavy_bins.bin_count)

    def add_terms(
        self, parities: Parities, weights: FloatArray, weight_variance: float, max_rows: int
    ) -> bool:
        """Add terms that were estimated elsewhere, unless they increase the sample's residual.

        Args:
            parities: The terms.
            weights: They are kept until the sample is large enough to estimate them as precisely.
            weight_variance: The variance of each estimate.
            max_rows: Upper bound on the number of uniform rows that the estimates are worth.

        Returns:
            Whether the fit gained a term.
        """
        if not len(weights):
            return False
        examples = self.get_regression_data()
        old_fit = self.fit
        new_fit = old_fit.add_terms(parities, weights)
        old_residual, residual = (
            ResidualMoments.from_residuals(fit.compute_residual(examples.inputs, examples.values))
            for fit in (old_fit, new_fit)
        )
        if residual.square_sum > old_residual.square_sum * (1 + 2 / math.sqrt(residual.row_count)):
            return False
        term_count = len(new_fit.weights)
        weight_variance = max(weight_variance, float(np.min(weights**2)) / _CONFIG.min_decoded_snr)
        free_rows = min(residual.mean_square / weight_variance, max_rows)
        row_count = term_count + 1 + math.ceil(free_rows)
        if self.has_hashed_weights:
            row_count = max(row_count, self._effective_row_count)
        self.fit = replace(new_fit, residual=residual.rescale_to_count(row_count))
        self._effective_row_count = max(row_count, _CONFIG.min_rows_per_decoded_term * term_count)
        return term_count > len(old_fit.weights)

    def needs_only_more_rounds(self, test: ResidualTest, delta: float) -> bool:
        """Return whether more hashing rounds in `test` are likely to certify theta."""
        if self._criteria.theta is None:
            return False
        bounds = test.compute_bounds(self.value_range, delta)
        return test.needs_only_more_rounds(bounds, self._criteria.theta)

    def update_bounds(self, test: ResidualTest, delta: float) -> None:
        """Update `bounds`, `error` and `stop_reason` from `test`, at failure probability delta."""
        bounds = test.compute_bounds(self.value_range, delta)
        if not self.bounds or bounds.max_missing_coefficient < self.bounds.max_missing_coefficient:
            self.bounds = bounds
        if self.kind == OutputKind.REAL:
            variance = float(np.sum(test.fit.weights[1:] ** 2)) + test.residual.mean_square
            self.error = test.residual.mean_square / variance if variance else 0.0
        else:
            self.error = test.sign_error_count / test.residual.row_count
        if self._criteria.theta is None:
            self.stop_reason = self._find_stop_reason(test)
        elif bounds.certifies_threshold(self._criteria.theta):
            self.fit = test.compute_pooled_fit()
            self.bounds = bounds
            self.stop_reason = StopReason.CERTIFIED

    def _find_stop_reason(self, test: ResidualTest) -> str | None:
        residual = test.residual
        has_correct_signs = self._requires_sign_only and not test.sign_error_count
        if has_correct_signs or residual.is_negligible(_CONFIG.test_tolerance * self.resolution):
            has_enough_tests = residual.row_count >= self._criteria.required_passing_tests
            return StopReason.EXPLAINED if has_enough_tests else None
        if len(self.fit.weights) > _CONFIG.storage_limit_share * self._max_terms:
            return StopReason.STORAGE_LIMIT
        self._test_variances.append(residual.mean_square)
        has_stalled = (
            residual.row_count >= self._criteria.min_stall_sample_size
            and len(self._test_variances) > 2
            and residual.mean_square > _CONFIG.stall_variance_ratio * self._test_variances[-3]
        )
        return StopReason.STALLED if has_stalled else None

    def load_truth_table(self, table: TruthTable) -> None:
        """Replace the fit with the exact spectrum of `table`, and end the search."""
        self.reset_state()
        encoding = self._context.encoding
        max_terms = max(_CONFIG.max_table_terms // encoding.output_count, _CONFIG.max_terms)
        self.bounds = table.compute_bounds(encoding, self.output_index, max_terms)
        self.fit = self.bounds.fit
        self.stop_reason = StopReason.ENUMERATED

    def build_spectrum(self, limit_reason: str | None) -> Spectrum:
        """Return the significant terms. `limit_reason` is why the whole search ended early."""
        context = self._context
        theta = self._criteria.theta
        weights = self.fit.weights
        error = self.fit.standard_error
        if self.kind != OutputKind.REAL and self.fit.residual.is_negligible(self.resolution):
            # A Boolean function's coefficients are multiples of a power of two.
            scale = _CONFIG.boolean_weight_scale
            weights = np.round(weights * scale) / scale
            error = 0.0
        margin = _CONFIG.min_z_score * error
        is_final = self.stop_reason in (StopReason.CERTIFIED, StopReason.ENUMERATED)
        is_guaranteed = False
        if theta is None:
            is_kept = np.abs(weights) > max(margin, _CONFIG.zero_tolerance * self.resolution)
        elif self.bounds and is_final and self.bounds.certifies_threshold(theta):
            is_kept = self.bounds.is_certified_above(theta / 2)
            is_guaranteed = True
        else:
            is_kept = np.abs(weights) >= theta / 2 + min(margin, theta / 4)
        parities = self.fit.parities[is_kept]
        stats = build_search_stats(
            context.noise_estimate,
            self.output_index,
            query_count=context.budget.query_count,
            stop_reason=self.stop_reason or limit_reason or StopReason.STORAGE_LIMIT,
            has_forbidden_inputs=bool(context.forbidden),
            theta=theta if is_guaranteed else self.compute_certified_theta(parities),
            delta=self._criteria.delta,
            is_guaranteed=is_guaranteed,
        )
        errors = np.full(len(parities), error)
        return Spectrum(parities, weights[is_kept], errors, context.properties.input_names, stats)

    def compute_certified_theta(self, reported: Parities) -> float | None:
        """Return a strict bound on every coefficient outside `reported`, or None if trivial."""
        if self.bounds is None:
            return None
        bound = self.bounds.bound_excluded_terms(self.bounds.fit.parities.is_in(reported))
        theta = max(bound * (1 + 1e-9), self.resolution, self._criteria.theta or 0)
        return theta if theta < max(map(abs, self.value_range)) else None
