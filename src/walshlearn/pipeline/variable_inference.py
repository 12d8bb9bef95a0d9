"""Infers the variables of a table from its columns, and the combinations that cannot occur."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import FloatArray
from walshlearn.core import frames, levels, ports
from walshlearn.core.constraints import LevelConstraints
from walshlearn.core.input_space import InputSpace
from walshlearn.core.variables import MAX_LEVELS, LevelValue, Variable, is_number
from walshlearn.pipeline.one_hot import OneHotGroup, find_one_hot_groups
from walshlearn.utils.errors import InputError
from walshlearn.utils.formatting import format_list

_MAX_KNOTS = 32
_MIN_ROWS_PER_ALIASED_LEVEL = 2
_MAX_CHANCE_PROBABILITY = 1e-3
_MAX_COUNTED_LEVELS = 2000
_MAX_COUNTED_PAIRS = 2**28
_MAX_INFERRED_CUBES = 1000
_BASE_LEVEL = "(none)"


class Categories(NamedTuple):
    """The levels that a DataFrame's dtype declares for a column."""

    levels: Sequence[Any]
    is_ordered: bool


class LevelInputs(NamedTuple):
    """Rows of codes, shape (rows, variables), with their variables and forbidden combinations."""

    forbidden: LevelConstraints
    codes: FloatArray


def infer_level_inputs(
    columns: Mapping[str, NDArray[Any]], categories: Mapping[str, Categories], notes: list[str]
) -> LevelInputs:
    """Infer a variable for each of the named `columns`, or for each one-hot group of them.

    Args:
        columns: The values, none of which is missing.
        categories: The declared levels of some columns.
        notes: Receives a note on each group and on each column that is ignored.

    Raises:
        InputError: A value has an unusable type, or a column has too many levels.
    """
    variables = {
        name: _infer_variable(name, column, categories.get(name))
        for name, column in columns.items()
    }
    codes = {name: variables[name].encode_column(column) for name, column in columns.items()}
    for group, names in _find_groups(variables, codes):
        name = ports.deduplicate_names([*columns, *variables, group.name])[-1]
        group_levels = names if group.is_complete else (_BASE_LEVEL, *names)
        for member in names:
            del variables[member]
        variables[name] = Variable(name, group_levels, indicator_columns=names)
        codes[name] = variables[name].encode_indicators([codes.pop(member) for member in names])
        notes.append(f"the one-hot columns {format_list(names)} are one variable, {name}")
    for alias, name in _find_aliases(variables, codes).items():
        del variables[alias]
        notes.append(f"the rows cannot tell {alias} from {name}, which stands for both")
    if constants := [name for name, variable in variables.items() if len(variable.levels) == 1]:
        notes.append(f"the rows never vary {format_list(constants)}: no effect is known")
    positions = {name: position for position, name in enumerate(columns)}
    ordered = sorted(variables.values(), key=lambda each: positions[each.column_names[0]])
    space = InputSpace(tuple(ordered), tuple(columns))
    all_codes = np.column_stack([codes[name] for name in space.names])
    forbidden = _infer_constraints(space, all_codes)
    if forbidden:
        notes.append("combinations that the rows systematically lack count as impossible")
    return LevelInputs(forbidden, all_codes)


def _infer_variable(name: str, column: NDArray[Any], categories: Categories | None) -> Variable:
    values = frames.factorize_column(column)[0]
    if categories:
        seen_values = set(values)
        seen_levels = tuple(level for level in categories.levels if level in seen_values)
        is_ordered = categories.is_ordered
        if not (is_ordered and all(map(is_number, seen_levels))):
            return Variable(name, seen_levels, is_ordered)
    if all(is_number(value) or _is_plain_numeral(value) for value in values):
        return Variable(name, _choose_knots(name, column.astype(np.float64)), is_ordered=True)
    if len(values) > MAX_LEVELS:
        raise InputError(
            f"{name} has {len(values):,} different values that are not numbers, over the limit "
            f"of {MAX_LEVELS:,} levels: leave the column out, or merge its rare values"
        )
    texts = {levels.normalize_value(value) for value in values}
    if "x" in texts & levels.find_non_levels(texts):
        raise InputError(f"{name} holds X beside bits, which is a don't-care and not a level")
    values.sort(key=lambda value: (levels.get_sort_key(levels.normalize_value(value)), str(value)))
    return Variable(name, tuple(values))


def _is_plain_numeral(value: object) -> bool:
    return (
        isinstance(value, str) and "," not in value and bool(levels.NUMBER_PATTERN.fullmatch(value))
    )


def _choose_knots(name: str, numbers: FloatArray) -> tuple[LevelValue, ...]:
    """Return the distinct `numbers` or, of too many, some that are even in rank and in value."""
    knots = np.unique(numbers)
    if np.abs(knots).max() > levels.MAX_OUTPUT_MAGNITUDE:
        limit = levels.MAX_OUTPUT_MAGNITUDE
        raise InputError(f"{name} must be finite and at most {limit:g} in magnitude")
    if len(knots) > _MAX_KNOTS:
        spacing = np.linspace(0, 1, len(knots)) + (knots - knots[0]) / np.ptp(knots)
        indices = np.searchsorted(spacing, np.linspace(0, spacing[-1], _MAX_KNOTS))
        knots = knots[np.unique(indices)]
    # Levels are printed with 15 digits, so two that differ only by rounding are one.
    knots = knots[np.diff(knots, prepend=-np.inf) > 1e-13 * np.abs(knots)]
    is_integral = bool((knots % 1 == 0).all()) and np.abs(knots).max() < 2**53
    return tuple((knots.astype(np.int64) if is_integral else knots).tolist())


def _is_indicator(variable: Variable) -> bool:
    return len(variable.levels) == 2 and levels.are_bits(
        map(levels.normalize_value, variable.levels)
    )


def _find_groups(
    variables: Mapping[str, Variable], codes: Mapping[str, FloatArray]
) -> list[tuple[OneHotGroup, tuple[str, ...]]]:
    names = [name for name, variable in variables.items() if _is_indicator(variable)]
    if not names:
        return []
    first_rows = np.unique(frames.group_rows(np.column_stack(list(codes.values()))), True)[1]
    bits = BitMatrix.from_columns(np.array([codes[name][first_rows] == 1 for name in names]))
    return [
        (group, tuple(names[index] for index in group.column_indices))
        for group in find_one_hot_groups(bits, names, len(variables) - len(names))
    ]


def _find_aliases(
    variables: Mapping[str, Variable], codes: Mapping[str, FloatArray]
) -> dict[str, str]:
    """Map each variable that only renames the levels of another to that one."""
    names_by_partition: dict[bytes, str] = {}
    aliases = {}
    # A numeric variable can be interpolated, and a named column reads better than a site.
    for name in sorted(variables, key=lambda name: (not variables[name].is_numeric, "[" in name)):
        _, first_rows, inverse = np.unique(codes[name], True, True)
        if 1 < len(first_rows) <= len(inverse) // _MIN_ROWS_PER_ALIASED_LEVEL:
            original = names_by_partition.setdefault(first_rows[inverse].tobytes(), name)
            if original != name:
                aliases[name] = original
    return aliases


def _infer_constraints(space: InputSpace, codes: FloatArray) -> LevelConstraints:
    """Forbid each pair of levels that never occurs, where that is too unlikely to be chance."""
    from scipy.sparse import csr_array

    indices = np.flatnonzero((codes % 1 == 0).all(axis=0))
    counts = space.level_counts[indices]
    level_count = int(counts.sum())
    pair_count = len(codes) * len(indices) ** 2
    if len(indices) < 2 or level_count > _MAX_COUNTED_LEVELS or pair_count > _MAX_COUNTED_PAIRS:
        return LevelConstraints(space)
    offsets = np.cumsum(counts) - counts
    distinct_codes = codes[np.unique(frames.group_rows(codes), True)[1]]
    columns = (distinct_codes[:, indices].astype(np.int64) + offsets).ravel()
    indicators = csr_array(
        (np.ones(len(columns)), columns, np.arange(0, len(columns) + 1, len(indices))),
        (len(distinct_codes), level_count),
    )
    observed = (indicators.T @ indicators).toarray()
    # At most the probability that all rows with one level miss another, if the two are independent.
    miss_rates = 1 - observed.diagonal() / len(distinct_codes)
    probabilities = miss_rates ** observed.diagonal()[:, None]
    probabilities = np.minimum(probabilities, probabilities.T)
    owners = np.repeat(indices, counts)
    level_indices = np.arange(level_count) - np.repeat(offsets, counts)
    is_absent = (observed == 0) & (owners[:, None] < owners)
    pairs = np.argwhere(is_absent & (probabilities * level_count**2 < _MAX_CHANCE_PROBABILITY))
    cubes = [
        dict(zip(owners[pair].tolist(), level_indices[pair].tolist(), strict=True))
        for pair in pairs[:_MAX_INFERRED_CUBES]
    ]
    return LevelConstraints(space, cubes)
