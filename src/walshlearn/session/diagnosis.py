"""The experiment that gathers evidence on whether differing repeats are noise or state."""

import math
from dataclasses import dataclass

import numpy as np

from walshlearn.bits import sampling
from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import BoolArray, FloatArray, IntArray
from walshlearn.core.forbidden import ForbiddenCubes
from walshlearn.core.outputs import OutputBatch, OutputEncoding, OutputKind
from walshlearn.core.samples import SampleBuffer
from walshlearn.core.tasks import Task, query_uncached
from walshlearn.session.exchangeability import compute_log_e_value


@dataclass(frozen=True, kw_only=True)
class DiagnosisConfig:
    """Query counts and thresholds of the tests for noise and state.

    Attributes:
        max_logged_queries: The first queries of a run that are kept for repeats.
        max_zero_queries: The all-zero queries that open a run.
        budget_per_zero_query: A smaller budget gets fewer of them.
        uniform_inputs_per_zero_query: The uniform inputs that follow them, and are repeated.
        spare_per_zero_query: The budget beyond a full enumeration that the opening needs.
        repeats_per_batch: The repeats between two comparisons.
        noisy_queries_per_pair: Scales a history check to a diagnosis, on a noisy oracle.
        min_queries: The smallest diagnosis.
        min_conclusive_queries: The smallest one that has a fair chance to show state.
        usual_queries: A diagnosis on a moderate budget.
        max_queries: A diagnosis on a large budget.
        max_extended_queries: A diagnosis whose evidence stays inconclusive.
        min_uniform_inputs: The uniform inputs in the pool, if the budget allows.
        queries_per_uniform_input: A larger budget gets more of them.
        max_selected_inputs: The witnesses and transitions in the pool.
        false_state_probability: For all outputs together, at each evaluation of the evidence.
        inconclusive_log_e_value: Independent noise soon falls below this.
        assumed_rare_noise: The noise of an output that has changed once, before its diagnosis.
        rounding_tolerance: Relative differences this small come from arithmetic that depends on
            the batch, and are no evidence of state.
        max_offset_ratio: Limits the magnitude that the tolerance applies to, in output ranges.
    """

    max_logged_queries: int = 2**13
    max_zero_queries: int = 8
    budget_per_zero_query: int = 160
    uniform_inputs_per_zero_query: int = 3
    spare_per_zero_query: int = 12
    repeats_per_batch: int = 64
    noisy_queries_per_pair: int = 8
    min_queries: int = 16
    min_conclusive_queries: int = 100
    usual_queries: int = 384
    max_queries: int = 2304
    max_extended_queries: int = 3600
    min_uniform_inputs: int = 25
    queries_per_uniform_input: int = 24
    max_selected_inputs: int = 16
    false_state_probability: float = 2e-4
    inconclusive_log_e_value: float = -2.0
    assumed_rare_noise: float = 0.001
    rounding_tolerance: float = 1e-5
    max_offset_ratio: float = 1000


_CONFIG = DiagnosisConfig()
_PASSES_PER_BLOCK = 4


class RepeatExperiment:
    """Blocks of queries on a pool: the run's first inputs, more uniform ones, and selected ones.

    Args:
        log: The run's first queries, in order.
        initial_query_count: How many of those record the oracle's initial state.
        noisy_outputs: The outputs whose logged transitions join the pool.
        witnesses: Inputs that have had different outputs, which join it too.
        forbidden: Inputs that must not be queried.
        query_budget: Sets the pool's size, so that at least two blocks fit.
        rng: Draws the pool and its orders.
    """

    def __init__(
        self,
        *,
        log: SampleBuffer,
        initial_query_count: int,
        noisy_outputs: IntArray,
        witnesses: BoolArray | None,
        forbidden: ForbiddenCubes,
        query_budget: int,
        rng: np.random.Generator,
    ) -> None:
        self._rng = rng
        logged_inputs, logged_outputs = log.concatenate_chunks()
        min_pool_size = _CONFIG.min_queries // _PASSES_PER_BLOCK
        max_pool_size = max(query_budget // (2 * _PASSES_PER_BLOCK), min_pool_size)
        selected_count = min(max_pool_size // 3, _CONFIG.max_selected_inputs)
        uniform_count = min(
            max_pool_size - selected_count,
            max(query_budget // _CONFIG.queries_per_uniform_input, _CONFIG.min_uniform_inputs),
        )
        initial_rows = logged_inputs.slice_rows(0, initial_query_count).to_array()
        new_inputs = sampling.sample_uniform(rng, logged_inputs.column_count, uniform_count)
        rows = np.concatenate([initial_rows, forbidden.project_inputs(new_inputs).to_array()])
        uniform_rows = _drop_duplicates(rows)[:uniform_count]
        self._uniform_count = len(uniform_rows)
        transition_indices = sample_transitions(rng, logged_outputs, noisy_outputs, selected_count)
        transitions = logged_inputs.unpack_rows(transition_indices)
        witnesses = transitions if witnesses is None else witnesses
        selected = np.concatenate([witnesses[: (selected_count + 1) // 2], transitions])
        self._pool = _drop_duplicates(np.concatenate([uniform_rows, selected[:selected_count]]))
        self.block_size = _PASSES_PER_BLOCK * len(self._pool)
        self.query_count = 0
        # A selected input was chosen by its earlier outputs, so those are no fair evidence.
        matches = (initial_rows[:, None] == uniform_rows).all(axis=2)
        initial_indices, initial_ids = np.nonzero(matches)
        self._initial_count = len(initial_ids)
        self._input_ids = initial_ids
        self._replay_ids = np.arange(len(initial_ids))
        self._outputs = logged_outputs.select_rows(initial_indices)

    def query_blocks(self, block_count: int) -> Task[None]:
        """Query blocks of two shuffled passes over the pool, and then the same sequence again."""
        passes = np.tile(np.arange(len(self._pool)), 2)
        sequences = [self._rng.permutation(passes) for _ in range(block_count)]
        input_ids = np.tile(sequences, 2).ravel()
        outputs = yield from query_uncached(BitMatrix.from_array(self._pool[input_ids]))
        block_starts = len(self._input_ids) + self.block_size * np.arange(block_count)
        replay_ids = block_starts[:, None] + np.tile(np.arange(len(passes)), 2)
        self._input_ids = np.append(self._input_ids, input_ids)
        self._replay_ids = np.append(self._replay_ids, replay_ids)
        self._outputs = OutputBatch.concatenate_rows([self._outputs, outputs])
        self.query_count += len(input_ids)

    def compute_evidence(self, encoding: OutputEncoding, is_tested: BoolArray) -> dict[int, float]:
        """Return the log e-value for state of each output that `is_tested` and has varied."""
        _, first_indices = np.unique(self._input_ids, return_index=True)
        evidence = {}
        for index in np.flatnonzero(is_tested).tolist():
            values = self._outputs.get_column(index)
            rounding = 4 * encoding.get_resolution(index)
            if np.abs(values - values[first_indices[self._input_ids]]).max() > rounding:
                low, high = encoding.get_value_range(index)
                magnitude = min(max(-low, high), _CONFIG.max_offset_ratio * (high - low))
                tolerance = max(rounding, _CONFIG.rounding_tolerance * magnitude)
                evidence[index] = compute_log_e_value(
                    self._input_ids, values, self._replay_ids, self._initial_count, tolerance
                )
        return evidence

    def estimate_noise(self, encoding: OutputEncoding, output_index: int, previous: float) -> float:
        """Return an output's noise on the uniform inputs, or a cap on the `previous` estimate."""
        order = self._initial_count + np.argsort(self._input_ids[self._initial_count :])
        repeats = self._outputs.get_column(output_index)[order].reshape(len(self._pool), -1)
        varies = np.ptp(repeats, axis=1) > 4 * encoding.get_resolution(output_index)
        if varies[: self._uniform_count].any():
            return estimate_noise(encoding.get_kind(output_index), repeats[: self._uniform_count])
        return min(previous or float(varies.any()), 1 / repeats.size)


def _drop_duplicates(rows: BoolArray) -> BoolArray:
    keys = BitMatrix.from_array(rows).to_row_keys()
    return rows[np.sort(np.unique(keys, return_index=True)[1])]


def sample_transitions(
    rng: np.random.Generator, outputs: OutputBatch, output_indices: IntArray, count: int
) -> IntArray:
    """Return `count` rows of `outputs` at which one of `output_indices` rose or fell.

    Each output and direction is equally likely, however rare it is.
    """
    groups = []
    for index in rng.permutation(output_indices)[:count].tolist():
        steps = np.diff(outputs.get_column(index))
        largest = np.abs(steps).max(initial=0.0)
        groups += [1 + np.flatnonzero(sign * steps > largest / 2) for sign in (1, -1)]
    groups = [group for group in groups if len(group)] or [np.arange(outputs.row_count)]
    return np.array([rng.choice(groups[index % len(groups)]) for index in range(count)], int)


def estimate_noise(kind: OutputKind, repeats: FloatArray) -> float:
    """Estimate an output's noise from a table with one row of repeated values for each input."""
    within_variance = float(repeats.var(axis=1, ddof=1).mean())
    if kind == OutputKind.REAL:
        return min(within_variance / (float(repeats.var()) or 1.0), 1.0)
    # Flipping with probability p gives a bit the variance p (1 - p).
    bit_variance = within_variance / 4 if kind == OutputKind.PLUS_MINUS else within_variance
    return (1 - math.sqrt(max(1 - 4 * bit_variance, 0))) / 2
