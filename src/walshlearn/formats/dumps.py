"""Binary dumps of a ROM or a PAL: the address is the input, and the data bits are the outputs."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import BoolArray
from walshlearn.bits.sampling import decode_integers
from walshlearn.core import ports
from walshlearn.core.table import Table
from walshlearn.core.three_state import ENABLE_SUFFIX
from walshlearn.formats.dont_cares import compute_max_rows
from walshlearn.formats.text import read_bytes
from walshlearn.utils.errors import FormatError, InputError
from walshlearn.utils.formatting import format_count, format_list

SUFFIXES = (".bin", ".rom")
_BYTE_BITS = 8
_MAX_WORD_BITS = 64


def read_dump(
    path: str | PathLike[str],
    *,
    word_width: int = _BYTE_BITS,
    byte_order: Literal["little", "big"] = "little",
    names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    probes: Mapping[str | int, str | int] | None = None,
) -> Table:
    """Read a binary dump as a complete truth table. Input i is address bit i.

    Args:
        path: The file, with one word for each address.
        word_width: The data bits of a word, 1 to 64, which fill whole bytes from bit 0.
        byte_order: The order of a word's bytes.
        names: One name for each address bit, bit 0 first. By default x0, x1 and so on.
        output_names: One name for each data bit, bit 0 first. By default y0, y1 and so on.
        probes: For each output that a resistor ties to an address line, that input, by name or
            index. Where an output follows its probe line, it is undriven.

    Returns:
        The table. An output `p` that is undriven somewhere is followed, after all data bits, by
        its enable `p.oe`.

    Raises:
        FormatError: The number of words is not a power of two, or exceeds the size limit.
        InputError: An argument is invalid.
    """
    path = Path(path)
    if not (isinstance(word_width, int) and 0 < word_width <= _MAX_WORD_BITS):
        raise InputError(f"word_width must be 1 to {_MAX_WORD_BITS}, not {word_width!r}")
    if byte_order not in ("little", "big"):
        raise InputError(f"byte_order must be 'little' or 'big', not {byte_order!r}")
    words = _read_words(path, word_width)
    words = words[:, ::-1] if byte_order == "big" else words
    y = np.unpackbits(words, axis=1, count=word_width, bitorder="little").view(np.bool_)
    input_count = len(y).bit_length() - 1
    input_names = _validate_names(names, "x", input_count, "--names (names=)")
    pin_names = _validate_names(output_names, "y", word_width, "--output-names (output_names=)")
    notes = [
        f"the dump has {len(y):,} words of {format_count(word_width, 'bit')}: {input_names[0]} is "
        f"address bit 0, and {pin_names[0]} is data bit 0"
    ]
    probe_indices = {
        ports.parse_port_index(pin_names, output, "output"): ports.parse_port_index(
            input_names, probe, "input"
        )
        for output, probe in (probes or {}).items()
    }
    outputs, enable_names = _add_enables(y, pin_names, probe_indices, notes)
    return Table(
        decode_integers(input_count, np.arange(len(y))).to_array(),
        outputs[:, 0] if outputs.shape[1] == 1 else outputs,
        input_names,
        ports.deduplicate_names([*pin_names, *enable_names]),
        (),
        tuple(notes),
        str(path),
    )


def _read_words(path: Path, word_width: int) -> NDArray[np.uint8]:
    """Return the file's bytes, with shape (words, bytes in a word)."""
    data = read_bytes(path)
    word_bytes = -(-word_width // _BYTE_BITS)
    word_count, extra_bytes = divmod(len(data), word_bytes)
    if word_count > (max_words := compute_max_rows(1, word_width)):
        raise FormatError(path, None, f"the dump is over the limit of {max_words:,} words")
    if extra_bytes or word_count < 2 or word_count.bit_count() != 1:
        larger_size = word_bytes << max(word_count.bit_length(), 1)
        cause = (
            f"the dump has {format_count(len(data), 'byte')}, but the number of its "
            f"{word_bytes}-byte words must be a power of two, as in {larger_size:,} bytes. Is it "
            "truncated, has it a header, or are its words of another --word-width (word_width=)?"
        )
        raise FormatError(path, None, cause)
    return np.frombuffer(data, np.uint8).reshape(word_count, word_bytes)


def _validate_names(
    names: Sequence[str] | None, prefix: str, count: int, argument: str
) -> tuple[str, ...]:
    if names is None:
        return ports.generate_names(prefix, count)
    return ports.validate_names(names, count, argument)


def _add_enables(
    y: BoolArray, pin_names: Sequence[str], probe_indices: Mapping[int, int], notes: list[str]
) -> tuple[NDArray[Any], list[str]]:
    """Return `y` with NaN where a pin is undriven and a column for each enable, and their names."""
    enables = {}
    for output_index, input_index in sorted(probe_indices.items()):
        # Axis 1 is the level of the probe line.
        pairs = y[:, output_index].reshape(-1, 2, 1 << input_index)
        is_driven = pairs[:, :1] | ~pairs[:, 1:]
        if not is_driven.all():
            enables[output_index] = np.broadcast_to(is_driven, pairs.shape).ravel()
    groups = {
        "three-state, with the enable as a further output": [
            index for index, enable in enables.items() if enable.any()
        ],
        "never driven, so probably inputs": [
            index for index, enable in enables.items() if not enable.any()
        ],
        "always driven": sorted(probe_indices.keys() - enables.keys()),
    }
    notes += [
        f"these probed pins are {description}: {format_list([pin_names[index] for index in group])}"
        for description, group in groups.items()
        if group
    ]
    if not enables:
        return y, []
    outputs = np.column_stack([y, *enables.values()]).astype(np.float32)
    for output_index, enable in enables.items():
        outputs[~enable, output_index] = np.nan
    return outputs, [pin_names[index] + ENABLE_SUFFIX for index in enables]
