"""Writing a fuzzer's input to a file, and reading it in equivalent ways."""

from unittest.mock import patch

import walshlearn as wl
from walshlearn.formats import blif_blocks, plain_cells


def write_file(path, data):
    path.write_bytes(data)
    return path


def read_with_all_line_endings(read_file, path, data):
    """Return the result of `read_file`, and assert that CRLF and CR line endings give the same.

    Those are read by the paths for large files.
    """
    result = read_file(write_file(path, data))
    if b"\r" in data:
        return result
    for line_ending in (b"\r\n", b"\r"):
        try:
            with (
                patch.object(plain_cells, "_MIN_FILE_BYTES", 0),
                patch.object(blif_blocks, "_MIN_BLOCK_COVERS", 1),
            ):
                assert read_file(write_file(path, data.replace(b"\n", line_ending))) == result
        except wl.InputError as error:
            raise AssertionError(line_ending) from error
    return result
