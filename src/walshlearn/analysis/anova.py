"""The functional ANOVA of a function of categorical variables, from its values alone.

A small space is enumerated, and the results are exact. In a larger one, the variables outside a
term are sampled with a fixed seed. Forbidden combinations take no part in any result.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations, product
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.parities import IndexSet
from walshlearn.bits.runtime import BoolArray, FloatArray, IntArray
from walshlearn.core.frames import group_rows
from walshlearn.core.input_space import InputSpace


@dataclass(frozen=True, kw_only=True)
class AnovaConfig:
    """Limits on the work of a decomposition. A *context* assigns the variables outside a term.

    Attributes:
        max_grid_size: A space of up to this many combinations is enumerated.
        rows_per_order: In a larger one, the predictions for all terms of one order.
        min_context_count: Lower bound on the sampled contexts of a term.
        max_context_count: Upper bound on them.
        max_term_count: The number of interactions of one order that are computed in full.
        max_candidate_count: The number that are screened to choose those.
        max_term_cells: A term with more combinations of levels is skipped.
        negligible_share: A share of the variance that counts as rounding.
    """

    max_grid_size: int = 2**18
    rows_per_order: int = 2**16
    min_context_count: int = 16
    max_context_count: int = 4096
    max_term_count: int = 66
    max_candidate_count: int = 2048
    max_term_cells: int = 2**14
    negligible_share: float = 1e-18


_CONFIG = AnovaConfig()
_SOLVER_TOLERANCE = 1e-12
_MAX_SOLVER_ITERATIONS = 200


class Component(NamedTuple):
    """The part of a function that depends on exactly one set of variables.

    Attributes:
        deviations: Its value, with one axis a variable. NaN where the levels cannot occur.
        share: Its share of the variance.
        total_share: The share of all components that contain these variables.
    """

    deviations: FloatArray
    share: float
    total_share: float


class Anova:
    """Decomposes a function into main effects and interactions.

    Args:
        space: The variables.
        predict_values: Maps codes to the function's values.
        level_weights: For each variable, the positive frequency of each level. They sum to 1.
        is_allowed: Maps codes to whether each row can occur.
        sample_allowed: Draws allowed codes, for where independent draws give too few.
    """

    def __init__(
        self,
        space: InputSpace,
        predict_values: Callable[[IntArray], FloatArray],
        level_weights: Sequence[FloatArray],
        is_allowed: Callable[[IntArray], BoolArray],
        sample_allowed: Callable[[np.random.Generator, int], IntArray],
    ) -> None:
        self.space = space
        self._predict_values = predict_values
        self._level_weights = level_weights
        self._is_allowed = is_allowed
        self._components: dict[int, dict[IndexSet, Component]] = {}
        self.is_exact = space.combination_count <= _CONFIG.max_grid_size
        self._codes = space.enumerate_codes() if self.is_exact else self._sample(sample_allowed)
        self._values = predict_values(self._codes)
        self._weights = is_allowed(self._codes).astype(np.float64)
        if self.is_exact:
            self._weights *= self._multiply_weights(range(len(level_weights))).ravel()
        self.mean = float(np.average(self._values, weights=self._weights))
        self._variance = float(np.average((self._values - self.mean) ** 2, weights=self._weights))

    def compute_components(self, order: int) -> dict[IndexSet, Component]:
        """Return the components of `order` variables: all of them, or else the strongest."""
        if order not in self._components:
            terms = self._select_terms(order)
            cell_count = sum(map(self._count_cells, terms))
            context_count = _limit_context_count(_CONFIG.rows_per_order // max(cell_count, 1))
            self._components[order] = {
                term: self._compute_component(term, context_count) for term in terms
            }
        return self._components[order]

    @cached_property
    def shares(self) -> FloatArray:
        """Each variable's first-order and total Sobol index, shape (2, variables)."""
        return np.array([each[1:] for each in self.compute_components(1).values()]).T

    def _sample(self, sample_allowed: Callable[[np.random.Generator, int], IntArray]) -> IntArray:
        rng = np.random.default_rng(0)
        row_count = _CONFIG.max_context_count
        codes = np.column_stack(
            [rng.choice(len(weights), row_count, p=weights) for weights in self._level_weights]
        )
        is_allowed = self._is_allowed(codes)
        if is_allowed.sum() < _CONFIG.min_context_count**2:
            return sample_allowed(rng, row_count)
        return np.asarray(codes[is_allowed])

    def _count_cells(self, term: IndexSet) -> int:
        return math.prod(self.space.level_counts[list(term)].tolist())

    def _multiply_weights(self, indices: Sequence[int]) -> FloatArray:
        factors = [self._level_weights[index] for index in indices]
        return reduce(np.multiply.outer, factors, np.ones(()))

    def _select_terms(self, order: int) -> list[IndexSet]:
        variable_count = len(self.space.variables)
        if order == 1:
            return [(index,) for index in range(variable_count)]
        ranked = np.argsort(self.shares[0] - self.shares[1], kind="stable").tolist()
        while math.comb(len(ranked), order) > _CONFIG.max_candidate_count:
            ranked.pop()
        terms = [
            term
            for term in combinations(sorted(ranked), order)
            if self._count_cells(term) <= _CONFIG.max_term_cells
        ]
        term_count = _CONFIG.max_term_count
        if terms and not self.is_exact:
            rows_per_term = _CONFIG.min_context_count * np.mean(list(map(self._count_cells, terms)))
            term_count = min(term_count, max(int(_CONFIG.rows_per_order // rows_per_term), 1))
        if len(terms) <= term_count:
            return terms
        strongest = np.argsort(-self._screen_terms(np.array(terms)), kind="stable")
        return sorted(terms[index] for index in strongest[:term_count])

    def _screen_terms(self, terms: IntArray) -> FloatArray:
        """Return the mean squared finite difference of each term, between random pairs of rows."""
        term_count, order = terms.shape
        context_count = _limit_context_count(_CONFIG.rows_per_order // term_count)
        probabilities = self._weights / self._weights.sum()
        row_pairs = np.random.default_rng(0).choice(
            self._codes, (context_count, 2), p=probabilities
        )
        scores = np.zeros(term_count)
        for first, second in row_pairs:
            differences = np.zeros(term_count)
            is_allowed = np.ones(term_count, np.bool_)
            for corner in product((False, True), repeat=order):
                codes = np.tile(first, (term_count, 1))
                changed = terms[:, list(corner)]
                np.put_along_axis(codes, changed, second[changed], axis=1)
                # Many terms share a corner that leaves some of their variables unchanged.
                group_ids = group_rows(changed) if any(corner) else np.zeros(term_count, np.int64)
                values = self._predict_values(codes[np.unique(group_ids, return_index=True)[1]])
                differences += (-1) ** sum(corner) * values[group_ids]
                is_allowed &= self._is_allowed(codes)
            scores += is_allowed * differences**2
        return scores

    def _evaluate_contexts(
        self, term: IndexSet, context_count: int
    ) -> tuple[FloatArray, BoolArray, FloatArray]:
        """Return the values and the allowed cells, shape (contexts, *levels), and the weights."""
        shape = (-1, *self.space.level_counts[list(term)])
        if self.is_exact:
            others = [index for index in range(len(self._level_weights)) if index not in term]
            row_indices = np.arange(len(self._values)).reshape(self.space.level_counts)
            row_indices = row_indices.transpose(*others, *term).reshape(shape)
            weights = self._multiply_weights(others).ravel()
            return self._values[row_indices], self._weights[row_indices] > 0, weights
        contexts = self._codes[:context_count]
        cells = np.indices(shape[1:]).reshape(len(term), -1).T
        codes = np.repeat(contexts, len(cells), axis=0)
        codes[:, term] = np.tile(cells, (len(contexts), 1))
        values = self._predict_values(codes).reshape(shape)
        return values, self._is_allowed(codes).reshape(shape), np.ones(len(contexts))

    def _compute_component(self, term: IndexSet, context_count: int) -> Component:
        values, is_allowed, context_weights = self._evaluate_contexts(term, context_count)
        is_possible = is_allowed.reshape(len(values), -1).any(axis=1)
        is_allowed = is_allowed[is_possible]
        axis_weights = [
            context_weights[is_possible] / context_weights[is_possible].sum(),
            *(self._level_weights[index] for index in term),
        ]
        contrasts = _compute_contrasts(values[is_possible] - self.mean, is_allowed, axis_weights)
        deviations = np.tensordot(axis_weights[0], contrasts, 1)
        weights = reduce(np.multiply.outer, axis_weights) * is_allowed
        weights /= weights.sum() * (self._variance or math.inf)
        total_share = float((weights * contrasts**2).sum())
        share = float((weights * deviations**2).sum())
        if not self.is_exact:
            # The sampling error of the deviations adds to their squares.
            share -= (total_share - share) / (len(contrasts) - 1)
        if total_share < _CONFIG.negligible_share:
            total_share = 0.0
            deviations[...] = 0.0
        deviations[~is_allowed.any(axis=0)] = np.nan
        return Component(deviations, min(max(share, 0.0), total_share), total_share)


@runtime_checkable
class DecomposableModel(Protocol):
    """The part of `CategoricalModel` that analysis reads."""

    def get_anova(self) -> Anova: ...


def _limit_context_count(context_count: int) -> int:
    return min(max(context_count, _CONFIG.min_context_count), _CONFIG.max_context_count)


def _center_levels(values: FloatArray, axis_weights: Sequence[FloatArray]) -> FloatArray:
    """Subtract the weighted mean along each axis but the first."""
    for axis in range(1, values.ndim):
        values = values - np.expand_dims(np.tensordot(values, axis_weights[axis], (axis, 0)), axis)
    return values


def _compute_contrasts(
    values: FloatArray, is_allowed: BoolArray, axis_weights: Sequence[FloatArray]
) -> FloatArray:
    """Return `values`, of shape (contexts, *levels), centered along each axis of levels.

    A forbidden cell is first imputed by least squares: it gets the contrast that its levels have
    in the other contexts, or none if they are forbidden in all.
    """
    if is_allowed.all():
        return _center_levels(values, axis_weights)
    from scipy.sparse.linalg import LinearOperator, cg

    is_missing = ~is_allowed
    can_occur = is_allowed.any(axis=0)
    scales = np.sqrt(reduce(np.multiply.outer, axis_weights)[is_missing])

    def compute_gradient(table: FloatArray) -> FloatArray:
        contrasts = _center_levels(table, axis_weights)
        residuals = contrasts - can_occur * np.tensordot(axis_weights[0], contrasts, 1)
        return np.asarray(scales * _center_levels(residuals, axis_weights)[is_missing])

    def scatter_cells(cells: NDArray[Any]) -> FloatArray:
        table = np.zeros(values.shape)
        table[is_missing] = cells / scales
        return table

    operator: Any = LinearOperator(
        (len(scales), len(scales)),
        lambda cells: compute_gradient(scatter_cells(cells)),
        dtype=float,
    )
    known = np.where(is_allowed, values, 0.0)
    tolerance = _SOLVER_TOLERANCE * float(np.abs(known).max())
    cells = cg(
        operator, -compute_gradient(known), rtol=0, atol=tolerance, maxiter=_MAX_SOLVER_ITERATIONS
    )[0]
    return _center_levels(known + scatter_cells(cells), axis_weights)
