"""Deserialization of a model file, which may be corrupt or edited by hand.

Kernels do no bounds checking, so every size and index that they rely on is validated here.
"""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np

from walshlearn.bits.parities import Parities
from walshlearn.bits.runtime import FloatArray
from walshlearn.core import ports
from walshlearn.core.forbidden import ForbiddenCubes
from walshlearn.core.outputs import OutputKind, parse_output_dtype
from walshlearn.core.spectrum import SearchStats, Spectrum
from walshlearn.formats.text import decode_text, read_bytes
from walshlearn.logic.circuit import Circuit
from walshlearn.logic.expressions.predictor import ExpressionPredictor, create_expression_predictors
from walshlearn.logic.expressions.serialization import deserialize_graph
from walshlearn.logic.predictors import CircuitPredictor, LinkFunction, ParitySum, Predictor
from walshlearn.logic.threshold import Threshold
from walshlearn.model import schema
from walshlearn.model.bounds import ErrorBound
from walshlearn.model.calibration import Calibration, Curve
from walshlearn.model.data import ModelData, OutputModel
from walshlearn.model.histogram import Histogram
from walshlearn.utils.errors import FormatError

_MAX_MASK_BITS = 2**34  # terms times inputs, over the whole model
_MAX_JSON_VALUES = 200_000_000
_MAX_THRESHOLD_WEIGHT_SUM = 2**52  # keeps the weighted sum exact in float64
KINDS_BY_NAME = {name: kind for kind, name in schema.KIND_NAMES.items()}


def read_document(path: Path) -> schema.JsonObject:
    """Parse the JSON at `path`, and validate its `format` and `version`."""
    text = decode_text(path, read_bytes(path))
    if sum(map(text.count, ",[{")) > _MAX_JSON_VALUES:
        raise FormatError(path, None, f"the model is over the limit of {_MAX_JSON_VALUES:,} values")
    try:
        # Unlike msgspec.json, json accepts lone surrogates in names and reports line numbers.
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        cause = f"this is not a whole model file: {getattr(error, 'msg', error)}"
        raise FormatError(path, getattr(error, "lineno", None), cause) from None
    if not isinstance(document, dict) or document.get("format") != schema.FORMAT_NAME:
        raise FormatError(path, None, "this JSON file is not a walshlearn model")
    if (version := document.get("version")) not in schema.READABLE_VERSIONS:
        cause = (
            f"the model has format version {version!r}, and this release reads "
            f"up to {max(schema.READABLE_VERSIONS)}: upgrade walshlearn"
        )
        raise FormatError(path, None, cause)
    return document


@contextmanager
def locate_errors(json_path: str) -> Iterator[None]:
    """Convert a ValueError to a ValidationError that names `json_path`, as msgspec's own do."""
    try:
        yield
    except msgspec.ValidationError:
        raise
    except (ValueError, TypeError, OverflowError) as error:
        raise msgspec.ValidationError(f"{error} - at `{json_path}`") from None


def decode_model(document: schema.JsonObject) -> ModelData:
    """Return the model in `document`, or raise msgspec.ValidationError with the JSON path."""
    record = msgspec.convert(document, schema.ModelRecord)
    with locate_errors("$"):
        _validate_sizes(record)
        input_names = ports.validate_names(record.inputs, len(record.inputs), "inputs")
    with locate_errors("$.dtype"):
        dtype = parse_output_dtype(record.dtype)
    with locate_errors("$.forbidden"):
        cubes = [dict(cube) for cube in record.forbidden]
        forbidden = ForbiddenCubes.from_combinations(cubes, input_names)
    with locate_errors("$.circuit"):
        circuit = _decode_circuit(record.circuit, input_names) if record.circuit else None
    with locate_errors("$.graph"):
        expressions = _decode_graph(record.graph, len(input_names)) if record.graph else []
    return ModelData(
        input_names=input_names,
        outputs=tuple(
            _decode_output(output, f"$.outputs[{index}]", input_names, circuit, expressions)
            for index, output in enumerate(record.outputs)
        ),
        dtype=dtype,
        flat=record.flat,
        error=decode_error(record.error),
        skewed_error=decode_error(record.skewed_error),
        queries=record.queries,
        stop_reason=record.stop_reason,
        finished=record.finished,
        notes=record.notes,
        forbidden=forbidden,
        levels=record.levels,
        rows=record.rows,
        history=record.history,
        aliases=record.aliases,
    )


def validate_output_count(output_count: int, is_flat: bool) -> None:
    """Raise ValueError if a flat model has several outputs."""
    if is_flat and output_count != 1:
        raise ValueError(f"outputs must have length 1 if flat is true, not {output_count}")


def _validate_sizes(record: schema.ModelRecord) -> None:
    """Raise ValueError if the counts of ports, levels or terms conflict or exceed a limit."""
    input_count = len(record.inputs)
    output_count = len(record.outputs)
    if (port_count := max(input_count, output_count)) > ports.MAX_PORTS:
        raise ValueError(f"{port_count:,} ports is over the limit of {ports.MAX_PORTS:,} ports")
    validate_output_count(output_count, record.flat)
    if len(record.levels) not in (0, input_count):
        raise ValueError(f"levels must have length 0 or {input_count}, not {len(record.levels)}")
    if any(max(index, source or 0) >= input_count for index, source, _ in record.aliases):
        raise ValueError(f"aliases must hold input indices below {input_count}")
    term_count = 0
    for output in record.outputs:
        term_count += len(output.spectrum.terms)
        if not isinstance(output.predictor, schema.LogicRecord):
            term_count += len(output.predictor.terms)
    if term_count * input_count > _MAX_MASK_BITS:
        raise ValueError(
            f"{term_count:,} terms times {input_count:,} inputs is over the limit of "
            f"{_MAX_MASK_BITS:,}"
        )


def _decode_circuit(record: schema.CircuitRecord, input_names: tuple[str, ...]) -> Circuit:
    fanin_count = len(record.gates)
    if fanin_count % 2:
        raise ValueError(f"gates must have an even length, not {fanin_count}")
    literals = np.array([*record.gates, *record.outputs], np.float64)
    # A fanin may reference the gates before its own, and an output may reference any gate.
    visible_gate_counts = np.minimum(np.arange(len(literals)), fanin_count) // 2
    limits = 2 * (len(input_names) + 1 + visible_gate_counts)
    if len(invalid := literals[(literals >= limits) | (literals % 1 != 0)]):
        raise ValueError(f"gates and outputs must be literals of earlier nodes, not {invalid[0]:g}")
    gates, outputs = np.split(literals.astype(np.int64), [fanin_count])
    output_names = ports.generate_names("y", len(outputs))
    return Circuit(input_names, output_names, gates.reshape(-1, 2), outputs)


def _decode_graph(document: schema.JsonObject, input_count: int) -> list[ExpressionPredictor]:
    graph, roots = deserialize_graph(document, input_count)
    if any(graph.get_width(root) != 1 for root in roots):
        raise ValueError("each root must have a width of 1")
    return create_expression_predictors(graph, roots)


def _decode_output(
    record: schema.OutputRecord,
    json_path: str,
    input_names: tuple[str, ...],
    circuit: Circuit | None,
    expressions: list[ExpressionPredictor],
) -> OutputModel:
    with locate_errors(f"{json_path}.spectrum"):
        spectrum = _decode_spectrum(record, input_names)
    with locate_errors(f"{json_path}.predictor"):
        predictor = _decode_predictor(record.predictor, len(input_names), circuit, expressions)
    with locate_errors(f"{json_path}.confidence"):
        calibration = decode_calibration(record.confidence)
    with locate_errors(f"{json_path}.histogram"):
        histogram = _decode_histogram(record.histogram) if record.histogram else None
    with locate_errors(f"{json_path}.dont_cares"):
        dont_cares = _decode_circuit(record.dont_cares, input_names) if record.dont_cares else None
        if dont_cares and len(dont_cares.outputs) != 1:
            raise ValueError(f"outputs must have length 1, not {len(dont_cares.outputs)}")
    kind = KINDS_BY_NAME[record.kind]
    with locate_errors(json_path):
        is_real = kind == OutputKind.REAL
        if not is_real == isinstance(predictor, ParitySum) == (calibration is None):
            raise ValueError(f"predictor or confidence does not match kind {record.kind!r}")
    return OutputModel(
        name=record.name,
        kind=kind,
        spectrum=spectrum,
        predictor=predictor,
        calibration=calibration,
        error=decode_error(record.error),
        skewed_error=decode_error(record.skewed_error),
        exact=record.exact,
        known_wrong=record.known_wrong,
        histogram=histogram,
        has_logic_spectrum=record.has_logic_spectrum,
        dont_cares=dont_cares,
    )


def _decode_spectrum(record: schema.OutputRecord, input_names: tuple[str, ...]) -> Spectrum:
    parities = _decode_terms(record.spectrum.terms, len(input_names))
    return Spectrum(
        parities,
        _decode_array(record.spectrum.coefficients, len(parities), "coefficients"),
        _decode_array(record.spectrum.standard_errors, len(parities), "standard_errors"),
        input_names,
        _decode_search(record.search) if record.search else None,
    )


def _decode_predictor(
    record: schema.PredictorRecord,
    input_count: int,
    circuit: Circuit | None,
    expressions: list[ExpressionPredictor],
) -> Predictor:
    if isinstance(record, schema.GraphOutputRecord):
        if record.output >= len(expressions):
            raise ValueError(f"the graph has no root {record.output}")
        return expressions[record.output]
    if isinstance(record, schema.CircuitOutputRecord):
        if circuit is None or record.output >= len(circuit.outputs):
            raise ValueError(f"the circuit has no output {record.output}")
        return CircuitPredictor(circuit, record.output, record.form)
    parities = _decode_terms(record.terms, input_count)
    weights = _decode_array(record.weights, len(parities), "weights")
    if isinstance(record, schema.SumRecord):
        return ParitySum(parities, weights)
    if isinstance(record, schema.LinkedSumRecord):
        outputs = _decode_array(record.answers, len(record.sums), "answers")
        return ParitySum(parities, weights, LinkFunction(np.array(record.sums), outputs))
    if (weights != np.rint(weights)).any() or np.abs(weights).sum() >= _MAX_THRESHOLD_WEIGHT_SUM:
        raise ValueError("weights must be integers whose absolute values sum to less than 2^52")
    return Threshold(parities, weights.astype(np.int64), record.threshold)


def _decode_terms(terms: schema.Terms, input_count: int) -> Parities:
    if (max_index := max(chain.from_iterable(terms), default=-1)) >= input_count:
        raise ValueError(f"terms must hold input indices below {input_count}, not {max_index}")
    parities = Parities.from_terms(input_count, terms)
    if np.bitwise_count(parities.masks).sum() != sum(map(len, terms)):
        raise ValueError("a term holds the same input index twice")
    return parities


def _decode_array(values: Sequence[float], expected_length: int, key: str) -> FloatArray:
    if len(values) != expected_length:
        raise ValueError(f"{key} must have length {expected_length}, not {len(values)}")
    return np.array(values, np.float64)


def decode_error(record: schema.ErrorRecord) -> ErrorBound:
    return ErrorBound(
        estimate=math.inf if record.estimate is None else record.estimate,
        upper=math.inf if record.upper is None else record.upper,
        tests=record.tests,
        wrong=record.wrong,
        untested_share=record.untested_share,
        residual_bounds=record.residual_bounds or None,
    )


def _decode_search(record: schema.SearchRecord) -> SearchStats:
    return SearchStats(
        queries=record.queries,
        stop_reason=record.stop_reason,
        theta=record.theta,
        delta=record.delta,
        guaranteed=record.guaranteed,
        noise=record.noise,
        has_state=record.has_state,
        extended=record.extended,
    )


def decode_calibration(record: schema.ConfidenceRecord | None) -> Calibration | None:
    if record is None:
        return None
    return Calibration(_decode_curve(record.if_false), _decode_curve(record.if_true))


def _decode_curve(record: schema.CurveRecord) -> Curve:
    accuracies = _decode_array(record.accuracies, len(record.margins), "accuracies")
    return np.array(record.margins), accuracies


def _decode_histogram(record: schema.HistogramRecord) -> Histogram:
    if len(set(map(len, record.counts))) != 1:
        raise ValueError("the three lists in counts must have equal lengths")
    counts = np.array(record.counts, np.int64)
    if not counts[:2].any():
        raise ValueError("counts must include at least one test")
    return Histogram(record.start, record.width, counts)
