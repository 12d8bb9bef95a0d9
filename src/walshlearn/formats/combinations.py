"""Forbidden combinations, such as `heat=1,cool=1`: one as text, or a file with one per line."""

import re
from pathlib import Path
from typing import Any

from walshlearn.core.forbidden import MAX_COMBINATIONS
from walshlearn.formats.level_lists import read_json
from walshlearn.formats.text import iter_lines, quote_excerpt, read_table_bytes
from walshlearn.utils.errors import FormatError, InputError

_MAX_PATH_LENGTH = 200  # a longer argument could make the file test fail with ENAMETOOLONG
_SYNTAX_RULE = "must be like heat=1,cool=0, with each input once"
_JSON_EXAMPLE = '[{"codec": "av1", "threads": 8}]'


def read_combinations(argument: str, has_levels: bool = False) -> list[dict[str, Any]]:
    """Parse an argument of `--forbid`.

    Args:
        argument: One combination, or the path of a file of combinations.
        has_levels: Whether a value may be any text, and not only 0 or 1.

    Returns:
        For each combination, the value of each input that it names.

    Raises:
        InputError: `argument` is a malformed combination.
        FormatError: The file is unreadable, malformed, empty or over the size limit.
    """
    if "=" in argument and not Path(argument[:_MAX_PATH_LENGTH]).is_file():
        if (combination := _parse_combination(argument, has_levels)) is None:
            raise InputError(f"--forbid {_SYNTAX_RULE}, not {quote_excerpt(argument)}")
        return [combination]
    path = Path(argument)
    if path.suffix.lower() == ".json":
        if not (combinations := read_json(path, _JSON_EXAMPLE)) or not isinstance(
            combinations, list
        ):
            raise FormatError(path, 1, f"expected a list such as {_JSON_EXAMPLE}")
        return combinations
    combinations = []
    # A level such as C# starts no comment.
    comment_pattern = r"(?<!\S)#" if has_levels else "#"
    for line, text in enumerate(iter_lines(read_table_bytes(path, None, has_option=False)), 1):
        if text := re.split(comment_pattern, text)[0].replace('"', "").strip().strip(",; "):
            if (combination := _parse_combination(text, has_levels)) is None:
                raise FormatError(
                    path, line, f"a combination {_SYNTAX_RULE}, not {quote_excerpt(text)}"
                )
            combinations.append(combination)
        if len(combinations) > MAX_COMBINATIONS:
            cause = f"the file is over the limit of {MAX_COMBINATIONS:,} combinations"
            raise FormatError(path, line, cause)
    if not combinations:
        raise FormatError(path, 1, "the file lists no combination")
    return combinations


def _parse_combination(text: str, has_levels: bool) -> dict[str, Any] | None:
    """Return the value of each input in `text`, or None if `text` is malformed."""
    # A pair ends at a comma, or at a space after its value: a name may hold spaces.
    tokens = re.split(r"[,;]|(?<==[01])\s", "=".join(map(str.strip, text.split("="))))
    pairs = [token.strip().rpartition("=") for token in tokens if token.strip()]
    values = {name: int(value) for name, _, value in pairs if name and value in ("0", "1")}
    if pairs and len(values) == len(pairs):
        return values
    pairs = [token.partition("=") for token in re.split(r"[,;]", text) if token.strip()]
    levels = {name.strip(): level.strip() for name, sign, level in pairs if sign}
    return levels if has_levels and pairs and len(levels) == len(pairs) else None
