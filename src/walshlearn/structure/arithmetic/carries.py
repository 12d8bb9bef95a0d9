"""Extend a word through high bits that a carry rarely reaches, as in a counter."""

from collections.abc import Sequence

import numpy as np

from walshlearn.structure.arithmetic.interpolation import interpolate_polynomial
from walshlearn.structure.arithmetic.polynomial import Polynomial, collect_terms
from walshlearn.structure.queries import Bools, Examples, Task
from walshlearn.structure.subcubes import Subcube, SubcubeSampler
from walshlearn.structure.words import Word

type Sources = dict[int, tuple[int, bool]]
"""For an output, the index and the inversion of the input that it usually equals."""

_MIN_LOW_WIDTH = 2
_SOURCE_SAMPLE_SIZE = 80
_MIN_CORRELATION = 0.6
_OVERFLOW_SAMPLE_SIZE = 32
_OVERFLOW_ATTEMPTS = 3
_MAX_OVERFLOW_BATCHES = 4
_ROWS_PER_BIT = 12
_MIN_CARRY_RATE = 0.4
_MIN_MATCH_RATE = 0.8


def extend_carry_chain(
    sampler: SubcubeSampler, subcube: Subcube, polynomial: Polynomial, unused_outputs: Sequence[int]
) -> Task[Polynomial]:
    """Return `polynomial`, widened by those of `unused_outputs` that its carry changes.

    Its own top bits are ordered again if a carry rarely reaches them.
    """
    word = polynomial.word
    sources = yield from _find_sources(sampler, subcube, [*word.indices, *unused_outputs])
    while len(word) > _MIN_LOW_WIDTH and word.indices[-1] in sources:
        word = word[:-1]
    low = Polynomial(word, collect_terms(polynomial.coefficients.items(), len(word)))
    support = set(low.support)
    sources = {
        index: source
        for index, source in sources.items()
        if index not in word.indices and source[0] not in support
    }
    wider = yield from _append_high_bits(sampler, subcube, low, sources)
    return max(wider, polynomial, key=lambda item: len(item.word))


def _find_sources(
    sampler: SubcubeSampler, subcube: Subcube, output_indices: Sequence[int]
) -> Task[Sources]:
    """Return the outputs that usually equal one literal on `subcube`."""
    examples = yield from sampler.sample_examples(subcube, _SOURCE_SAMPLE_SIZE)
    free_indices = sampler.get_free_indices(subcube)
    inputs = 1.0 - 2 * examples.inputs[:, free_indices]
    correlations = (1.0 - 2 * examples.outputs[:, output_indices]).T @ inputs / len(inputs)
    sources = {}
    for output_index, row in zip(output_indices, correlations, strict=True):
        best = int(np.abs(row).argmax())
        if abs(row[best]) >= _MIN_CORRELATION:
            sources[output_index] = (free_indices[best], bool(row[best] < 0))
    return sources


def _append_high_bits(
    sampler: SubcubeSampler, subcube: Subcube, polynomial: Polynomial, sources: Sources
) -> Task[Polynomial]:
    """Return `polynomial`, widened by the outputs of `sources` that its carry changes."""
    support = polynomial.support
    if not sources:
        return polynomial
    for _ in range(_MAX_OVERFLOW_BATCHES if polynomial.nonlinear_indices else 1):
        inputs = _draw_extreme_inputs(sampler, subcube, polynomial)
        examples = Examples(inputs, (yield from sampler.context.cache.query_batch(inputs)))
        deviation_counts = _find_deviations(examples, sources).sum(axis=1)
        scores = deviation_counts * polynomial.match_examples(examples)
        if scores.any():
            break
    degree = 2 if polynomial.nonlinear_indices else 1
    for row in np.argsort(-scores, kind="stable")[:_OVERFLOW_ATTEMPTS]:
        if not scores[row]:
            break
        overflow = subcube
        for index in support:
            overflow = overflow.fix_input(index, bool(inputs[row, index]))
        high, tests = yield from _order_carry_chain(sampler, overflow, sources)
        if not len(high):
            continue
        low = polynomial.word
        for word in (
            low + high,
            low + ~high,
            low[:-1] + ~low[-1:] + high,
            low[:-1] + ~(low[-1:] + high),
        ):
            wider = yield from interpolate_polynomial(sampler, subcube, word, degree)
            if (
                wider
                and wider.word == word
                and wider.match_examples(tests).mean() >= _MIN_MATCH_RATE
            ):
                return wider.convert_polarity(word.normalize_polarity()) or wider
    return polynomial


def _draw_extreme_inputs(
    sampler: SubcubeSampler, subcube: Subcube, polynomial: Polynomial
) -> Bools:
    """Return inputs that alternately maximize and minimize the linear terms."""
    inputs = sampler.draw_inputs(subcube, _OVERFLOW_SAMPLE_SIZE)
    is_maximized = np.arange(len(inputs)) % 2 == 0
    ambiguous = -(1 << (len(polynomial.word) - 1))
    for index in set(polynomial.support) - polynomial.nonlinear_indices:
        if (coefficient := polynomial.coefficients[index,]) != ambiguous:
            inputs[:, index] = is_maximized == (coefficient > 0)
    return inputs


def _find_deviations(examples: Examples, sources: Sources) -> Bools:
    indices, inverted = zip(*sources.values(), strict=True)
    return examples.outputs[:, list(sources)] ^ Word(indices, inverted).read_bits(examples.inputs)


def _order_carry_chain(
    sampler: SubcubeSampler, overflow: Subcube, sources: Sources
) -> Task[tuple[Word, Examples]]:
    """Return the outputs in the order in which the carry reaches them, and the examples used.

    The next output always deviates from its source on `overflow`. Its source is then fixed to the
    value that propagates the carry.
    """
    remaining = dict(sources)
    word = Word.from_indices(())
    batches = []
    while remaining:
        inputs = sampler.draw_inputs(overflow, _ROWS_PER_BIT // 2)
        inputs = np.r_[inputs, overflow.project_rows(~inputs)]
        batches.append(inputs)
        outputs = yield from sampler.context.cache.query_batch(inputs)
        deviations = _find_deviations(Examples(inputs, outputs), remaining)
        best = int(deviations.sum(axis=0).argmax())
        if deviations[:, best].mean() < _MIN_CARRY_RATE:
            break
        output_index = list(remaining)[best]
        input_index, is_inverted = remaining.pop(output_index)
        counts = deviations.sum(axis=1)
        is_set = inputs[:, input_index]
        propagating_value = bool(counts[is_set].sum() >= counts[~is_set].sum())
        word += Word((output_index,), (propagating_value == is_inverted,))
        overflow = overflow.fix_input(input_index, propagating_value)
    inputs = np.concatenate(batches)
    return word, Examples(inputs, (yield from sampler.context.cache.query_batch(inputs)))
