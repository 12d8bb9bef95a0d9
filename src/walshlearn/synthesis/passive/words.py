"""Bits of sums, differences and products of two words, where columns or names show the words."""

import operator
from collections.abc import Iterator
from itertools import permutations, product

import numpy as np

from walshlearn.bits.gf2 import get_set_bits, pack_vectors
from walshlearn.formats.printers.buses import group_ports
from walshlearn.logic.circuit import AigBuilder
from walshlearn.logic.expressions.adders import WeightedSum
from walshlearn.synthesis.passive.problem import Fit, Problem, build_classifier

_SCREENING_ROW_COUNT = 128
_MAX_NAMED_WORDS = 6
_MAX_WORD_WIDTH = 256


def learn_word_bits(problem: Problem) -> Iterator[Fit]:
    """Yield each bit of `a + b`, `a - b` or `a * b`, or its complement, that fits the first rows.

    The sign of a difference is a comparison.
    """
    examples = problem.training.slice_rows(0, _SCREENING_ROW_COUNT)
    if len(np.unique(examples.labels)) < 2:
        return
    rows = examples.inputs.to_array()
    layouts = _list_layouts(problem.input_names)
    for (left, right), operation in product(layouts, (operator.add, operator.sub, operator.mul)):
        values = map(
            operation, pack_vectors(rows[:, left]), pack_vectors(rows[:, right]), strict=True
        )
        # Python's integers have a sign bit in every higher position.
        width = (
            len(left) + len(right) if operation is operator.mul else max(len(left), len(right)) + 1
        )
        equal_bits = opposite_bits = (1 << width) - 1
        for value, label in zip(values, examples.labels.tolist(), strict=True):
            equal_bits &= value if label else ~value
            opposite_bits &= ~value if label else value
        for index in get_set_bits(equal_bits | opposite_bits):
            builder = AigBuilder(len(problem.input_names))
            words = [[builder.input_literals[each] for each in word] for word in (left, right)]
            total = WeightedSum(index + 1)
            if operation is operator.mul:
                total.add_product(builder, words[0], words[1], 1)
            else:
                total.add_word(words[0], 1)
                total.add_word(words[1], operation(0, 1))
            root = total.build_bits(builder)[index] ^ opposite_bits >> index & 1
            yield Fit(build_classifier(builder, root, "arithmetic"))


def _list_layouts(names: tuple[str, ...]) -> list[tuple[list[int], ...]]:
    """Return ordered pairs of words, each as input indices from the least significant bit."""
    indices = list(range(len(names)))
    half = len(indices) // 2
    buses = [list(signal.port_indices) for signal in group_ports(names, ())[0] if signal.width > 1]
    groups = [
        buses[:_MAX_NAMED_WORDS],
        [indices[:half], indices[half:]],
        [indices[::2], indices[1::2]],
    ]
    return [
        (left[::direction], right[::direction])
        for group, direction in product(groups, (1, -1))
        for left, right in permutations(group, 2)
        if all(1 < len(word) <= _MAX_WORD_WIDTH for word in (left, right))
    ]
