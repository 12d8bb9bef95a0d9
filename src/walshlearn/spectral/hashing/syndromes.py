"""Information set decoding: finds a minimum-cost set of columns with a given XOR (syndrome)."""

import numpy as np

from walshlearn.bits.runtime import (
    BoolArray,
    FloatArray,
    IntArray,
    WordArray,
    compile_kernel,
    map_chunks,
    register_jitable,
)
from walshlearn.bits.sampling import advance_rng_state
from walshlearn.bits.simd import popcount_word

_ONE = np.uint64(1)
_MAX_PAIRS_PER_COLUMN = 8
_CHECKS_PER_KEY_BIT = 3  # At most a third of the rows form the key that matches column pairs.
_MAX_SWAP_COST_INCREASE = 1.5
_WORK_PER_COLUMN = 100


def decode_syndromes(
    columns: WordArray,
    hard_decisions: BoolArray,
    costs: FloatArray,
    target_costs: FloatArray,
    max_iterations: int,
    seed: int,
) -> BoolArray:
    """Find a low-cost error pattern for each of several received words.

    Args:
        columns: The parity-check matrix, with word w of column c at [w, c]. The last columns are
            the unit vectors, one for each check.
        hard_decisions: The received words, of shape (problem_count, column_count).
        costs: The cost of including each column in an error pattern, of the same shape.
        target_costs: For each problem, a total cost below which its search stops.
        max_iterations: Upper bound on the information sets tried for each problem.
        seed: Seeds the choice of information sets.

    Returns:
        For each problem, the lowest-cost set found whose columns have the same XOR as those in
        `hard_decisions`. The shape is that of `costs`.
    """
    error_patterns = np.zeros(costs.shape, np.bool_)
    cost_orders = np.argsort(costs, axis=1, kind="stable")
    check_count = int(np.bitwise_count(np.bitwise_or.reduce(columns, axis=1)).sum())
    map_chunks(
        _search_information_sets,
        len(costs),
        1,
        _WORK_PER_COLUMN * max_iterations * costs.size,
        columns,
        check_count,
        hard_decisions,
        costs,
        cost_orders,
        target_costs,
        max_iterations,
        seed,
        error_patterns,
    )
    return error_patterns


@register_jitable
def _get_bit(matrix: WordArray, row: int, column: int) -> bool:
    return bool(matrix[row >> 6, column] >> np.uint64(row & 63) & _ONE)


@register_jitable
def _apply_pivot(matrix: WordArray, masks: WordArray, row: int, column: int) -> None:
    """Make `column` the unit vector of `row` by row operations. `masks` is scratch space."""
    words = matrix[row >> 6]
    shift = np.uint64(row & 63)
    for other in range(len(masks)):
        masks[other] = np.uint64(0) - (words[other] >> shift & _ONE)
    for word in range(len(matrix)):
        words = matrix[word]
        change = words[column] ^ (_ONE << shift if word == row >> 6 else np.uint64(0))
        for other in range(len(masks)):
            words[other] ^= change & masks[other]


@register_jitable
def _add_basis_costs(
    matrix: WordArray, basis_costs: FloatArray, left: int, right: int, cost: float, max_cost: float
) -> float:
    """Add to `cost` the basis columns that complete `left` and `right`, up to `max_cost`."""
    for word in range(len(matrix)):
        remainder = matrix[word, -1] ^ matrix[word, left] ^ matrix[word, right]
        while remainder and cost < max_cost:
            decremented = remainder - _ONE
            cost += basis_costs[64 * word + popcount_word(~remainder & decremented)]
            remainder &= decremented
    return cost


@register_jitable
def _write_error_pattern(
    matrix: WordArray, basis: IntArray, left: int, right: int, pattern: BoolArray
) -> None:
    """Set `pattern` to columns `left` and `right` and the basis columns that complete them."""
    column_count = len(pattern)
    pattern[:] = False
    for row in range(len(basis)):
        pair_bit = _get_bit(matrix, row, left) ^ _get_bit(matrix, row, right)
        pattern[basis[row]] = pair_bit ^ _get_bit(matrix, row, column_count + 1)
    for column in (left, right):
        if column < column_count:
            pattern[column] ^= True


@compile_kernel
def _search_information_sets(
    columns: WordArray,
    check_count: int,
    hard_decisions: BoolArray,
    costs: FloatArray,
    cost_orders: IntArray,
    target_costs: FloatArray,
    max_iterations: int,
    seed: int,
    error_patterns: BoolArray,
    start: int,
    stop: int,
) -> None:
    """Fill rows `start` to `stop` of `error_patterns`. See `decode_syndromes`."""
    # After the columns come a zero column, which stands for no column, and the syndrome.
    column_count = columns.shape[1]
    matrix = np.zeros((len(columns), column_count + 2), np.uint64)
    masks = np.empty(column_count + 2, np.uint64)
    basis = np.empty(check_count, np.int64)
    basis_costs = np.empty(check_count)
    column_costs = np.zeros(column_count + 1)
    # A chained hash table of the columns, keyed by their bits in the highest-cost rows.
    key_bits = min(int(np.log2(column_count)) + 1, check_count // _CHECKS_PER_KEY_BIT)
    keys = np.empty(column_count + 2, np.int64)
    list_heads = np.empty(1 << key_bits, np.int64)
    list_next = np.empty(column_count + 1, np.int64)
    for problem in range(start, stop):
        matrix[:, :column_count] = columns
        matrix[:, -1] = 0
        column_costs[:column_count] = costs[problem]
        basis[:] = -1
        for column in range(column_count):
            if hard_decisions[problem, column]:
                for word in range(len(matrix)):
                    matrix[word, -1] ^= columns[word, column]
        rank = 0
        for column in cost_orders[problem]:
            if rank == check_count:
                break
            for row in range(check_count):
                if basis[row] < 0 and _get_bit(matrix, row, column):
                    _apply_pivot(matrix, masks, row, column)
                    basis[row] = column
                    basis_costs[row] = column_costs[column]
                    rank += 1
                    break
        rng_state = np.uint64(seed + problem)
        best_cost = np.inf
        for _ in range(max_iterations):
            # Try up to two columns outside the basis that match the syndrome on the key rows.
            keys[:] = 0
            list_heads[:] = -1
            for row in np.argsort(-basis_costs)[:key_bits]:
                words = matrix[row >> 6]
                shift = np.uint64(row & 63)
                for column in range(column_count + 2):
                    keys[column] = 2 * keys[column] + np.int64(words[column] >> shift & _ONE)
            for left in range(column_count, -1, -1):
                list_next[left] = list_heads[keys[left]]
                list_heads[keys[left]] = left
                right = column_count if left == column_count else list_heads[keys[left] ^ keys[-1]]
                for _pair in range(_MAX_PAIRS_PER_COLUMN):
                    if right < 0:
                        break
                    pair_cost = column_costs[left] + column_costs[right]
                    cost = _add_basis_costs(matrix, basis_costs, left, right, pair_cost, best_cost)
                    if cost < best_cost:
                        best_cost = cost
                        _write_error_pattern(matrix, basis, left, right, error_patterns[problem])
                    right = list_next[right]
            if best_cost < target_costs[problem]:
                break
            # Randomize the basis by swaps that raise its cost only slightly.
            for _swap in range(check_count):
                rng_state = advance_rng_state(rng_state)
                row = int(np.int64(rng_state >> np.uint64(48)) % check_count)
                column = np.int64(rng_state >> np.uint64(20) & np.uint64(0xFFFFFFF)) % column_count
                max_cost = basis_costs[row] + _MAX_SWAP_COST_INCREASE
                if column_costs[column] < max_cost and _get_bit(matrix, row, column):
                    _apply_pivot(matrix, masks, row, column)
                    basis[row] = column
                    basis_costs[row] = column_costs[column]
