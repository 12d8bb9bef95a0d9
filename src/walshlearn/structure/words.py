"""Ordered groups of input or output bits."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from walshlearn.bits.gf2 import pack_vectors
from walshlearn.logic.expressions.graph import ExpressionGraph
from walshlearn.logic.expressions.operators import BITWISE, NodeId, Operator
from walshlearn.structure.queries import Bools


@dataclass(frozen=True)
class Word:
    """Bit i of the word is column `indices[i]`, complemented if `inverted[i]`."""

    indices: tuple[int, ...]
    inverted: tuple[bool, ...]

    @classmethod
    def from_indices(cls, indices: Iterable[int]) -> Word:
        """Return the word of `indices`, with no inverted bit."""
        indices = tuple(indices)
        return cls(indices, (False,) * len(indices))

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, positions: slice) -> Word:
        return Word(self.indices[positions], self.inverted[positions])

    def __add__(self, high: Word) -> Word:
        return Word(self.indices + high.indices, self.inverted + high.inverted)

    def __invert__(self) -> Word:
        return Word(self.indices, tuple(not flag for flag in self.inverted))

    def rotate_right(self, distance: int) -> Word:
        offset = distance % len(self)
        return self[offset:] + self[:offset]

    def normalize_polarity(self) -> Word:
        """Return the word or its complement, whichever inverts fewer bits, with a plain top bit.

        The polarity of the top bit only decides between signed and unsigned values.
        """
        low = self[:-1]
        if 2 * sum(low.inverted) > len(low):
            low = ~low
        return low + Word.from_indices(self.indices[-1:])

    def read_bits(self, rows: Bools) -> Bools:
        """Return the word's bits in each of `rows`, in the last axis."""
        return rows[..., list(self.indices)] ^ np.array(self.inverted, np.bool_)

    def read_values(self, rows: Bools) -> list[int]:
        """Return the word's unsigned value in each of `rows`."""
        return pack_vectors(self.read_bits(rows))

    def write_values(self, rows: Bools, values: Sequence[int]) -> None:
        """Set the word in each of `rows` to the low bits of the corresponding value."""
        rows[:, list(self.indices)] = unpack_rows(values, len(self)) ^ np.array(self.inverted)

    def emit_node(self, graph: ExpressionGraph) -> NodeId:
        """Return the node of this word of inputs."""
        return invert_bits(graph, graph.add_input_word(self.indices), self.inverted)


def unpack_rows(values: Sequence[int], width: int) -> Bools:
    """Return the lowest `width` bits of each of `values`, as the rows of an array."""
    byte_count = (width + 7) // 8
    data = b"".join((value % (1 << width)).to_bytes(byte_count, "little") for value in values)
    packed = np.frombuffer(data, np.uint8).reshape(len(values), byte_count)
    return np.unpackbits(packed, axis=1, count=width, bitorder="little").astype(np.bool_)


def invert_bits(graph: ExpressionGraph, word: NodeId, inverted: Sequence[bool]) -> NodeId:
    """Return `word` with bit i complemented where `inverted[i]`."""
    mask = sum(int(flag) << position for position, flag in enumerate(inverted))
    return graph.add_xor(word, graph.add_constant(mask, len(inverted)))


def vectorize_bits(graph: ExpressionGraph, bits: Sequence[NodeId]) -> NodeId:
    """Concatenate 1-bit nodes, and merge adjacent gates of one kind into a word operator."""

    def is_inverted(bit: NodeId) -> bool:
        return graph.nodes[bit].operator is Operator.NOT

    def get_gate(bit: NodeId) -> tuple[Operator, int] | None:
        node = graph.nodes[graph.add_not(bit) if is_inverted(bit) else bit]
        if node.operator is Operator.CONSTANT:
            return (node.operator, 0)
        return (node.operator, len(node.operands)) if node.operator in BITWISE else None

    parts = []
    for gate, group in groupby(bits, get_gate):
        run = list(group)
        inverted = [is_inverted(bit) for bit in run]
        plain = [graph.add_not(bit) if is_inverted(bit) else bit for bit in run]
        if gate and gate[0] in BITWISE and len(run) > 1:
            columns = zip(*(graph.nodes[bit].operands for bit in plain), strict=True)
            word = graph.add_bitwise(gate[0], [vectorize_bits(graph, item) for item in columns])
        else:
            word = _extend_repeated_sign(graph, plain)
        parts.append(invert_bits(graph, word, inverted))
    return graph.add_concatenation(parts)


def _extend_repeated_sign(graph: ExpressionGraph, bits: list[NodeId]) -> NodeId:
    width = len(bits)
    while width > 1 and bits[width - 1] == bits[width - 2]:
        width -= 1
    return graph.add_extension(graph.add_concatenation(bits[:width]), len(bits), signed=True)
