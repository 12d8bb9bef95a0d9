"""Measured values and interactions of one function."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from walshlearn.attribution.indices import IndexType, format_index_type
from walshlearn.bits.parities import IndexSet
from walshlearn.utils import formatting
from walshlearn.utils.errors import InputError
from walshlearn.utils.formatting import format_count, format_table

_SHAPIQ_INDEX_NAMES = {"shapley": ("SV", "k-SII"), "banzhaf": ("BV", "FBII")}


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Mapping[IndexSet, float]):
    """The result of `explain`: a mapping from each set of 1 to `order` inputs to its value.

    Values are in the output's own units, and in descending order of magnitude.

    Attributes:
        indices: The value of each set, keyed by its sorted input indices.
        standard_errors: For each set. NaN where none can be given, and `notes` then says why.
        index: "shapley", "banzhaf", "k-SII", "FSII" or "STII".
        order: The size of the largest sets.
        input_names: The name of each input.
        none: The output with every input 0.
        all: The output with every input 1. The inputs' Shapley values add up to `all - none`, and
            so do the values of all sets under k-SII, FSII and STII.
        queries: The number of queries spent.
        stop_reason: Why no more queries were made.
        notes: Assumptions and limits of this result.
    """

    indices: dict[IndexSet, float]
    standard_errors: dict[IndexSet, float]
    index: IndexType
    order: int
    input_names: tuple[str, ...]
    none: float
    all: float
    queries: int
    stop_reason: str
    notes: tuple[str, ...]
    _mean_output: float
    """Under the index's distribution of coalitions: the index of the empty set."""

    def __post_init__(self) -> None:
        index_sets = sorted(self.indices, key=lambda index_set: -abs(self.indices[index_set]))
        for name in ("indices", "standard_errors"):
            values = getattr(self, name)
            object.__setattr__(self, name, {each: values[each] for each in index_sets})

    def __getitem__(self, index_set: IndexSet) -> float:
        return self.indices[index_set]

    def __iter__(self) -> Iterator[IndexSet]:
        return iter(self.indices)

    def __len__(self) -> int:
        return len(self.indices)

    def label(self, name: IndexSet) -> str:
        """Return the names of the inputs in the set `name`, such as `not & bad`."""
        return " & ".join(self.input_names[index] for index in name)

    def to_shapiq(self) -> Any:
        """Return shapiq's `InteractionValues`, for its plots.

        Order 1 gives SV or BV. A higher order gives k-SII or FBII, in which an interaction is not
        counted again in its subsets. SV and k-SII add up to `all`. FBII is the least-squares
        polynomial of that order, with its intercept as the baseline, so it adds up to that
        polynomial's output with every input 1. k-SII, FSII and STII are exported as they are.

        Raises:
            InputError: If shapiq is not installed.
        """
        try:
            from shapiq import InteractionValues
        except ImportError:
            raise InputError("to_shapiq needs shapiq: pip install shapiq") from None
        values = self._aggregate_indices()
        names = _SHAPIQ_INDEX_NAMES.get(self.index, ("SV", self.index))
        index_sets = sorted(values, key=lambda index_set: (len(index_set), index_set))
        return InteractionValues(
            values=np.array([values[index_set] for index_set in index_sets]),
            index=names[self.order > 1],
            max_order=self.order,
            min_order=0,
            n_players=len(self.input_names),
            interaction_lookup={index_set: row for row, index_set in enumerate(index_sets)},
            estimated=any(self.standard_errors.values()),
            estimation_budget=self.queries,
            baseline_value=values[()],
        )

    def _aggregate_indices(self) -> dict[IndexSet, float]:
        """Return the values that `to_shapiq` exports, with the baseline as the empty set's.

        Each is a sum over the set's supersets, weighted by the number k of additional inputs: by
        the Bernoulli number B(k) for k-SII, and by (-1/2) ** k for FBII.
        """
        from scipy.special import bernoulli

        if self.index not in _SHAPIQ_INDEX_NAMES:
            return {(): self.none, **self}
        is_fbii = self.index == "banzhaf" and self.order > 1
        weights = (-0.5) ** np.arange(self.order + 1) if is_fbii else bernoulli(self.order)
        values = {(): self._mean_output, **dict.fromkeys(self, 0.0)}
        for index_set, value in self.items():
            for size in range(len(index_set) + 1):
                for subset in combinations(index_set, size):
                    values[subset] += weights[len(index_set) - size] * value
        if not is_fbii:
            values[()] = self.none
        return values

    def _format_row(self, index_set: IndexSet) -> tuple[str, str, str]:
        error = self.standard_errors[index_set]
        error_text = "unknown" if math.isnan(error) else f"{error:.2g}"
        return f"{self[index_set]:+.4g}", error_text, self.label(index_set)

    def format_summary(self, top: int = 10) -> str:
        """Return a text report with the `top` sets of each size."""
        lines = [
            f"{format_index_type(self.index)} values of "
            f"{format_count(len(self.input_names), 'input')}, from "
            f"{format_count(self.queries, 'query', 'queries')}. "
            f"Stopped because {self.stop_reason}.",
            f"The box answers {self.none:.6g} with all inputs off, and {self.all:.6g} with all on.",
            *(formatting.escape_unprintable(f"Note: {note}.") for note in self.notes),
        ]
        for size in range(1, self.order + 1):
            index_sets = [index_set for index_set in self if len(index_set) == size]
            rows = [self._format_row(index_set) for index_set in index_sets[:top]]
            header = (
                ("value", "std. error", "input")
                if size == 1
                else ("interaction", "std. error", "inputs")
            )
            lines += [
                "",
                *format_table(header, rows, ">><"),
                *formatting.format_omitted_count(len(index_sets), top),
            ]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.format_summary()
