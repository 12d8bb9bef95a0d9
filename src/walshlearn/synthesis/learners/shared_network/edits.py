"""Edits of a network.

Every edit starts with `flip_signal`, which finds the examples on which a signal matters and the
signals that may replace it. `add_gate` and `replace_signal` then apply to that signal.
"""

from walshlearn.bits.runtime import compile_nonallocating_kernel, register_jitable
from walshlearn.synthesis.learners.shared_network.network import (
    Network,
    get_complement_mask,
    simulate_gate,
    simulate_nodes,
    to_integer,
)

ALL_FANOUTS = -1
"""As a `consumer`, selects every wire that a node drives."""
XOR_COST = 2
"""The cost of an XOR gate. An AND gate costs 1."""


@compile_nonallocating_kernel
def flip_signal(network: Network, node: int, consumer: int) -> None:
    """Simulate the complement of `node` on its wire to `consumer`, and free the dead gates.

    It sets `order`, `bounds`, `levels`, `flipped_rows`, `broken` and `fixed`.
    """
    fanins = network.fanins
    order = network.order
    levels = network.levels
    values = network.values
    rows = network.flipped_rows
    stack = network.stack
    fanout_counts = network.fanout_counts
    capacity = network.capacity
    for word in range(network.word_count):
        values[capacity][word] = ~values[node][word]
        network.broken[word] = 0
        network.fixed[word] = 0
    outside_count = network.bounds[2]
    cone_size = 0
    dead_count = 0
    for position in range(outside_count, network.bounds[1]):
        gate = order[position]
        if not fanout_counts[gate]:
            dead_count += 1
            stack[capacity - dead_count] = gate
            continue
        left = fanins[gate][0] >> 1
        right = fanins[gate][1] >> 1
        levels[gate] = max(levels[left], levels[right]) + 1
        is_consumer = consumer < 0 or consumer == gate
        left = capacity if left == node and is_consumer else rows[left]
        right = capacity if right == node and is_consumer else rows[right]
        if max(left, right) < capacity:
            rows[gate] = gate
            order[outside_count] = gate
            outside_count += 1
            continue
        stack[cone_size] = gate
        cone_size += 1
        row = capacity + cone_size
        rows[gate] = row
        left = 2 * left + fanins[gate][0] % 2
        right = 2 * right + fanins[gate][1] % 2
        if gate < network.first_gate:
            _compare_output(network, gate, left)
        else:
            simulate_gate(network, row, left, right, network.is_xor[gate])
    for index in range(cone_size):
        order[outside_count + index] = stack[index]
    for index in range(dead_count):
        order[outside_count + cone_size + index] = stack[capacity - 1 - index]
    network.bounds[0] = outside_count
    network.bounds[1] = outside_count + cone_size


@register_jitable
def _compare_output(network: Network, buffer: int, flipped_literal: int) -> None:
    """Add to `broken` and `fixed` the examples on which the literal's row changes `buffer`."""
    original = network.values[buffer]
    flipped = network.values[flipped_literal >> 1]
    flip = get_complement_mask(flipped_literal)
    labels = network.labels[buffer - network.first_output]
    broken = network.broken
    fixed = network.fixed
    if not network.has_errors:
        for word in range(network.word_count):
            broken[word] |= flipped[word] ^ flip ^ original[word]
        return
    for word in range(network.word_count):
        changes = flipped[word] ^ flip ^ original[word]
        errors = original[word] ^ labels[word]
        broken[word] |= changes & ~errors
        fixed[word] |= changes & errors


@compile_nonallocating_kernel
def adjust_fanout_count(network: Network, node: int, change: int) -> int:
    """Add `change` to the fanouts of `node`. Return the cost of the gates that die or revive."""
    stack = network.stack
    fanout_counts = network.fanout_counts
    stack[0] = node
    stack_size = 1
    cost = 0
    while stack_size:
        stack_size -= 1
        node = stack[stack_size]
        was_dead = fanout_counts[node] == 0
        fanout_counts[node] += change
        change = 1 if change > 0 else -1
        if node >= network.first_gate and (was_dead or fanout_counts[node] == 0):
            cost += XOR_COST if network.is_xor[node] else 1
            stack[stack_size] = network.fanins[node][0] >> 1
            stack[stack_size + 1] = network.fanins[node][1] >> 1
            stack_size += 2
    return cost


@compile_nonallocating_kernel
def add_gate(network: Network, left: int, right: int, is_xor: bool, age: int) -> int:
    """Return the literal of a new gate outside the flipped cone. A node must be free."""
    order = network.order
    outside_count = network.bounds[0]
    live_count = network.bounds[1]
    gate = order[live_count]
    for position in range(live_count, outside_count, -1):
        order[position] = order[position - 1]
    order[outside_count] = gate
    network.bounds[0] += 1
    network.bounds[1] += 1
    network.fanins[gate][0] = left
    network.fanins[gate][1] = right
    network.is_xor[gate] = is_xor
    network.is_divisor[gate] = True
    network.ages[gate] = age
    simulate_gate(network, gate, left, right, network.is_xor[gate])
    return int(2 * gate)


@compile_nonallocating_kernel
def replace_signal(network: Network, node: int, consumer: int, literal: int) -> None:
    """Drive the flipped wires from `literal` instead of `node`, and update the values."""
    fanins = network.fanins
    for position in range(network.bounds[0], network.bounds[1]):
        gate = network.order[position]
        for side in range(2):
            if fanins[gate][side] >> 1 == node and (consumer < 0 or consumer == gate):
                fanins[gate][side] = literal ^ fanins[gate][side] & 1
                adjust_fanout_count(network, literal >> 1, to_integer(1))
                adjust_fanout_count(network, node, to_integer(-1))
    simulate_nodes(network, network.bounds[0], network.bounds[1])
