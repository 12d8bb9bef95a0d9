"""Combinations of inputs that must never be queried."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from walshlearn.bits.matrix import ALL_ONES, BitMatrix, allocate_zero_words
from walshlearn.bits.runtime import BoolArray, IntArray, WordArray, compile_kernel, register_jitable
from walshlearn.logic.circuit import AigBuilder
from walshlearn.utils import formatting
from walshlearn.utils.errors import InputError

Cube = dict[int, int]
MAX_COMBINATIONS = 100_000
_MAX_CONFLICTS = 100_000
_MAX_RESAMPLING_ROUNDS = 200
_MAX_INDEX_DIGITS = 9


class ForbiddenCubes:
    """An input vector is forbidden if it has all the values of some cube.

    Args:
        input_count: The oracle's number of inputs.
        cubes: Each maps input indices to values.
    """

    def __init__(self, input_count: int, cubes: Sequence[Cube] = ()) -> None:
        self.input_count = input_count
        self.cubes = tuple(cubes)

    @classmethod
    def from_combinations(
        cls, combinations: Iterable[Mapping[Any, Any]] | None, input_names: Sequence[str]
    ) -> Self:
        """Validate a user's `[{"heat": 1, "cool": 1}, {7: 0}]`, whose keys are names or indices.

        Raises:
            InputError: If a key is no input, a value is no bit, or there are too many.
        """
        cubes = parse_combinations(
            combinations, input_names, lambda index, value: _encode_bit(input_names[index], value)
        )
        return cls(len(input_names), cubes)

    def __bool__(self) -> bool:
        return bool(self.cubes)

    def format_cubes(self, input_names: Sequence[str]) -> list[str]:
        """Return each cube as text, such as `heat=1,cool=1`."""
        return [
            ",".join(f"{input_names[index]}={value}" for index, value in cube.items())
            for cube in self.cubes
        ]

    def is_allowed(self, inputs: BitMatrix) -> BoolArray:
        """Return which rows of `inputs` lie in no cube."""
        if not self.cubes:
            return np.ones(inputs.row_count, np.bool_)
        violations = np.bitwise_or.reduce(self._find_violations(inputs))
        return ~BitMatrix(violations[None], inputs.row_count).get_column(0)

    def emit_allowed_literal(self, builder: AigBuilder) -> int:
        """Add gates that are 1 on allowed inputs, and return their literal."""
        literals = (
            [builder.input_literals[index] ^ 1 ^ value for index, value in cube.items()]
            for cube in self.cubes
        )
        return builder.add_disjunction(map(builder.add_conjunction, literals)) ^ 1

    @cached_property
    def feasible_assignment(self) -> Cube:
        """Allowed values for the inputs that cubes name. Raises InputError if there are none."""
        if not self.cubes:
            return {}
        from pysat.solvers import Minisat22

        indices = sorted({index for cube in self.cubes for index in cube})
        variables = {index: position + 1 for position, index in enumerate(indices)}
        clauses = [
            [-variables[index] if value else variables[index] for index, value in cube.items()]
            for cube in self.cubes
        ]
        with Minisat22(bootstrap_with=clauses) as solver:
            solver.set_phases([-variable for variable in variables.values()])
            solver.conf_budget(_MAX_CONFLICTS)
            is_satisfiable = solver.solve_limited()
            if not is_satisfiable:
                cause = "and none was found" if is_satisfiable is None else "but it rules out all"
                raise InputError(f"forbid must leave some input allowed, {cause}")
            true_variables = set(solver.get_model())
        return {index: int(variable in true_variables) for index, variable in variables.items()}

    def project_inputs(self, inputs: BitMatrix) -> BitMatrix:
        """Move each forbidden row toward `feasible_assignment` until it is allowed.

        The rule is fixed, so a learner sees a function of all inputs.
        """
        if not self.cubes:
            return inputs
        words = inputs.words.copy()
        _repair_violations(*self._sparse_cubes, self._repair_indices, words)
        return BitMatrix(words, inputs.row_count)

    def sample_allowed(self, sample_inputs: Callable[[], BitMatrix]) -> BitMatrix:
        """Sample by rejection: the inputs of each violated group of cubes are drawn again.

        Rows that are still forbidden after many rounds are projected.
        """
        inputs = sample_inputs()
        if not self.cubes:
            return inputs
        offsets, literals = self._sparse_cubes
        indices, first_uses = np.unique(literals >> 1, return_index=True)
        groups = np.repeat(self._cube_groups, np.diff(offsets))[first_uses]
        for _ in range(_MAX_RESAMPLING_ROUNDS):
            if not (violations := self._find_violations(inputs)).any():
                break
            differences = inputs.words[indices] ^ sample_inputs().words[indices]
            inputs.words[indices] ^= differences & violations[groups]
        return self.project_inputs(inputs)

    def _find_violations(self, inputs: BitMatrix) -> WordArray:
        """For each group, mark the rows that lie in one of its cubes."""
        group_count = int(self._cube_groups.max(initial=0)) + 1
        violations = allocate_zero_words(group_count, inputs.row_count)
        _mark_violations(*self._sparse_cubes, self._cube_groups, inputs.words, violations)
        return BitMatrix(violations, inputs.row_count).words

    @cached_property
    def _sparse_cubes(self) -> tuple[IntArray, IntArray]:
        """Cube c is `literals[offsets[c] : offsets[c + 1]]`, each 2 * input index + value."""
        literals = [2 * index + value for cube in self.cubes for index, value in cube.items()]
        return np.cumsum([0, *map(len, self.cubes)]), np.array(literals, np.int64)

    @cached_property
    def _repair_indices(self) -> IntArray:
        """For each cube, an input on which `feasible_assignment` lies outside it."""
        feasible = self.feasible_assignment
        indices = (
            next(index for index, value in cube.items() if feasible[index] != value)
            for cube in self.cubes
        )
        return np.fromiter(indices, np.int64)

    @cached_property
    def _cube_groups(self) -> IntArray:
        """For each cube, its connected component. Those share no input, so they are independent."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        offsets, literals = self._sparse_cubes
        first_indices = literals[offsets[:-1]] >> 1
        edges = np.repeat(first_indices, np.diff(offsets)), literals >> 1
        shape = self.input_count, self.input_count
        graph = coo_array((np.ones(len(literals)), edges), shape=shape)
        components = connected_components(graph, directed=False)[1]
        return np.unique(components[first_indices], return_inverse=True)[1]


def parse_combinations(
    combinations: Iterable[Mapping[Any, Any]] | None,
    input_names: Sequence[str],
    encode_value: Callable[[int, Any], int],
) -> list[Cube]:
    """Return a user's `forbid` as mappings from input indices to encoded values.

    Args:
        combinations: Mappings whose keys are names or indices of inputs.
        input_names: The name of each input.
        encode_value: Maps an input's index and the user's value to its code, or raises InputError.

    Raises:
        InputError: If a key is no input, a value is invalid, or there are too many combinations.
    """
    if isinstance(combinations, Mapping):
        combinations = [combinations]
    indices = {name: index for index, name in enumerate(input_names)}
    cubes = []
    for combination in combinations or ():
        cubes.append(_parse_cube(combination, indices, encode_value))
        if len(cubes) > MAX_COMBINATIONS:
            raise InputError(f"forbid is over the limit of {MAX_COMBINATIONS:,} combinations")
    return cubes


def _parse_cube(
    combination: object, indices: Mapping[str, int], encode_value: Callable[[int, Any], int]
) -> Cube:
    if not isinstance(combination, Mapping) or not combination:
        raise InputError(
            f"forbid must be a list of mappings such as {{'heat': 1}}, not {combination!r}"
        )
    cube: Cube = {}
    for key, value in combination.items():
        is_digits = isinstance(key, str) and key.isdecimal() and len(key) <= _MAX_INDEX_DIGITS
        index = indices.get(key, int(key) if is_digits else key)
        if not isinstance(index, int | np.integer) or not 0 <= index < len(indices):
            names = formatting.format_list(list(indices))
            raise InputError(f"forbid must name inputs, but {key!r} is none of {names}")
        code = encode_value(int(index), value)
        if cube.setdefault(int(index), code) != code:
            raise InputError(f"forbid must give {key!r} one value, but {combination!r} gives two")
    return cube


def _encode_bit(name: str, value: Any) -> int:
    if value not in (0, 1):
        raise InputError(f"forbid must give {name!r} one value, 0 or 1, not {value!r}")
    return int(value)


@register_jitable
def _match_cube(literals: IntArray, words: WordArray, word: int) -> np.uint64:
    matches = ALL_ONES
    for literal in literals:
        matches &= words[literal >> 1, word] ^ (np.uint64(0) if literal & 1 else ALL_ONES)
    return matches


@compile_kernel
def _mark_violations(
    offsets: IntArray, literals: IntArray, groups: IntArray, words: WordArray, violations: WordArray
) -> None:
    for cube in range(len(groups)):
        cube_literals = literals[offsets[cube] : offsets[cube + 1]]
        for word in range(words.shape[1]):
            violations[groups[cube], word] |= _match_cube(cube_literals, words, word)


@compile_kernel
def _repair_violations(
    offsets: IntArray, literals: IntArray, repair_indices: IntArray, words: WordArray
) -> None:
    for word in range(words.shape[1]):
        has_changed = True
        while has_changed:
            has_changed = False
            for cube in range(len(repair_indices)):
                matches = _match_cube(literals[offsets[cube] : offsets[cube + 1]], words, word)
                words[repair_indices[cube], word] ^= matches
                has_changed |= matches != 0
