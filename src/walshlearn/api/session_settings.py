"""The settings of a `Session`, as its journal stores them."""

from collections.abc import Sized
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import msgspec

from walshlearn.api.settings import Settings, validate_integer
from walshlearn.core import ports
from walshlearn.core.constraints import LevelConstraints
from walshlearn.core.forbidden import ForbiddenCubes
from walshlearn.core.input_space import MAX_VARIABLES, InputSpace
from walshlearn.core.levels import Levels, normalize_value
from walshlearn.core.variables import LevelValue
from walshlearn.utils.errors import FormatError, InputError
from walshlearn.utils.formatting import format_list

MAX_BATCH_CELLS = 50_000_000
_OBJECTIVES = ("maximize", "minimize")


@dataclass(frozen=True, kw_only=True)
class SessionSettings:
    """The validated arguments of `Session`, which documents them.

    Attributes:
        levels: Each input's levels, or None for bits.
    """

    names: tuple[str, ...]
    levels: tuple[tuple[LevelValue, ...], ...] | None
    batch_size: Annotated[int, msgspec.Meta(ge=1)] = 1
    budget: Annotated[int, msgspec.Meta(ge=1)] | None = None
    objective: Literal["maximize", "minimize"] | None = None
    output: str | int | None = None
    forbid: tuple[dict[str, LevelValue], ...] = ()
    output_names: tuple[str, ...] | None = None
    kind: Literal["boolean", "real"] | None = None
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0

    @cached_property
    def constraints(self) -> LevelConstraints:
        return LevelConstraints.from_combinations(self.forbid, self.space)

    @cached_property
    def space(self) -> InputSpace:
        return InputSpace.from_levels(self.levels or [(0, 1)] * len(self.names), self.names)

    @cached_property
    def unused_codes(self) -> ForbiddenCubes:
        """The packed input vectors that encode no level."""
        return LevelConstraints(self.space).packed_cubes

    @property
    def bit_count(self) -> int:
        """The width of a packed input vector."""
        return int(self.space.bit_widths.sum())

    @property
    def has_binary_inputs(self) -> bool:
        """Whether a `Model` can take the inputs: each has two levels, of different spellings."""
        return all(
            len(variable.levels) == len(set(map(normalize_value, variable.labels))) == 2
            for variable in self.space.variables
        )

    @property
    def binary_levels(self) -> tuple[Levels, ...]:
        """The `levels` of that model. Empty for bits, or if the inputs are not binary."""
        if self.levels is None or not self.has_binary_inputs:
            return ()
        return tuple((variable.labels[0], variable.labels[1]) for variable in self.space.variables)

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_json(cls, text: str, path: Path) -> Self:
        """Invert `to_json`, or raise FormatError for the journal at `path`."""
        try:
            settings = msgspec.json.decode(text, type=cls)
            settings.constraints  # noqa: B018 - validates the levels and the combinations
        except (msgspec.DecodeError, InputError) as error:
            raise FormatError(path, None, f"the journal is corrupt: {error}") from None
        return settings


def merge_settings(stored: SessionSettings | None, arguments: dict[str, Any]) -> SessionSettings:
    """Validate the `arguments` of `Session`, and take those that are None from `stored`.

    Raises:
        InputError: An argument is invalid or missing, or names other ports than `stored`.
    """
    given = {name: value for name, value in arguments.items() if value is not None}
    if stored is None and "batch_size" not in given:
        raise InputError("a new session needs batch_size (--batch-size): the rows in one batch")
    settings = _merge_inputs(stored, *(given.pop(name, None) for name in ("n", "levels", "names")))
    if given.get("objective", _OBJECTIVES[0]) not in _OBJECTIVES:
        raise InputError(f"objective must be 'maximize' or 'minimize', not {given['objective']!r}")
    if not isinstance(given.get("output", 0), str | int):
        raise InputError(f"output must be a name or an index, not {given['output']!r}")
    shared: Any = {
        name: given[name] for name in given.keys() & {"budget", "batch_size", "seed", "kind"}
    }
    validated = Settings.from_options(shared)
    given |= {name: getattr(validated, name) for name in shared}
    if "forbid" in given:
        # What was unsafe in an earlier call is unsafe now.
        added = LevelConstraints.from_combinations(given["forbid"], settings.space)
        cubes = {frozenset(cube.items()): cube for cube in settings.constraints.cubes + added.cubes}
        constraints = LevelConstraints(settings.space, list(cubes.values()))
        constraints.packed_cubes.feasible_assignment  # noqa: B018 - raises if nothing is allowed
        given["forbid"] = tuple(constraints.to_combinations())
    if "output_names" in given:
        given["output_names"] = validate_output_names(settings, given["output_names"])
    settings = replace(settings, **given)
    row_count = min(settings.batch_size, settings.budget or settings.batch_size)
    if row_count * len(settings.names) > MAX_BATCH_CELLS:
        raise InputError(
            f"batch_size={settings.batch_size:,} with {len(settings.names):,} inputs is over the "
            f"limit of {MAX_BATCH_CELLS:,} values in one batch"
        )
    return settings


def validate_output_names(settings: SessionSettings, names: Any) -> tuple[str, ...]:
    """Return `names`, or raise InputError if one names an input or `settings` has other ones."""
    name_list = [names] if isinstance(names, str) else list(names)
    output_names = ports.validate_names(name_list, len(name_list), "output_names")
    if shared_names := [name for name in output_names if name in settings.names]:
        raise InputError(f"{format_list(shared_names)} must not name both an input and an output")
    if settings.output_names not in (None, output_names):
        raise InputError(
            f"the session's outputs are {format_list(settings.output_names or ())}, "
            f"not {format_list(output_names)}"
        )
    return output_names


def _merge_inputs(
    stored: SessionSettings | None, n: Any, levels: Any, names: Any
) -> SessionSettings:
    """Return `stored` if it has these inputs, or new settings for them if it is None."""
    if n is None and levels is None and names is None:
        if stored is None:
            raise InputError("a new session needs its inputs: n (--inputs) or levels (--levels)")
        return stored
    if n is None and levels is None:
        n = len(names) if isinstance(names, Sized) else None
    if names is None and stored and not hasattr(levels, "keys"):
        default_names = ports.generate_names("x", len(stored.names))
        names = None if stored.names == default_names else stored.names
    input_count = None if n is None else validate_integer("n", n, 1)
    if (input_count or 0) > MAX_VARIABLES:
        raise InputError(f"n must be at most {MAX_VARIABLES:,}, not {input_count:,}")
    if stored and input_count not in (None, len(stored.names)):
        raise InputError(f"the journal's session has {len(stored.names)} inputs, not {n}")
    if levels is None and stored:
        levels = stored.levels
    space = InputSpace.from_levels(
        [(0, 1)] * (input_count or 0) if levels is None else levels, names
    )
    if input_count not in (None, len(space.names)):
        raise InputError(f"n is {n}, but levels has {len(space.names)} variables")
    if stored is None:
        level_lists = tuple(variable.levels for variable in space.variables)
        return SessionSettings(names=space.names, levels=None if levels is None else level_lists)
    if space != stored.space:
        raise InputError(
            f"the journal's session has other inputs or levels ({format_list(stored.names)}): "
            "leave them out, or name another journal"
        )
    return stored
