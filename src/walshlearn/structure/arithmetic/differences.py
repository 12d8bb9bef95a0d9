"""Find output words whose finite differences vanish modulo a power of 2.

A polynomial of degree d has a zero (d + 1)-th difference along any disjoint sets of inputs. The
difference of a word is the weighted sum of the differences of its bits. So the least significant
bit has even differences, and each further bit must cancel the parity of the carried remainder.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from walshlearn.structure.queries import Bools, Task
from walshlearn.structure.subcubes import Subcube, SubcubeSampler
from walshlearn.structure.words import Word

type Differences = NDArray[np.int64]
"""One row per output, and one column per random affine cube."""

_STAGES = ((8, 2), (8, 3), (20, 3))
"""Affine cubes to add, and the word width needed to continue."""

_UNFLIPPED_RATE = 0.2
"""If every input were flipped, a self-dual output, such as a carry, would have no difference."""

_BEAM_WIDTH = 8
_MAX_START_COUNT = 64
_MAX_EXPANSIONS = 4000
"""Bounds one search, since many outputs with equal differences make long false chains."""

_MIN_MATCHES_PER_OUTLIER = 2


@dataclass(frozen=True)
class WordSearch:
    """What a word must satisfy.

    Attributes:
        degree: Upper bound on the degree of its polynomial in the input bits.
        outlier_rate: The fraction of affine cubes that may fail, having left the piece.
    """

    degree: int
    outlier_rate: float = 0.0


LINEAR_SEARCH = WordSearch(1)
ROBUST_LINEAR_SEARCH = WordSearch(1, outlier_rate=0.4)
QUADRATIC_SEARCH = WordSearch(2)


class _Chain(NamedTuple):
    """A partial word, its carried remainder, and the affine cubes on which it has passed."""

    word: Word
    remainder: Differences
    inliers: Bools


def find_words(
    sampler: SubcubeSampler,
    subcube: Subcube,
    output_indices: Sequence[int],
    search: WordSearch,
    known_words: Sequence[Word],
) -> Task[list[Word]]:
    """Return disjoint output words that are polynomials on `subcube`, widest first.

    Args:
        sampler: Source of inputs and access to the oracle.
        subcube: The inputs on which the polynomial must hold.
        output_indices: The outputs that a word may contain.
        search: The degree, and the tolerance.
        known_words: Words to try before the search. A prefix of one can be returned.
    """
    differences = np.zeros((sampler.context.cache.output_count, 0), np.int64)
    words: list[Word] = []
    for cube_count, min_width in _STAGES:
        batch = yield from _query_differences(sampler, subcube, search.degree + 1, cube_count)
        differences = np.hstack([differences, batch])
        max_outliers = int(search.outlier_rate * differences.shape[1])
        words = []
        remaining = set(output_indices)
        # An earlier stage decides only whether the next is worth its queries.
        is_final = (cube_count, min_width) == _STAGES[-1]
        max_width = len(remaining) if is_final else min_width
        while True:
            candidates = [_find_prefix(word, differences, remaining) for word in known_words]
            candidates.append(
                _search_widest_word(differences, sorted(remaining), max_outliers, max_width)
            )
            widest = max(candidates, key=len)
            if len(widest) < min_width:
                break
            words.append(widest)
            remaining -= set(widest.indices)
            if not is_final:
                break
        if not words:
            break
    return words


def _query_differences(
    sampler: SubcubeSampler, subcube: Subcube, order: int, cube_count: int
) -> Task[Differences]:
    bases = sampler.draw_inputs(subcube, cube_count, 1)
    directions = sampler.context.rng.integers(order, size=bases.shape)
    directions[sampler.context.rng.random(bases.shape) < _UNFLIPPED_RATE] = order
    vertices = np.arange(1 << order)
    flips = (vertices[:, None] >> directions & 1).astype(np.bool_)
    outputs = yield from sampler.context.cache.query_batch(subcube.project_rows(bases ^ flips))
    signs = np.where(np.bitwise_count(vertices) % 2, -1, 1)
    return np.asarray(np.einsum("cvo,v->oc", outputs, signs))


def _find_prefix(word: Word, differences: Differences, allowed: set[int]) -> Word:
    """Return the longest prefix of `word` that passes, or no bits if it passes trivially."""
    remainder = np.zeros(differences.shape[1], np.int64)
    width = 0
    for index, is_inverted in zip(word.indices, word.inverted, strict=True):
        remainder = remainder + (-differences[index] if is_inverted else differences[index])
        if index not in allowed or (remainder & 1).any():
            break
        remainder >>= 1
        width += 1
    return word[:width] if differences[list(word.indices[:width])].any() else word[:0]


def _search_widest_word(
    differences: Differences, output_indices: list[int], max_outliers: int, max_width: int
) -> Word:
    """Run a beam search over the next bit and its polarity, from each possible lowest bit."""
    indices = [index for index in output_indices if differences[index].any()]
    rows = differences[indices]
    odd_counts = (rows & 1).sum(axis=1)
    carry_counts = np.count_nonzero(rows, axis=1) - odd_counts
    is_start = (odd_counts <= max_outliers) & (carry_counts >= odd_counts)
    widest = Word.from_indices(())
    expansion_count = 0
    for start in np.flatnonzero(is_start)[:_MAX_START_COUNT]:
        beam = [_Chain(Word.from_indices([indices[start]]), rows[start] >> 1, rows[start] & 1 == 0)]
        while beam and expansion_count < _MAX_EXPANSIONS and len(widest) < max_width:
            expansion_count += len(beam)
            widest = max(widest, beam[0].word, key=len)
            successors: dict[bytes, _Chain] = {}
            for chain in beam:
                for item in _extend_chain(chain, indices, rows, max_outliers):
                    successors.setdefault(item.remainder.tobytes(), item)
            beam = sorted(successors.values(), key=lambda item: -item.inliers.sum())[:_BEAM_WIDTH]
    return widest.normalize_polarity() if len(widest) > 1 else widest


def _extend_chain(
    chain: _Chain, indices: list[int], rows: Differences, max_outliers: int
) -> Iterator[_Chain]:
    """Yield the extensions by each output whose parities cancel those of the remainder."""
    if not chain.remainder[chain.inliers].any():
        return
    fails = ((rows ^ chain.remainder) & 1 == 1) & chain.inliers
    matches = ((rows & chain.remainder) & 1 == 1) & chain.inliers
    allowed_counts = np.minimum(
        max_outliers - (~chain.inliers).sum(), matches.sum(axis=1) // _MIN_MATCHES_PER_OUTLIER
    )
    for position in np.flatnonzero(fails.sum(axis=1) <= allowed_counts):
        if indices[position] not in chain.word.indices:
            for sign in (1, -1):
                word = chain.word + Word((indices[position],), (sign < 0,))
                remainder = (chain.remainder + sign * rows[position]) >> 1
                yield _Chain(word, remainder, chain.inliers & ~fails[position])
