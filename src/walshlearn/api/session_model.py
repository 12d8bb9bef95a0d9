"""The model of a `Session`'s measurements."""

from dataclasses import replace
from functools import partial

import numpy as np

from walshlearn.api.fit import infer_encoding
from walshlearn.api.session_settings import SessionSettings
from walshlearn.core.outputs import OutputBatch
from walshlearn.core.properties import OracleProperties
from walshlearn.core.stop_reasons import StopReason
from walshlearn.model.categorical import CategoricalModel
from walshlearn.model.model import Model
from walshlearn.pipeline.batched.reliable_rules import fit_reliable_rules
from walshlearn.pipeline.boolean_fitting import fit_boolean_model
from walshlearn.pipeline.level_fitting import fit_categorical_model
from walshlearn.pipeline.variable_inference import LevelInputs
from walshlearn.session.database import unpack_keys
from walshlearn.session.measurements import Measurements


def fit_measurements(
    settings: SessionSettings, measurements: Measurements
) -> Model | CategoricalModel:
    """Fit all examples in `measurements`, of which there must be one, and test on uniform ones."""
    keys, values = measurements.examples
    if settings.kind != "real" and np.isin(values, (0, 1)).all():
        # NaN for a failure makes floats of bools.
        values = values.astype(np.bool_)
    inputs = unpack_keys(keys, settings.bit_count)
    outputs = OutputBatch.from_array(values)
    encoding = infer_encoding(outputs, settings.kind)
    is_test_candidate = measurements.find_test_candidates()
    properties = OracleProperties(
        settings.names,
        settings.output_names,
        notes=_describe_measurements(measurements, bool(is_test_candidate.any())),
        levels=settings.binary_levels,
    )
    model: Model | CategoricalModel
    if settings.has_binary_inputs:
        model = fit_boolean_model(
            properties,
            inputs,
            outputs,
            encoding,
            seed=settings.seed,
            is_test_candidate=is_test_candidate,
            is_uniform=measurements.find_uniform_examples(),
            fit_known_outputs=partial(fit_reliable_rules, settings.names, encoding, settings.seed),
        )
        # Without repeats, even a measurement of every input does not rule out noise.
        inexact_outputs = tuple(replace(output, exact=False) for output in model.outputs)
        model = replace(model, outputs=inexact_outputs, forbidden=settings.constraints.packed_cubes)
    else:
        model = fit_categorical_model(
            properties,
            LevelInputs(settings.constraints, settings.space.unpack_codes(inputs).astype(float)),
            outputs,
            encoding,
            seed=settings.seed,
            is_test_candidate=is_test_candidate,
        )
    query_count = len(measurements.requested_keys) - len(measurements.outstanding_keys)
    if query_count >= (settings.budget or np.inf):
        model = replace(model, stop_reason=str(StopReason.QUERY_BUDGET))
    return replace(model, queries=query_count)


def _describe_measurements(measurements: Measurements, has_tests: bool) -> tuple[str, ...]:
    notes = []
    if failed_count := measurements.failed_count:
        notes.append(f"{failed_count:,} input(s) failed to give every output, and were left out")
    if not has_tests:
        notes.append("the latest rows were not drawn uniformly, so they cannot test the model")
    return tuple(notes)
