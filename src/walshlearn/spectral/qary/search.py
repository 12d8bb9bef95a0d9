"""The search over categorical variables: tables from uniform rows, other terms from cosets."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from walshlearn.bits.runtime import FloatArray, IntArray
from walshlearn.core.outputs import OutputBatch, OutputKind
from walshlearn.core.stop_reasons import StopReason
from walshlearn.core.tasks import Task
from walshlearn.spectral.qary.least_squares import MAX_PARAMETERS, Examples, TermFit, fit_terms
from walshlearn.spectral.qary.peeling import PeelingRound
from walshlearn.spectral.qary.sample import LevelSample
from walshlearn.spectral.qary.tables import prune_terms, select_tables

_MIN_BATCH_ROWS = 24
_BATCH_FRACTION = 0.25
_REQUIRED_PASSING_ROWS = 1024
_MAX_COSET_RATIO = 5.0
_MIN_COSET_RATIO = 0.25
"""The rows of a coset for each uniform row: many while tables explain nothing, and else few."""
_MIN_DECODING_GAIN = 2.0
_MIN_STALL_ROWS = 1 << 13
_MIN_STALL_ROWS_IF_UNEXPLAINED = 1 << 15
"""Many terms of high order show nothing until a coset is large."""
_MAX_UNEXPLAINED_SHARE = 0.5
_MIN_STALL_RATIO = 0.6


@dataclass(frozen=True, kw_only=True)
class LevelStopping:
    """When a search ends before its limits.

    Attributes:
        stops_on_stall: Whether to stop when more queries no longer help.
        theta: The root-mean-square error to certify, if any.
        delta: The probability that a certificate is wrong.
    """

    stops_on_stall: bool
    theta: float | None
    delta: float


@dataclass
class OutputState:
    """The search's progress on one output.

    Attributes:
        fit: The terms so far.
        table_baseline: The variance that was left to tables: the output's, or after a coset's
            terms have been added, the residuals'.
        scanned_rows: The number of rows in which tables were last sought.
        passing_count: The fresh rows in a row that they have predicted exactly.
        errors: The stored rows, and the mean squared error on a fresh batch, at each step.
        validation_predictions: What the terms predicted for the last batch, before they saw it.
        unexplained: Its mean squared error over the output's variance.
    """

    fit: TermFit
    table_baseline: float = math.inf
    scanned_rows: int = 0
    passing_count: int = 0
    errors: list[tuple[int, float]] = field(default_factory=list)
    validation_predictions: FloatArray = field(default_factory=lambda: np.zeros(0))
    unexplained: float = math.nan

    @property
    def is_explained(self) -> bool:
        return self.passing_count >= _REQUIRED_PASSING_ROWS

    @property
    def unexplained_by_tables(self) -> float:
        baseline = min(self.table_baseline, float(self.fit.examples.values.var()))
        return self.fit.residual_variance / max(baseline, self.fit.residual_variance)

    @property
    def has_stalled(self) -> bool:
        """Whether the last doubling of a large sample has not nearly halved the error."""
        row_count, error = self.errors[-1]
        if self.passing_count:
            return False
        is_unexplained = self.unexplained > _MAX_UNEXPLAINED_SHARE
        min_rows = _MIN_STALL_ROWS_IF_UNEXPLAINED if is_unexplained else _MIN_STALL_ROWS
        earlier_errors = [each for count, each in self.errors if 2 * count <= row_count]
        return row_count >= min_rows and error > _MIN_STALL_RATIO * min(
            earlier_errors[-1:], default=math.inf
        )


class LevelSearch:
    """Fits each output in steps. Each batch of uniform rows first tests the fits, then joins them.

    Args:
        sample: Makes the queries. It must hold at least one row.
        get_tolerance: Returns the largest residual of an output that counts as rounding.
        stopping: When to stop.

    Attributes:
        validation_rows: The last batch of uniform rows, on which the last errors were measured.
    """

    def __init__(
        self, sample: LevelSample, get_tolerance: Callable[[int], float], stopping: LevelStopping
    ) -> None:
        self._sample = sample
        self._context = sample.context
        self._get_tolerance = get_tolerance
        self._stopping = stopping
        # Separate streams keep the queries the same for any budget, so that a journal serves all.
        self._uniform_rng, self._coset_rng, self._table_rng = self._context.sample_rng.spawn(3)
        self._round: PeelingRound | None = None
        self.validation_rows = slice(0, 0)
        codes, outputs = sample.get_rows()
        self.states = [
            OutputState(fit_terms(self._create_examples(codes, outputs, index)))
            for index in range(self._context.encoding.output_count)
        ]

    def run_step(self) -> Task[StopReason | None]:
        """Test the fits on a new batch and improve them, or return why the search has ended."""
        sample = self._sample
        if not sample.available_rows:
            return StopReason.QUERY_BUDGET if sample.free_rows > 0 else StopReason.STORAGE_LIMIT
        self._context.budget.check_deadline()
        yield from self._validate_fits()
        has_state = self._context.noise_estimate.has_state
        pending = [
            state
            for index, state in enumerate(self.states)
            if not (state.is_explained or has_state[index])
        ]
        if not pending:
            return StopReason.HAS_STATE if has_state.all() else StopReason.EXPLAINED
        if self._stopping.stops_on_stall and all(state.has_stalled for state in pending):
            return StopReason.STALLED
        self.update_fits()
        yield from self._search_coset()
        return None

    def update_fits(self) -> None:
        """Fit the outputs that failed their last batch to all rows, with any new tables."""
        codes, outputs = self._sample.get_rows()
        check_deadline = self._context.budget.check_deadline
        for index, state in self._get_failing_states().items():
            if state.scanned_rows < len(codes):
                check_deadline()
                examples = self._create_examples(codes, outputs, index)
                fit = fit_terms(examples, state.fit.terms.frequencies)
                uniform_count = self._sample.uniform.row_count
                state.fit = select_tables(fit, uniform_count, self._table_rng, check_deadline)
                state.scanned_rows = len(codes)
        self._context.status.term_count = sum(len(each.fit.significances) for each in self.states)

    def _get_failing_states(self) -> dict[int, OutputState]:
        has_state = self._context.noise_estimate.has_state
        return {
            index: state
            for index, state in enumerate(self.states)
            if not (state.passing_count or has_state[index])
        }

    def _create_examples(self, codes: IntArray, outputs: OutputBatch, index: int) -> Examples:
        level_counts = self._sample.space.level_counts
        return Examples(level_counts, codes, outputs.get_column(index), self._get_tolerance(index))

    def _get_batch_size(self) -> int:
        return max(int(_BATCH_FRACTION * self._sample.uniform.row_count), _MIN_BATCH_ROWS)

    def _validate_fits(self) -> Task[None]:
        sample = self._sample
        row_count = self._get_batch_size()
        # The last batch decides between predictors, so it must not be a small remainder.
        if sample.available_rows < 1.5 * row_count:
            row_count = sample.available_rows
        codes = sample.constraints.sample_allowed(self._uniform_rng, row_count)
        start = sample.uniform.row_count
        outputs = yield from sample.query_codes(codes, sample.uniform)
        self.validation_rows = slice(start, sample.uniform.row_count)
        for index, state in enumerate(self.states):
            values = outputs.get_column(index)
            state.validation_predictions = state.fit.terms.predict_values(codes)
            errors = values - state.validation_predictions
            is_passed = self._are_correct(index, errors) and self._are_correct(
                index, state.fit.residuals
            )
            state.passing_count = state.passing_count + row_count if is_passed else 0
            error = float(np.mean(errors**2))
            state.errors.append((sample.row_count, error))
            variance = float(np.append(state.fit.examples.values, values).var())
            state.unexplained = error / variance if variance else 0.0

    def _are_correct(self, index: int, errors: FloatArray) -> bool:
        """Without a theta, a Boolean output needs only the nearer of its values to be right."""
        tolerances = {OutputKind.ZERO_ONE: 0.5, OutputKind.PLUS_MINUS: 1.0}
        kind = self._context.encoding.get_kind(index)
        tolerance = None if self._stopping.theta else tolerances.get(kind)
        return bool(np.abs(errors).max() <= (tolerance or self._get_tolerance(index)))

    def _get_spare_rows(self) -> int:
        """Return the rows that cosets may take, so that a last uniform batch is left."""
        return self._sample.available_rows - self._get_batch_size() // 2

    def _search_coset(self) -> Task[None]:
        """Extend the coset to its share of the rows, and decode its bins once that pays."""
        sample = self._sample
        fits = {
            index: state.fit
            for index, state in self._get_failing_states().items()
            if not state.fit.is_exact and state.fit.parameter_count < MAX_PARAMETERS
        }
        if not fits or sample.space.combination_count == 1:
            return
        unexplained = max(self.states[index].unexplained_by_tables for index in fits)
        ratio = max(_MAX_COSET_RATIO * unexplained**2, _MIN_COSET_RATIO)
        peeling = self._round = self._round or PeelingRound(sample, self._coset_rng)
        while peeling.row_count < ratio * sample.uniform.row_count:
            decoders = yield from peeling.extend_coset(fits, self._get_spare_rows())
            if decoders:
                yield from peeling.decode_terms(decoders, self._get_spare_rows())
                self._add_terms({index: each.frequencies for index, each in decoders.items()})
                self._round = None
            if decoders or decoders is None:
                return

    def _add_terms(self, frequencies: dict[int, IntArray]) -> None:
        codes, outputs = self._sample.get_rows()
        for index, decoded in frequencies.items():
            state = self.states[index]
            examples = self._create_examples(codes, outputs, index)
            fit = prune_terms(fit_terms(examples, state.fit.terms.frequencies, decoded))
            if (
                fit.terms.energies[1:].sum()
                > _MIN_DECODING_GAIN * state.fit.terms.energies[1:].sum()
            ):
                state.table_baseline = fit.residual_variance
            state.fit = fit
