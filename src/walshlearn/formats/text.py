"""Reading of users' files as bytes or lines, with size limits."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from walshlearn.core.ports import MAX_PORTS
from walshlearn.utils.errors import FormatError, InputError

MAX_FILE_BYTES = 1 << 30
MAX_LINES = 40_000_000
MAX_LINE_BYTES = 1 << 24
_MAX_INTEGER_DIGITS = 30
_MAX_EXCERPT_LENGTH = 60
_CHUNK_BYTES = 1 << 18
_ENCODING = "utf-8-sig"
_DECODING_ERRORS = "backslashreplace"


def read_bytes(path: Path) -> bytes:
    """Return the contents of `path`, or of standard input if `path` is `-`.

    A `.gz` file is decompressed.

    Raises:
        FormatError: The file cannot be read, or its contents exceed `MAX_FILE_BYTES`.
    """
    open_file = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else open_file(path, "rb") as file:
            is_oversized = path.is_file() and path.stat().st_size > MAX_FILE_BYTES
            data = b"" if is_oversized else file.read(MAX_FILE_BYTES)
            if file.read(1):
                raise FormatError(
                    path, None, f"the file is over the limit of {MAX_FILE_BYTES:,} bytes"
                )
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise FormatError(path, None, f"cannot decompress the file: {error}") from None
    except OSError as error:
        raise FormatError(path, None, f"cannot read the file: {error.strerror}") from None
    return data


def decode_text(path: Path, data: bytes) -> str:
    """Decode `data` as UTF-8, escaping invalid bytes. Raise FormatError on a NUL byte."""
    return _require_text(path, data).decode(_ENCODING, _DECODING_ERRORS)


def read_text_lines(path: Path) -> io.TextIOWrapper:
    """Return the lines of `path`, decoded like `decode_text`, with universal newlines."""
    return iter_lines(read_text_bytes(path))


def read_text_bytes(path: Path) -> bytes:
    """Return the contents of `path`. Raise FormatError unless it is text within the limits."""
    data = _require_text(path, read_bytes(path))
    validate_line_limits(path, data)
    return data


def iter_lines(data: bytes) -> io.TextIOWrapper:
    """Return the lines of `data`, decoded like `decode_text`, with universal newlines."""
    return io.TextIOWrapper(io.BytesIO(data), _ENCODING, _DECODING_ERRORS)


def read_table_bytes(path: Path, encoding: str | None, *, has_option: bool = True) -> bytes:
    """Return the text of a table, decoded strictly and encoded as UTF-8.

    Args:
        path: The file, or `-` for standard input.
        encoding: A Python codec name. None means UTF-8.
        has_option: Whether `--encoding` applies to this file, so that an error can suggest it.

    Raises:
        FormatError: The file is not valid text in `encoding`, or exceeds a size limit.
        InputError: `encoding` is not the name of a text codec.
    """
    encoding = encoding or "UTF-8"
    cause = f"the file's encoding is not {encoding}: save it as UTF-8"
    if has_option:
        cause += ", or name its encoding with --encoding (encoding=), such as cp1252 or utf-16"
    data = read_bytes(path)
    try:
        if encoding != "UTF-8" or not data.isascii():
            data = data.decode(encoding).encode()
    except LookupError:
        raise InputError(f"--encoding (encoding=) {quote_excerpt(encoding)} is unknown") from None
    except UnicodeError as error:
        raise FormatError(path, get_line_number(data, getattr(error, "start", 0)), cause) from None
    if b"\0" in data:
        raise FormatError(path, get_line_number(data, data.index(b"\0")), cause)
    validate_line_limits(path, data)
    return data


def _require_text(path: Path, data: bytes) -> bytes:
    if b"\0" in data:
        raise FormatError(path, 1, "this is not plain text; save the file as UTF-8")
    return data


def validate_line_limits(path: Path, data: bytes) -> None:
    """Raise FormatError if `data` exceeds `MAX_LINES`, or a line exceeds `MAX_LINE_BYTES`."""
    if len(data) > MAX_LINES and count_line_breaks(data) > MAX_LINES:
        raise FormatError(path, None, f"the file is over the limit of {MAX_LINES:,} lines")
    start = 0
    while (stop := start + MAX_LINE_BYTES + 1) <= len(data):
        if (end := max(data.rfind(b"\n", start, stop), data.rfind(b"\r", start, stop))) < 0:
            cause = f"the line is over the limit of {MAX_LINE_BYTES:,} bytes"
            raise FormatError(path, get_line_number(data, start), cause)
        start = end + 1


def count_line_breaks(data: bytes) -> int:
    """Return the number of LF bytes or of CR bytes in `data`, whichever is larger."""
    text = np.frombuffer(data, np.uint8)
    chunks = np.array_split(text, len(text) // _CHUNK_BYTES + 1)
    return max(
        sum(int(np.count_nonzero(chunk == end)) for chunk in chunks) if end in data else 0
        for end in b"\n\r"
    )


def get_line_number(data: bytes, offset: int) -> int:
    """Return the 1-based line number of byte `offset`, for LF, CR or CRLF line endings."""
    terminator_counts = (data.count(end, 0, offset) for end in (b"\n", b"\r"))
    return 1 + sum(terminator_counts) - data.count(b"\r\n", 0, offset)


def iter_statements(lines: Iterable[str], first_line: int = 1) -> Iterator[tuple[int, str]]:
    """Yield the number and text of each line that is nonempty without its `#` comment."""
    for line_number, line in enumerate(lines, first_line):
        if text := line.partition("#")[0].strip():
            yield line_number, text


def parse_unsigned_int(
    path: Path, line: int, token: str, description: str, max_value: int = MAX_PORTS
) -> int:
    """Parse `token` as a decimal integer from 0 to `max_value`.

    Raises:
        FormatError: `token` is no such integer. The error names `path`, `line` and `description`.
    """
    if not (token.isascii() and token.isdigit()):
        raise FormatError(
            path, line, f"{description} must be a non-negative integer, not {quote_excerpt(token)}"
        )
    if len(token) > _MAX_INTEGER_DIGITS or int(token) > max_value:
        raise FormatError(
            path, line, f"{description} is {quote_excerpt(token)}, but the maximum is {max_value:,}"
        )
    return int(token)


def quote_excerpt(text: str) -> str:
    """Return `text` quoted and truncated for an error message."""
    return repr(text if len(text) <= _MAX_EXCERPT_LENGTH else text[:_MAX_EXCERPT_LENGTH] + "...")
