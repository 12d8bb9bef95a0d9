"""What a passive learner receives and returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.parities import IndexSet, Parities
from walshlearn.bits.runtime import BoolArray, IntArray
from walshlearn.bits.simulation import AigSimulator
from walshlearn.logic.circuit import AigBuilder
from walshlearn.logic.cones import copy_cones
from walshlearn.logic.predictors import CircuitPredictor
from walshlearn.logic.threshold import Threshold

type Classifier = CircuitPredictor | Threshold

GATES_PER_DIGIT = 7
"""A nonzero binary digit of a weight costs one full adder."""
_GATES_PER_XOR = 3
_MAX_COUNTED_TERMS = 256
_HINT_TERM_COUNT = 32


@dataclass(frozen=True, eq=False)
class Examples:
    """Inputs in random order, with the label of each row."""

    inputs: BitMatrix
    labels: BoolArray

    def __len__(self) -> int:
        return len(self.labels)

    def slice_rows(self, start: int, stop: int) -> Self:
        return type(self)(self.inputs.slice_rows(start, stop), self.labels[start:stop])

    def count_errors(self, classifier: Classifier) -> int:
        return int(np.count_nonzero(classifier(self.inputs) != self.labels))

    def evaluate_literals(self, builder: AigBuilder, literals: Sequence[int]) -> BitMatrix:
        """Return a column for each of `literals`, which are signals of `builder`."""
        roots = np.array(literals, np.int64)
        return AigSimulator(builder.n, builder.get_gates(), roots)(self.inputs)


@dataclass(frozen=True, kw_only=True)
class Problem:
    """One Boolean output to learn.

    Attributes:
        training: The examples to fit.
        validation: Other examples, by which a learner stops.
        input_names: They are hints for words.
        input_indices: The inputs that may be used.
        parities: The terms of the output's spectrum, largest first. They are hints too.
        max_gates: No learner spends time on a larger circuit.
        seed: Seeds all random choices.
        doubling_cost: Twice the gates count as this many validation errors.
    """

    training: Examples
    validation: Examples
    input_names: tuple[str, ...]
    input_indices: IntArray
    parities: Parities
    max_gates: int
    seed: int
    doubling_cost: float = 0.1

    @property
    def largest_terms(self) -> list[IndexSet]:
        """The first few of `parities`, without the constant."""
        return [term for term in self.parities[:_HINT_TERM_COUNT].iter_terms() if term]

    def create_features(self) -> tuple[AigBuilder, list[int]]:
        """Return a builder, and in it the literals of the inputs and then of the parities."""
        builder = AigBuilder(len(self.input_names))
        terms = [*self.input_indices[:, None].tolist(), *self.largest_terms]
        literals = (builder.add_parity(2 * index + 2 for index in term) for term in terms)
        return builder, list(dict.fromkeys(literals))


@dataclass(frozen=True)
class Fit:
    """A learner's result.

    Attributes:
        classifier: It was fitted to the training examples.
        refit: Fits the same form to more examples, within about the same number of gates. None if
            more examples cannot improve it.
    """

    classifier: Classifier
    refit: Callable[[Examples], Classifier] | None = None


def build_classifier(builder: AigBuilder, literal: int, form: str) -> CircuitPredictor:
    """Return the cone of `literal` as a predictor. Its ports have no names."""
    return CircuitPredictor(builder.build_circuit([""] * builder.n, [""], [literal]), 0, form)


def emit_classifier(builder: AigBuilder, classifier: Classifier) -> int:
    """Add the gates of `classifier` to `builder`, and return its literal."""
    if isinstance(classifier, Threshold):
        return classifier.emit_nodes(builder)
    circuit = classifier.circuit
    roots = [int(circuit.outputs[classifier.output_index])]
    return copy_cones(builder, circuit.gates, roots, builder.input_literals)[0]


def count_gates(classifier: Classifier) -> int:
    """Return the number of gates, or an upper bound on it for a large threshold function."""
    if not isinstance(classifier, Threshold):
        return classifier.cone.gate_count
    if len(classifier.weights) <= _MAX_COUNTED_TERMS:
        builder = AigBuilder(classifier.parities.n)
        return build_classifier(builder, classifier.emit_nodes(builder), "").cone.gate_count
    digit_count = np.bitwise_count(classifier.weights).sum()
    width = int(np.abs(classifier.weights).sum()).bit_length()
    xor_count = np.maximum(classifier.parities.degrees - 1, 0).sum()
    return int(GATES_PER_DIGIT * (digit_count + width) + _GATES_PER_XOR * xor_count)
