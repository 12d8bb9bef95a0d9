"""The file of a model of categorical inputs: its schema, writer and reader.

The rules in `schema` apply here too.
"""

from os import PathLike
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import asdict

from walshlearn.core.constraints import LevelConstraints
from walshlearn.core.input_space import InputSpace
from walshlearn.core.outputs import OutputKind, parse_output_dtype
from walshlearn.core.variables import Variable
from walshlearn.model import reader, schema, writer
from walshlearn.model.bounds import ErrorBound
from walshlearn.model.categorical_data import CategoricalData, CategoricalOutput
from walshlearn.model.level_predictors import (
    LevelPredictorRecord,
    decode_level_predictor,
    encode_level_predictor,
)
from walshlearn.spectral.qary.record import FourierRecord

_MAX_TOTAL_DIGITS = 1 << 28  # of all outputs, each of which stores its terms densely
_Level = str | bool | int | schema.Number


class VariableRecord(Struct, kw_only=True):
    """A `Variable`. `weights` are the frequencies of its levels, or empty if those are equal."""

    name: str
    levels: tuple[_Level, ...]
    ordered: bool
    columns: tuple[str, ...] = ()
    weights: list[Annotated[float, Meta(gt=1e-18, le=1)]] = []


class OutputOverview(Struct, kw_only=True):
    """The keys of an output that `--json` results have too."""

    name: str
    kind: schema.KindName
    exact: bool
    known_wrong: bool
    error: schema.ErrorRecord
    noise: schema.NonNegativeNumber
    has_state: bool
    only_value: schema.Number | None


class OutputRecord(OutputOverview, kw_only=True):
    """A `CategoricalOutput`."""

    confidence: schema.ConfidenceRecord | None
    predictor: LevelPredictorRecord


class ModelOverview(Struct, kw_only=True):
    """The keys of a model that `--json` results have too."""

    finished: bool
    stop_reason: str
    queries: schema.NonNegativeInt
    rows: schema.NonNegativeInt
    notes: tuple[str, ...]
    forbidden: list[dict[str, _Level]]
    error: schema.ErrorRecord
    inputs: tuple[str, ...]
    variables: list[VariableRecord]


class ModelRecord(ModelOverview, kw_only=True):
    """A `CategoricalData`: the top-level object, after its `format` and `version` keys."""

    dtype: str
    flat: bool
    outputs: Annotated[list[OutputRecord], Meta(min_length=1)]


def encode_overview(model: CategoricalData) -> ModelOverview:
    """Return the record of everything but the outputs."""
    weights = [each.tolist() for each in model.level_weights] or [[]] * len(model.space.variables)
    return ModelOverview(
        finished=model.finished,
        stop_reason=model.stop_reason,
        queries=model.queries,
        rows=model.rows,
        notes=model.notes,
        forbidden=model.forbidden.to_combinations(),
        error=writer.encode_error(model.error),
        inputs=model.space.column_order or model.input_names,
        variables=[
            VariableRecord(
                name=variable.name,
                levels=variable.levels,
                ordered=variable.is_ordered,
                columns=variable.indicator_columns,
                weights=level_weights,
            )
            for variable, level_weights in zip(model.space.variables, weights, strict=True)
        ],
    )


def encode_output_overview(output: CategoricalOutput) -> OutputOverview:
    """Return the record of an output's test results."""
    return OutputOverview(
        name=output.name,
        kind=schema.KIND_NAMES[output.kind],
        exact=output.exact,
        known_wrong=output.known_wrong,
        error=writer.encode_error(output.error),
        noise=output.noise,
        has_state=output.has_state,
        only_value=output.only_value,
    )


def write_categorical_model(model: CategoricalData, path: str | PathLike[str]) -> None:
    """Write `model` to `path` atomically, or raise FormatError."""
    outputs = [
        OutputRecord(
            **asdict(encode_output_overview(output)),
            confidence=writer.encode_calibration(output.calibration),
            predictor=encode_level_predictor(output.predictor),
        )
        for output in model.outputs
    ]
    record = ModelRecord(
        **asdict(encode_overview(model)), dtype=model.dtype.name, flat=model.flat, outputs=outputs
    )
    writer.write_record(record, schema.CATEGORICAL_VERSION, path)


def decode_categorical_model(document: schema.JsonObject) -> CategoricalData:
    """Return the model in `document`, or raise msgspec.ValidationError with the JSON path."""
    record = msgspec.convert(document, ModelRecord)
    with reader.locate_errors("$.variables"):
        variables = (
            Variable(each.name, each.levels, each.ordered, each.columns)
            for each in record.variables
        )
        space = InputSpace(tuple(variables), record.inputs)
        weight_counts = [len(each.weights) for each in record.variables]
        if any(weight_counts) and weight_counts != space.level_counts.tolist():
            raise ValueError("each variable must have one weight for each level")
    with reader.locate_errors("$.forbidden"):
        forbidden = LevelConstraints.from_combinations(record.forbidden, space)
        forbidden.sample_allowed(np.random.default_rng(0), 1)
    with reader.locate_errors("$"):
        dtype = parse_output_dtype(record.dtype)
        reader.validate_output_count(len(record.outputs), record.flat)
        predictors = [output.predictor for output in record.outputs]
        term_count = sum(len(each.terms) for each in predictors if isinstance(each, FourierRecord))
        if term_count * len(space.variables) > _MAX_TOTAL_DIGITS:
            raise ValueError(f"terms times variables is over the limit of {_MAX_TOTAL_DIGITS:,}")
    outputs = tuple(
        _decode_output(output, f"$.outputs[{index}]", space)
        for index, output in enumerate(record.outputs)
    )
    return CategoricalData(
        input_names=space.column_names,
        outputs=outputs,
        dtype=dtype,
        flat=record.flat,
        error=reader.decode_error(record.error),
        skewed_error=ErrorBound.combine_worst_case(output.skewed_error for output in outputs),
        queries=record.queries,
        stop_reason=record.stop_reason,
        finished=record.finished,
        notes=record.notes,
        rows=record.rows,
        forbidden=forbidden,
        level_weights=tuple(
            np.array(each.weights) / sum(each.weights) for each in record.variables if each.weights
        ),
    )


def _decode_output(record: OutputRecord, json_path: str, space: InputSpace) -> CategoricalOutput:
    kind = reader.KINDS_BY_NAME[record.kind]
    with reader.locate_errors(f"{json_path}.predictor"):
        predictor = decode_level_predictor(record.predictor, space)
    with reader.locate_errors(f"{json_path}.confidence"):
        calibration = reader.decode_calibration(record.confidence)
        if (calibration is None) != (kind == OutputKind.REAL):
            raise ValueError(f"confidence does not match kind {record.kind!r}")
    return CategoricalOutput(
        name=record.name,
        kind=kind,
        predictor=predictor,
        calibration=calibration,
        error=reader.decode_error(record.error),
        skewed_error=ErrorBound.create_untested(kind == OutputKind.REAL),
        exact=record.exact,
        known_wrong=record.known_wrong,
        noise_level=record.noise,
        is_stateful=record.has_state,
        only_value=record.only_value,
    )
