"""Keeping a small network consistent with a growing set of examples."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from walshlearn.bits.matrix import TILE_WORDS, BitMatrix
from walshlearn.bits.runtime import IntArray
from walshlearn.bits.simulation import AigSimulator
from walshlearn.logic.circuit import FALSE
from walshlearn.logic.cubes import CubeMatrix
from walshlearn.synthesis.learners.shared_network.chains import WalkConfig
from walshlearn.synthesis.learners.shared_network.edits import flip_signal, replace_signal
from walshlearn.synthesis.learners.shared_network.network import Network
from walshlearn.synthesis.learners.shared_network.patching import patch_error
from walshlearn.synthesis.learners.shared_network.resubstitution import resubstitute_cones
from walshlearn.synthesis.learners.shared_network.witnesses import (
    LoadedExamples,
    WitnessConfig,
    sample_witness_cubes,
)


@dataclass(frozen=True, kw_only=True)
class FitConfig:
    """The effort of a fit, and the size at which it gives up on an output.

    Attributes:
        max_gates: The capacity of the network.
        base_cone_gates: An output is abandoned if its cone has more gates than this,
        cone_gates_per_input: plus this many for each input in it.
        gates_between_sweeps: Patches add about this many gates before the walk shrinks them.
        max_stalled_sweeps: The walk ends after this many sweeps without a new minimum,
        max_sweeps: or after this many in all,
        steps_per_new_gate: or after this many steps for each gate that patches added.
        max_added_errors: The errors of one output that join the working set at once.
        max_recent_rows: The last examples of a fit, which join the working set for that fit.
        newest_rows: The last pinned examples, around which tests are densest.
    """

    max_gates: int = 16_000
    base_cone_gates: int = 150
    cone_gates_per_input: int = 16
    gates_between_sweeps: int = 20
    max_stalled_sweeps: int = 3
    max_sweeps: int = 30
    steps_per_new_gate: int = 80
    max_added_errors: int = 4
    max_recent_rows: int = 1024
    newest_rows: int = 32


_CONFIG = FitConfig()
_WALK = WalkConfig()
_DESCENT = WalkConfig(insertion_percent=0, uphill_percent=0)
_TILE_ROWS = 64 * TILE_WORDS


class Checkpoint(NamedTuple):
    network: Network
    inputs: BitMatrix
    labels: BitMatrix


def find_error_rows(errors: BitMatrix) -> IntArray:
    """Return the indices of the rows of `errors` in which any column is set."""
    any_errors = BitMatrix(np.bitwise_or.reduce(errors.words, keepdims=True), errors.row_count)
    return np.flatnonzero(any_errors.get_column(0))


class NetworkFit:
    """Edits see only a *working set*: a few of the examples, and any that have been errors.

    Attributes:
        network: The gates, simulated on the working set.
        is_abandoned: For each output, whether it has been made false because it grew too large.
        step_count: The steps of the walk so far.
    """

    def __init__(
        self,
        rng: np.random.Generator,
        input_count: int,
        output_ranks: IntArray,
        check_deadline: Callable[[], None],
    ) -> None:
        """Outputs of a lower rank in `output_ranks` are patched first, so that others use them."""
        self._rng = rng
        self._output_ranks = output_ranks
        self._check_deadline = check_deadline
        self.network = Network.create_constant(
            rng, input_count, len(output_ranks), _CONFIG.max_gates
        )
        self.is_abandoned = np.zeros(len(output_ranks), np.bool_)
        self.step_count = 0
        self._inputs = BitMatrix.create_zeros(input_count, 0)
        self._labels = BitMatrix.create_zeros(len(output_ranks), 0)
        self._loaded = LoadedExamples(self._inputs, self.network.broken)

    @property
    def gate_count(self) -> int:
        return len(self.network.get_live_gates())

    def allow_inputs(self, input_indices: IntArray) -> None:
        """Let patches read these inputs."""
        self.network.is_divisor[1 + input_indices] = True

    def save_checkpoint(self) -> Checkpoint:
        """Return the gates and the working set, for one call of `restore_checkpoint`."""
        return Checkpoint(self.network.copy_gates(), self._inputs, self._labels)

    def restore_checkpoint(self, checkpoint: Checkpoint) -> None:
        self.network, self._inputs, self._labels = checkpoint
        self._load_examples(self._inputs, self._labels)

    def pin_examples(self, inputs: BitMatrix, labels: BitMatrix, row_indices: IntArray) -> None:
        """Add some rows to the working set. They take effect with the next `correct_errors`."""
        self._inputs = BitMatrix.concatenate_rows([self._inputs, inputs.select_rows(row_indices)])
        self._labels = BitMatrix.concatenate_rows([self._labels, labels.select_rows(row_indices)])

    def find_errors(self, inputs: BitMatrix, labels: BitMatrix) -> BitMatrix:
        """Return the bits of `labels` that the network gets wrong, outside abandoned outputs."""
        errors = AigSimulator(inputs.column_count, *self.build_aig())(inputs)
        errors.words ^= labels.words
        errors.words[self.is_abandoned] = 0
        return errors

    def correct_errors(self, inputs: BitMatrix, labels: BitMatrix) -> bool:
        """Fit the last of these examples, and some of the errors. Return whether there were any."""
        errors = self.find_errors(inputs, labels)
        outputs = np.flatnonzero(errors.words.any(axis=1))
        if not len(outputs):
            return False
        priorities = self._rng.random(inputs.row_count)
        is_selected = np.zeros(inputs.row_count, np.bool_)
        for output in outputs.tolist():
            rows = np.flatnonzero(errors.get_column(output))
            is_selected[rows[np.argsort(priorities[rows])[: _CONFIG.max_added_errors]]] = True
        self.pin_examples(inputs, labels, np.flatnonzero(is_selected))
        start = max(inputs.row_count - _CONFIG.max_recent_rows, 0)
        self._load_examples(
            BitMatrix.concatenate_rows([self._inputs, inputs.slice_rows(start, inputs.row_count)]),
            BitMatrix.concatenate_rows([self._labels, labels.slice_rows(start, labels.row_count)]),
        )
        gate_count = self._patch_outputs()
        self.shrink_cones(outputs, _CONFIG.steps_per_new_gate * gate_count)
        return True

    def shrink_cones(self, outputs: IntArray, max_steps: int) -> None:
        """Walk over the gates of `outputs` until they stop shrinking, or for `max_steps`."""
        step_limit = self.step_count + max_steps
        min_gate_count = self.gate_count
        stalled_count = 0
        for _ in range(_CONFIG.max_sweeps):
            if stalled_count == _CONFIG.max_stalled_sweeps or self.step_count >= step_limit:
                break
            self._sweep_cones(outputs, _WALK)
            gate_count = self.gate_count
            stalled_count = 0 if gate_count < min_gate_count else stalled_count + 1
            min_gate_count = min(min_gate_count, gate_count)
        self._sweep_cones(outputs, _DESCENT)

    def sample_cubes(
        self, rng: np.random.Generator, outputs: IntArray, count: int, config: WitnessConfig
    ) -> CubeMatrix:
        """Return cubes around the latest errors of `outputs`, and their least tested gates."""
        return sample_witness_cubes(rng, self.network, self._loaded, outputs, count, config)

    def build_aig(self) -> tuple[IntArray, IntArray]:
        """Return the network's gates and outputs as in `Circuit`. An XOR takes three gates."""
        network = self.network
        gates = network.get_live_gates()
        is_xor = network.is_xor[gates]
        last_rows = np.cumsum(1 + 2 * is_xor) - 1
        node_literals = 2 * np.arange(network.capacity)
        node_literals[gates] = 2 * (network.first_output + last_rows)
        fanins = node_literals[network.fanins[gates] >> 1] + network.fanins[gates] % 2
        aig_gates = np.repeat(fanins, 1 + 2 * is_xor, axis=0)
        aig_gates[last_rows[is_xor] - 1] ^= 1
        aig_gates[last_rows[is_xor]] = node_literals[gates[is_xor], None] - [3, 1]
        outputs = network.fanins[network.first_output : network.first_gate, 0]
        return aig_gates, node_literals[outputs >> 1] + outputs % 2

    def _load_examples(self, inputs: BitMatrix, labels: BitMatrix) -> None:
        # An odd number of tiles spreads the nodes over the cache sets. In shuffled rows, the first
        # tile already rules out most divisors.
        if not inputs.row_count:
            return
        tile_count = -(-inputs.row_count // _TILE_ROWS) | 1
        rows = np.resize(self._rng.permutation(inputs.row_count), tile_count * _TILE_ROWS)
        is_newest = (rows < self._inputs.row_count) & (
            rows >= self._inputs.row_count - _CONFIG.newest_rows
        )
        newest_mask = BitMatrix.from_columns(is_newest[None]).words[0]
        self._loaded = LoadedExamples(inputs.select_rows(rows), newest_mask)
        labels = labels.select_rows(rows)
        labels.words[self.is_abandoned] = 0
        self.network = self.network.load_examples(self._loaded.inputs, labels)

    def _patch_outputs(self) -> int:
        """Patch until the working set has no error. Return about how many gates that took."""
        network = self.network
        added_count = 0
        swept_count = 0
        while True:
            self._check_deadline()
            error_words = network.find_errors()
            if not len(outputs := np.flatnonzero(error_words.any(axis=1))):
                return added_count
            output = int(outputs[self._output_ranks[outputs].argmin()])
            errors = BitMatrix(error_words, self._loaded.inputs.row_count).get_column(output)
            example = int(self._rng.choice(np.flatnonzero(errors)))
            gate_count = self.gate_count
            is_patched = patch_error(self._rng, network, output, example)
            added_count += max(self.gate_count - gate_count, 1)
            if added_count - swept_count > _CONFIG.gates_between_sweeps:
                swept_count = added_count
                self._sweep_cones(np.array([output]), _WALK)
            if not is_patched or self._is_too_large(output):
                self._abandon_output(output)

    def _sweep_cones(self, outputs: IntArray, config: WalkConfig) -> None:
        self._check_deadline()
        self.step_count += resubstitute_cones(self._rng, self.network, outputs, config)

    def _is_too_large(self, output: int) -> bool:
        is_marked = self.network.mark_cones(np.array([output]))
        input_count = np.count_nonzero(is_marked[1 : self.network.first_output])
        max_gates = _CONFIG.base_cone_gates + _CONFIG.cone_gates_per_input * input_count
        return bool(np.count_nonzero(is_marked[self.network.first_gate :]) > max_gates)

    def _abandon_output(self, output: int) -> None:
        network = self.network
        buffer = network.first_output + output
        literal = int(network.fanins[buffer, 0])
        flip_signal(network, literal >> 1, buffer)
        replace_signal(network, literal >> 1, buffer, FALSE ^ literal & 1)
        network.labels[output] = 0
        self.is_abandoned[output] = True
