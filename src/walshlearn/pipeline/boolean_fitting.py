"""Fits and tests a model of Boolean inputs from examples."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import BoolArray, IntArray
from walshlearn.core import ports
from walshlearn.core.outputs import NoiseEstimate, OutputBatch, OutputEncoding
from walshlearn.core.properties import OracleProperties
from walshlearn.model.model import Model
from walshlearn.pipeline.aliasing import describe_design_aliases, find_aliased_inputs
from walshlearn.pipeline.cross_validation import calibrate_intervals
from walshlearn.pipeline.gate_limit import share_circuit
from walshlearn.pipeline.selection import ScoredPredictor
from walshlearn.pipeline.splitting import FIT_STOP_REASON, REFIT_NOTE, split_rows
from walshlearn.pipeline.supervised import SupervisedFitter
from walshlearn.pipeline.validation import RunMetadata, TestSet, TestSets, assemble_model
from walshlearn.spectral.designs import MIN_VALIDATED_RUNS, find_design


def fit_boolean_model(
    properties: OracleProperties,
    inputs: BitMatrix,
    outputs: OutputBatch,
    encoding: OutputEncoding,
    *,
    max_degree: int | None = None,
    max_gates: int | None = None,
    seed: int = 0,
    is_test_candidate: BoolArray | None = None,
    is_uniform: BoolArray | None = None,
    fit_known_outputs: Callable[[BitMatrix, OutputBatch], dict[int, ScoredPredictor]] | None = None,
) -> Model:
    """Fit each output on the training rows, test it on the others, and fit it again on all.

    Args:
        properties: The port names, the levels and the notes.
        inputs: The rows.
        outputs: Their outputs.
        encoding: The kind of each output.
        max_degree: The maximum number of inputs in a term, or None.
        max_gates: Limit on the gates of the model's netlist, or None.
        seed: Seeds the split and the learners.
        is_test_candidate: The rows that may be held out. By default all.
        is_uniform: The rows that were drawn uniformly, if others were chosen.
        fit_known_outputs: Returns, for some examples, the predictors of outputs that need no other.
    """
    input_names = properties.input_names
    degree_limit = inputs.column_count if max_degree is None else max_degree
    group_ids = np.unique(inputs.to_row_keys(), return_inverse=True)[1]
    split = split_rows(seed, group_ids, is_test_candidate)
    distinct_count = split.distinct_count
    aliased_inputs, notes = find_aliased_inputs(inputs, input_names)
    notes += split.describe_repeats()
    fitter = SupervisedFitter(encoding, input_names, aliased_inputs, degree_limit, max_gates, seed)

    def select_examples(row_indices: IntArray) -> tuple[BitMatrix, OutputBatch]:
        return inputs.select_rows(row_indices), outputs.select_rows(row_indices)

    def fit_predictors(
        row_indices: IntArray, is_provisional: bool = False
    ) -> list[ScoredPredictor]:
        examples = select_examples(row_indices)
        predictors = fit_known_outputs(*examples) if fit_known_outputs else {}
        indices = [index for index in range(encoding.output_count) if index not in predictors]
        predictors |= fitter.fit_predictors(*examples, indices, is_provisional)
        return share_circuit(input_names, [predictors[index] for index in sorted(predictors)])

    def build_model(predictors: list[ScoredPredictor], test_sets: TestSets) -> Model:
        output_names = properties.output_names or ports.generate_names("y", encoding.output_count)
        metadata = RunMetadata(
            replace(properties, output_names=output_names, notes=(*properties.notes, *notes)),
            encoding,
            NoiseEstimate.create_noiseless(encoding.output_count),
            query_count=0,
            row_count=inputs.row_count,
            training_count=distinct_count - len(split.test),
        )
        return assemble_model(metadata, predictors, test_sets, FIT_STOP_REASON, finished=True)

    if distinct_count == 2**inputs.column_count:
        probabilities = 1 / (distinct_count * np.bincount(group_ids)[group_ids])
        test_sets = TestSets(TestSet(inputs, outputs, probabilities), is_exhaustive=True)
        model = build_model(fit_predictors(split.shuffled), test_sets)
        return calibrate_intervals(model, fitter, select_examples, split, is_tested=False)
    free_indices = np.flatnonzero(~aliased_inputs)
    design = find_design(BitMatrix(inputs.words[free_indices], inputs.row_count), degree_limit)
    if design and len(encoding.boolean_outputs) < encoding.output_count:
        notes += describe_design_aliases(design, [input_names[index] for index in free_indices])
    if not len(split.test) or (design and distinct_count < MIN_VALIDATED_RUNS):
        notes.append(split.describe_missing_test())
        model = build_model(fit_predictors(split.shuffled), TestSets())
        if is_uniform is None:
            return model
        return calibrate_intervals(
            model, fitter, select_examples, split, is_tested=False, is_uniform=is_uniform
        )

    if split.needs_refit:
        notes.append(REFIT_NOTE)
    predictors = fit_predictors(split.training, is_provisional=split.needs_refit)
    model = build_model(predictors, TestSets(TestSet(*select_examples(split.test))))
    model = calibrate_intervals(model, fitter, select_examples, split, is_tested=True)
    if split.needs_refit:
        return _replace_predictors(model, build_model(fit_predictors(split.shuffled), TestSets()))
    if len(split.held_out) > len(split.test):
        # Repeats of a held-out input are not tests, but each can refute the model.
        test_sets = TestSets(TestSet(*select_examples(split.held_out)))
        return _replace_predictors(model, build_model(predictors, test_sets))
    return model


def _replace_predictors(tested: Model, refitted: Model) -> Model:
    """Return `tested` with the predictors and refutations of `refitted`."""
    outputs = (
        replace(old, spectrum=new.spectrum, predictor=new.predictor, known_wrong=new.known_wrong)
        for old, new in zip(tested.outputs, refitted.outputs, strict=True)
    )
    return replace(tested, outputs=tuple(outputs))
