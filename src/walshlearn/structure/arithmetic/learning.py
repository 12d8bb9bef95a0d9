"""Learn the output words that are polynomials on a subcube."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from walshlearn.structure.arithmetic.carries import extend_carry_chain
from walshlearn.structure.arithmetic.differences import WordSearch, find_words
from walshlearn.structure.arithmetic.interpolation import interpolate_polynomial
from walshlearn.structure.arithmetic.polynomial import Polynomial, collect_terms
from walshlearn.structure.arithmetic.widening import append_sign_bits, prepend_low_bits
from walshlearn.structure.bitwise import fit_gates
from walshlearn.structure.queries import Task
from walshlearn.structure.subcubes import Subcube, SubcubeSampler
from walshlearn.structure.words import Word

_QUERIES_PER_WORD_BIT = 200
_QUERIES_PER_INPUT = 2
_MIN_WIDTH = 4
_MIN_NARROW_FRACTION = 0.25
"""A word below `_MIN_WIDTH` counts only if it is this fraction of the outputs."""

_RELEASE_SAMPLE_SIZE = 16
_MIN_DATA_WEIGHT = 4
"""An input that always adds a smaller constant is usually an opcode bit, not an operand bit."""

_MIN_RELEASE_VOTES = 3
_MIN_RELEASE_MAJORITY = 0.6


def learn_polynomials(
    sampler: SubcubeSampler,
    subcube: Subcube,
    output_indices: Sequence[int],
    search: WordSearch,
    known_words: Sequence[Word] = (),
) -> Task[list[Polynomial]]:
    """Return polynomials for disjoint words of `output_indices` on `subcube`.

    Each detected word is evidence of structure, and extends the current query limit.
    """
    words = yield from find_words(sampler, subcube, output_indices, search, known_words)
    min_width = min(_MIN_WIDTH, _MIN_NARROW_FRACTION * len(output_indices))
    words = [word for word in words if len(word) >= min_width]
    context = sampler.context
    polynomials = []
    unused = set(output_indices).difference(*(word.indices for word in words))
    for word in words:
        context.reward_evidence(len(word), _QUERIES_PER_WORD_BIT)
        context.cache.extend_limit(_QUERIES_PER_INPUT * context.cache.input_count)
        polynomial = yield from interpolate_polynomial(sampler, subcube, word, search.degree)
        if polynomial is None:
            continue
        unused |= set(word.indices) - set(polynomial.word.indices)
        examples = yield from sampler.sample_examples(subcube)
        if word not in known_words or len(fit_gates(examples, unused)) < len(unused):
            polynomial = yield from extend_carry_chain(sampler, subcube, polynomial, sorted(unused))
        unused -= set(polynomial.word.indices)
        polynomial = prepend_low_bits(polynomial, fit_gates(examples, sorted(unused)))
        unused -= set(polynomial.word.indices)
        polynomial = yield from append_sign_bits(sampler, subcube, polynomial, sorted(unused))
        unused -= set(polynomial.word.indices)
        polynomials.append(polynomial)
    return polynomials


def release_fixed_inputs(
    sampler: SubcubeSampler, subcube: Subcube, polynomial: Polynomial
) -> Task[Polynomial]:
    """Add linear terms for the high operand bits that `subcube` fixes.

    A piece such as a - b in |a - b| is found with its top bits fixed. Flipping one of them stays
    in the piece on some examples, and there changes the upper half of the word by a constant.
    """
    if not subcube.literals:
        return polynomial
    word = polynomial.word
    bases = yield from sampler.sample_examples(subcube, _RELEASE_SAMPLE_SIZE)
    uniform = yield from sampler.sample_examples(Subcube())
    flips = np.repeat(bases.inputs[None], len(subcube.literals), axis=0)
    flips[np.arange(len(flips)), :, subcube.fixed_indices] ^= True
    inputs = np.concatenate([*flips, uniform.inputs])
    observed = word.read_values((yield from sampler.context.cache.query_batch(inputs)))
    for index, value in sorted(subcube.literals) * 2:
        if (index, value) not in subcube.literals:
            continue
        rows = subcube.fix_input(index, not value).contains_rows(inputs)
        predicted = polynomial.compute_values(inputs)
        residuals = [(observed[r] - predicted[r]) % (1 << len(word)) for r in np.flatnonzero(rows)]
        votes = Counter(item for item in residuals if item % (1 << len(word) // 2) == 0)
        if len(set(residuals)) == 1 and residuals[0] % _MIN_DATA_WEIGHT == 0:
            votes = Counter(residuals)
        for change, count in votes.most_common(1):
            if count >= max(_MIN_RELEASE_VOTES, _MIN_RELEASE_MAJORITY * votes.total()):
                terms = [*polynomial.coefficients.items(), ((index,), -change if value else change)]
                terms.append(((), change if value else 0))
                polynomial = Polynomial(word, collect_terms(terms, len(word)))
                subcube = Subcube(subcube.literals - {(index, value)})
    return polynomial
