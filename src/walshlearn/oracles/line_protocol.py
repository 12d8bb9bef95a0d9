"""The line protocol: a line of n bits goes out, and a line of bits or of numbers comes back."""

import math
import re
from collections.abc import Iterable, Sequence
from time import monotonic
from typing import Any

import numpy as np
from numpy.typing import NDArray

from walshlearn.core.three_state import find_enable_indices, list_pin_names
from walshlearn.utils.errors import InputError

MAX_REPLY_BYTES = 1 << 24
MAX_AMBIGUOUS_REPLIES = 64
"""At most this many replies of the first batch settle the form of all replies."""
_MAX_DISPLAYED_CHARACTERS = 200
_MAX_SCAN_SECONDS = 1.0
_BIT_STRING = re.compile(rb"[01zZ]+")
_UNAMBIGUOUS_BIT_STRING = re.compile(rb"(?=0|.*[zZ])[01zZ]{2,}")
_LOGIC_REPLY = re.compile(rb"[01zZ\s,;]+")
_INDEX = re.compile("[0-9]{1,9}")
_UNDRIVEN = b"zZ"


class ReplyError(Exception):
    """A reply that violates the protocol.

    Attributes:
        row_index: The index of its query in the batch.
        cause: A phrase that completes "the reply ...".
    """

    def __init__(self, row_index: int, cause: str) -> None:
        self.row_index = row_index
        self.cause = cause


def encode_queries(inputs: NDArray[Any]) -> bytes:
    """Return one LF-terminated line for each row of `inputs`, of shape (m, n).

    It holds 0s and 1s or, if `inputs` are strings, those levels between tabs in UTF-8.
    """
    if np.asarray(inputs).dtype.kind == "U":
        return "".join("\t".join(row) + "\n" for row in np.asarray(inputs).tolist()).encode()
    lines = np.full((len(inputs), inputs.shape[1] + 1), ord("\n"), np.uint8)
    np.add(np.asarray(inputs, np.bool_), ord("0"), out=lines[:, :-1], dtype=np.uint8)
    return lines.tobytes()


def format_reply(reply: bytes) -> str:
    """Return `reply` quoted and truncated, for an error message."""
    text = reply.decode(errors="replace").strip()
    if len(text) > _MAX_DISPLAYED_CHARACTERS:
        text = f"{text[:_MAX_DISPLAYED_CHARACTERS]}..."
    return repr(text)


class ReplyParser:
    """Parses replies as bits or as numbers: `101` is three bits, unless `numbers` is set.

    The first replies settle the form: whether one such as `10` is bits, and which outputs can be Z.
    Until then, or until `fix_form` is called, replies are kept, so that they can be parsed again.
    The outputs that can be Z are followed by their enables, after all values.

    Args:
        numbers: Whether replies are numbers.
        three_state: The indices of outputs that can be Z, even if the first replies do not show it.

    Raises:
        InputError: `three_state` holds something other than indices.
    """

    def __init__(self, numbers: bool, three_state: Iterable[int] = ()) -> None:
        self.is_form_known = numbers
        indices = list(map(str, three_state))
        if not all(map(_INDEX.fullmatch, indices)):
            raise InputError(f"three_state must hold indices of outputs, not {three_state!r}")
        self._three_state = set(map(int, indices))
        self._expected_names: Sequence[str] = ()
        self._is_bit_string = False
        self._output_count = 0
        self._ambiguous_lines: list[bytes] = []
        self._scan_deadline = math.inf

    def get_three_state_indices(self) -> list[int]:
        """Return the indices of the outputs that have an enable, in ascending order."""
        return sorted(self._three_state)

    def expect_outputs(self, output_names: Sequence[str]) -> None:
        """Give enables to the three-state outputs among `output_names`, if replies lack them."""
        self._expected_names = output_names

    def fix_form(self, row_count: int) -> NDArray[Any]:
        """Keep the current form, and return the last `row_count` replies parsed in it."""
        self.is_form_known = True
        return self.parse_lines(self._ambiguous_lines[-row_count:])

    def parse_lines(self, lines: Sequence[bytes]) -> NDArray[Any]:
        """Parse m >= 1 reply lines.

        Returns:
            The outputs, of shape (m,) for one output and else (m, outputs). A Z is 0.

        Raises:
            ReplyError: If a line is malformed, or its form differs from the first replies'.
        """
        is_scanning = not self.is_form_known
        if is_scanning:
            self._infer_form(lines)
        lines = [line.strip() for line in lines]
        self._output_count = self._output_count or self._count_outputs(lines[0])
        has_one_digit_per_output = self._is_bit_string or self._output_count == 1
        if has_one_digit_per_output and set(map(len, lines)) == {self._output_count}:
            digits = np.frombuffer(b"".join(lines), np.uint8) - np.uint8(ord("0"))
            if (digits < 2).all():
                return self._append_enables(digits, is_scanning)
        rows = [self._parse_line(row_index, line) for row_index, line in enumerate(lines)]
        return self._append_enables(np.array(rows), is_scanning)

    def _infer_form(self, lines: Sequence[bytes]) -> None:
        self._ambiguous_lines = [*self._ambiguous_lines[-MAX_AMBIGUOUS_REPLIES:], *lines]
        replies = [line.strip() for line in self._ambiguous_lines]
        length = len(replies[0])
        has_bit_string = any(map(_UNAMBIGUOUS_BIT_STRING.fullmatch, replies))
        self._is_bit_string = length > 1 and (
            has_bit_string
            or all(len(reply) == length and _BIT_STRING.fullmatch(reply) for reply in replies)
        )
        self._output_count = self._count_outputs(replies[0])
        if len(list_pin_names(self._expected_names)) == self._output_count:
            self._three_state |= find_enable_indices(self._expected_names).keys()
        # Only replies that arrive quickly are scanned for Z, since they are not yet journaled.
        self._scan_deadline = min(self._scan_deadline, monotonic() + _MAX_SCAN_SECONDS)
        may_show_z = all(map(_LOGIC_REPLY.fullmatch, replies)) and monotonic() < self._scan_deadline
        self.is_form_known = (has_bit_string or not self._is_bit_string) and not may_show_z

    def _count_outputs(self, line: bytes) -> int:
        return len(line) if self._is_bit_string else len(_split_fields(line))

    def _append_enables(self, values: NDArray[Any], is_scanning: bool) -> NDArray[Any]:
        """Return `values`, in which None is a Z, in the shape that `parse_lines` returns."""
        values = values.reshape(-1, self._output_count)
        is_undriven = np.zeros(values.shape, np.bool_)
        if values.dtype == object:
            is_undriven = np.vectorize(lambda value: value is None)(values)
            values = np.where(is_undriven, 0, values).astype(int if self._is_bit_string else float)
        for row_index, index in np.argwhere(is_undriven).tolist():
            if not is_scanning and index not in self._three_state:
                listed = ",".join(map(str, sorted({index, *self._three_state})))
                raise ReplyError(
                    row_index,
                    f"has a Z for output {index}, which the first replies did not show: "
                    f"run again with --three-state {listed} (three_state=) and a new journal",
                )
            self._three_state.add(index)
        if indices := self.get_three_state_indices():
            if indices[-1] >= self._output_count:
                raise ReplyError(0, f"has no output {indices[-1]}, which three_state names")
            values = np.hstack([values, ~is_undriven[:, indices]])
        return values.reshape(-1) if values.shape[1] == 1 else values

    def _parse_line(self, row_index: int, line: bytes) -> list[float | None]:
        expected_count = self._output_count
        if self._is_bit_string:
            if len(line) == expected_count and _BIT_STRING.fullmatch(line):
                return [None if digit in _UNDRIVEN else digit - ord("0") for digit in line]
            raise ReplyError(
                row_index,
                f"is not {expected_count} bits, as the first replies were; "
                "if replies are numbers, set the kind to real",
            )
        fields = _split_fields(line)
        try:
            values = [None if field.upper() == b"Z" else float(field) for field in fields]
        except ValueError:
            values = []
        if not values:
            raise ReplyError(row_index, "is neither bits nor numbers")
        if len(values) != expected_count:
            raise ReplyError(
                row_index, f"has {len(values)} value(s), and the first had {expected_count}"
            )
        if any(len(field) > 1 and field.startswith(b"0") and field.isdigit() for field in fields):
            raise ReplyError(row_index, "mixes groups of bits with separators; omit the separators")
        return values


def _split_fields(line: bytes) -> list[bytes]:
    # A comma alone could be a decimal comma, so only whitespace and semicolons separate numbers.
    return line.replace(b", ", b" ").replace(b";", b" ").split()
