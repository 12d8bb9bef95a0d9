"""Critical path tracing: on which examples an output observes each node, in one backward pass.

It ignores that reconvergent paths may cancel or need each other, so edits rely on `flip_signal`.
"""

from walshlearn.bits.matrix import ALL_ONES
from walshlearn.bits.runtime import WordArray, compile_nonallocating_kernel
from walshlearn.synthesis.learners.shared_network.network import (
    Network,
    get_complement_mask,
    to_integer,
)


def trace_observability(network: Network) -> WordArray:
    """Return for each node the examples on which it has a sensitized path to an output.

    The result is a view of the scratch rows of `network.values`, which the next flip overwrites.
    """
    masks = network.values[network.capacity :]
    masks[network.order[: network.bounds[1]]] = 0
    masks[network.first_output : network.first_gate] = ALL_ONES
    _trace_edges(network)
    return masks


@compile_nonallocating_kernel
def _trace_edges(network: Network) -> None:
    values = network.values
    for edge in range(2 * network.bounds[1] - 1, 2 * network.first_output - 1, -1):
        gate = network.order[edge >> 1]
        other = network.fanins[gate][~edge & 1]
        always = get_complement_mask(to_integer(network.is_xor[gate] or gate < network.first_gate))
        flip = get_complement_mask(other)
        source = values[network.capacity + gate]
        target = values[network.capacity + (network.fanins[gate][edge & 1] >> 1)]
        other_words = values[other >> 1]
        for word in range(network.word_count):
            target[word] |= source[word] & (other_words[word] ^ flip | always)
