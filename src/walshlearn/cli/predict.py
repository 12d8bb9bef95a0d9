"""The `predict` command."""

import atexit
import gc
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from walshlearn.cli.options import FILE_PATH, json_option, model_argument
from walshlearn.cli.printing import print_csv, print_json

if TYPE_CHECKING:
    from numpy.typing import NDArray

_CHUNK_CELLS = 2**21
_MIN_POSITIONAL = 1e-4
_MAX_POSITIONAL = 1e16
_CONFIDENCE_SCALE = 1e6  # confidences are printed with six decimals


@click.command("predict")
@model_argument
@click.argument("rows_file", metavar="ROWS", type=FILE_PATH)
@click.option("--encoding", metavar="NAME", help="The encoding of ROWS.  [default: utf-8]")
@click.option(
    "--interval",
    type=float,
    metavar="CONFIDENCE",
    help="Add a prediction interval for each real output, such as 0.95.",
)
@json_option
def predict_rows(
    model_file: Path, rows_file: Path, encoding: str | None, interval: float | None, as_json: bool
) -> None:
    """Print MODEL's predictions for ROWS as CSV, each Boolean one with its confidence.

    ROWS has one bit string a line, input 0 first, or one sequence a line, or is a CSV, TSV or xlsx
    table with a column for each input, matched by name. Use - for standard input.

    \b
      walshlearn predict model.json rows.csv
      walshlearn predict model.json rows.csv --interval 0.95
    """
    import numpy as np

    from walshlearn.formats.level_rows import read_level_rows
    from walshlearn.formats.rows import read_rows
    from walshlearn.model.loading import load
    from walshlearn.model.model import Model
    from walshlearn.utils.formatting import escape_unprintable

    # Collecting Numba's objects at exit would take a tenth of the whole run.
    atexit.register(gc.freeze)
    model = load(model_file)
    if isinstance(model, Model):
        inputs = read_rows(rows_file, model.input_names, model.levels, encoding=encoding)
    else:
        inputs = read_level_rows(rows_file, model.space, encoding=encoding)
    shape = (len(inputs), len(model))
    with warnings.catch_warnings(record=True, action="always") as caught_warnings:
        outputs = model.predict(inputs).reshape(shape)
        ends = {} if interval is None else model.predict_interval(inputs, interval)._asdict()
    bounds = {
        end: {
            output.name: column
            for output, column in zip(model.outputs, values.reshape(shape).T, strict=True)
            if output.calibration is None
        }
        for end, values in ends.items()
    }
    for message in dict.fromkeys(str(warning.message) for warning in caught_warnings):
        click.echo(f"{escape_unprintable(message)}.", err=True)
    is_forbidden = ~model.allowed(inputs)
    predictions = dict(zip(model.output_names, outputs.T, strict=True))
    confidences = {}
    if any(output.calibration is not None for output in model.outputs):
        # Rounding down keeps a confidence below 1 from being printed as 1.
        scaled_confidences = np.floor(model.confidence(inputs).reshape(shape) * _CONFIDENCE_SCALE)
        for output, column in zip(model.outputs, scaled_confidences.T, strict=True):
            if output.calibration is not None:
                predictions[output.name] = predictions[output.name].astype(np.int8)
                confidences[output.name] = column / _CONFIDENCE_SCALE
    if as_json:
        result: dict[str, Any] = {
            "predictions": {name: column.tolist() for name, column in predictions.items()},
            "confidence": {name: column.tolist() for name, column in confidences.items()},
        }
        for end, end_columns in bounds.items():
            result[end] = {
                name: np.ma.masked_invalid(column).tolist() for name, column in end_columns.items()
            }
        if model.forbidden:
            result["forbidden"] = is_forbidden.tolist()
        print_json(result)
        return
    columns = list(predictions.items())
    columns += [(f"{name} confidence", column) for name, column in confidences.items()]
    for end, end_columns in bounds.items():
        columns += [(f"{name} {end}", column) for name, column in end_columns.items()]
    if model.forbidden:
        columns.append(("forbidden", is_forbidden.astype(np.int8)))
    _print_columns(columns, len(inputs))


def _print_columns(columns: list[tuple[str, NDArray[Any]]], row_count: int) -> None:
    """Print named arrays of shape (row_count,) as CSV, converting one chunk of rows at a time."""
    import numpy as np

    print_csv([name for name, _ in columns], [])
    chunk_size = max(_CHUNK_CELLS // len(columns), 1)
    for start in range(0, row_count, chunk_size):
        cells = [_format_cells(column[start : start + chunk_size]) for _, column in columns]
        rows = np.empty(len(cells[0]), [("", each.dtype) for each in cells])
        for field, each in zip(rows.dtype.names or (), cells, strict=True):
            rows[field] = each
        characters = rows.view(np.uint8).reshape(len(rows), -1)
        last_cells = characters[:, -cells[-1].itemsize :]
        last_cells[last_cells == ord(",")] = ord("\n")
        # Cells shorter than their dtype are padded with NUL.
        sys.stdout.write(characters.tobytes().replace(b"\0", b"").decode())


def _format_cells(numbers: NDArray[Any]) -> NDArray[Any]:
    """Return each of `numbers` as bytes, followed by a comma. Each value is formatted once."""
    import msgspec
    import numpy as np

    values = np.sort(np.unique_values(numbers))
    # The JSON encoder is much faster than `str`, and agrees with it on numbers without an exponent.
    cells = msgspec.json.encode(values.tolist())[1:-1].split(b",")
    is_positional = (np.abs(values) >= _MIN_POSITIONAL) & (np.abs(values) < _MAX_POSITIONAL)
    for index in np.flatnonzero(~is_positional):
        cells[index] = str(values[index].item()).encode()
    return np.take(np.strings.add(np.array(cells), b","), values.searchsorted(numbers))
