"""The choice of the next rows to measure, toward the best output."""

import numpy as np

from walshlearn.bits.runtime import FloatArray, IntArray
from walshlearn.core.constraints import LevelConstraints
from walshlearn.surrogate.fitting import fit_posterior
from walshlearn.surrogate.search import find_new_rows, find_top_rows

_MAX_EXAMPLES = 1024
_SEARCH_ITERATIONS = 8
_POOL_ROWS = 8192
_CANDIDATE_ROWS = 768
_DRAW_COUNT = 512
_OPTIMISTIC_DEVIATIONS = 2.0


def choose_batch(
    constraints: LevelConstraints,
    codes: IntArray,
    values: FloatArray,
    excluded_codes: IntArray,
    row_count: int,
    rng: np.random.Generator,
    *,
    is_maximized: bool = True,
) -> IntArray:
    """Return up to `row_count` distinct, allowed rows that are not in `excluded_codes`.

    A pool of rows with the best means is narrowed to the candidates with the best optimistic
    bounds. The batch is those with the highest joint expected improvement.

    Args:
        constraints: The space, and the forbidden rows.
        codes: The rows that were measured.
        values: Their finite outputs.
        excluded_codes: Rows not to choose: measured, failed and outstanding ones.
        row_count: The size of the batch.
        rng: The only source of randomness.
        is_maximized: Whether higher outputs are better.
    """
    if not len(values) or values.min() == values.max():
        pool = constraints.sample_allowed(rng, _POOL_ROWS + row_count)
        return pool[find_new_rows(pool, excluded_codes)[:row_count]]
    sign = 1 if is_maximized else -1
    if len(values) > _MAX_EXAMPLES:
        best_rows, other_rows = np.split(np.argsort(-sign * values), [_MAX_EXAMPLES // 2])
        rows = np.append(best_rows, rng.permutation(other_rows)[: _MAX_EXAMPLES // 2])
        codes = codes[rows]
        values = values[rows]
    posterior = fit_posterior(constraints.space, codes, values)
    pool = find_top_rows(
        lambda rows: sign * posterior.predict_latent_means(rows),
        constraints,
        _POOL_ROWS + row_count + len(excluded_codes),
        rng,
        codes,
        _SEARCH_ITERATIONS,
    ).codes
    pool = pool[find_new_rows(pool, excluded_codes)]
    latent = posterior.predict_latent(pool)
    bounds = sign * latent.means + _OPTIMISTIC_DEVIATIONS * np.sqrt(latent.variances)
    candidates = pool[np.argsort(-bounds, kind="stable")[: max(_CANDIDATE_ROWS, row_count)]]
    if len(candidates) <= row_count:
        return candidates
    outputs = sign * posterior.draw_outputs(candidates, _DRAW_COUNT, rng)
    # The best measurement may be mostly noise, so its fitted value is the one to beat.
    best_output = (sign * posterior.link.apply_link(posterior.predict_latent_means(codes))).max()
    return candidates[_select_by_improvement(outputs, best_output, row_count)]


def _select_by_improvement(outputs: FloatArray, best_output: float, row_count: int) -> IntArray:
    """Greedily choose the candidates that most raise the expected best output of the batch.

    Args:
        outputs: Joint draws, with shape (candidates, draws). Earlier candidates win ties.
        best_output: The best output so far.
        row_count: The number of candidates to choose.
    """
    improvements = np.maximum(outputs - best_output, 0)
    is_chosen = np.zeros(len(outputs), np.bool_)
    for _ in range(row_count):
        index = np.where(is_chosen, -1, improvements.sum(axis=1)).argmax()
        is_chosen[index] = True
        draws = improvements[index] > 0
        improvements[:, draws] = np.maximum(improvements[:, draws] - improvements[index, draws], 0)
    return np.flatnonzero(is_chosen)
