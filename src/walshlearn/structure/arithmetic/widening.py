"""Widen a polynomial's word by outputs that have no finite differences of their own."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, product

import numpy as np

from walshlearn.bits.gf2 import pack_vectors
from walshlearn.structure.arithmetic.emission import enumerate_lifts
from walshlearn.structure.arithmetic.operands import get_weight_rows, infer_input_words
from walshlearn.structure.arithmetic.polynomial import (
    Polynomial,
    collect_terms,
    complement_inputs,
)
from walshlearn.structure.arithmetic.terms import choose_polarities, decompose_polynomial
from walshlearn.structure.bitwise import Gate
from walshlearn.structure.queries import Bools, Examples, Task
from walshlearn.structure.subcubes import Subcube, SubcubeSampler
from walshlearn.structure.words import Word

_MAX_EXTREME_ROWS = 64


def prepend_low_bits(polynomial: Polynomial, gates: Mapping[int, Gate]) -> Polynomial:
    """Add low bits that produce no carry, where that does not lengthen the expression."""

    def count_terms(candidate: Polynomial) -> int:
        terms = decompose_polynomial(candidate, infer_input_words(get_weight_rows(candidate)))
        return sum(bool(term.factors) for term in terms)

    while True:
        unused = {key: gate for key, gate in gates.items() if key not in polynomial.word.indices}
        support = set(polynomial.support)
        variables = [
            item for item in unused.items() if item[1].inputs and support >= {*item[1].inputs}
        ]
        constants = [item for item in unused.items() if not item[1].inputs]
        bases = [polynomial]
        if polynomial.nonlinear_indices:  # Bit 1 of a square is constant.
            bases += _propose_low_bits(polynomial, constants[:1])
        candidates = [wider for base in bases for wider in _propose_low_bits(base, variables)]
        best = min([*candidates, polynomial], key=count_terms) if candidates else polynomial
        if best is polynomial:
            return polynomial.convert_polarity(polynomial.word.normalize_polarity()) or polynomial
        polynomial = best


def append_sign_bits(
    sampler: SubcubeSampler, subcube: Subcube, polynomial: Polynomial, unused_outputs: Sequence[int]
) -> Task[Polynomial]:
    """Add outputs that equal the next bits of the untruncated sum, such as a product's sign."""
    if not unused_outputs:
        return polynomial
    examples = yield from sampler.sample_examples(subcube)
    if find_widest_lift(polynomial, examples, unused_outputs) is polynomial:
        return polynomial
    extremes = subcube.project_rows(
        create_extreme_inputs(examples.inputs[0], _infer_operands(polynomial))
    )
    inputs = np.r_[examples.inputs, extremes]
    examples = Examples(inputs, (yield from sampler.context.cache.query_batch(inputs)))
    return find_widest_lift(polynomial, examples, unused_outputs)


def create_extreme_inputs(base: Bools, words: Sequence[Word]) -> Bools:
    """Return copies of `base` with `words` at their signed and unsigned minima and maxima."""
    extremes = [(1 << (len(word) - 1), -1, 0, (1 << (len(word) - 1)) - 1) for word in words]
    combinations = [*zip(*extremes, strict=True), *islice(product(*extremes), _MAX_EXTREME_ROWS)]
    inputs = np.tile(base, (len(combinations), 1))
    for position, word in enumerate(words):
        word.write_values(inputs, [values[position] for values in combinations])
    return inputs


def _propose_low_bits(
    polynomial: Polynomial, gates: Sequence[tuple[int, Gate]]
) -> Iterator[Polynomial]:
    doubled = [(monomial, 2 * value) for monomial, value in polynomial.coefficients.items()]
    for (index, gate), is_inverted in product(gates, (False, True)):
        table = [int(value != is_inverted) for value in gate.table]
        terms: list[tuple[tuple[int, ...], int]] = [((), table[0])]
        terms += [((source,), table[1 << i] - table[0]) for i, source in enumerate(gate.inputs)]
        if len(gate.inputs) == 2:
            terms.append((gate.inputs, table[3] - table[2] - table[1] + table[0]))
        word = Word((index,), (is_inverted,)) + polynomial.word
        yield Polynomial(word, collect_terms(chain(doubled, terms), len(word)))


def _infer_operands(polynomial: Polynomial) -> list[Word]:
    return choose_polarities([polynomial], infer_input_words(get_weight_rows(polynomial)))


def find_widest_lift(
    polynomial: Polynomial, examples: Examples, unused_outputs: Sequence[int]
) -> Polynomial:
    """Add those of `unused_outputs` that equal the next bits of the sum on `examples`."""
    words = _infer_operands(polynomial)
    width = len(polynomial.word)
    inverted = {
        i for word in words for i, flag in zip(word.indices, word.inverted, strict=True) if flag
    }
    columns = dict(
        zip(unused_outputs, pack_vectors(examples.outputs[:, unused_outputs].T), strict=True)
    )
    all_rows = (1 << len(examples.inputs)) - 1
    widest = polynomial
    for terms, lifted_width in enumerate_lifts(decompose_polynomial(polynomial, words), width):
        monomials = chain.from_iterable(term.expand_monomials() for term in terms)
        lifted = complement_inputs(collect_terms(monomials, lifted_width), inverted, lifted_width)
        full = Polynomial(Word.from_indices(range(lifted_width)), lifted)
        word = polynomial.word
        for column in pack_vectors(full.predict_outputs(examples.inputs)[:, width:].T):
            matching = (i for i, item in columns.items() if item ^ column in (0, all_rows))
            index = next((i for i in matching if i not in word.indices), None)
            if index is None or column in (0, all_rows):
                break
            word += Word((index,), (columns[index] != column,))
        if len(word) > len(widest.word):
            widest = Polynomial(word, collect_terms(lifted.items(), len(word)))
    return widest
