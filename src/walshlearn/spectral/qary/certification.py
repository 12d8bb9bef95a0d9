"""Tests frozen terms on fresh rows, to bound all that they miss. docs/guarantee.md derives it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import starmap

import numpy as np

from walshlearn.bits.runtime import FloatArray
from walshlearn.core.outputs import OutputKind
from walshlearn.core.tasks import Task, query_cached, query_uncached
from walshlearn.spectral.qary.fourier_sum import FourierSum
from walshlearn.spectral.qary.sample import LevelSample
from walshlearn.spectral.qary.search import OutputState

_BET_SIZES = 0.95 * 0.5 ** np.arange(10)
_MIN_BATCH_ROWS = 1024
_BATCH_GROWTH = 0.125
_MAX_TEST_ROWS = 1 << 22
_SAMPLE_ROWS_PER_TEST_ROW = 4
_MAX_ENERGY_SHARE = 0.5
"""A test is abandoned if the missing energy seems to be over this share of theta squared."""
_NOISE_TOLERANCE = 1.5
_MIN_SAMPLE_GROWTH = 2


@dataclass(frozen=True)
class Certificate:
    """`terms` differ from the mean output by a root mean square of at most `max_error`."""

    terms: FourierSum
    max_error: float


class _EnergyTest:
    """Bounds the mean square of what `terms` miss, simultaneously for every number of rows."""

    def __init__(self, terms: FourierSum, scale: float, delta: float) -> None:
        self.terms = terms
        self.row_count = 0
        self._scale = scale
        self._log_term = math.log(len(_BET_SIZES) / delta)
        self._max_residual = 0.0
        self._sum = 0.0
        self._square_sum = 0.0

    def add_rows(self, first: FloatArray, second: FloatArray, output_range: float) -> None:
        """Add the residuals of two queries of each row. Their product is free of the noise."""
        largest = max(np.abs(first).max(), np.abs(second).max(), output_range)
        self._max_residual = max(self._max_residual, float(largest) / self._scale)
        products = (first / self._scale) * (second / self._scale)
        self.row_count += len(products)
        self._sum += float(products.sum())
        self._square_sum += float(products @ products)

    @property
    def upper_bound(self) -> float:
        """The bound on the mean square, in units of `scale` squared."""
        if not (max_product := self._max_residual**2):
            return 0.0
        penalties = (-np.log1p(-_BET_SIZES) - _BET_SIZES) * self._square_sum / max_product
        margin = float(np.min((penalties + max_product * self._log_term) / _BET_SIZES))
        return max(self._sum + margin, 0) / self.row_count

    @property
    def is_unpromising(self) -> bool:
        """Whether the bound is unlikely to fall under 1 within the limit on rows."""
        estimate = (self._sum - math.sqrt(self._square_sum)) / self.row_count
        min_rows = self._max_residual**2 * self._log_term
        return estimate > _MAX_ENERGY_SHARE or min_rows > _MAX_TEST_ROWS


class Certifier:
    """Decides when each output's terms are within `theta` of it, with probability 1 - `delta`.

    Attributes:
        certificates: The latest test's result, by output index. A 0/1 output counts as +1/-1.
    """

    def __init__(self, sample: LevelSample, theta: float, delta: float) -> None:
        self.certificates: dict[int, Certificate] = {}
        self._sample = sample
        self._context = sample.context
        self._theta = theta
        self._delta = delta
        self._rng = self._context.sample_rng.spawn(1)[0]
        self._test_count = 0
        self._rows_at_last_test = 0

    def is_certified(self, index: int) -> bool:
        certificate = self.certificates.get(index)
        return certificate is not None and certificate.max_error < self._theta

    def run_tests(self, states: list[OutputState], is_final: bool) -> Task[bool]:
        """Test the uncertified outputs if they may pass or `is_final`. Return whether all have."""
        has_state = self._context.noise_estimate.has_state
        pending = {
            index: state
            for index, state in enumerate(states)
            if not (self.is_certified(index) or has_state[index])
        }
        is_due = self._sample.row_count >= _MIN_SAMPLE_GROWTH * self._rows_at_last_test
        if is_final or (is_due and all(starmap(self._may_pass, pending.items()))):
            self._rows_at_last_test = self._sample.row_count
            yield from self._test_outputs(pending)
        return all(map(self.is_certified, pending)) and not has_state.all()

    def _get_scale(self, index: int) -> float:
        """Return `theta` in the oracle's own values."""
        is_zero_one = self._context.encoding.get_kind(index) == OutputKind.ZERO_ONE
        return self._theta / 2 if is_zero_one else self._theta

    def _get_output_range(self, index: int) -> float:
        low, high = self._context.encoding.get_value_range(index)
        return (high - low) * self._get_scale(index) / self._theta

    def _may_pass(self, index: int, state: OutputState) -> bool:
        is_real = self._context.encoding.get_kind(index) == OutputKind.REAL
        unit = state.fit.examples.values.var() if is_real else self._get_output_range(index) ** 2
        noise_variance = self._context.noise_estimate.noise[index] * unit
        energy = state.errors[-1][1] - _NOISE_TOLERANCE * noise_variance
        return bool(energy < _MAX_ENERGY_SHARE * self._get_scale(index) ** 2)

    def _test_outputs(self, states: Mapping[int, OutputState]) -> Task[None]:
        context = self._context
        self._test_count += 1
        delta = self._delta / (self._test_count * (self._test_count + 1))
        delta /= context.encoding.output_count
        tests = {
            index: _EnergyTest(state.fit.terms, self._get_scale(index), delta)
            for index, state in states.items()
        }
        is_noisy = not context.noise_estimate.is_deterministic
        min_rows = self._sample.row_count // _SAMPLE_ROWS_PER_TEST_ROW
        row_count = 0
        while tests and row_count < _MAX_TEST_ROWS:
            context.budget.check_deadline()
            batch_size = min(
                max(int(_BATCH_GROWTH * row_count), _MIN_BATCH_ROWS),
                context.budget.remaining_training_queries // (2 if is_noisy else 1),
                context.chunk_size,
            )
            if batch_size < 1:
                return
            codes = self._sample.constraints.sample_allowed(self._rng, batch_size)
            inputs = self._sample.space.pack_codes(codes)
            first = yield from (query_uncached if is_noisy else query_cached)(inputs)
            second = (yield from query_uncached(inputs)) if is_noisy else first
            row_count += batch_size
            for index, test in list(tests.items()):
                predictions = test.terms.predict_values(codes)
                residuals = first.get_column(index) - predictions
                repeated_residuals = second.get_column(index) - predictions
                test.add_rows(residuals, repeated_residuals, self._get_output_range(index))
                state = states[index]
                if state.passing_count and np.abs(residuals).max() > state.fit.examples.tolerance:
                    # The search has missed a rare effect, and resumes with these rows.
                    state.passing_count = 0
                    self._sample.uniform.append_batch(inputs, first)
                max_error = self._theta * math.sqrt(test.upper_bound)
                self.certificates[index] = Certificate(test.terms, max_error)
                if self.is_certified(index) or (row_count >= min_rows and test.is_unpromising):
                    del tests[index]
