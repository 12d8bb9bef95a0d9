"""Each output's sensitivity to each input, from single-bit flips of random input vectors."""

from dataclasses import dataclass

import numpy as np

from walshlearn.bits import sampling
from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import BoolArray, IntArray
from walshlearn.core.tasks import Task
from walshlearn.logic.cubes import CubeMatrix, sample_cube_rows
from walshlearn.synthesis.membership import MembershipOracle, flip_columns


@dataclass(frozen=True, kw_only=True)
class SensitivityConfig:
    """The size of the scan.

    Attributes:
        low_cost_base_rows: Upper bound on the base rows, where queries have a low cost.
        high_cost_base_rows: The same elsewhere. There the scan also takes at most about half as
            many queries as the run has made.
        budget_divisor: The flips take at most the remaining budget divided by this.
        max_chunk_rows: Upper bound on the rows in one batch.
    """

    low_cost_base_rows: int = 1024
    high_cost_base_rows: int = 64
    budget_divisor: int = 16
    max_chunk_rows: int = 2**17


_CONFIG = SensitivityConfig()


@dataclass(frozen=True)
class SensitivityScan:
    """The result of flipping every input of some base rows.

    Attributes:
        sensitivity_counts: At [k, i], the number of base rows where input i changes output k.
        max_sensitivity_inputs: For each output, the base row at which the most inputs change it.
            Shape (outputs, input_count).
        max_sensitivities: The number of those inputs.
        is_unate: For each output, whether no input was seen to move it in both directions.
    """

    sensitivity_counts: IntArray
    max_sensitivity_inputs: BoolArray
    max_sensitivities: IntArray
    is_unate: BoolArray

    def get_support(self, output_index: int) -> IntArray:
        """Return the indices of the inputs that changed the output, the most influential first."""
        counts = self.sensitivity_counts[output_index]
        return np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]

    def merge_scan(self, other: SensitivityScan) -> None:
        """Add the base rows of `other`, in place."""
        self.sensitivity_counts[:] += other.sensitivity_counts
        is_better = other.max_sensitivities > self.max_sensitivities
        self.max_sensitivity_inputs[is_better] = other.max_sensitivity_inputs[is_better]
        self.max_sensitivities[is_better] = other.max_sensitivities[is_better]


def scan_sensitivity(membership: MembershipOracle) -> Task[SensitivityScan]:
    """Query base rows of mixed densities, and then each with every single input flipped."""
    row_count = _compute_base_row_count(membership)
    base_inputs = sampling.sample_skewed(membership.rng, membership.input_count, max(row_count, 1))
    return _scan_rows(membership, base_inputs, row_count)


def scan_cubes(membership: MembershipOracle, cubes: CubeMatrix) -> Task[SensitivityScan]:
    """Do as `scan_sensitivity` does, with one base row in each of `cubes`."""
    base_inputs = BitMatrix.from_array(sample_cube_rows(membership.rng, cubes))
    return _scan_rows(membership, base_inputs, len(cubes))


def _scan_rows(
    membership: MembershipOracle, base_inputs: BitMatrix, row_count: int
) -> Task[SensitivityScan]:
    """Scan `base_inputs`, which has `row_count` rows. If that is 0, no input is flipped."""
    input_count = membership.input_count
    output_count = membership.context.encoding.output_count
    store_examples = not membership.has_low_query_cost
    base_outputs = yield from membership.query_batch(base_inputs, store_examples)
    change_counts = np.zeros((output_count, input_count), np.int64)
    negative_counts = np.zeros((output_count, input_count), np.int64)
    row_sensitivities = np.zeros((output_count, base_inputs.row_count), np.int32)
    for input_indices in _group_inputs(membership, row_count):
        flipped_inputs = flip_columns(base_inputs, np.array(input_indices))
        outputs = yield from membership.query_batch(flipped_inputs, store_examples)
        for block, input_index in enumerate(input_indices):
            block_outputs = outputs.slice_rows(block * row_count, (block + 1) * row_count)
            changes = block_outputs.words ^ base_outputs.words
            affected = np.flatnonzero(changes.any(axis=1))
            changes = changes[affected]
            change_counts[affected, input_index] = np.bitwise_count(changes).sum(axis=1)
            # In these changes, the output moves in the opposite direction to the input.
            negative = changes & (base_outputs.words[affected] ^ base_inputs.words[input_index])
            negative_counts[affected, input_index] = np.bitwise_count(negative).sum(axis=1)
            change_bytes = changes.view(np.uint8)
            row_sensitivities[affected] += np.unpackbits(change_bytes, 1, row_count, "little")
    return SensitivityScan(
        sensitivity_counts=change_counts,
        max_sensitivity_inputs=base_inputs.unpack_rows(row_sensitivities.argmax(axis=1)),
        max_sensitivities=row_sensitivities.max(axis=1).astype(np.int64),
        is_unate=((negative_counts == 0) | (negative_counts == change_counts)).all(axis=1),
    )


def _compute_base_row_count(membership: MembershipOracle) -> int:
    input_count = membership.input_count
    max_rows = membership.remaining_rows // (_CONFIG.budget_divisor * input_count)
    if membership.has_low_query_cost:
        return min(max_rows, _CONFIG.low_cost_base_rows)
    proportional_rows = membership.context.budget.requested_rows // (2 * input_count) + 1
    return min(max_rows, proportional_rows, _CONFIG.high_cost_base_rows)


def _group_inputs(membership: MembershipOracle, row_count: int) -> list[range]:
    """Return the input indices to flip in each batch. There are no batches if `row_count` is 0."""
    if not row_count:
        return []
    chunk_rows = min(membership.context.chunk_size, _CONFIG.max_chunk_rows)
    group_size = max(chunk_rows // row_count, 1)
    input_indices = range(membership.input_count)
    return [input_indices[start : start + group_size] for start in input_indices[::group_size]]
