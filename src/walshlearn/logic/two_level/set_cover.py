"""Unate covering: the fewest columns, and then the lightest, that meet every row of a matrix."""

import numpy as np

from walshlearn.bits.runtime import BoolArray, IntArray

_MAX_EXACT_COLUMNS = 250
_MAX_BRANCH_NODES = 200
_COLUMNS_PER_GREEDY_CHOICE = 150


def solve_set_cover(matrix: BoolArray, weights: IntArray) -> tuple[list[int], bool]:
    """Reduce the problem, choose greedily while it is large, and solve the rest exactly.

    Args:
        matrix: Shape (rows, columns). Every row has a true entry.
        weights: Decide between covers of equally many columns.

    Returns:
        The indices of the chosen columns, and whether their number is proven minimal.
    """
    chosen: list[int] = []
    columns = np.argsort(weights, kind="stable")
    matrix = matrix[:, columns]
    is_minimum = True
    while len(matrix):
        shape = matrix.shape
        selected = np.flatnonzero(matrix[matrix.sum(axis=1) == 1].any(axis=0))
        if not len(selected):
            is_kept = ~_find_dominated_columns(matrix)
            columns = columns[is_kept]
            matrix = _remove_dominated_rows(matrix[:, is_kept])
            if matrix.shape != shape:
                continue
            if len(columns) <= _MAX_EXACT_COLUMNS:
                selected, is_proven = _solve_integer_program(matrix, weights[columns])
                is_minimum &= is_proven
            if not len(selected):
                selected = _select_greedily(matrix)
                is_minimum = False
        chosen += columns[selected].tolist()
        matrix = matrix[~matrix[:, selected].any(axis=1)]
    return chosen, is_minimum


def _compute_inclusion(sets: BoolArray) -> BoolArray:
    """Return at [i, j] whether row i of `sets` is a subset of row j."""
    values = sets.astype(np.float32)
    is_subset: BoolArray = values @ values.T == values.sum(axis=1)[:, None]
    return is_subset


def _find_dominated_columns(matrix: BoolArray) -> BoolArray:
    """Mark each column whose rows an earlier, and so no heavier, column also meets."""
    is_dominated: BoolArray = np.tril(_compute_inclusion(matrix.T), -1).any(axis=1)
    return is_dominated | ~matrix.any(axis=0)


def _remove_dominated_rows(matrix: BoolArray) -> BoolArray:
    matrix = matrix[np.argsort(matrix.sum(axis=1), kind="stable")]
    kept: BoolArray = matrix[~np.triu(_compute_inclusion(matrix), 1).any(axis=0)]
    return kept


def _select_greedily(matrix: BoolArray) -> IntArray:
    """Return a few columns, which meet many of the rows that few other columns meet."""
    row_weights = 1 / (matrix.sum(axis=1) - 1)
    selected = []
    for _ in range(matrix.shape[1] // _COLUMNS_PER_GREEDY_CHOICE + 1):
        if row_weights.any():
            selected.append(int(np.argmax(row_weights @ matrix)))
            row_weights[matrix[:, selected[-1]]] = 0
    return np.array(selected)


def _solve_integer_program(matrix: BoolArray, weights: IntArray) -> tuple[IntArray, bool]:
    """Return the best columns that HiGHS finds, or none, and whether no fewer would do."""
    from scipy.optimize import Bounds, LinearConstraint, milp

    column_cost = int(weights.sum()) + 1
    result = milp(
        (column_cost + weights).astype(float),
        constraints=LinearConstraint(matrix.astype(float), lb=1),
        integrality=np.ones(len(weights), np.int8),
        bounds=Bounds(0, 1),
        options={"node_limit": _MAX_BRANCH_NODES, "mip_rel_gap": 0},
    )
    if result.x is None:
        return np.zeros(0, np.int64), False
    selected = np.flatnonzero(np.round(result.x))
    # Any cover of fewer columns would cost less than this.
    return selected, bool(result.mip_dual_bound > len(selected) * column_cost - 0.5)
