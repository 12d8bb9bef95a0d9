"""The allowed rows with the highest score: by enumeration if possible, or else by beam search."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from walshlearn.bits.runtime import FloatArray, IntArray
from walshlearn.core.constraints import LevelConstraints

_MAX_ENUMERATED_COMBINATIONS = 1 << 20
_SAMPLE_CELLS = 1 << 19
_MAX_SAMPLE_ROWS = 1 << 13
_MAX_BEAM_WIDTH = 256
_NEIGHBOR_ROWS = 1 << 13
_MAX_SCORED_CELLS = 1 << 25
_MAX_NEIGHBOR_CELLS = 1 << 23
_MAX_ITERATIONS = 64


class ScoredRows(NamedTuple):
    """Distinct rows of codes by descending score. `is_exhaustive` if no other row scores higher."""

    codes: IntArray
    scores: FloatArray
    is_exhaustive: bool = False


def find_top_rows(
    compute_scores: Callable[[IntArray], FloatArray],
    constraints: LevelConstraints,
    row_count: int,
    rng: np.random.Generator,
    initial_codes: IntArray | None = None,
    max_iterations: int = _MAX_ITERATIONS,
) -> ScoredRows:
    """Return up to `row_count` allowed rows with the highest scores.

    Args:
        compute_scores: Maps rows of codes to one score each.
        constraints: The space, and the rows to avoid.
        row_count: The number of rows to return, if as many are allowed.
        rng: Draws the starting rows of the beam search.
        initial_codes: More starting rows.
        max_iterations: Upper bound on the iterations of the beam search.
    """
    space = constraints.space
    if space.combination_count <= _MAX_ENUMERATED_COMBINATIONS:
        codes = constraints.enumerate_allowed()
        scores = compute_scores(codes)
        order = np.argsort(-scores, kind="stable")[:row_count]
        return ScoredRows(codes[order], scores[order], is_exhaustive=True)
    variable_count = len(space.variables)
    sample_count = min(_SAMPLE_CELLS // variable_count, _MAX_SAMPLE_ROWS)
    candidates = constraints.sample_allowed(rng, max(sample_count, row_count))
    if initial_codes is not None:
        candidates = np.vstack([candidates, initial_codes])
    beam_width = int(np.clip(_NEIGHBOR_ROWS // space.level_counts.sum(), 1, _MAX_BEAM_WIDTH))
    best = ScoredRows(candidates[:0], np.zeros(0))
    expanded = candidates[:0]
    scored_cells = 0
    for _ in range(max_iterations):
        candidates = candidates[constraints.is_allowed(candidates)]
        candidates = candidates[find_new_rows(candidates, best.codes)]
        scored_cells += candidates.size
        scores = np.append(best.scores, compute_scores(candidates))
        order = np.argsort(-scores, kind="stable")[: max(row_count, _MAX_BEAM_WIDTH)]
        previous_best = best.codes[:1]
        best = ScoredRows(np.vstack([best.codes, candidates])[order], scores[order])
        beam = best.codes[
            find_new_rows(best.codes[: row_count + beam_width], expanded)[:beam_width]
        ]
        if not len(beam) or scored_cells > _MAX_SCORED_CELLS:
            break
        expanded = np.vstack([expanded, beam])
        neighbors = _sample_neighbors(beam, space.level_counts, rng)
        candidates = np.vstack(
            [neighbors, *(_accumulate_changes(row, best.codes) for row in previous_best)]
        )
    return ScoredRows(best.codes[:row_count], best.scores[:row_count])


def find_new_rows(codes: IntArray, known_codes: IntArray) -> IntArray:
    """Return the ascending indices of the rows that occur neither earlier nor in `known_codes`."""
    rows = np.ascontiguousarray(np.vstack([known_codes, codes]), np.uint16)
    keys = rows.view(np.dtype((np.void, rows.itemsize * rows.shape[1])))
    indices = np.sort(np.unique(keys, return_index=True)[1]) - len(known_codes)
    return indices[indices >= 0]


def _sample_neighbors(
    codes: IntArray, level_counts: IntArray, rng: np.random.Generator
) -> IntArray:
    """Return each row of `codes` with one variable set to one level: all ways, if they are few."""
    changes = rng.permutation(level_counts.sum())[: _MAX_NEIGHBOR_CELLS // codes.size]
    variables = np.repeat(np.arange(len(level_counts)), level_counts)[changes]
    levels = np.concatenate([np.arange(count) for count in level_counts])[changes]
    neighbors = np.repeat(codes[:, None], len(changes), axis=1)
    neighbors[:, np.arange(len(changes)), variables] = levels
    return neighbors.reshape(-1, len(level_counts))


def _accumulate_changes(reference: IntArray, ranked_codes: IntArray) -> IntArray:
    """Return `reference` with the changes of the first 1, 2, 3 and more of `ranked_codes`.

    Where two change a variable, the earlier wins. This moves many variables in one iteration.
    """
    ranked_codes = ranked_codes[:_MAX_BEAM_WIDTH]
    first_changes = (ranked_codes != reference).argmax(axis=0)
    changed = ranked_codes[first_changes, np.arange(len(reference))]
    return np.where(first_changes <= np.arange(len(ranked_codes))[:, None], changed, reference)
