"""Boxes that take levels, wrapped as functions of the packed bits that a session hands out."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import BoolArray, IntArray
from walshlearn.core import ports
from walshlearn.core.constraints import LevelConstraints
from walshlearn.core.input_space import MAX_TABULATED_COMBINATIONS, InputSpace, compute_strides
from walshlearn.core.properties import OracleProperties
from walshlearn.core.table import Table
from walshlearn.logic.circuit import Circuit
from walshlearn.oracles.adapters import Device, OracleFunction, validate_reply
from walshlearn.oracles.process import Command
from walshlearn.utils.errors import InputError


class LevelFunction:
    """Calls `function` with the level values that packed rows encode."""

    def __init__(self, function: OracleFunction, space: InputSpace) -> None:
        self._function = function
        self._space = space
        self.n = int(space.bit_widths.sum())
        self.oracle_properties = OracleProperties(
            ports.generate_names("bit", self.n),
            getattr(function, "output_names", None),
            space=space,
        )

    def __call__(self, x: BoolArray) -> NDArray[Any]:
        codes = self._space.unpack_codes(BitMatrix.from_array(x))
        return validate_reply(
            self._query_codes(codes), len(codes), lambda row: self._space.format_codes(codes[row])
        )

    def _query_codes(self, codes: IntArray) -> Any:
        return self._function(self._space.decode_codes(codes))


class LevelCommand(LevelFunction, Device):
    """Sends a program the text of each level.

    Raises:
        InputError: If a level holds a tab, a line break or another control character.
    """

    def __init__(self, command: Command, space: InputSpace) -> None:
        super().__init__(command, space)
        self._command = command
        self.reply_parser = command.reply_parser
        for variable in space.variables:
            if invalid := [label for label in variable.labels if not label.isprintable()]:
                raise InputError(
                    f"a program gets its levels between tabs on one line, so each level of "
                    f"{variable.name} must be printable, not {invalid[0]!r}"
                )

    def close(self) -> None:
        self._command.close()

    def _query_codes(self, codes: IntArray) -> Any:
        labels = (np.array(variable.labels) for variable in self._space.variables)
        return self._command(np.column_stack(list(map(np.take, labels, codes.T, strict=True))))


class LevelTable(LevelFunction):
    """Looks rows up in a table of categorical inputs.

    Raises:
        FormatError: If an allowed combination is absent, or has conflicting outputs.
    """

    def __init__(self, table: Table, constraints: LevelConstraints) -> None:
        space = constraints.space
        super().__init__(table, space)
        self.oracle_properties = replace(
            self.oracle_properties, is_deterministic=True, notes=table.notes, complete_table=table
        )
        codes = space.encode_rows(table.x).astype(np.int64)
        if space.combination_count > MAX_TABULATED_COMBINATIONS:
            raise table.create_oracle_error("its inputs have too many combinations")
        self._strides = compute_strides(space.level_counts)
        indices = codes @ self._strides
        self._outputs = np.zeros((space.combination_count, *table.y.shape[1:]), table.y.dtype)
        self._outputs[indices] = table.y
        has_conflict = (self._outputs[indices] != table.y).reshape(len(codes), -1).any(axis=1)
        if has_conflict.any():
            row = space.format_codes(codes[has_conflict.argmax()])
            raise table.create_oracle_error(f"the input {row} has conflicting outputs")
        allowed = constraints.enumerate_allowed()
        if len(absent := allowed[~np.isin(allowed @ self._strides, indices)]):
            row = space.format_codes(absent[0])
            raise table.create_oracle_error(f"it lacks {len(absent):,} inputs, such as {row}")

    def _query_codes(self, codes: IntArray) -> Any:
        return self._outputs[codes @ self._strides]


def wrap_level_box(box: OracleFunction, constraints: LevelConstraints) -> LevelFunction:
    """Return `box` as a function of packed codes.

    Raises:
        InputError: If `box` cannot take levels.
    """
    if isinstance(box, Table):
        return LevelTable(box, constraints)
    if isinstance(box, Command):
        return LevelCommand(box, constraints.space)
    if isinstance(box, Circuit | Device) or not callable(box):
        raise InputError(f"with levels, box must be a function or a program, not {box!r}")
    return LevelFunction(box, constraints.space)
