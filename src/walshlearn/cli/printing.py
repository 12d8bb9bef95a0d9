"""Results as CSV and JSON."""

import csv
import json
import math
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from walshlearn.model.categorical import CategoricalModel
    from walshlearn.model.effects import InputEffect, TermEffect
    from walshlearn.model.model import Model

_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")
_FORMULA_PREFIXES = ("=", "+", "-", "@")


def print_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a CSV table whose text cells stay text in a spreadsheet.

    Args:
        header: The column names.
        rows: The data. Only a row that starts with a string may contain strings.
    """
    # A semicolon or a tab would start a new cell in some spreadsheets, so such text is quoted.
    has_separator = any(separator in name for name in header for separator in ";\t\r")
    header_writer = csv.writer(
        sys.stdout,
        lineterminator="\n",
        quoting=csv.QUOTE_ALL if has_separator else csv.QUOTE_MINIMAL,
    )
    header_writer.writerow(map(_escape_formula, header))
    row_writer = csv.writer(sys.stdout, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    row_writer.writerows(
        map(_escape_formula, row) if isinstance(row[0], str) else row for row in rows
    )


def _escape_formula(cell: object) -> object:
    """Prefix a quote to text that a spreadsheet would evaluate as a formula, such as =1+1."""
    if not isinstance(cell, str) or _NEGATIVE_NUMBER.fullmatch(cell):
        return cell
    is_formula = cell.startswith(("\t", "\r")) or cell.lstrip().startswith(_FORMULA_PREFIXES)
    return f"'{cell}" if is_formula else cell


def print_saved_model(
    model: Model | CategoricalModel, path: Path, seconds: float, as_json: bool
) -> None:
    """Print the summary of a `model` that took `seconds` to learn and was saved at `path`."""
    if as_json:
        replayed_count, recheck_count = model.resume_counts
        print_json(
            model_to_json(model)
            | {"seconds": seconds, "replayed": replayed_count, "rechecks": recheck_count}
        )
    else:
        click.echo(f"{model}\n\nSaved {path} after {seconds:.1f} s.")


def print_json(result: object) -> None:
    """Print `result` as one line of strict JSON."""
    click.echo(json.dumps(result, allow_nan=False))


def model_to_json(model: Model | CategoricalModel, top: int = 0) -> dict[str, Any]:
    """Return the object that --json prints for `model`. Its keys are public.

    Args:
        model: The model to summarize.
        top: The number of largest terms to list for each output. 0 omits those, the effects
            and the equations.
    """
    from walshlearn.logic.predictors import CircuitPredictor
    from walshlearn.model import effects, writer
    from walshlearn.model.equations import format_formula
    from walshlearn.model.model import Model

    if not isinstance(model, Model):
        return _serialize_categorical_model(model, top)
    entries = []
    for output in model.outputs:
        # The spectrum of learned logic can take longer to compute than the run's time limit.
        spectrum = output.reported_spectrum if top else output.spectrum
        entry = writer.serialize_output_overview(output) | {"terms": len(spectrum)}
        entry["depends_on"] = [model.input_names[index] for index in output.support]
        if isinstance(predictor := output.predictor, CircuitPredictor):
            entry |= {
                "form": predictor.form,
                "gates": predictor.cone.gate_count,
                "formula": format_formula(predictor),
            }
        if top:
            entry["largest"] = [
                _serialize_term_effect(model, term)
                for term in effects.iter_term_effects(output, top)
            ]
            entry["effects"] = [
                _serialize_input_effect(model, effect)
                for effect in effects.compute_input_effects(output)
            ]
        entries.append(entry)
    mean_error = model.mean_error if model.mean_error < math.inf else None
    result = writer.serialize_overview(model) | {"mean_error": mean_error, "outputs": entries}
    return result | {"equations": model.format_equations()} if top else result


def _serialize_categorical_model(model: CategoricalModel, top: int) -> dict[str, Any]:
    from walshlearn.analysis import compute_effects
    from walshlearn.model import categorical_file, writer

    entries = []
    for index, output in enumerate(model.outputs):
        entry = writer.convert_to_json(categorical_file.encode_output_overview(output))
        if top:
            effects = compute_effects(model[index])
            pairs = [names for names in effects if len(names) > 1][:top]
            entry["mean"] = effects.mean
            entry["effects"] = [
                {
                    "inputs": names,
                    "share": effects[names].share,
                    "total_share": effects[names].total_share,
                    "levels": [
                        {"from": each.from_levels, "to": each.to_levels, "effect": each.effect}
                        for each in effects[names].list_effects()
                    ],
                }
                for names in [*(names for names in effects if len(names) == 1), *pairs]
            ]
        entries.append(entry)
    mean_error = model.mean_error if model.mean_error < math.inf else None
    overview = writer.convert_to_json(categorical_file.encode_overview(model))
    return overview | {"mean_error": mean_error, "outputs": entries}


def _serialize_term_effect(model: Model, term: TermEffect) -> dict[str, Any]:
    from walshlearn.model.effects import get_levels

    levels = [get_levels(model.levels, index) for index in term.indices]
    return {
        "inputs": [model.input_names[index] for index in term.indices],
        "coefficient": term.coefficient,
        "standard_error": term.standard_error,
        "effect": term.effect,
        "from": [low_level for low_level, _ in levels],
        "to": [high_level for _, high_level in levels],
    }


def _serialize_input_effect(model: Model, effect: InputEffect) -> dict[str, Any]:
    from walshlearn.model.effects import get_levels

    low_level, high_level = get_levels(model.levels, effect.input_index)
    entry = {
        "input": model.input_names[effect.input_index],
        "effect": effect.effect,
        "share": effect.variance_fraction,
        "from": low_level,
        "to": high_level,
    }
    if effect.shapley is not None:
        entry["shapley"] = effect.shapley
    return entry
