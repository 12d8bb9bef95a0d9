"""Serialization of a model to the versioned JSON format that `schema` defines."""

import json
import math
from os import PathLike
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import asdict

from walshlearn.core.spectrum import SearchStats
from walshlearn.formats.atomic import write_atomically
from walshlearn.logic.circuit import Circuit
from walshlearn.logic.expressions.predictor import ExpressionPredictor
from walshlearn.logic.expressions.serialization import serialize_graph
from walshlearn.logic.predictors import CircuitPredictor, ParitySum, Predictor
from walshlearn.model import schema
from walshlearn.model.bounds import ErrorBound
from walshlearn.model.calibration import Calibration, Curve
from walshlearn.model.data import ModelData, OutputModel
from walshlearn.model.histogram import Histogram


def write_model(model: ModelData, path: str | PathLike[str]) -> None:
    """Write `model` to `path` atomically, or raise FormatError."""
    predictors = (output.predictor for output in model.outputs)
    expressions = [each for each in predictors if isinstance(each, ExpressionPredictor)]
    roots = dict.fromkeys(each.root for each in expressions)
    root_indices = {root: index for index, root in enumerate(roots)}
    record = schema.ModelRecord(
        **asdict(_encode_overview(model)),
        dtype=model.dtype.name,
        flat=model.flat,
        history=model.history,
        aliases=model.aliases,
        circuit=_encode_circuit(model),
        graph=serialize_graph(expressions[0].graph, list(root_indices)) if expressions else None,
        outputs=[_encode_output(output, root_indices) for output in model.outputs],
    )
    write_record(record, schema.FORMAT_VERSION, path)


def write_record(record: msgspec.Struct, version: int, path: str | PathLike[str]) -> None:
    """Write the top-level `record` of a model file of format `version`."""
    # The command line recognizes a model file by its leading "format" key.
    header = {"format": schema.FORMAT_NAME, "version": version}
    # Unlike msgspec.json, json can encode lone surrogates in names, and it rejects NaN.
    text = json.dumps(header | convert_to_json(record), allow_nan=False, separators=(",", ":"))
    write_atomically(Path(path), f"{text}\n".encode())


def serialize_overview(model: ModelData) -> schema.JsonObject:
    """Return the keys of `schema.ModelOverview` for `model`."""
    return convert_to_json(_encode_overview(model))


def serialize_output_overview(output: OutputModel) -> schema.JsonObject:
    """Return the keys of `schema.OutputOverview` for `output`."""
    return convert_to_json(_encode_output_overview(output))


def convert_to_json(record: msgspec.Struct) -> schema.JsonObject:
    document: schema.JsonObject = msgspec.to_builtins(record, enc_hook=_convert_scalar)
    return document


def _convert_scalar(value: object) -> object:
    """Return the builtin equivalent of a NumPy scalar or of an instance of a subclass."""
    if isinstance(value, np.generic):
        return value.item()
    return json.loads(json.dumps(value))


def _encode_overview(model: ModelData) -> schema.ModelOverview:
    return schema.ModelOverview(
        finished=model.finished,
        stop_reason=model.stop_reason,
        queries=model.queries,
        rows=model.rows,
        levels=model.levels,
        notes=model.notes,
        forbidden=[list(cube.items()) for cube in model.forbidden.cubes],
        error=encode_error(model.error),
        skewed_error=encode_error(model.skewed_error),
        inputs=model.input_names,
    )


def _encode_output_overview(output: OutputModel) -> schema.OutputOverview:
    stats = output.spectrum.stats
    return schema.OutputOverview(
        name=output.name,
        kind=schema.KIND_NAMES[output.kind],
        exact=output.exact,
        known_wrong=output.known_wrong,
        never_changed=output.never_changed,
        error=encode_error(output.error),
        skewed_error=encode_error(output.skewed_error),
        search=_encode_search(stats) if stats else None,
    )


def _encode_output(output: OutputModel, root_indices: dict[int, int]) -> schema.OutputRecord:
    spectrum = output.spectrum
    return schema.OutputRecord(
        **asdict(_encode_output_overview(output)),
        spectrum=schema.SpectrumRecord(
            terms=list(spectrum.parities.iter_terms()),
            coefficients=spectrum.coefficients.tolist(),
            standard_errors=spectrum.errors.tolist(),
        ),
        predictor=_encode_predictor(output.predictor, root_indices),
        has_logic_spectrum=output.has_logic_spectrum,
        dont_cares=_encode_gates(output.dont_cares) if output.dont_cares else None,
        histogram=_encode_histogram(output.histogram) if output.histogram else None,
        confidence=encode_calibration(output.calibration),
    )


def encode_error(bound: ErrorBound) -> schema.ErrorRecord:
    return schema.ErrorRecord(
        estimate=None if bound.estimate == math.inf else bound.estimate,
        upper=None if bound.upper == math.inf else bound.upper,
        tests=bound.tests,
        wrong=bound.wrong,
        untested_share=bound.untested_share,
        residual_bounds=bound.residual_bounds or msgspec.UNSET,
    )


def _encode_search(stats: SearchStats) -> schema.SearchRecord:
    return schema.SearchRecord(
        queries=stats.queries,
        stop_reason=stats.stop_reason,
        theta=stats.theta,
        delta=stats.delta,
        guaranteed=stats.guaranteed,
        noise=stats.noise,
        has_state=stats.has_state,
        extended=stats.extended,
    )


def _encode_histogram(histogram: Histogram) -> schema.HistogramRecord:
    return schema.HistogramRecord(
        start=histogram.start, width=histogram.width, counts=histogram.counts.tolist()
    )


def encode_calibration(calibration: Calibration | None) -> schema.ConfidenceRecord | None:
    if calibration is None:
        return None
    return schema.ConfidenceRecord(
        if_false=_encode_curve(calibration.if_false), if_true=_encode_curve(calibration.if_true)
    )


def _encode_curve(curve: Curve) -> schema.CurveRecord:
    margins, accuracies = curve
    return schema.CurveRecord(margins=margins.tolist(), accuracies=accuracies.tolist())


def _encode_circuit(model: ModelData) -> schema.CircuitRecord | None:
    """Return the circuit that the outputs learned bit by bit share, if there are any."""
    for output in model.outputs:
        if type(output.predictor) is CircuitPredictor:
            return _encode_gates(output.predictor.circuit)
    return None


def _encode_gates(circuit: Circuit) -> schema.CircuitRecord:
    return schema.CircuitRecord(
        gates=circuit.gates.ravel().tolist(), outputs=circuit.outputs.tolist()
    )


def _encode_predictor(predictor: Predictor, root_indices: dict[int, int]) -> schema.PredictorRecord:
    if isinstance(predictor, ExpressionPredictor):
        return schema.GraphOutputRecord(output=root_indices[predictor.root])
    if isinstance(predictor, CircuitPredictor):
        return schema.CircuitOutputRecord(output=predictor.output_index, form=predictor.form)
    terms = list(predictor.parities.iter_terms())
    weights = predictor.weights.tolist()
    if not isinstance(predictor, ParitySum):
        return schema.ThresholdRecord(terms=terms, weights=weights, threshold=predictor.threshold)
    if link := predictor.link:
        return schema.LinkedSumRecord(
            terms=terms, weights=weights, sums=link.sums.tolist(), answers=link.outputs.tolist()
        )
    return schema.SumRecord(terms=terms, weights=weights)
