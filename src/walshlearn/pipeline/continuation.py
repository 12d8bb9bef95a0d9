"""The steps of `learn` that use an initial model and the user's examples.

Neither is trusted: an initial predictor is one more candidate, and only the oracle labels examples.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.core.context import JobContext
from walshlearn.core.outputs import OutputBatch, OutputKind
from walshlearn.core.samples import SampleBuffer
from walshlearn.core.tasks import Task
from walshlearn.logic.predictors import create_batch_predictor
from walshlearn.pipeline.initial_model import InitialModel, InitialOutput
from walshlearn.pipeline.mixture import merge_predictors
from walshlearn.pipeline.schedule import SCHEDULE, run_phase
from walshlearn.pipeline.selection import ScoredPredictor
from walshlearn.spectral.staged_search import StagedSearch
from walshlearn.synthesis.output_state import Proposal
from walshlearn.synthesis.warm_start import WarmStart
from walshlearn.utils.errors import InputError


@dataclass(frozen=True, kw_only=True)
class StartingPoint:
    """What the user gives `learn` besides the oracle. By default, nothing.

    Attributes:
        initial_model: The model to continue from.
        examples: Inputs to query first, in the oracle's port order.
        notes: For the result's summary.
    """

    initial_model: InitialModel | None = None
    examples: BitMatrix | None = None
    notes: tuple[str, ...] = ()


class Continuation:
    """Applies `start` to a run. With an empty `start`, no method has any effect."""

    def __init__(self, context: JobContext, start: StartingPoint) -> None:
        self._context = context
        self._start = start
        self._examples = SampleBuffer()
        self._outputs: dict[int, InitialOutput] = {}
        if start.initial_model:
            input_names = context.properties.input_names
            self._outputs = start.initial_model.convert_outputs(input_names, context.forbidden)

    @property
    def warm_start(self) -> WarmStart:
        hypotheses = {
            index: output.hypothesis for index, output in self._outputs.items() if output.hypothesis
        }
        return WarmStart(hypotheses=hypotheses, examples=self._start.examples)

    @property
    def needs_validation_set(self) -> bool:
        return any(output.predictor for output in self._outputs.values())

    def validate_output_count(self) -> None:
        """Raise InputError if outputs are matched by position, and their counts differ."""
        initial = self._start.initial_model
        count = self._context.encoding.output_count
        if initial and not initial.is_matched_by_name and count != len(initial.output_indices):
            raise InputError(
                f"initial_model has {len(initial.output_indices)} output(s), but the box has "
                f"{count}: give output_names (--output-names) to match them by name"
            )

    def query_examples(self) -> Task[None]:
        """Query the user's examples, as far as the limits allow."""
        if examples := self._start.examples:
            task = self._examples.query_and_store(examples)
            yield from run_phase(self._context.limits, SCHEDULE.synthesis, task)

    def seed_search(self, search: StagedSearch, use_synthesis: bool) -> None:
        """Give `search` the initial terms of each output that logic has not replaced."""
        if not self._outputs:
            return
        for state in search.get_active_states():
            output = self._outputs.get(state.output_index)
            if not output or (use_synthesis and output.hypothesis and not output.is_refuted):
                continue
            spectrum = output.spectrum
            if (is_nonzero := spectrum.coefficients != 0).any():
                state.add_terms(
                    spectrum.parities[is_nonzero],
                    spectrum.coefficients[is_nonzero],
                    float(np.mean(spectrum.errors**2)),
                    output.training_count,
                )

    def add_initial_hypotheses(self, proposals: Mapping[int, Proposal]) -> dict[int, Proposal]:
        """Return `proposals`, with each initial hypothesis as a further candidate."""
        merged = dict(proposals)
        for index, hypothesis in self.warm_start.hypotheses.items():
            proposal = merged.get(index, Proposal([], is_consistent=True, is_tested=False))
            # The first candidate wins a tie, and is the one that `is_consistent` describes.
            hypotheses = list(proposal.hypotheses)
            hypotheses.insert(int(proposal.is_consistent), hypothesis)
            merged[index] = replace(proposal, hypotheses=hypotheses)
        return merged

    def merge_spectral_predictors(
        self,
        predictors: Sequence[ScoredPredictor],
        validation_set: tuple[BitMatrix, OutputBatch] | None,
    ) -> list[ScoredPredictor]:
        """Return for each output the better of its new and initial predictors, or their mixture.

        Args:
            predictors: The new spectral predictors.
            validation_set: Fresh examples. With too few, the initial predictors are kept.
        """
        merged = list(predictors)
        for index, output in self._outputs.items():
            if output.predictor and output.kind == self._context.encoding.get_kind(index):
                merged[index] = merge_predictors(
                    self._context, index, output, merged[index], validation_set
                )
        return merged

    def mark_known_errors(
        self, predictors: Sequence[ScoredPredictor], proposals: Mapping[int, Proposal]
    ) -> list[ScoredPredictor]:
        """Record errors on the examples, and the errors of initial logic that was kept."""
        marked = list(predictors)
        for index, output in self._outputs.items():
            hypotheses = proposals[index].hypotheses if index in proposals else []
            if output.is_refuted and hypotheses and hypotheses[0] is output.hypothesis:
                marked[index] = replace(marked[index], is_refuted=True)
        if not self._examples.row_count:
            return marked
        encoding = self._context.encoding
        inputs, outputs = self._examples.concatenate_chunks()
        predict_output = create_batch_predictor([each.predictor for each in marked], inputs)
        for index, scored in enumerate(marked):
            if encoding.get_kind(index) == OutputKind.REAL:
                residual = float(np.abs(predict_output(index) - outputs.get_column(index)).max())
                marked[index] = replace(scored, max_residual=max(scored.max_residual, residual))
            elif (predict_output(index) != encoding.get_labels(outputs, index)).any():
                marked[index] = replace(scored, is_refuted=True)
        return marked
