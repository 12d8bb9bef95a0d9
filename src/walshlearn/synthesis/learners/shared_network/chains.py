"""The search for a chain `a op (b op (c ...))` of existing signals that may replace a gate.

The chain must agree with the gate only on the examples where an output observes it.
"""

from typing import NamedTuple

import numpy as np

from walshlearn.bits.runtime import IntArray, WordArray, register_jitable
from walshlearn.bits.simd import popcount_word
from walshlearn.synthesis.learners.shared_network.edits import XOR_COST, adjust_fanout_count
from walshlearn.synthesis.learners.shared_network.network import (
    Network,
    draw_integer,
    find_set_bit,
    get_bit,
    get_complement_mask,
    to_integer,
)
from walshlearn.synthesis.learners.shared_network.pointers import pass_as_pointers

MAX_CHAIN_LENGTH = 8
XOR_LINK = 2  # links 0 and 1 fix the chain's value to the other one where their literal is false
_FILTERED_WORDS = 6  # the nonzero words of examples that rule out most literals
_SCORED_WORDS = 8  # the words of examples on which the next literal of a chain is chosen
_NOISE_STEPS = 1024
_LEVELS_PER_GATE = 2**20  # makes the revived gates outweigh any level


class WalkConfig(NamedTuple):
    """The mix of steps.

    Attributes:
        xor_percent: Steps whose chain starts with the XOR of a transitive fanin.
        fanin_percent: Steps whose chain starts with a transitive fanin, if that is valid.
        insertion_percent: Steps that may add a redundant gate.
        uphill_percent: Other steps that may add one gate.
        level_noise: The range of the noise on the levels of equally cheap signals.
        max_attempts: The chains that one step may try, since most equal the gate that is there.
    """

    xor_percent: int = 15
    fanin_percent: int = 60
    insertion_percent: int = 5
    uphill_percent: int = 5
    level_noise: int = 4
    max_attempts: int = 3


@pass_as_pointers
class ChainSearch(NamedTuple):
    """The state of one search for a chain.

    Attributes:
        masks: Shape (2, words): the examples on which the rest of the chain must be 0, and 1.
        literals: Shape (4, capacity): those that may be true throughout each mask, then matches,
            then the divisor nodes in the prefix of `Network.order` that no edit can reach.
        counts: The literals for each mask, or -1 if they are out of date, then those divisors.
        chain: Rows of a literal and its link. The last row has no link.
    """

    masks: WordArray
    literals: IntArray
    counts: IntArray
    chain: IntArray


@register_jitable
def _filter_literals(network: Network, literals: IntArray, count: int, mask: WordArray) -> int:
    """Keep, of the first `count` literals, those that are true on the first words of `mask`."""
    word_count = 0
    for word in range(network.word_count):
        bits = mask[word]
        if not bits:
            continue
        kept_count = 0
        for index in range(count):
            literal = literals[index]
            words = network.values[literal >> 1][word] ^ np.uint64((literal & 1) - 1)
            literals[kept_count] = literal
            kept_count += words & bits == 0
        count = kept_count
        word_count += 1
        if word_count == _FILTERED_WORDS or not count:
            break
    return count


@register_jitable
def _is_true_throughout(network: Network, literal: int, mask: WordArray) -> bool:
    words = network.values[literal >> 1]
    flip = get_complement_mask(literal ^ 1)
    word = 0
    while word < network.word_count and not (words[word] ^ flip) & mask[word]:
        word += 1
    return word == network.word_count


@register_jitable
def _collect_literals(network: Network, node: int, search: ChainSearch, value: int) -> int:
    """List and count the literals outside the cone of `node` that pass a mask's filter."""
    literals = search.literals[value]
    if search.counts[value] < 0:
        example = find_set_bit(search.masks[value], network.word_count, to_integer(0))
        count = search.counts[2]
        for index in range(count):
            literals[index] = search.literals[3][index]
        for position in range(network.bounds[2], network.bounds[0]):
            divisor = network.order[position]
            literals[count] = divisor
            count += (divisor != node) & network.is_divisor[divisor]
        for index in range(count):
            divisor = literals[index]
            literals[index] = 2 * divisor + 1 - get_bit(network.values, divisor, example)
        count = _filter_literals(network, literals, count, search.masks[value])
        search.counts[value] = count
    return int(search.counts[value])


@register_jitable
def _find_match(network: Network, node: int, search: ChainSearch, value: int, noise: int) -> int:
    """Return a literal that can end the chain, or -1. It revives few gates, and has a low level."""
    count = _collect_literals(network, node, search, value)
    matches = search.literals[2]
    for index in range(count):
        matches[index] = search.literals[value][index] ^ 1
    count = _filter_literals(network, matches, count, search.masks[1 - value])
    best_literal = -1
    min_cost = np.inf
    for index in range(count):
        literal = matches[index]
        if not (
            _is_true_throughout(network, literal, search.masks[1 - value])
            and _is_true_throughout(network, literal ^ 1, search.masks[value])
        ):
            continue
        revived_cost = adjust_fanout_count(network, literal >> 1, to_integer(1))
        adjust_fanout_count(network, literal >> 1, to_integer(-1))
        cost = noise * draw_fraction(network) + network.levels[literal >> 1]
        cost += _LEVELS_PER_GATE * revived_cost
        if cost < min_cost:
            best_literal = literal ^ value
            min_cost = cost
    return best_literal


@register_jitable
def draw_fraction(network: Network) -> float:
    return draw_integer(network.rng_state, to_integer(_NOISE_STEPS)) / _NOISE_STEPS


@register_jitable
def _select_link(network: Network, node: int, search: ChainSearch, hint: int) -> tuple[int, int]:
    """Return the next literal of the chain, or -1, and its link.

    It is on the node `hint` if possible. Otherwise it decides a large share of the examples.
    """
    values = network.values
    words = network.stack
    best_literal = -1
    best_link = 0
    max_score = 0.0
    for link in range(2):
        mask = search.masks[1 - link]
        count = _collect_literals(network, node, search, link)
        word = draw_integer(network.rng_state, network.word_count)
        word_count = 0
        total = 0
        for _ in range(network.word_count):
            word = word + 1 if word + 1 < network.word_count else 0
            if mask[word] and word_count < _SCORED_WORDS:
                words[word_count] = word
                word_count += 1
                total += popcount_word(mask[word])
        for position in range(count):
            literal = search.literals[link][position]
            if literal >> 1 == hint and _is_true_throughout(network, literal, search.masks[link]):
                return literal, link
            flip = get_complement_mask(literal ^ 1)
            row = values[literal >> 1]
            decided_count = 0
            for index in range(word_count):
                column = words[index]
                decided_count += popcount_word((row[column] ^ flip) & mask[column])
            if 2 * decided_count <= max_score * total:
                continue
            score = (1 + draw_fraction(network)) * decided_count / total
            if score > max_score and _is_true_throughout(network, literal, search.masks[link]):
                best_literal = literal
                best_link = link
                max_score = score
    return best_literal, best_link


@register_jitable
def _draw_transitive_fanin(network: Network, node: int) -> int:
    """Return a node at a geometrically distributed distance below the gate `node`."""
    while True:
        node = network.fanins[node][draw_integer(network.rng_state, to_integer(2))] >> 1
        if node < network.first_gate or draw_integer(network.rng_state, to_integer(2)):
            return int(node)


@register_jitable
def _append_link(
    network: Network, search: ChainSearch, index: int, literal: int, link: int
) -> None:
    """Make `literal` the chain's link `index`, and update what the rest of the chain must be."""
    search.chain[index][0] = literal
    search.chain[index][1] = link
    masks = search.masks
    words = network.values[literal >> 1]
    flip = get_complement_mask(literal)
    for value in range(2):
        if link != value:
            search.counts[value] = -1
    for word in range(network.word_count):
        if link == XOR_LINK:
            swapped = (masks[0][word] | masks[1][word]) & (words[word] ^ flip)
            masks[0][word] ^= swapped
            masks[1][word] ^= swapped
        else:
            masks[1 - link][word] &= words[word] ^ flip


@register_jitable
def find_chain(
    network: Network, node: int, max_cost: int, config: WalkConfig, search: ChainSearch
) -> int:
    """Find a chain of at most `max_cost` for the flipped `node`. Return its length, or 0."""
    masks = search.masks
    for word in range(network.word_count):
        masks[0][word] = network.broken[word] & ~network.values[node][word]
        masks[1][word] = network.broken[word] & network.values[node][word]
    search.counts[0] = -1
    search.counts[1] = -1
    hint = _draw_transitive_fanin(network, node)
    mode = 100 * draw_fraction(network)
    is_insertion = 100 * draw_fraction(network) < config.insertion_percent
    side = to_integer(popcount_word(masks[1][0]) > popcount_word(masks[0][0]))
    for index in range(MAX_CHAIN_LENGTH):
        if find_set_bit(masks[1], network.word_count, to_integer(0)) < 0:
            literal = 0
        elif find_set_bit(masks[0], network.word_count, to_integer(0)) < 0:
            literal = 1
        else:
            literal = _find_match(network, node, search, side, config.level_noise)
        if literal < 0 and index and is_insertion:
            literal = 2 * node
        if literal >= 0:
            search.chain[index][0] = literal
            return index + 1
        if not (index or is_insertion) and mode < config.xor_percent and max_cost >= XOR_COST:
            _append_link(network, search, index, 2 * hint, to_integer(XOR_LINK))
            max_cost -= XOR_COST
        elif max_cost > 0:
            uses_hint = not index and mode < config.fanin_percent
            literal, side = _select_link(network, node, search, hint if uses_hint else -1)
            if literal < 0:
                break
            _append_link(network, search, index, literal, side)
            max_cost -= 1
        else:
            break
    return 0
