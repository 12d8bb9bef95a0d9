"""One output of a circuit as a hypothesis."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.logic.circuit import AigBuilder, Circuit
from walshlearn.logic.cubes import CubeMatrix
from walshlearn.logic.expressions.predictor import ExpressionPredictor
from walshlearn.logic.predictors import CircuitPredictor
from walshlearn.logic.recovery.manager import select_outputs
from walshlearn.synthesis.equivalence.justification import sample_circuit_boundary


@dataclass(frozen=True)
class CircuitHypothesis:
    """Implements `Hypothesis` for the gates of `predictor`."""

    predictor: CircuitPredictor

    @property
    def form(self) -> str:
        return self.predictor.form

    def __call__(self, inputs: BitMatrix) -> BitMatrix:
        return self.predictor.cone(inputs)

    def sample_boundary(self, rng: np.random.Generator, cube_count: int) -> CubeMatrix:
        return sample_circuit_boundary(rng, self._circuit, cube_count)

    def emit_nodes(self, builder: AigBuilder) -> int:
        circuit = self._circuit
        return builder.add_subcircuit(circuit.gates, circuit.outputs, builder.input_literals)[0]

    @cached_property
    def _circuit(self) -> Circuit:
        return select_outputs(self.predictor.circuit, [self.predictor.output_index])


@dataclass(frozen=True)
class ExpressionHypothesis(CircuitHypothesis):
    """A node of an expression graph, which a model keeps as an equation."""

    predictor: ExpressionPredictor
