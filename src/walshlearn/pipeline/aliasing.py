"""Aliasing: inputs and interactions whose effects a set of rows cannot separate."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.parities import IndexSet
from walshlearn.bits.runtime import BoolArray
from walshlearn.model.data import InputAlias
from walshlearn.spectral.designs import Design, compute_columns
from walshlearn.utils import formatting

_MAX_RELATION_DEGREE = 4
_MAX_ELIMINATED_COLUMNS = 1000
_MAX_LISTED_ALIASES = 8
_MAX_LISTED_GROUPS = 32
_MAX_INPUTS_FOR_TRIPLES = 16


def find_aliased_inputs(inputs: BitMatrix, names: Sequence[str]) -> tuple[BoolArray, list[str]]:
    """Find the inputs that are constant, or equal to an earlier input or to its complement.

    Args:
        inputs: The rows, with n columns.
        names: The n input names.

    Returns:
        A mask of shape (n,) that is true for those inputs, and notes that name them. The notes
        also name the inputs that equal a low-degree interaction of others.
    """

    def format_names(indices: list[int]) -> str:
        return formatting.format_list([names[index] for index in indices])

    groups = _group_columns(inputs)
    notes = []
    if constant_indices := groups.pop(0, []):
        notes.append(f"the rows never vary {format_names(constant_indices)}: no effect is known")
    alias_notes = [
        f"the rows cannot tell apart {format_names(group)}: the first stands for all"
        for group in groups.values()
        if len(group) > 1
    ]
    alias_notes += [
        f"the rows cannot tell {names[last]} from the interaction of {format_names(others)}"
        for *others, last in _find_defining_relations(groups)
    ]
    if (omitted_count := len(alias_notes) - _MAX_LISTED_ALIASES) > 0:
        alias_notes[_MAX_LISTED_ALIASES:] = [f"there are {omitted_count:,} more such ties"]
    is_aliased = np.ones(inputs.column_count, np.bool_)
    is_aliased[[group[0] for group in groups.values()]] = False
    return is_aliased, notes + alias_notes


def list_input_aliases(inputs: BitMatrix) -> tuple[InputAlias, ...]:
    """Return how each input that `find_aliased_inputs` marks follows from the others."""
    first_row = inputs.slice_rows(0, 1).to_array()[0].tolist()
    aliases: list[InputAlias] = []
    for column, group in _group_columns(inputs).items():
        if column:
            source, *indices = group
            aliases += ((index, source, first_row[index] != first_row[source]) for index in indices)
        else:
            aliases += ((index, None, first_row[index]) for index in group)
    return tuple(aliases)


def _group_columns(inputs: BitMatrix) -> dict[int, list[int]]:
    """Group the inputs by their column, as an integer that is complemented if it is odd."""
    all_ones = (1 << inputs.row_count) - 1
    groups: dict[int, list[int]] = {}
    for index, words in enumerate(inputs.words):
        column = int.from_bytes(words.tobytes(), "little")
        groups.setdefault(column ^ all_ones if column & 1 else column, []).append(index)
    return groups


def describe_design_aliases(design: Design, names: Sequence[str]) -> list[str]:
    """Return notes on the interactions that are confounded with the fitted terms of `design`.

    Interactions of up to 3 inputs are considered, or of 2 in a design with many inputs.
    """
    run_count, input_count = design.runs.shape
    max_degree = 3 if input_count <= _MAX_INPUTS_FOR_TRIPLES else 2
    fitted_terms = set(design.terms)
    omitted_terms = [
        term
        for degree in range(2, max_degree + 1)
        for term in combinations(range(input_count), degree)
        if term not in fitted_terms
    ]
    if not omitted_terms:
        return []
    # Effects are high minus low, so signs are those of columns in which bit 1 is +1.
    fitted_columns = compute_columns(~design.runs, design.terms)
    correlations = fitted_columns.T @ compute_columns(~design.runs, omitted_terms) / run_count

    def format_term(term: IndexSet) -> str:
        return "*".join(names[index] for index in term) or "mean"

    groups = []
    for term, row in zip(design.terms, correlations, strict=True):
        members = [
            f"{'-' if row[index] < 0 else ''}{format_term(omitted_terms[index])}"
            for index in np.flatnonzero(np.abs(row) == 1)
        ]
        if members:
            groups.append(
                _join_truncated([format_term(term), *members], " = ", _MAX_LISTED_ALIASES)
            )
    notes = []
    if groups:
        listed = _join_truncated(groups, "; ", _MAX_LISTED_GROUPS)
        notes.append(f"aliases, where the first term carries the effect of its group: {listed}")
    if ((correlations != 0) & (np.abs(correlations) < 1)).any():
        notes.append("the effects are partially aliased with interactions that were not fitted")
    return notes


def _join_truncated(parts: list[str], separator: str, max_count: int) -> str:
    remainder = f" and {len(parts) - max_count:,} more" if len(parts) > max_count else ""
    return separator.join(parts[:max_count]) + remainder


def _find_defining_relations(groups: dict[int, list[int]]) -> list[list[int]]:
    """Find small sets of inputs whose XOR is constant, by Gaussian elimination over GF(2).

    Args:
        groups: The input indices for each distinct column. A column is an integer with one bit a
            row, complemented if its first bit is 1. The first index represents the group.

    Returns:
        The sorted indices of each set, as in the defining relation of a fractional design.
    """
    basis: dict[int, tuple[int, set[int]]] = {}
    relations = []
    for column, (index, *_) in list(groups.items())[:_MAX_ELIMINATED_COLUMNS]:
        indices = {index}
        while column and column.bit_length() in basis:
            pivot_column, pivot_indices = basis[column.bit_length()]
            column ^= pivot_column
            indices ^= pivot_indices
        if column:
            basis[column.bit_length()] = column, indices
        elif len(indices) <= _MAX_RELATION_DEGREE + 1:
            relations.append(sorted(indices))
    return relations
