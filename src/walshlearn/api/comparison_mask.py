"""The don't-cares of a model and of its oracle, on which `check` compares nothing."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from walshlearn.api.port_matching import PortMap
from walshlearn.core.outputs import OutputKind
from walshlearn.core.table import Table
from walshlearn.core.three_state import ENABLE_SUFFIX, find_enable_indices
from walshlearn.logic.circuit import FALSE, TRUE, AigBuilder, Circuit
from walshlearn.logic.predictors import CircuitPredictor
from walshlearn.model.model import Model
from walshlearn.oracles.adapters import OracleFunction


def add_missing_enables(model: Model, box: OracleFunction) -> tuple[Model, OracleFunction]:
    """Return both sides with an enable of 1 wherever only the other side's output has one.

    A model that drives an output which the box leaves undriven then differs from it.
    """
    box_names = tuple(map(str, getattr(box, "output_names", None) or ()))
    always_driven = AigBuilder(model.n).build_circuit(model.input_names, ["enable"], [TRUE])
    enables = [
        replace(
            model.outputs[model.output_names.index(name)],
            name=name + ENABLE_SUFFIX,
            predictor=CircuitPredictor(always_driven, 0, "constant"),
            kind=OutputKind.ZERO_ONE,
            dont_cares=None,
        )
        for name in _list_missing_enables(model.output_names, box_names)
    ]
    if isinstance(box, Circuit):
        box = _append_enables(box, _list_missing_enables(box_names, model.output_names))
    return replace(model, outputs=(*model.outputs, *enables)) if enables else model, box


def _list_missing_enables(names: Sequence[str], other_names: Sequence[str]) -> list[str]:
    """Return those of `names` that have an enable only in `other_names`."""
    three_state = [other_names[index] for index in find_enable_indices(other_names)]
    known = set(names)
    return [name for name in three_state if name in known and name + ENABLE_SUFFIX not in known]


def _append_enables(circuit: Circuit, pin_names: Sequence[str]) -> Circuit:
    """Return `circuit` with an enable of 1 for each of `pin_names`."""
    if not (names := [name + ENABLE_SUFFIX for name in pin_names]):
        return circuit

    def append_outputs(source: Circuit, literal: int) -> Circuit:
        outputs = np.append(source.outputs, np.full(len(names), literal))
        return replace(source, output_names=(*source.output_names, *names), outputs=outputs)

    dont_cares = circuit.dont_cares and append_outputs(circuit.dont_cares, FALSE)
    return replace(append_outputs(circuit, TRUE), dont_cares=dont_cares)


def build_dont_care_mask(model: Model, box: OracleFunction, port_map: PortMap) -> Circuit | None:
    """Return a circuit with the model's ports that is 1 where an output is not compared.

    That is where either side has a don't-care, or does not drive a three-state output. None means
    that there is no such input.
    """
    box_masks = [box.dont_cares] if isinstance(box, Circuit | Table) and box.dont_cares else []
    if isinstance(box, Circuit) and find_enable_indices(box.output_names):
        box_masks.append(_build_undriven_mask(box))
    masks = [port_map.align_circuit(mask, model) for mask in box_masks]
    is_boolean = all(output.kind != OutputKind.REAL for output in model.outputs)
    if is_boolean and find_enable_indices(model.output_names):
        masks.append(_build_undriven_mask(model.netlist()))
    builder = AigBuilder(model.n)

    def add_mask(mask: Circuit) -> list[int]:
        return builder.add_subcircuit(mask.gates, mask.outputs, builder.input_literals)

    own_literals = [
        add_mask(output.dont_cares)[0] if output.dont_cares else FALSE for output in model.outputs
    ]
    literals = list(
        map(builder.add_disjunction, zip(own_literals, *map(add_mask, masks), strict=True))
    )
    if not any(literals):
        return None
    return builder.build_circuit(model.input_names, model.output_names, literals)


def _build_undriven_mask(circuit: Circuit) -> Circuit:
    """Return a circuit with the same ports that is 1 where a three-state output is undriven."""
    literals = np.full(len(circuit.outputs), FALSE)
    for index, enable_index in find_enable_indices(circuit.output_names).items():
        literals[index] = circuit.outputs[enable_index] ^ 1
    return replace(circuit, outputs=literals)
