"""Adapting a similar output's variable order to another output.

Two bits of a bus share their control inputs, and each has its own data inputs. A data input is
sensitive on the same rows as its counterpart in the other bit, and belongs at the same level.
"""

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import BoolArray, IntArray
from walshlearn.core.tasks import Task
from walshlearn.logic.bdd.quasi_reduced import QuasiReducedBdd
from walshlearn.synthesis.membership import MembershipOracle, flip_columns

_WITNESSES_PER_INPUT = 4
_MAX_WITNESSES = 128
_MAX_UNUSED_SHARE = 0.7


def find_sensitive_rows(
    membership: MembershipOracle, output_index: int, rows: BitMatrix, input_indices: IntArray
) -> Task[BoolArray]:
    """Return at [k, r] whether flipping `input_indices[k]` in row r changes the output."""
    labels = yield from membership.query_column(rows, output_index)
    flipped = yield from membership.query_column(flip_columns(rows, input_indices), output_index)
    return _find_changes(labels, flipped)


def align_order(
    membership: MembershipOracle, output_index: int, guide: QuasiReducedBdd, rows: BitMatrix
) -> Task[IntArray]:
    """Return the support of `guide` in its order, with the inputs that only it reads replaced.

    Args:
        membership: Queries the oracle.
        output_index: The output that the order is for.
        guide: The BDD of a similar output.
        rows: Inputs on the decision boundary of `guide`.
    """
    order = guide.support
    candidates = np.setdiff1d(np.arange(guide.n), order)
    if not len(candidates):
        return order
    expected = _find_changes(guide(rows), guide(flip_columns(rows, order)))
    actual = yield from find_sensitive_rows(membership, output_index, rows, order)
    is_unused = ~actual.any(axis=1) & (expected.sum(axis=1) >= _WITNESSES_PER_INPUT)
    unused_levels = np.flatnonzero(is_unused)
    # If many inputs seem unused, the rows miss this output's boundary.
    if not 0 < len(unused_levels) <= _MAX_UNUSED_SHARE * len(order):
        return order
    expected = expected[unused_levels]
    is_witness = expected & (expected.cumsum(axis=1) <= _WITNESSES_PER_INPUT)
    witnesses = np.flatnonzero(is_witness.any(axis=0))[:_MAX_WITNESSES]
    actual = yield from find_sensitive_rows(
        membership, output_index, rows.select_rows(witnesses), candidates
    )
    is_used = actual.any(axis=1)
    distances = (actual[is_used, None] != expected[:, witnesses]).sum(axis=2)
    new_levels = unused_levels[distances.argmin(axis=1)]
    kept_levels = np.setdiff1d(np.arange(len(order)), new_levels)
    positions = np.argsort(np.append(kept_levels, new_levels), kind="stable")
    return np.take(np.append(order[kept_levels], candidates[is_used]), positions)


def _find_changes(labels: BitMatrix, flipped_labels: BitMatrix) -> BoolArray:
    blocks = flipped_labels.get_column(0).reshape(-1, labels.row_count)
    return np.not_equal(blocks, labels.get_column(0))
