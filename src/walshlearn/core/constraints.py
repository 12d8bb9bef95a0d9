"""Combinations of levels that must never be queried."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import BoolArray, IntArray
from walshlearn.core import frames
from walshlearn.core.forbidden import Cube, ForbiddenCubes, parse_combinations
from walshlearn.core.input_space import InputSpace
from walshlearn.core.levels import normalize_value
from walshlearn.core.variables import LevelValue, Variable, format_level
from walshlearn.utils.errors import InputError
from walshlearn.utils.formatting import format_list

_MAX_ENUMERATED_COMBINATIONS = 1 << 16


class LevelConstraints:
    """A row of codes is forbidden if it has all the levels of some cube.

    Args:
        space: The variables.
        cubes: Each maps variable indices to level indices.
    """

    def __init__(self, space: InputSpace, cubes: Sequence[Cube] = ()) -> None:
        self.space = space
        self.cubes = tuple(cubes)

    @classmethod
    def from_combinations(
        cls, combinations: Iterable[Mapping[Any, Any]] | None, space: InputSpace
    ) -> Self:
        """Validate a user's `[{"codec": "av1", "threads": 8}]`, whose keys are names or indices.

        Raises:
            InputError: If a key is no variable, a value is no level, or there are too many.
        """
        cubes = parse_combinations(
            combinations,
            space.names,
            lambda index, value: _find_level_index(space.variables[index], value),
        )
        return cls(space, cubes)

    def to_combinations(self) -> list[dict[str, LevelValue]]:
        """Invert `from_combinations`. The result can be stored as JSON."""
        variables = self.space.variables
        return [
            {variables[index].name: variables[index].levels[code] for index, code in cube.items()}
            for cube in self.cubes
        ]

    def __bool__(self) -> bool:
        return bool(self.cubes)

    def format_cubes(self) -> list[str]:
        """Return each cube as text, such as `codec=av1,threads=8`."""
        return [
            ",".join(f"{name}={format_level(level)}" for name, level in combination.items())
            for combination in self.to_combinations()
        ]

    def is_allowed(self, codes: NDArray[Any]) -> BoolArray:
        """Return which rows of `codes` lie in no cube. A fractional code matches no level."""
        if not self.cubes:
            return np.ones(len(codes), np.bool_)
        literals, cubes = self._indicator_cubes
        indicators = np.array([codes[:, index] == code for index, code in literals])
        return cubes.is_allowed(BitMatrix.from_columns(indicators))

    def enumerate_allowed(self) -> IntArray:
        """Return all allowed rows, in the order of `InputSpace.enumerate_codes`."""
        codes = self.space.enumerate_codes()
        return codes[self.is_allowed(codes)]

    def sample_allowed(self, rng: np.random.Generator, row_count: int) -> IntArray:
        """Return `row_count` independent rows of codes, uniform over the allowed ones.

        Raises:
            InputError: If no row is allowed.
        """
        space = self.space
        if not self.cubes or not row_count:
            return space.sample_codes(rng, row_count)
        self.packed_cubes.feasible_assignment  # noqa: B018 - raises if no row is allowed
        if space.combination_count <= _MAX_ENUMERATED_COMBINATIONS:
            return self._allowed_codes[rng.integers(len(self._allowed_codes), size=row_count)]
        inputs = self.packed_cubes.sample_allowed(
            lambda: space.pack_codes(space.sample_codes(rng, row_count))
        )
        return space.unpack_codes(inputs)

    @cached_property
    def packed_cubes(self) -> ForbiddenCubes:
        """The rows of `InputSpace.pack_codes` that are forbidden, or whose bits encode no level."""
        widths = self.space.bit_widths.tolist()
        offsets = np.cumsum([0, *widths]).tolist()
        cubes = [
            {
                offsets[index] + shift: code >> shift & 1
                for index, code in cube.items()
                for shift in range(widths[index])
            }
            for cube in self.cubes
        ]
        for index, level_count in enumerate(self.space.level_counts.tolist()):
            cubes.extend(_cover_larger_codes(level_count - 1, offsets[index], widths[index]))
        return ForbiddenCubes(offsets[-1], cubes)

    @cached_property
    def _allowed_codes(self) -> IntArray:
        return self.enumerate_allowed()

    @cached_property
    def _indicator_cubes(self) -> tuple[list[tuple[int, int]], ForbiddenCubes]:
        """The pairs of a variable and a level in `cubes`, and `cubes` over their indicator bits."""
        literals = sorted({literal for cube in self.cubes for literal in cube.items()})
        columns = {literal: column for column, literal in enumerate(literals)}
        cubes = [{columns[literal]: 1 for literal in cube.items()} for cube in self.cubes]
        return literals, ForbiddenCubes(len(literals), cubes)


def _cover_larger_codes(max_code: int, offset: int, width: int) -> Iterator[Cube]:
    """Yield cubes that cover the values over `max_code` of `width` bits, from bit `offset` on."""
    for shift in range(width):
        if not max_code >> shift & 1:
            higher_ones = [higher for higher in range(shift, width) if max_code >> higher & 1]
            yield {offset + index: 1 for index in (shift, *higher_ones)}


def _find_level_index(variable: Variable, value: object) -> int:
    """Return the index of a level, which may be given as text, or raise InputError."""
    level = frames.unwrap_scalar(value)
    if isinstance(level, str | int | float):
        for known in (variable.levels, variable.labels):
            if level in known:
                return known.index(level)
        spellings = list(map(normalize_value, variable.levels))
        if spellings.count(spelling := normalize_value(level)) == 1:
            return spellings.index(spelling)
    raise InputError(
        f"forbid must give {variable.name} one of its levels "
        f"({format_list(variable.labels)}), not {value!r}"
    )
