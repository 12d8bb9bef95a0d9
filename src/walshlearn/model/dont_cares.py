"""Simplifying a model's logic on the inputs where its outputs may have any value.

The predictors themselves change, so that every form of the model still equals `predict`. They
change only on don't-cares, so the test results hold on all other inputs.
"""

from collections.abc import Callable
from dataclasses import replace

from walshlearn.core.three_state import find_enable_indices
from walshlearn.logic.circuit import FALSE, AigBuilder
from walshlearn.logic.expressions.predictor import ExpressionPredictor
from walshlearn.logic.predictors import CircuitPredictor
from walshlearn.logic.recovery.manager import select_outputs
from walshlearn.logic.two_level.cover import Cover
from walshlearn.logic.two_level.minimization import minimize_output
from walshlearn.logic.two_level.solver import CoverLimitError
from walshlearn.model.data import ModelData, OutputModel, merge_output_circuits
from walshlearn.model.expressions import get_source_word

_FORM = "sum of products"
_MAX_PRODUCTS = 300
_MAX_GATES = 5000
_MAX_GATE_RATIO = 3
"""A cover replaces logic only if it has at most this multiple of its gates, plus a margin."""
_GATE_MARGIN = 32


def minimize_with_dont_cares[Result: ModelData](
    model: Result, should_stop: Callable[[], bool]
) -> Result:
    """Return `model` with a minimal sum of products for each output that has don't-cares.

    Those are the oracle's own, the forbidden inputs, and the rows where a pin is undriven. An
    output keeps its logic if it has known errors, is a bit of a word, or has no small cover.
    All remaining outputs do once `should_stop` returns True.
    """
    outputs = list(model.outputs)
    for index, enable_index in find_enable_indices(model.output_names).items():
        outputs[index] = _add_undriven_rows(outputs[index], outputs[enable_index])
    has_cover = False
    for index, output in enumerate(outputs):
        has_dont_cares = output.dont_cares or model.forbidden
        if has_dont_cares and not should_stop() and (cover := _find_cover(model, output)):
            outputs[index] = _replace_predictor(model, output, cover)
            has_cover = True
    merged = merge_output_circuits(model.input_names, outputs) if has_cover else tuple(outputs)
    return replace(model, outputs=merged)


def _add_undriven_rows(output: OutputModel, enable: OutputModel) -> OutputModel:
    """Where the oracle declares no don't-cares, take them from the learned enable."""
    predictor = enable.predictor
    if output.dont_cares or enable.known_wrong or not isinstance(predictor, CircuitPredictor):
        return output
    circuit = select_outputs(predictor.circuit, [predictor.output_index])
    return replace(output, dont_cares=replace(circuit, outputs=circuit.outputs ^ 1))


def _find_cover(model: ModelData, output: OutputModel) -> Cover | None:
    predictor = output.predictor
    if output.known_wrong or not isinstance(predictor, CircuitPredictor) or _is_word_bit(predictor):
        return None
    support = set(output.support.tolist())
    is_constrained = any(support.intersection(cube) for cube in model.forbidden.cubes)
    if not (output.dont_cares or is_constrained):
        return None
    builder = AigBuilder(model.n)
    literal = model.forbidden.emit_allowed_literal(builder) ^ 1
    if own := output.dont_cares:
        own_literal = builder.add_subcircuit(own.gates, own.outputs, builder.input_literals)[0]
        literal = builder.add_or(literal, own_literal)
    gate_count = predictor.cone.gate_count
    if literal == FALSE or gate_count + len(builder) > _MAX_GATES:
        return None
    dont_cares = builder.build_circuit(model.input_names, [output.name], [literal])
    function = select_outputs(predictor.circuit, [predictor.output_index])
    max_gates = _MAX_GATE_RATIO * gate_count + _GATE_MARGIN
    try:
        cover = minimize_output(function, min(max_gates, _MAX_PRODUCTS), dont_cares)
    except CoverLimitError:
        return None
    builder = AigBuilder(model.n)
    cover.emit_nodes(builder)
    return cover if len(builder) <= max_gates else None


def _is_word_bit(predictor: CircuitPredictor) -> bool:
    if not isinstance(predictor, ExpressionPredictor):
        return False
    return predictor.graph.get_width(get_source_word(predictor.graph, predictor.root)) > 1


def _replace_predictor(model: ModelData, output: OutputModel, cover: Cover) -> OutputModel:
    builder = AigBuilder(model.n)
    circuit = builder.build_circuit(model.input_names, [output.name], [cover.emit_nodes(builder)])
    # The search took the oracle's don't-cares for 0. A requested guarantee is kept.
    stats = output.spectrum.stats
    is_outdated = output.dont_cares and not (stats and stats.guaranteed)
    return replace(
        output,
        predictor=CircuitPredictor(circuit, 0, _FORM),
        has_logic_spectrum=output.has_logic_spectrum or bool(is_outdated),
    )
