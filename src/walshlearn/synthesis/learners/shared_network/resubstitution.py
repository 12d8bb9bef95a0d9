"""A random walk over networks that are no worse on the examples, toward fewer gates.

A step expresses one gate anew from other signals, which is how outputs come to share logic. Steps
of equal cost move between local minima. So do occasional redundant gates, which can make others
redundant.
"""

import numpy as np

from walshlearn.bits.runtime import (
    IntArray,
    compile_nonallocating_kernel,
    register_jitable,
)
from walshlearn.synthesis.learners.shared_network.chains import (
    MAX_CHAIN_LENGTH,
    XOR_LINK,
    ChainSearch,
    WalkConfig,
    draw_fraction,
    find_chain,
)
from walshlearn.synthesis.learners.shared_network.edits import (
    ALL_FANOUTS,
    XOR_COST,
    add_gate,
    adjust_fanout_count,
    flip_signal,
    replace_signal,
)
from walshlearn.synthesis.learners.shared_network.network import (
    Network,
    to_integer,
)

_FRESH_AGE = 4  # an older gate is visited with a probability of this over its age
_RANDOM_VISITS = 32  # in each sweep, of gates of any age
_AGE_RADIUS = 2  # a gate counts as no older than the gates within this many wires of it,
_AGE_PER_WIRE = 3  # plus this for each wire
# Most matches of other signals are coincidences, but some replace a truncated copy of a chain.
_OPEN_PROBABILITY = 0.5  # that an output's gates may read signals of inputs outside its cone


def resubstitute_cones(
    rng: np.random.Generator, network: Network, outputs: IntArray, config: WalkConfig
) -> int:
    """Take a step at gates that `outputs` depend on, and return the number of steps."""
    search = ChainSearch(
        np.empty((2, network.word_count), np.uint64),
        np.empty((4, network.capacity), np.int64),
        np.empty(3, np.int64),
        np.empty((MAX_CHAIN_LENGTH, 2), np.int64),
    )
    pending_gates = rng.permutation(_select_gates(rng, network, outputs))
    has_errors = bool(network.find_errors().any())
    step_count = 0
    for output in rng.permutation(outputs)[:, None]:
        if not len(pending_gates):
            break
        is_divisor = network.mark_cones(output)
        is_visited = is_divisor[pending_gates]
        if len(gates := pending_gates[is_visited]):
            pending_gates = pending_gates[~is_visited]
            if rng.random() < _OPEN_PROBABILITY:
                is_divisor[: network.first_output] = network.is_divisor[: network.first_output]
            window = network._replace(is_divisor=is_divisor, has_errors=has_errors)
            _open_window(window, gates, search)
            _take_steps(window, gates, config, search)
            network.bounds[2] = network.first_output
            step_count += len(gates)
    return step_count


def _select_gates(rng: np.random.Generator, network: Network, outputs: IntArray) -> IntArray:
    """Age the gates of `outputs`, and return those to visit, mostly near recent changes."""
    gates = network.get_live_gates()
    gates = gates[network.mark_cones(outputs)[gates]]
    network.ages[gates] += 1
    ages = network.ages.copy()
    fanins = network.fanins[gates] >> 1
    rows, sides = np.nonzero(fanins >= network.first_gate)
    wires = np.array([gates[rows], fanins[rows, sides]])
    for _ in range(_AGE_RADIUS):
        np.minimum.at(ages, wires.ravel(), ages[wires[::-1].ravel()] + _AGE_PER_WIRE)
    probabilities = _FRESH_AGE / ages[gates] + _RANDOM_VISITS / max(len(gates), 1)
    selected_gates: IntArray = gates[rng.random(len(gates)) < probabilities]
    return selected_gates


@compile_nonallocating_kernel
def _open_window(network: Network, gates: IntArray, search: ChainSearch) -> None:
    """Confine the following steps to a part of the network.

    `gates` move to the end of `order` with their transitive fanouts. `is_divisor` marks some
    inputs, and is extended to the gates that depend on no others.
    """
    order = network.order
    rows = network.flipped_rows
    is_divisor = network.is_divisor
    prefix_length = network.first_output
    window_size = 0
    is_divisor[0] = True
    for position in range(network.bounds[1]):
        rows[order[position]] = order[position]
    for index in range(len(gates)):
        rows[gates[index]] = -1
    for position in range(prefix_length, network.bounds[1]):
        node = order[position]
        left = network.fanins[node][0] >> 1
        right = network.fanins[node][1] >> 1
        is_divisor[node] = is_divisor[left] & is_divisor[right] & (node >= network.first_gate)
        if rows[node] | rows[left] | rows[right] < 0:
            rows[node] = -1
            network.stack[window_size] = node
            window_size += 1
        else:
            order[prefix_length] = node
            prefix_length += 1
    for index in range(window_size):
        order[prefix_length + index] = network.stack[index]
    network.bounds[2] = prefix_length
    divisor_count = 0
    for position in range(1, prefix_length):
        search.literals[3][divisor_count] = order[position]
        divisor_count += is_divisor[order[position]]
    search.counts[2] = divisor_count


@compile_nonallocating_kernel
def _take_steps(network: Network, gates: IntArray, config: WalkConfig, search: ChainSearch) -> None:
    """Replace each gate by the first of a few random chains that is new, and not more costly."""
    chain = search.chain
    consumer = to_integer(ALL_FANOUTS)
    for position in range(len(gates)):
        node = gates[position]
        fanout_count = network.fanout_counts[node]
        if not fanout_count or network.bounds[1] + MAX_CHAIN_LENGTH > network.capacity:
            continue
        flip_signal(network, node, consumer)
        old_cost = adjust_fanout_count(network, node, -fanout_count)
        length = 0
        cost = 0
        for _ in range(config.max_attempts):
            max_cost = old_cost + (100 * draw_fraction(network) < config.uphill_percent)
            length = find_chain(network, node, max_cost, config, search)
            cost = 0
            for index in range(length):
                cost += adjust_fanout_count(network, chain[index][0] >> 1, to_integer(1))
                if index < length - 1:
                    cost += XOR_COST if chain[index][1] == XOR_LINK else 1
            for index in range(length):
                adjust_fanout_count(network, chain[index][0] >> 1, to_integer(-1))
            is_acceptable = length and (cost <= max_cost or chain[length - 1][0] == 2 * node)
            if is_acceptable and not (length == 2 and _is_same_gate(network, node, search)):
                break
            length = 0
        adjust_fanout_count(network, node, fanout_count)
        if length:
            age = network.ages[node] >> (cost < old_cost)
            result = chain[length - 1][0]
            for index in range(length - 2, -1, -1):
                link = chain[index][1]
                flip = to_integer(link == 0)
                result = (
                    add_gate(network, chain[index][0], result ^ flip, link == XOR_LINK, age) ^ flip
                )
            replace_signal(network, node, consumer, result)


@register_jitable
def _is_same_gate(network: Network, node: int, search: ChainSearch) -> bool:
    """Return whether a chain of two literals reads the fanins of `node`, with the same operator."""
    first = search.chain[0][0] >> 1
    second = search.chain[1][0] >> 1
    left = network.fanins[node][0] >> 1
    right = network.fanins[node][1] >> 1
    has_same_fanins = (first == left and second == right) or (first == right and second == left)
    return bool(has_same_fanins and network.is_xor[node] == (search.chain[0][1] == XOR_LINK))
