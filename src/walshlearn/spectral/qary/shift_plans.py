"""Chooses how to shift a coset's variables: one at a time, or in blocks where that costs less."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from walshlearn.bits.runtime import IntArray
from walshlearn.spectral.qary.least_squares import TermFit
from walshlearn.spectral.qary.single_digits import MIN_SPARE_ROWS
from walshlearn.spectral.qary.subgroup import Coset, Shift

_MAX_BLOCK_COMBINATIONS = 8192
_MAX_BLOCK_CELLS = 1 << 21
"""Combinations times terms."""
_WEAK_ENERGY_QUANTILE = 0.15
_ROWS_PER_PARAMETER = 0.45
_ROWS_PER_NAT = 1.3
_SINGLE_MARGIN_DEVIATIONS = 3.0
_BLOCK_MARGIN_DEVIATIONS = 2.7
_MIN_BLOCK_ROWS = 80


@dataclass(frozen=True)
class ShiftPlan:
    """Shifts that cover the dependent variables, with the rows that each is expected to need."""

    shifts: Sequence[Shift]
    row_counts: Sequence[int]

    @property
    def cost(self) -> int:
        return sum(self.row_counts)


def plan_shifts(coset: Coset, all_bins: Sequence[TermFit]) -> ShiftPlan:
    """Return the cheaper plan for decoding the bins of several outputs from the same rows."""
    variables = coset.dependent_variables
    term_count = max(len(bins.significances) for bins in all_bins)
    max_combinations = min(_MAX_BLOCK_COMBINATIONS, _MAX_BLOCK_CELLS // term_count)
    singles = [Shift(each, is_random=False) for each in variables[:, None]]
    blocks = [
        Shift(each, is_random=True) for each in _group_variables(coset, variables, max_combinations)
    ]
    plans = (
        ShiftPlan(
            shifts,
            [max(_estimate_rows(coset, shift, bins) for bins in all_bins) for shift in shifts],
        )
        for shifts in (singles, blocks)
    )
    return min(plans, key=lambda plan: plan.cost)


def _group_variables(coset: Coset, variables: IntArray, max_combinations: int) -> list[IntArray]:
    blocks: list[list[int]] = []
    for variable in variables.tolist():
        if not blocks or coset.level_counts[[*blocks[-1], variable]].prod() > max_combinations:
            blocks.append([])
        blocks[-1].append(variable)
    return list(map(np.array, blocks))


def _estimate_rows(coset: Coset, shift: Shift, bins: TermFit) -> int:
    """Return the rows that the number of unknowns demands, or those that the noise does."""
    combination_count = int(coset.level_counts[shift.variables].prod())
    energies = np.sort(bins.terms.energies[1:])
    noise_ratio = bins.residual_variance / energies[int(_WEAK_ENERGY_QUANTILE * len(energies))]
    if shift.is_random:
        information = math.log(combination_count)
        unknown_rows = _ROWS_PER_NAT * information * len(energies) + _MIN_BLOCK_ROWS
        significance = (math.sqrt(2 * information) + _BLOCK_MARGIN_DEVIATIONS) ** 2
    else:
        unknown_rows = _ROWS_PER_PARAMETER * bins.parameter_count
        significance = (_SINGLE_MARGIN_DEVIATIONS / math.sin(math.pi / combination_count)) ** 2
    return int(max(unknown_rows, significance * noise_ratio, MIN_SPARE_ROWS))
