"""Forward selection of interaction tables: all terms on a small set of variables at once.

A table is the same set of functions in any order of the levels, so this needs no sparse spectrum.
"""

import math
from collections.abc import Callable
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import FloatArray, IntArray, compile_kernel
from walshlearn.spectral.qary.fourier_sum import count_parameters, find_distinct_terms
from walshlearn.spectral.qary.least_squares import MAX_PARAMETERS, TermFit, fit_terms

_MAX_SCANNED_CELLS = 30_000_000
"""Rows times candidates, for each source of candidates."""
_MAX_ENUMERATED_ORDER = 3
_MIN_ROWS_PER_CELL = 2.5
_MAX_PARAMETERS_PER_ROW = 0.85
_CHEAP_PARAMETERS = 384
_MIN_GAIN_PER_CELL = 2.5e-4
"""The share of the residuals that a larger fit demands: a dense spectrum would never end."""
_MIN_EVIDENCE = 2.0
_MIN_EVIDENCE_RATIO = 0.25
_MAX_CONFIRMED_CANDIDATES = 1000
_MIN_CONFIRMATION_DEVIATIONS = 2.5
_MAX_ITERATIONS = 30
_SIGNIFICANCE_PER_PARAMETER = 2.0
_MIN_SIGNIFICANCE = 10.0
_STRONG_SIGNIFICANCE = 25.0


def select_tables(
    fit: TermFit, uniform_count: int, rng: np.random.Generator, check_deadline: Callable[[], None]
) -> TermFit:
    """Add to `fit` the tables that its residuals support, and drop the terms that they do not.

    Args:
        fit: The terms so far.
        uniform_count: The number of leading examples that are uniform. They must confirm each
            table, since in a coset a term of high order can pass for one of low order.
        rng: Samples the candidates, where they are too many.
        check_deadline: Called between iterations.
    """
    examples = fit.examples
    columns = np.ascontiguousarray(examples.codes.T, np.int16)
    max_parameters = min(_MAX_PARAMETERS_PER_ROW * len(examples.values), MAX_PARAMETERS)
    for _ in range(_MAX_ITERATIONS):
        if fit.is_exact or not uniform_count:
            break
        check_deadline()
        frequencies = fit.terms.frequencies
        for variables in _find_significant_tables(fit, columns, uniform_count, rng):
            table = _enumerate_frequencies(variables, examples.level_counts)
            extended = find_distinct_terms(np.vstack([frequencies, table]), examples.level_counts)
            if count_parameters(extended, examples.level_counts).sum() <= max_parameters:
                frequencies = extended
        if len(frequencies) == len(fit.terms.frequencies):
            break
        fit = fit_terms(examples, frequencies)
    fit = prune_terms(fit)
    while fit.is_exact and (smaller := _drop_weakest_support(fit)) and smaller.is_exact:
        check_deadline()
        fit = smaller
    return fit


def _drop_weakest_support(fit: TermFit) -> TermFit | None:
    """Where cells are empty, a superfluous table takes a share of the others' weights."""
    supports = _index_supports(fit)[1:]
    if not len(supports):
        return None
    mean_energies = np.bincount(supports - 1, fit.terms.energies[1:]) / np.bincount(supports - 1)
    is_kept = supports - 1 != mean_energies.argmin()
    return prune_terms(fit_terms(fit.examples, fit.terms.frequencies[1:][is_kept]))


def _index_supports(fit: TermFit) -> IntArray:
    """Return an index for each term's support. That of the constant is 0."""
    return np.unique(fit.terms.frequencies != 0, axis=0, return_inverse=True)[1]


def prune_terms(fit: TermFit) -> TermFit:
    """Keep the strong terms of `fit`, and the weak terms of a support if they matter together."""
    is_weak = fit.significances < _STRONG_SIGNIFICANCE
    supports = _index_supports(fit)
    excess = fit.significances - _SIGNIFICANCE_PER_PARAMETER * fit.terms.parameter_counts
    is_supported = np.bincount(supports, excess * is_weak) > _MIN_SIGNIFICANCE
    is_kept = ~is_weak | (is_supported[supports] & (not fit.is_exact))
    return fit if is_kept[1:].all() else fit_terms(fit.examples, fit.terms.frequencies[is_kept])


def _find_significant_tables(
    fit: TermFit, columns: NDArray[np.int16], uniform_count: int, rng: np.random.Generator
) -> list[IntArray]:
    """Return disjoint sets of variables on which the residuals depend, the most evident first."""
    level_counts = fit.examples.level_counts
    row_count = columns.shape[1]
    residuals = fit.residuals
    if not (square_sum := residuals @ residuals):
        return []
    scored: list[tuple[float, IntArray]] = []
    for candidates in _generate_candidates(fit, _MAX_SCANNED_CELLS // row_count + 1, rng):
        cell_counts = level_counts[candidates].prod(axis=1, dtype=float)
        candidates = candidates[cell_counts <= min(row_count / _MIN_ROWS_PER_CELL, MAX_PARAMETERS)]
        if len(candidates):
            explained, used_cells = _sum_cell_squares(columns, level_counts, residuals, candidates)
            evidence = _compute_evidence(explained / square_sum, used_cells - 1, row_count)
            evidence -= math.log(len(candidates))
            gains = explained / square_sum / used_cells - 1 / row_count
            is_worthwhile = (gains > _MIN_GAIN_PER_CELL) | (fit.parameter_count < _CHEAP_PARAMETERS)
            indices = np.flatnonzero((evidence > _MIN_EVIDENCE) & is_worthwhile)
            scored += zip(evidence[indices].tolist(), candidates[indices], strict=True)
    scored.sort(key=lambda pair: -pair[0])
    is_used = np.zeros(len(level_counts), np.bool_)
    tables = []
    min_evidence = 0.0
    for table_evidence, variables in scored[:_MAX_CONFIRMED_CANDIDATES]:
        if table_evidence >= min_evidence and not is_used[variables].any():
            cells = np.ravel_multi_index(tuple(columns[variables]), level_counts[variables])
            if _is_confirmed(cells, residuals, uniform_count):
                min_evidence = min_evidence or _MIN_EVIDENCE_RATIO * table_evidence
                is_used[variables] = True
                tables.append(variables)
    return tables


def _is_confirmed(cells: IntArray, residuals: FloatArray, uniform_count: int) -> bool:
    """Return whether the other rows of its cell predict each uniform row's residual."""
    uniform_cells = cells[:uniform_count]
    observed = residuals[:uniform_count] - residuals[:uniform_count].mean()
    other_sums = np.bincount(cells, residuals)[uniform_cells] - residuals[:uniform_count]
    products = observed * other_sums / np.bincount(cells)[uniform_cells]
    return bool(products.sum() > _MIN_CONFIRMATION_DEVIATIONS * np.linalg.norm(products))


def _generate_candidates(fit: TermFit, max_count: int, rng: np.random.Generator) -> list[IntArray]:
    """Return small sets, and supports with one more variable, as arrays (candidates, order)."""
    variables = np.flatnonzero(fit.examples.level_counts > 1)
    sources = [variables[:, None]]
    for order in range(2, min(_MAX_ENUMERATED_ORDER, len(variables)) + 1):
        if math.comb(len(variables), order) <= max_count:
            sources.append(np.array(list(combinations(variables.tolist(), order))))
        elif order == 2:
            sources.append(rng.choice(variables, (max_count, order)))
    supports = np.unique(fit.terms.frequencies != 0, axis=0)
    orders = supports.sum(axis=1)
    for order in np.unique(orders[(orders > 0) & (orders < math.log2(MAX_PARAMETERS))]):
        parents = np.nonzero(supports[orders == order])[1].reshape(-1, order)
        pair_count = len(parents) * len(variables)
        pairs = rng.choice(pair_count, min(pair_count, max_count), replace=False)
        parent_indices, variable_indices = np.divmod(pairs, len(variables))
        sources += [
            parents,
            np.column_stack([parents[parent_indices], variables[variable_indices]]),
        ]
    return [source[np.diff(np.sort(source)).all(axis=1)] for source in sources]


def _compute_evidence(fractions: FloatArray, freedoms: IntArray, row_count: int) -> FloatArray:
    """Return Chernoff's bound on -log P(`freedoms` parameters explain `fractions` by chance)."""
    from scipy.special import rel_entr

    expected = freedoms / (row_count - 1)
    observed = np.clip(fractions, expected, 1 - np.finfo(float).eps)
    divergences = rel_entr(expected, observed) + rel_entr(1 - expected, 1 - observed)
    return np.asarray((row_count - 1) / 2 * divergences)


def _enumerate_frequencies(variables: IntArray, level_counts: IntArray) -> IntArray:
    digits = np.indices(level_counts[variables].tolist()).reshape(len(variables), -1).T
    frequencies = np.zeros((len(digits), len(level_counts)), np.int64)
    frequencies[:, variables] = digits
    return frequencies


@compile_kernel
def _sum_cell_squares(
    columns: NDArray[np.int16], level_counts: IntArray, residuals: FloatArray, candidates: IntArray
) -> tuple[FloatArray, IntArray]:
    """Return the squares that each candidate's cell means explain, and its nonempty cells."""
    explained = np.zeros(len(candidates))
    used_cells = np.zeros(len(candidates), np.int64)
    cells = np.zeros(len(residuals), np.uint32)
    sums = np.zeros(MAX_PARAMETERS)
    counts = np.zeros(MAX_PARAMETERS)
    for index in range(len(candidates)):
        cell_count = 1
        for variable in candidates[index]:
            for row in range(len(cells)):
                cells[row] += cell_count * columns[variable, row]
            cell_count *= level_counts[variable]
        for row in range(len(cells)):
            sums[cells[row]] += residuals[row]
            counts[cells[row]] += 1
            cells[row] = 0
        for cell in range(cell_count):
            if counts[cell]:
                explained[index] += sums[cell] ** 2 / counts[cell]
                used_cells[index] += 1
                sums[cell] = 0
                counts[cell] = 0
    return explained, used_cells
