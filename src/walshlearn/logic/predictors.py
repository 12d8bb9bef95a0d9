"""Predictors: callables that map a batch of inputs to the values of one output."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.parities import Parities
from walshlearn.bits.runtime import BoolArray, FloatArray
from walshlearn.bits.simulation import AigSimulator
from walshlearn.logic.circuit import AigBuilder, Circuit
from walshlearn.logic.threshold import Threshold


class LinkFunction(NamedTuple):
    """An increasing piecewise linear map from `sums` to `outputs`, constant beyond its ends."""

    sums: FloatArray
    outputs: FloatArray


@dataclass(frozen=True)
class ParitySum:
    """A real output: a weighted sum of parities, each +1 or -1, mapped through `link` if given."""

    parities: Parities
    weights: FloatArray
    link: LinkFunction | None = None

    def __call__(self, inputs: BitMatrix) -> FloatArray:
        sums = self.parities.evaluate_sum(self.weights, inputs)
        return sums if self.link is None else np.interp(sums, *self.link)


@dataclass(frozen=True)
class CircuitPredictor:
    """A synthesized Boolean output.

    Attributes:
        circuit: The circuit that all synthesized outputs of a model share.
        output_index: Index into `circuit.outputs`.
        form: The representation that the learner found, such as "cubes".
    """

    circuit: Circuit
    output_index: int
    form: str

    @cached_property
    def cone(self) -> AigSimulator:
        """A simulator of only the gates on which this output depends."""
        return self.circuit.create_output_simulator(self.output_index)

    def __call__(self, inputs: BitMatrix) -> BoolArray:
        return self.cone(inputs).get_column(0)


Predictor = ParitySum | Threshold | CircuitPredictor


def merge_circuits(input_names: Sequence[str], predictors: Sequence[Predictor]) -> list[Predictor]:
    """Return `predictors` with the gates of all plain `CircuitPredictor`s in one circuit.

    A model holds them that way. Subclasses, which keep an expression, are unchanged.
    """
    logic = {
        index: predictor
        for index, predictor in enumerate(predictors)
        if type(predictor) is CircuitPredictor
    }
    builder = AigBuilder(len(input_names))
    literals = {
        circuit: builder.add_subcircuit(circuit.gates, circuit.outputs, builder.input_literals)
        for circuit in dict.fromkeys(each.circuit for each in logic.values())
    }
    roots = [literals[each.circuit][each.output_index] for each in logic.values()]
    merged = builder.build_circuit(input_names, list(map(str, logic)), roots)
    result = list(predictors)
    for position, (index, predictor) in enumerate(logic.items()):
        result[index] = CircuitPredictor(merged, position, predictor.form)
    return result


def create_batch_predictor(
    predictors: Sequence[Predictor], inputs: BitMatrix
) -> Callable[[int], NDArray[Any]]:
    """Return a function that evaluates one of `predictors`, given its index, on `inputs`.

    A circuit that several predictors share is simulated once, during this call.
    """
    use_counts = Counter(
        predictor.circuit for predictor in predictors if isinstance(predictor, CircuitPredictor)
    )
    shared_outputs = {
        circuit: circuit.simulate(inputs) for circuit, count in use_counts.items() if count > 1
    }

    def predict_output(index: int) -> NDArray[Any]:
        predictor = predictors[index]
        if isinstance(predictor, CircuitPredictor) and predictor.circuit in shared_outputs:
            return shared_outputs[predictor.circuit].get_column(predictor.output_index)
        return predictor(inputs)

    return predict_output
