"""The training phase on a categorical oracle, and the job of `find_spectrum` for one."""

import math
from contextlib import suppress
from functools import cached_property, partial

import numpy as np

from walshlearn.bits.runtime import IntArray
from walshlearn.core.constraints import LevelConstraints
from walshlearn.core.context import JobContext
from walshlearn.core.input_space import MAX_TABULATED_COMBINATIONS
from walshlearn.core.outputs import OutputBatch, OutputKind
from walshlearn.core.spectrum import Spectra
from walshlearn.core.stop_reasons import StopReason
from walshlearn.core.tasks import LimitReached, Task
from walshlearn.pipeline.schedule import SCHEDULE, run_phase
from walshlearn.pipeline.search import run_history_check, run_initial_check
from walshlearn.pipeline.validation import compute_tolerance
from walshlearn.spectral.qary.certification import Certifier
from walshlearn.spectral.qary.fourier_sum import FourierSum
from walshlearn.spectral.qary.sample import LevelSample
from walshlearn.spectral.qary.search import LevelSearch, LevelStopping
from walshlearn.spectral.qary.spectrum import CategoricalSpectrum, CategoricalStats
from walshlearn.spectral.stats import build_search_stats

_ALWAYS_ENUMERATED_ROWS = 2048
"""A search would spend as many queries on its tests alone."""
_ENUMERATED_ROWS_PER_SEARCHED_ROW = 4
_INITIAL_CHECK_QUERIES = 96
_MIN_REPEAT_PAIRS = 16
_MAX_REPEAT_PAIRS = 192
_DROPPED_TOLERANCE_SHARE = 0.5


class LevelTraining:
    """Enumerates the allowed rows where that is cheap, and otherwise searches.

    Args:
        context: The run, whose inputs are packed codes.
        constraints: The variables and their forbidden combinations.
        stopping: When to stop before the limits.

    Attributes:
        enumeration: All allowed rows with their outputs, if they were queried and show no noise.
        has_consistent_repeats: Whether repeats or the oracle's properties rule out noise in those.
        certifier: Bounds what the terms miss, if there is a theta.
    """

    def __init__(
        self, context: JobContext, constraints: LevelConstraints, stopping: LevelStopping
    ) -> None:
        self._context = context
        self._constraints = constraints
        self._stopping = stopping
        self._stop_reason: str = StopReason.ENUMERATED
        self.sample = LevelSample(context, constraints)
        self.enumeration: tuple[IntArray, OutputBatch] | None = None
        self.has_consistent_repeats = False
        self.certifier = None
        if stopping.theta:
            self.certifier = Certifier(self.sample, stopping.theta, stopping.delta)

    @cached_property
    def search(self) -> LevelSearch:
        """Available once the sample holds a row."""
        get_tolerance = partial(compute_tolerance, self._context.encoding)
        return LevelSearch(self.sample, get_tolerance, self._stopping)

    def make_first_queries(self) -> Task[None]:
        """Test the oracle for noise and state, unless that would leave too little to enumerate."""
        context = self._context
        spare_queries = context.budget.remaining_queries - self._count_enumerated_rows()
        if not 0 <= spare_queries < _INITIAL_CHECK_QUERIES:
            yield from run_initial_check(context)
        if not context.sample.row_count:
            yield from context.sample.query_and_store(context.sample_next_inputs(1))
        # A wrong number of output names is refused before much is paid.
        context.properties.get_output_names(context.encoding.output_count)

    def run_training(self, query_deadline: float, fit_deadline: float) -> Task[str]:
        """Query and fit until these fractions of the time limit, and return the stop reason."""
        limit = yield from run_phase(self._context.limits, query_deadline, self._query_rows())
        self._context.limits.set_deadline_fraction(fit_deadline)
        self.update_fits()
        return limit or str(self._stop_reason)

    def update_fits(self) -> None:
        """Fit the last rows, for as long as the deadline allows."""
        if self._constraints or not self.enumeration:
            with suppress(LimitReached):
                self.search.update_fits()

    def build_terms(self, output_index: int) -> FourierSum:
        """Return the Fourier sum for one output, in the oracle's own values."""
        if not self.enumeration:
            return self.search.states[output_index].fit.terms
        space = self._constraints.space
        values = self.enumeration[1].get_column(output_index)
        if self._constraints:
            # The fitted tables fill the forbidden rows, which then add no interaction of their own.
            codes = space.enumerate_codes()
            table = self.search.states[output_index].fit.terms.predict_values(codes)
            table[self._constraints.is_allowed(codes)] = values
            values = table
        tolerance = compute_tolerance(self._context.encoding, output_index)
        return FourierSum.from_table(
            values, space.level_counts, _DROPPED_TOLERANCE_SHARE * tolerance
        )

    @cached_property
    def _allowed_codes(self) -> IntArray:
        return self._constraints.enumerate_allowed()

    def _count_enumerated_rows(self) -> float:
        is_small = self._constraints.space.combination_count <= MAX_TABULATED_COMBINATIONS
        return len(self._allowed_codes) if is_small else math.inf

    def _query_rows(self) -> Task[None]:
        can_enumerate = True
        while True:
            if can_enumerate and self._is_enumeration_cheap():
                can_enumerate = False
                yield from self._enumerate_rows()
                if self.enumeration:
                    return
            if stop_reason := (yield from self._run_step()):
                self._stop_reason = stop_reason
                return

    def _run_step(self) -> Task[StopReason | None]:
        stop_reason = yield from self.search.run_step()
        if not self.certifier:
            return stop_reason
        if stop_reason:
            self.search.update_fits()
        states = self.search.states
        explained_count = sum(state.is_explained for state in states)
        if (yield from self.certifier.run_tests(states, is_final=stop_reason is not None)):
            return StopReason.CERTIFIED
        is_refuted = sum(state.is_explained for state in states) < explained_count
        return None if is_refuted else stop_reason

    def _is_enumeration_cheap(self) -> bool:
        context = self._context
        row_count = self._count_enumerated_rows()
        max_rows = max(
            _ALWAYS_ENUMERATED_ROWS, _ENUMERATED_ROWS_PER_SEARCHED_ROW * self.sample.row_count
        )
        if row_count > max_rows and not context.properties.complete_table:
            return False
        is_cached = not context.properties.has_low_query_cost
        cached_count = len(np.unique(self.sample.get_rows()[0], axis=0)) if is_cached else 0
        is_affordable = row_count - cached_count <= context.budget.remaining_queries
        return is_affordable and context.noise_estimate.is_deterministic

    def _enumerate_rows(self) -> Task[None]:
        context = self._context
        sample = self.sample
        # In random order, the rows are a uniform sample even if the deadline interrupts them.
        order = context.rng.permutation(len(self._allowed_codes))
        outputs = yield from sample.query_codes(self._allowed_codes[order], sample.uniform)
        can_repeat = context.budget.remaining_queries >= 2 * _MIN_REPEAT_PAIRS
        pair_count = min(max(len(order), _MIN_REPEAT_PAIRS), _MAX_REPEAT_PAIRS)
        yield from context.monitor.check_history(pair_count)
        if context.noise_estimate.is_deterministic:
            self.enumeration = self._allowed_codes, outputs.select_rows(np.argsort(order))
            self.has_consistent_repeats = can_repeat or context.properties.is_deterministic


class LevelSpectrumJob:
    """Finds the spectrum of each output of a categorical oracle."""

    def __init__(
        self, context: JobContext, constraints: LevelConstraints, stopping: LevelStopping
    ) -> None:
        self._context = context
        self._space = constraints.space
        self._has_forbidden_inputs = bool(constraints)
        self._stopping = stopping
        self._training = LevelTraining(context, constraints, stopping)

    def run_to_completion(self) -> Task[CategoricalSpectrum | Spectra[CategoricalSpectrum]]:
        deadline = SCHEDULE.spectrum_search
        yield from self._training.make_first_queries()
        stop_reason = yield from self._training.run_training(
            SCHEDULE.search_query_share * deadline, deadline
        )
        if not self._training.enumeration:
            yield from run_history_check(self._context, deadline)
        return self._build_spectra(stop_reason)

    def build_partial_result(
        self, stop_reason: str
    ) -> CategoricalSpectrum | Spectra[CategoricalSpectrum] | None:
        if not self._training.sample.row_count:
            return None
        self._training.update_fits()
        return self._build_spectra(stop_reason)

    def _build_spectra(
        self, stop_reason: str
    ) -> CategoricalSpectrum | Spectra[CategoricalSpectrum]:
        names = self._context.output_names
        spectra = tuple(self._build_spectrum(index, stop_reason) for index in range(len(names)))
        return spectra[0] if len(spectra) == 1 else Spectra(names, spectra)

    def _build_spectrum(self, index: int, stop_reason: str) -> CategoricalSpectrum:
        context = self._context
        training = self._training
        terms = training.build_terms(index)
        theta = None
        is_guaranteed = False
        if training.certifier and training.has_consistent_repeats:
            theta = self._stopping.theta
            is_guaranteed = True
        elif training.certifier and (certificate := training.certifier.certificates.get(index)):
            is_guaranteed = training.certifier.is_certified(index)
            # A fit that failed its test does not replace a later one.
            if is_guaranteed or certificate.terms is terms:
                terms = certificate.terms
                theta = self._stopping.theta if is_guaranteed else certificate.max_error
        if context.encoding.get_kind(index) == OutputKind.ZERO_ONE:
            terms = terms.rescale_values(-2, 1)
        stats = build_search_stats(
            context.noise_estimate,
            index,
            query_count=context.budget.query_count,
            stop_reason=stop_reason,
            has_forbidden_inputs=self._has_forbidden_inputs,
            theta=theta,
            delta=self._stopping.delta if training.certifier else 0.0,
            is_guaranteed=is_guaranteed,
        )
        unexplained = 0.0 if training.enumeration else training.search.states[index].unexplained
        return CategoricalSpectrum(self._space, terms, CategoricalStats(**vars(stats)), unexplained)
