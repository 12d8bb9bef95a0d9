"""Conversion of a model to a netlist or to source code."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

import numpy as np

from walshlearn.bits import sampling
from walshlearn.formats.atomic import write_atomically
from walshlearn.formats.writers import get_writer
from walshlearn.logic.circuit import AigBuilder, Circuit
from walshlearn.logic.expressions.lowering import lower_to_circuit
from walshlearn.logic.expressions.predictor import ExpressionPredictor
from walshlearn.logic.predictors import CircuitPredictor, ParitySum
from walshlearn.logic.threshold import Threshold
from walshlearn.model.data import ModelData
from walshlearn.netlist.effort import EFFORTS, Effort
from walshlearn.utils import formatting
from walshlearn.utils.errors import InputError

if TYPE_CHECKING:
    from walshlearn.model.expressions import ModelExpressions

_MAX_RECOVERED_GATES = 200_000
"""A larger netlist is exported without its equations, whose recovery would exceed the timeout."""
_VERIFICATION_INPUT_COUNT = 4096


def build_netlist(model: ModelData) -> Circuit:
    """Return an unoptimized circuit that computes the predictions of `model`.

    Raises:
        InputError: `model` has a real output.
    """
    builder = AigBuilder(model.n)
    output_literals = []
    subcircuit_outputs: dict[Circuit, list[int]] = {}
    for output in model.outputs:
        predictor = output.predictor
        if isinstance(predictor, ParitySum):
            real_names = [
                other.name for other in model.outputs if isinstance(other.predictor, ParitySum)
            ]
            raise InputError(
                "a netlist has only Boolean outputs, and "
                f"these are real: {formatting.format_list(real_names)}"
            )
        if isinstance(predictor, CircuitPredictor):
            circuit = predictor.circuit
            if circuit not in subcircuit_outputs:
                subcircuit_outputs[circuit] = builder.add_subcircuit(
                    circuit.gates, circuit.outputs, builder.input_literals
                )
            output_literals.append(subcircuit_outputs[circuit][predictor.output_index])
        else:
            output_literals.append(predictor.emit_nodes(builder))
    return builder.build_circuit(model.input_names, model.output_names, output_literals)


def export_model(
    model: ModelData,
    path: str | PathLike[str],
    get_expressions: Callable[[], ModelExpressions],
    structural: bool,
    effort: Effort = "medium",
) -> Circuit:
    """Write `model` as a netlist or as source code, with its test results as comments.

    Args:
        model: A model whose outputs are all Boolean.
        path: The destination. Its suffix selects the format.
        get_expressions: Returns the model's expressions, once the arguments have been validated.
        structural: Whether Verilog is written as gates.
        effort: How hard a netlist is optimized. Source code has no gates, so its effort is low.

    Returns:
        The optimized circuit.

    Raises:
        InputError: `model` has a real output, `effort` is unknown, or `path` has an unknown suffix
            or is not writable.
    """
    from walshlearn.formats.printers.c99 import format_c
    from walshlearn.formats.printers.verilog import format_verilog
    from walshlearn.model.equations import describe_origin

    start_time = monotonic()
    if effort not in tuple(EFFORTS):
        raise InputError(f"effort must be 'low', 'medium' or 'high', not {effort!r}")
    path = Path(path)
    printers = {".c": format_c} if structural else {".c": format_c, ".v": format_verilog}
    format_source = printers.get(path.suffix.lower())
    serialize_circuit = None if format_source else get_writer(path)
    learned_circuit = build_netlist(model)
    names = model.input_names, model.output_names
    lowered_circuit = None
    if format_source or len(learned_circuit.gates) <= _MAX_RECOVERED_GATES:
        expressions = get_expressions()
        graph = expressions.graph
        roots = list(expressions.roots.values())
        lowered_circuit = lower_to_circuit(graph, roots, *names)
    circuit = _optimize_netlist(
        model, learned_circuit, lowered_circuit, "low" if format_source else effort, start_time
    )
    comments = describe_origin(model)
    if format_source:
        write_atomically(path, format_source(graph, roots, *names, comments, path.stem).encode())
    elif serialize_circuit:
        write_atomically(path, serialize_circuit(circuit, path.stem, comments))
    return circuit


def _optimize_netlist(
    model: ModelData, learned: Circuit, lowered: Circuit | None, effort: Effort, start_time: float
) -> Circuit:
    """Optimize the `learned` netlist of `model`, or the one `lowered` from its expressions."""
    from walshlearn.netlist.optimization import optimize_circuit

    is_word_level = all(
        isinstance(output.predictor, ExpressionPredictor | Threshold) for output in model.outputs
    )
    optimized = optimize_circuit(
        learned,
        effort,
        lowered,
        is_word_level=is_word_level,
        deadline=start_time + EFFORTS[effort].timeout,
    )
    inputs = sampling.sample_skewed(np.random.default_rng(0), model.n, _VERIFICATION_INPUT_COUNT)
    expected = learned.simulate(inputs).words
    assert all(
        np.array_equal(each.simulate(inputs).words, expected)
        for each in (lowered, optimized)
        if each
    )
    return optimized
