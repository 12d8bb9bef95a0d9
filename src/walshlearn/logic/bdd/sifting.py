"""Kernels that merge and reorder the levels of a quasi-reduced BDD."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.allocation import allocate_aligned
from walshlearn.bits.runtime import IntArray, compile_kernel, register_jitable

NodeArray = NDArray[np.int32]

_DECISION_NODE_COST = 8  # a node with equal children costs 1, and a constant node 0
# A sweep ends once the cost exceeds the minimum times this factor, plus this margin.
_MAX_GROWTH_FACTOR = 1.3
_GROWTH_MARGIN = 64


@dataclass(frozen=True, kw_only=True)
class SiftingConfig:
    """How `sift_variables` is repeated.

    Attributes:
        max_passes: Upper bound on the passes over all variables.
        max_size_ratio: A pass that keeps a larger fraction of the decision nodes is the last.
        capacity_factor: The nodes allocated for each level, as a multiple of the BDD's width.
        capacity_margin: Further nodes allocated for each level.
    """

    max_passes: int = 4
    max_size_ratio: float = 0.97
    capacity_factor: int = 6
    capacity_margin: int = 32


SIFTING_CONFIG = SiftingConfig()


@register_jitable
def _deduplicate_pairs(
    pairs: NodeArray,
    node_count: int,
    nodes: NodeArray,
    node_indices: NodeArray,
    hash_table: NodeArray,
) -> int:
    """Copy the distinct `pairs` to `nodes`, set `node_indices` to each pair's, and count them."""
    table_size = 4
    while table_size < 2 * node_count:
        table_size *= 2
    hash_table[:table_size] = -1
    distinct_count = 0
    for pair in range(node_count):
        low = pairs[pair, 0]
        high = pairs[pair, 1]
        slot = (low * 0x9E3779B1 + high * 0x85EBCA77 >> 13) & table_size - 1
        while hash_table[slot] >= 0 and (
            nodes[hash_table[slot], 0] != low or nodes[hash_table[slot], 1] != high
        ):
            slot = slot + 1 & table_size - 1
        if hash_table[slot] < 0:
            hash_table[slot] = distinct_count
            nodes[distinct_count, 0] = low
            nodes[distinct_count, 1] = high
            distinct_count += 1
        node_indices[pair] = hash_table[slot]
    return distinct_count


@compile_kernel
def merge_trees(leaves: NodeArray, depth: int) -> tuple[NodeArray, IntArray, NodeArray]:
    """Merge the equal nodes of complete binary trees.

    Args:
        leaves: The leaves of all trees, `2**depth` for each.
        depth: The number of levels in each tree.

    Returns:
        The nodes and the level widths, both from the bottom level up, and each tree's root.
    """
    node_indices = leaves.copy()
    widths = allocate_aligned(depth, np.int64)
    nodes = allocate_aligned((len(leaves), 2), np.int32)
    hash_table = allocate_aligned(2 * len(leaves) + 4, np.int32)
    node_count = len(leaves)
    total_count = 0
    for level in range(depth):
        node_count //= 2
        widths[level] = _deduplicate_pairs(
            node_indices[: 2 * node_count].reshape(node_count, 2),
            node_count,
            nodes[total_count:],
            node_indices,
            hash_table,
        )
        total_count += widths[level]
    return nodes[:total_count], widths, node_indices[:node_count]


@register_jitable
def _swap_levels(
    levels: NodeArray, widths: IntArray, level: int, pairs: NodeArray, hash_table: NodeArray
) -> bool:
    """Swap the variables of `level` and the next. Return False if the result might not fit."""
    upper = levels[level]
    lower = levels[level + 1]
    node_count = widths[level]
    if 2 * node_count > levels.shape[1]:
        return False
    for node in range(node_count):
        for upper_bit in range(2):
            for lower_bit in range(2):
                pairs[2 * node + lower_bit, upper_bit] = lower[upper[node, upper_bit], lower_bit]
    widths[level + 1] = _deduplicate_pairs(
        pairs, 2 * node_count, lower, upper.reshape(-1), hash_table
    )
    return True


@register_jitable
def _compute_level_cost(
    levels: NodeArray, widths: IntArray, constants: IntArray, level: int
) -> int:
    """Return the cost of `level`, and set `constants[level]` from the next level's constants."""
    cost = 0
    constants[level] = -1
    for node in range(widths[level]):
        low = levels[level, node, 0]
        if low != levels[level, node, 1]:
            cost += _DECISION_NODE_COST
        elif low == constants[level + 1, 0] or low == constants[level + 1, 1]:
            constants[level, int(low == constants[level + 1, 1])] = node
        else:
            cost += 1
    return cost


@compile_kernel
def sift_variables(levels: NodeArray, widths: IntArray, order: IntArray) -> None:
    """Move each variable in turn to the level that minimizes the BDD's cost, in place.

    Args:
        levels: Shape (levels, capacity, 2). Node j of level i has the children `levels[i, j]`.
        widths: The number of nodes in each level.
        order: The input index of each level.
    """
    pairs = allocate_aligned((levels.shape[1], 2), np.int32)
    hash_table = allocate_aligned(4 * levels.shape[1] + 4, np.int32)
    costs = allocate_aligned(len(order), np.int64)
    constants = allocate_aligned((len(order) + 1, 2), np.int64)
    cost = 0
    constants[-1, 0] = 0
    constants[-1, 1] = 1
    for level in range(len(order) - 1, -1, -1):
        costs[level] = _compute_level_cost(levels, widths, constants, level)
        cost += costs[level]
    for variable in order.copy():
        current_level = 0
        while order[current_level] != variable:
            current_level += 1
        best_level = current_level
        min_cost = cost
        # Sweep to the bottom, then to the top, then (-1) back to the best level.
        for sweep_end in (len(order) - 1, 0, -1):
            start_level = current_level
            target_level = best_level if sweep_end < 0 else sweep_end
            while current_level != target_level:
                level = current_level if current_level < target_level else current_level - 1
                if not _swap_levels(levels, widths, level, pairs, hash_table):
                    break
                order[level], order[level + 1] = order[level + 1], order[level]
                for changed_level in (level + 1, level):
                    cost -= costs[changed_level]
                    costs[changed_level] = _compute_level_cost(
                        levels, widths, constants, changed_level
                    )
                    cost += costs[changed_level]
                current_level += 1 if current_level < target_level else -1
                if cost < min_cost:
                    best_level = current_level
                    min_cost = cost
                elif (
                    sweep_end >= 0
                    and cost > _MAX_GROWTH_FACTOR * min_cost + _GROWTH_MARGIN
                    and (sweep_end > 0 or current_level < min(start_level, best_level))
                ):
                    break
