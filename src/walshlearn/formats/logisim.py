"""Logisim's truth tables: `A B[3..0] | Y` in text, and those names over one cell a bit in CSV."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from walshlearn.formats.delimited import MAX_COLUMNS, Row
from walshlearn.formats.text import iter_statements, quote_excerpt
from walshlearn.utils.errors import FormatError

SEPARATOR = "|"
_BUS = re.compile(r"(.+)\[(\d{1,4})\.\.0\]")
_RULE = re.compile(r"[\s~=+|-]*(~|[=-]{3})[\s~=+|-]*")
_VALUES = re.compile(r"[\s0-9a-fxz-]+\|[\s0-9a-fxz-]+", re.IGNORECASE)
_BITS = re.compile(r"[01xz-]+", re.IGNORECASE)
_HEXADECIMAL_BITS = {f"{digit:x}": f"{digit:04b}" for digit in range(16)} | {
    symbol: symbol * 4 for symbol in "xz-"
}


def is_logisim_text(preview: list[str]) -> bool:
    """Return whether the lines have one bar between columns that spaces separate."""
    statements = [text for _, text in iter_statements(preview)]
    if not statements or statements[0].count(SEPARATOR) != 1 or re.search("[,;]", statements[0]):
        return False
    header, *rest = statements
    first_row = next((text for text in rest if not _RULE.fullmatch(text)), "")
    names = header.replace(SEPARATOR, " ").split()
    values = first_row.replace(SEPARATOR, " ").split()
    if len(names) > 2 and len(values) > 2 and _VALUES.fullmatch(first_row):
        return True
    return any(map(_BUS.fullmatch, names)) or any(text.startswith("~") for text in rest[:1])


def split_logisim_rows(path: Path, lines: Iterable[str]) -> Iterator[Row]:
    """Yield the header and the rows with one cell a bit, and one for the bar.

    Raises:
        FormatError: A row does not match the header, or there are too many columns.
    """
    statements = iter_statements(lines)
    header_line, header = next(statements)
    names = _split_fields(header)
    widths = [int(bus[2]) + 1 if (bus := _BUS.fullmatch(name)) else 1 for name in names]
    if sum(widths) > MAX_COLUMNS:
        raise FormatError(path, header_line, f"the table is over the limit of {MAX_COLUMNS:,} bits")
    yield header_line, [title for name in names for title in _list_bit_names(name)]
    for line_number, text in statements:
        fields = _split_fields(text)
        is_aligned = len(fields) == len(names) and fields[names.index(SEPARATOR)] == SEPARATOR
        if not is_aligned and _RULE.fullmatch(text):
            continue
        if not is_aligned:
            cause = (
                f"expected a value for each of {quote_excerpt(header)}, not {quote_excerpt(text)}"
            )
            raise FormatError(path, line_number, cause)
        cells: list[str] = []
        for name, width, field in zip(names, widths, fields, strict=True):
            bits = SEPARATOR if name == SEPARATOR else _parse_bits(field, width)
            if bits is None:
                cause = (
                    f"{quote_excerpt(name)} must hold {width} of 0, 1, x and z, "
                    f"or those bits in hexadecimal, not {quote_excerpt(field)}"
                )
                raise FormatError(path, line_number, cause)
            cells += bits
        yield line_number, cells


def expand_bus_titles(header: list[str]) -> list[str]:
    """Return `header` with each `B[3..0]` and the three empty cells after it as four names."""
    titles = list(header)
    for index, title in enumerate(header):
        if bus := _BUS.fullmatch(title.strip()):
            stop = index + int(bus[2]) + 1
            if stop <= len(header) and not any(header[k].strip() for k in range(index + 1, stop)):
                titles[index:stop] = _list_bit_names(bus[0])
    return titles


def strip_bus_range(name: str) -> str:
    """Return `name` without a range such as [3..0]."""
    return bus[1] if (bus := _BUS.fullmatch(name)) else name


def _split_fields(text: str) -> list[str]:
    return text.replace(SEPARATOR, f" {SEPARATOR} ").split()


def _list_bit_names(name: str) -> list[str]:
    if bus := _BUS.fullmatch(name):
        return [f"{bus[1]}[{index}]" for index in range(int(bus[2]), -1, -1)]
    return [name]


def _parse_bits(field: str, width: int) -> str | None:
    """Return the `width` bits of a binary or hexadecimal `field`, or None if it is neither."""
    if len(field) == width:
        return field if _BITS.fullmatch(field) else None
    digits = [_HEXADECIMAL_BITS.get(digit, "") for digit in field.lower()]
    bits = "".join(digits)
    is_valid = all(digits) and 0 <= len(bits) - width < 4 and "1" not in bits[:-width]
    return bits[-width:] if is_valid else None
