"""Fits and tests a model of categorical inputs from examples."""

from dataclasses import replace

import numpy as np

from walshlearn.bits.runtime import BoolArray, FloatArray
from walshlearn.core import frames
from walshlearn.core.outputs import NoiseEstimate, OutputBatch, OutputEncoding, OutputKind
from walshlearn.core.properties import OracleProperties
from walshlearn.model.categorical import CategoricalModel
from walshlearn.pipeline.level_validation import TrainedPredictor, assemble_categorical_model
from walshlearn.pipeline.splitting import FIT_STOP_REASON, REFIT_NOTE, split_rows
from walshlearn.pipeline.validation import RunMetadata, TestSet
from walshlearn.pipeline.variable_inference import LevelInputs
from walshlearn.surrogate.fitting import fit_posterior, refit_posterior


def fit_categorical_model(
    properties: OracleProperties,
    inputs: LevelInputs,
    outputs: OutputBatch,
    encoding: OutputEncoding,
    *,
    max_degree: int | None = None,
    seed: int = 0,
    is_test_candidate: BoolArray | None = None,
    weights: FloatArray | None = None,
) -> CategoricalModel:
    """Fit each output on the training rows, test it on the others, and fit it again on all.

    Args:
        properties: The output names and the notes.
        inputs: The rows.
        outputs: Their outputs.
        encoding: The kind of each output.
        max_degree: The maximum number of variables in an interaction, or None.
        seed: Seeds the split and the regression.
        is_test_candidate: The rows that may be held out. By default all.
        weights: The positive weight of each row in training. By default equal.
    """
    forbidden, codes = inputs
    split = split_rows(seed, frames.group_rows(codes), is_test_candidate)
    needs_refit = len(split.test) > 0 and split.needs_refit
    notes = [*properties.notes, *split.describe_repeats()]
    if needs_refit:
        notes.append(REFIT_NOTE)
    elif not len(split.test):
        notes.append(split.describe_missing_test())
    metadata = RunMetadata(
        replace(properties, notes=tuple(notes)),
        encoding,
        NoiseEstimate.create_noiseless(encoding.output_count),
        query_count=0,
        row_count=len(codes),
        training_count=split.distinct_count - len(split.test),
    )
    is_boolean = [kind != OutputKind.REAL for kind in encoding.kinds]
    targets = [
        outputs.ones.get_column(index).astype(np.float64) if flag else outputs.get_column(index)
        for index, flag in enumerate(is_boolean)
    ]
    posteriors = [
        fit_posterior(
            forbidden.space,
            codes[split.training],
            values[split.training],
            is_boolean=flag,
            max_degree=max_degree,
            seed=seed,
            weights=None if weights is None else weights[split.training],
        )
        for values, flag in zip(targets, is_boolean, strict=True)
    ]
    tests = TestSet(codes[split.test], outputs.select_rows(split.test)) if len(split.test) else None
    predictors = [
        TrainedPredictor.from_examples(posterior, codes[split.training], values[split.training])
        for posterior, values in zip(posteriors, targets, strict=True)
    ]
    model = assemble_categorical_model(metadata, forbidden, predictors, tests, FIT_STOP_REASON)
    if needs_refit:
        refitted = (
            replace(output, predictor=refit_posterior(posterior, codes, values, weights=weights))
            for output, posterior, values in zip(model.outputs, posteriors, targets, strict=True)
        )
        model = replace(model, outputs=tuple(refitted))
    return model


def compute_level_weights(inputs: LevelInputs) -> tuple[FloatArray, ...]:
    """Return the frequency of each level in `inputs`, where a number counts for its nearest."""
    indices = np.rint(inputs.codes).astype(np.int64).T
    counts = [
        np.maximum(np.bincount(column, minlength=level_count), 1)
        for column, level_count in zip(indices, inputs.forbidden.space.level_counts, strict=True)
    ]
    return tuple(each / each.sum() for each in counts)
