"""The job of `explain`: query complementary pairs of coalitions, and estimate indices."""

import numpy as np

from walshlearn.attribution.coalitions import (
    compute_default_budget,
    count_pairs,
    drop_pairs,
    sample_coalition_pairs,
)
from walshlearn.attribution.estimation import MIN_PAIR_COUNT, estimate_indices
from walshlearn.attribution.explanation import Explanation
from walshlearn.attribution.indices import IndexType, InteractionIndex
from walshlearn.attribution.sample import CoalitionSample
from walshlearn.attribution.tuning import PriorTuner
from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import FloatArray
from walshlearn.core import levels, ports
from walshlearn.core.context import JobContext
from walshlearn.core.stop_reasons import StopReason
from walshlearn.core.tasks import Task
from walshlearn.pipeline.repeats import Repeats, count_reserved_pairs
from walshlearn.pipeline.schedule import SCHEDULE, run_phase
from walshlearn.utils.errors import BoxError, InputError
from walshlearn.utils.formatting import format_list

_DIAGNOSIS_QUERIES = 384
_PAIR_LIMIT_REASON = "the limit on stored answers was reached"
_FORBIDDEN_NOTE = "forbidden inputs were given the answers of allowed ones nearby, by a fixed rule"
_NOISE_NOTE = "repeated inputs gave different outputs, so the standard errors include that noise"
_NO_REPEATS_NOTE = "no input could be repeated, so the standard errors assume a box without noise"


class AttributionJob:
    """Estimates the indices of one output.

    Args:
        context: The run.
        index: The kind of index.
        order: The size of the largest sets.
        output: The output's name or index. It may be None if there is only one.
        query_budget: The user's budget, or None for the default.

    Raises:
        InputError: If there is no input, or there are too many sets.
    """

    def __init__(
        self,
        context: JobContext,
        index: IndexType,
        order: int,
        output: int | str | None,
        query_budget: int | None,
    ) -> None:
        input_count = context.input_count
        if not input_count:
            raise InputError("n must be at least 1: there is no input to explain")
        self._context = context
        self._index = InteractionIndex(index, input_count, min(order, input_count))
        self._output = output
        budget = query_budget or compute_default_budget(input_count)
        all_pairs = 1 << input_count - 1
        pair_count = count_pairs(input_count, budget)
        self._stop_reason = _PAIR_LIMIT_REASON
        if pair_count == all_pairs:
            self._stop_reason = StopReason.ENUMERATED.value
        elif pair_count == budget // 2:
            self._stop_reason = StopReason.QUERY_BUDGET.value
        self._allocation = self._index.weighting.allocate_samples(pair_count)
        self._coalitions = sample_coalition_pairs(context.rng, input_count, self._allocation)
        self._output_index: int | None = None
        self._repeats: Repeats | None = None
        self._reserved_pairs = 0
        if not context.properties.is_deterministic and MIN_PAIR_COUNT < pair_count < all_pairs:
            self._reserved_pairs = count_reserved_pairs(pair_count)
            self._coalitions, self._allocation = drop_pairs(
                self._index.weighting, self._coalitions, self._allocation, self._reserved_pairs
            )

    def run_to_completion(self) -> Task[Explanation]:
        limits = self._context.limits
        stop_reason = yield from run_phase(limits, SCHEDULE.explain_queries, self._query_pairs())
        if self._output_index is not None and not stop_reason:
            task = self._query_repeats(self._output_index)
            yield from run_phase(limits, SCHEDULE.explain_queries, task)
        limits.set_deadline_fraction(SCHEDULE.explain_estimation)
        if (explanation := self.build_partial_result(stop_reason or self._stop_reason)) is None:
            raise InputError("time_limit must leave time for at least two queries")
        return explanation

    def build_partial_result(self, stop_reason: str) -> Explanation | None:
        if self._output_index is None:
            return None
        context = self._context
        context.status.phase = "estimating"
        pair_count = context.sample.row_count // 2
        values = context.sample.concatenate_chunks()[1].get_column(self._output_index)
        values = values[: 2 * pair_count].reshape(pair_count, 2)
        coalitions = self._coalitions[:pair_count]
        expected_counts = self._allocation * (pair_count - 1) / max(len(self._coalitions) - 1, 1)
        expected_counts[0] = 1
        noise_variance = 0.0 if context.properties.is_deterministic else None
        if self._repeats:
            noise_variance = self._repeats.estimate_variance()
        sample = CoalitionSample(self._index, coalitions, expected_counts)
        outputs = values[:, :, None].astype(np.float64)
        indices, standard_errors = estimate_indices(
            sample,
            outputs,
            PriorTuner(context.budget.check_deadline),
            noise_variance=noise_variance,
            use_single_index=True,
        )
        terms = self._index.list_terms()
        return Explanation(
            dict(zip(terms, indices[:, 0].tolist(), strict=True)),
            dict(zip(terms, standard_errors[:, 0].tolist(), strict=True)),
            self._index.name,
            self._index.order,
            context.properties.input_names,
            float(values[0, 0]),
            float(values[0, 1]),
            context.budget.query_count,
            stop_reason,
            self._build_notes(standard_errors, pair_count, noise_variance),
            float(sample.estimate_mean(outputs)[0]),
        )

    def _query_pairs(self) -> Task[None]:
        context = self._context
        rows = np.stack([self._coalitions, ~self._coalitions], axis=1)
        inputs = BitMatrix.from_array(rows.reshape(-1, context.input_count))
        context.status.phase = "asking"
        context.status.planned_queries = inputs.row_count
        # One pair shows the outputs, so that a wrong choice among them is refused early.
        yield from context.sample.query_and_store(inputs.slice_rows(0, 2))
        self._output_index = self._select_output()
        if inputs.row_count > 2:
            yield from context.sample.query_and_store(inputs.slice_rows(2, inputs.row_count))

    def _query_repeats(self, output_index: int) -> Task[None]:
        if self._context.properties.is_deterministic:
            return
        self._repeats = Repeats(self._context.sample, self._context.budget, output_index)
        if self._stop_reason == StopReason.ENUMERATED:
            yield from self._repeats.query_until_measured()
        else:
            yield from self._repeats.query_inputs(2 * self._reserved_pairs)
        if self._repeats.estimate_variance():
            yield from self._context.monitor.compare_repeats(
                *self._repeats.get_pairs(), _DIAGNOSIS_QUERIES
            )
            if self._context.noise_estimate.has_state[output_index]:
                name = self._context.output_names[output_index]
                self._output_index = None
                raise BoxError(
                    f"the box has state, so {name} cannot be explained; "
                    "make it reset before each query"
                )

    def _select_output(self) -> int:
        names = self._context.output_names
        if self._output is None and len(names) > 1:
            raise InputError(
                f"the box has {len(names)} outputs: choose one of {format_list(names)} "
                "with --output (output=)"
            )
        return ports.parse_port_index(names, self._output or 0, "output")

    def _build_notes(
        self, standard_errors: FloatArray, pair_count: int, noise_variance: float | None
    ) -> tuple[str, ...]:
        properties = self._context.properties
        notes = list(properties.notes)
        for sentence in levels.format_levels(properties.input_names, properties.levels):
            notes.append(sentence[0].lower() + sentence[1:-1])
        if self._context.forbidden:
            notes.append(_FORBIDDEN_NOTE)
        if np.isnan(standard_errors).any():
            cause = "every query gave the same output"
            if pair_count < MIN_PAIR_COUNT:
                cause = f"that takes at least {2 * MIN_PAIR_COUNT} queries"
            notes.append(f"no standard error can be given: {cause}")
        elif noise_variance:
            notes.append(_NOISE_NOTE)
            if self._context.monitor.is_noise_inconclusive:
                notes.append("too few queries were left to tell that noise from state")
        elif noise_variance is None and not standard_errors.any():
            notes.append(_NO_REPEATS_NOTE)
        return tuple(notes)
