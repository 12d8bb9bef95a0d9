"""JSON files of levels, such as `{"codec": ["vp9", "av1"], "threads": [1, 2, 4]}`."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from walshlearn.core.input_space import InputSpace
from walshlearn.formats.text import iter_lines, quote_excerpt, read_table_bytes
from walshlearn.utils.errors import FormatError, InputError

_MAX_VALUES = 5_000_000
_EXAMPLE = '{"codec": ["vp9", "av1"], "threads": [1, 2, 4]}'


def read_levels(path: Path) -> Any:
    """Return the argument `levels` that the file at `path` holds.

    Raises:
        FormatError: The file is unreadable, is not JSON, or holds no valid levels.
    """
    levels = read_json(path, _EXAMPLE)
    try:
        InputSpace.from_levels(levels)
    except InputError as error:
        raise FormatError(path, None, str(error)) from None
    return levels


def read_json(path: Path, example: str) -> Any:
    """Return the JSON value in `path`, or raise a FormatError that shows `example`."""

    def build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for name, count in Counter(name for name, _ in pairs).items():
            if count > 1:
                raise FormatError(path, None, f"{quote_excerpt(name)} is named {count} times")
        return dict(pairs)

    data = read_table_bytes(path, None, has_option=False)
    if data.count(b",") > _MAX_VALUES:
        raise FormatError(path, None, f"the file is over the limit of {_MAX_VALUES:,} values")
    try:
        value = json.load(iter_lines(data), object_pairs_hook=build_object)
        json.dumps(value, ensure_ascii=False).encode()  # rejects an escaped lone surrogate
        return value
    except FormatError:
        raise
    except (ValueError, RecursionError) as error:
        cause = f"expected JSON such as {example}: {getattr(error, 'msg', error)}"
        raise FormatError(path, getattr(error, "lineno", None), cause) from None
