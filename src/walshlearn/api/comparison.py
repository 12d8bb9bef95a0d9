"""The result of `check`, and the comparison of a model's predictions with an oracle's outputs."""

from dataclasses import dataclass

import numpy as np

from walshlearn.api.port_matching import PortMap
from walshlearn.bits.matrix import BitMatrix
from walshlearn.core.outputs import OutputBatch, OutputKind
from walshlearn.logic.circuit import Circuit
from walshlearn.model.data import ModelData, OutputModel
from walshlearn.netlist.proof import ProofStatus
from walshlearn.utils.errors import InputError

# Real outputs are equal within a tolerance, relative to the spectrum's root mean square.
_RELATIVE_TOLERANCE = 1e-6
_TOLERATED_NOISE_DEVIATIONS = 7
_MIN_SIGNAL_SHARE = 0.01  # Bounds the tolerance of an output that is nearly all noise.


@dataclass(frozen=True)
class Comparison:
    """The result of `check`. It is true unless the model and the box differ.

    Attributes:
        verdict: "proven equal", "no difference" or "differs".
        tests: The number of inputs that were compared.
        input: For a difference, its bit string in the model's input order. None only if a proof
            refuted equality and then timed out while extracting the input.
        outputs: The model's and the box's value for each output that differs on `input`.
        proof: "proven", "refuted", "timeout" or "failed". None if no proof was tried.
        exhaustive: Whether the tests covered every allowed input.
        constant_outputs: The outputs that had one value in all tests, unless those were exhaustive
            or a proof succeeded. The tests do not show when these outputs change.
        notes: How the box was read and its ports matched, and what the verdict does not cover.
    """

    verdict: str
    tests: int
    input: str | None = None
    outputs: dict[str, tuple[float, float]] | None = None
    proof: ProofStatus | None = None
    exhaustive: bool = False
    constant_outputs: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self.verdict != "differs"


class Comparator:
    """Compares batches on the outputs without state, and keeps the first difference.

    Attributes:
        dont_cares: A circuit with the model's ports that is 1 where an output is not compared.
        result: The verdict so far.
    """

    def __init__(self, model: ModelData, port_map: PortMap, dont_cares: Circuit | None) -> None:
        self.dont_cares = dont_cares
        self._model = model
        self._port_map = port_map
        self._observed_values: list[set[float]] = [set() for _ in model.outputs]
        self.result = Comparison("no difference", 0)

    def get_constant_outputs(self) -> tuple[str, ...]:
        """Return the outputs on which the oracle has returned a single value."""
        pairs = zip(self._model.output_names, self._observed_values, strict=True)
        return tuple(name for name, values in pairs if len(values) == 1)

    def validate_output_count(self, oracle_outputs: OutputBatch) -> None:
        """Raise InputError unless the oracle returned as many outputs as the port map expects."""
        expected_count = self._port_map.oracle_output_count
        if oracle_outputs.ones.column_count != expected_count:
            owner = "the model" if expected_count == len(self._model.outputs) else "output_names"
            raise InputError(
                f"{owner} has {expected_count} outputs, but "
                f"the box has {oracle_outputs.ones.column_count}"
            )

    def compare_batch(self, inputs: BitMatrix, oracle_outputs: OutputBatch) -> None:
        """Update `result`. `inputs` have the model's port order, `oracle_outputs` the oracle's."""
        self.validate_output_count(oracle_outputs)
        predict = self._model.create_batch_predictor(inputs)
        is_ignored = self.dont_cares.simulate(inputs) if self.dont_cares else None
        first_differences: dict[str, tuple[int, float, float]] = {}
        for index, output in enumerate(self._model.outputs):
            if output.has_state:
                continue
            predicted = output.decode_predictions(predict(index))
            observed = oracle_outputs.get_column(int(self._port_map.output_indices[index]))
            if len(self._observed_values[index]) < 2:
                self._observed_values[index] |= {float(observed.min()), float(observed.max())}
            if output.kind == OutputKind.PLUS_MINUS and oracle_outputs.dtype == np.bool_:
                observed = 1 - 2 * observed
            differs = np.abs(predicted - observed) > _compute_tolerance(output)
            if is_ignored is not None:
                differs &= ~is_ignored.get_column(index)
            if differs.any():
                row = int(differs.argmax())
                first_differences[output.name] = row, float(predicted[row]), float(observed[row])
        test_count = self.result.tests + inputs.row_count
        if not first_differences:
            self.result = Comparison("no difference", test_count)
            return
        first_row = min(difference[0] for difference in first_differences.values())
        outputs = {
            name: difference[1:]
            for name, difference in first_differences.items()
            if difference[0] == first_row
        }
        self.result = Comparison("differs", test_count, inputs.format_row(first_row), outputs)


def _compute_tolerance(output: OutputModel) -> float:
    """Return the largest absolute difference at which two values of `output` count as equal."""
    if output.kind != OutputKind.REAL:
        return 0.0
    noise_deviation = (output.noise / max(1 - output.noise, _MIN_SIGNAL_SHARE)) ** 0.5
    scale = np.linalg.norm(output.spectrum.coefficients)
    return float((_RELATIVE_TOLERANCE + _TOLERATED_NOISE_DEVIATIONS * noise_deviation) * scale)
