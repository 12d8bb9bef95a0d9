"""An earlier model's predictors, converted to the ports of the oracle that is learned now."""

from dataclasses import dataclass, replace

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import IntArray
from walshlearn.core.forbidden import ForbiddenCubes
from walshlearn.core.outputs import OutputKind
from walshlearn.core.spectrum import Spectrum
from walshlearn.logic.circuit import AigBuilder
from walshlearn.logic.expressions.graph import ExpressionGraph
from walshlearn.logic.expressions.predictor import ExpressionPredictor, create_expression_predictors
from walshlearn.logic.predictors import CircuitPredictor, ParitySum
from walshlearn.logic.threshold import Threshold
from walshlearn.model.data import ModelData
from walshlearn.model.export import build_netlist
from walshlearn.synthesis.circuit_hypothesis import CircuitHypothesis, ExpressionHypothesis
from walshlearn.synthesis.learner import Hypothesis


@dataclass(frozen=True)
class _ProjectedHypothesis(CircuitHypothesis):
    """Predicts a forbidden input as the session answers it: by an allowed input nearby."""

    forbidden: ForbiddenCubes

    def __call__(self, inputs: BitMatrix) -> BitMatrix:
        return super().__call__(self.forbidden.project_inputs(inputs))


@dataclass(frozen=True, kw_only=True)
class InitialOutput:
    """What an earlier run learned of one output, over the oracle's inputs.

    Attributes:
        kind: The encoding of its values.
        spectrum: The coefficients that the search found.
        is_refuted: Whether that run knew of an error.
        training_count: The queries or rows that it was learned from.
        hypothesis: Its logic, if it had any.
        predictor: Otherwise, its predictor.
    """

    kind: OutputKind
    spectrum: Spectrum
    is_refuted: bool
    training_count: int
    hypothesis: Hypothesis | None
    predictor: ParitySum | Threshold | None


@dataclass(frozen=True, kw_only=True)
class InitialModel:
    """A model to continue from.

    Attributes:
        model: The model, with its own port order.
        input_indices: The oracle's index of each of its inputs.
        output_indices: The oracle's index of each of its outputs.
        is_matched_by_name: Whether the oracle names its outputs. If not, it must have as many.
    """

    model: ModelData
    input_indices: IntArray
    output_indices: IntArray
    is_matched_by_name: bool

    def convert_outputs(
        self, input_names: tuple[str, ...], forbidden: ForbiddenCubes
    ) -> dict[int, InitialOutput]:
        """Return the outputs without state, by the oracle's index.

        Args:
            input_names: The oracle's.
            forbidden: The inputs that the session projects onto allowed ones.
        """
        hypotheses = self._convert_expressions() | self._convert_gates(input_names, forbidden)
        outputs = {}
        for index, output in enumerate(self.model.outputs):
            if output.has_state:
                continue
            predictor = None
            if not isinstance(output.predictor, CircuitPredictor):
                parities = output.predictor.parities.remap_inputs(self.model.n, self.input_indices)
                predictor = replace(output.predictor, parities=parities)
            spectrum = output.spectrum
            parities = spectrum.parities.remap_inputs(self.model.n, self.input_indices)
            outputs[int(self.output_indices[index])] = InitialOutput(
                kind=output.kind,
                spectrum=Spectrum(parities, spectrum.coefficients, spectrum.errors, input_names),
                is_refuted=output.known_wrong,
                training_count=self.model.rows or self.model.queries,
                hypothesis=hypotheses.get(index),
                predictor=predictor,
            )
        return outputs

    def _is_inverted(self, index: int) -> bool:
        """A hypothesis is true where the output is 1, and a predictor where it is -1."""
        return self.model.outputs[index].kind == OutputKind.PLUS_MINUS

    def _convert_expressions(self) -> dict[int, Hypothesis]:
        predictors = {
            index: output.predictor
            for index, output in enumerate(self.model.outputs)
            if isinstance(output.predictor, ExpressionPredictor)
        }
        if not predictors:
            return {}
        graph = ExpressionGraph(self.model.n)
        nodes = graph.copy_nodes(
            next(iter(predictors.values())).graph,
            [predictor.root for predictor in predictors.values()],
            [graph.get_input(index) for index in self.input_indices],
        )
        roots = [
            graph.add_not(node) if self._is_inverted(index) else node
            for index, node in zip(predictors, nodes, strict=True)
        ]
        hypotheses = map(ExpressionHypothesis, create_expression_predictors(graph, roots))
        return dict(zip(predictors, hypotheses, strict=True))

    def _convert_gates(
        self, input_names: tuple[str, ...], forbidden: ForbiddenCubes
    ) -> dict[int, Hypothesis]:
        predictors = {
            index: output.predictor
            for index, output in enumerate(self.model.outputs)
            if type(output.predictor) is CircuitPredictor
        }
        builder = AigBuilder(self.model.n)
        input_literals = np.array(builder.input_literals)[self.input_indices].tolist()
        outputs = tuple(self.model.outputs[index] for index in predictors)
        source = build_netlist(replace(self.model, outputs=outputs))
        copies = builder.add_subcircuit(source.gates, source.outputs, input_literals)
        literals = []
        for index, copy in zip(predictors, copies, strict=True):
            literal = copy ^ self._is_inverted(index)
            # An oracle answers 0 on a don't-care, where minimized logic may be 1.
            if free := self.model.outputs[index].dont_cares:
                (is_free,) = builder.add_subcircuit(free.gates, free.outputs, input_literals)
                literal = builder.add_and(literal, is_free ^ 1)
            literals.append(literal)
        circuit = builder.build_circuit(input_names, source.output_names, literals)
        return {
            index: _ProjectedHypothesis(CircuitPredictor(circuit, position, each.form), forbidden)
            for position, (index, each) in enumerate(predictors.items())
        }
