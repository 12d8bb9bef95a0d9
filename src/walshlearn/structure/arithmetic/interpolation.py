"""Interpolate the polynomial of an output word from single and double bit flips."""

from collections import Counter
from itertools import combinations

import numpy as np

from walshlearn.structure.arithmetic.polynomial import (
    Coefficients,
    Polynomial,
    collect_terms,
    complement_inputs,
)
from walshlearn.structure.queries import Bools, Task
from walshlearn.structure.subcubes import Subcube, SubcubeSampler
from walshlearn.structure.words import Word

_MIN_MATCH_RATE = 0.75
"""Below 1, so that a piece is accepted on a subcube that slightly overlaps another piece."""

_MIN_WIDTH = 3
_MAX_BASE_COUNT = 24
_LINEAR_ATTEMPTS = 3
_LINEARITY_TESTS = 24
_CONTROL_WITNESSES = 4
_MIN_CONTROLLED_INPUTS = 6


def interpolate_polynomial(
    sampler: SubcubeSampler, subcube: Subcube, word: Word, degree: int
) -> Task[Polynomial | None]:
    """Return the polynomial of `word`, or else of its low bits, on `subcube`, of `degree` 1 or 2.

    Returns:
        None if the result fails on uniform examples, or if one control input selects between two
        linear polynomials, which are more compact as two pieces.
    """
    examples = yield from sampler.sample_examples(subcube)
    free_indices = sampler.get_free_indices(subcube)
    nonlinear: list[int] = []
    if degree > 1:
        nonlinear = yield from _find_nonlinear_inputs(sampler, subcube, word)
        if (yield from _has_control_input(sampler, word, examples.inputs[0], nonlinear)):
            return None
    for base in examples.inputs[: _LINEAR_ATTEMPTS if degree == 1 else 1]:
        terms = yield from query_first_differences(sampler, word, base, free_indices)
        pairs = list(combinations(nonlinear, 2))
        terms |= yield from _query_second_differences(sampler, word, base, pairs)
        ones = set(np.flatnonzero(base).tolist())
        polynomial = Polynomial(word, complement_inputs(terms, ones, len(word)))
        if polynomial.match_examples(examples).mean() >= _MIN_MATCH_RATE:
            return polynomial
    for width in range(len(word) - 1, max(len(word) // 2, _MIN_WIDTH) - 1, -1):
        prefix = Polynomial(word[:width], collect_terms(polynomial.coefficients.items(), width))
        if prefix.match_examples(examples).all():
            return prefix
    return None


def query_first_differences(
    sampler: SubcubeSampler, word: Word, base: Bools, indices: list[int]
) -> Task[Coefficients]:
    """Return the value of `word` at `base`, and its change when each of `indices` is flipped."""
    [origin] = word.read_values((yield from sampler.context.cache.query_batch(base[None])))
    [outputs] = yield from sampler.query_flips(base[None], indices)
    values = word.read_values(outputs)
    changes = [((index,), value - origin) for index, value in zip(indices, values, strict=True)]
    return collect_terms([((), origin), *changes], len(word))


def _find_nonlinear_inputs(
    sampler: SubcubeSampler, subcube: Subcube, word: Word
) -> Task[list[int]]:
    """Return the inputs whose derivative is not constant."""
    examples = yield from sampler.sample_examples(subcube)
    free_indices = sampler.get_free_indices(subcube)
    linear = free_indices
    first: Coefficients = {}
    for base_index, base in enumerate(examples.inputs[:_MAX_BASE_COUNT]):
        changes = yield from query_first_differences(sampler, word, base, linear)
        slopes = complement_inputs(changes, set(np.flatnonzero(base).tolist()), len(word))
        if base_index == 0:
            first = slopes
            continue
        linear = [index for index in linear if slopes.get((index,)) == first.get((index,))]
        starts = examples.inputs[:_LINEARITY_TESTS]
        ends = starts.copy()
        ends[:, linear] = examples.inputs[-_LINEARITY_TESTS:, linear]
        observed = word.read_values(
            (yield from sampler.context.cache.query_batch(np.r_[starts, ends]))
        )
        predicted = Polynomial(word, first).compute_values(np.r_[starts, ends])
        residuals = [(a - b) % (1 << len(word)) for a, b in zip(observed, predicted, strict=True)]
        if residuals[:_LINEARITY_TESTS] == residuals[_LINEARITY_TESTS:]:
            break
    return sorted(set(free_indices) - set(linear))


def _query_second_differences(
    sampler: SubcubeSampler, word: Word, base: Bools, pairs: list[tuple[int, int]]
) -> Task[Coefficients]:
    """Return the nonzero second differences of `word` at `base`, for ascending `pairs`."""
    if not pairs:
        return {}
    indices = sorted({index for pair in pairs for index in pair})
    first = yield from query_first_differences(sampler, word, base, indices)
    inputs = np.tile(base, (len(pairs), 1))
    inputs[np.arange(len(pairs))[:, None], pairs] ^= True
    values = word.read_values((yield from sampler.context.cache.query_batch(inputs)))
    terms = (
        (pair, value - sum(first.get(key, 0) for key in ((), pair[:1], pair[1:])))
        for pair, value in zip(pairs, values, strict=True)
    )
    return collect_terms(terms, len(word))


def _has_control_input(
    sampler: SubcubeSampler, word: Word, base: Bools, nonlinear: list[int]
) -> Task[bool]:
    """Return whether several of the `nonlinear` inputs are each multiplied by the same one only."""
    if len(nonlinear) < _MIN_CONTROLLED_INPUTS:
        return False
    sole_partners: Counter[int] = Counter()
    for index in nonlinear[: _CONTROL_WITNESSES + 1]:
        pairs = [pair for pair in combinations(nonlinear, 2) if index in pair]
        products = yield from _query_second_differences(sampler, word, base, pairs)
        if len(products) == 1:
            sole_partners.update(set().union(*products) - {index})
    return max(sole_partners.values(), default=0) >= _CONTROL_WITNESSES
