"""`fit` for a table in which some outputs are don't-cares."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from walshlearn.api.learn import learn
from walshlearn.bits.runtime import BoolArray, IntArray
from walshlearn.core.table import Table
from walshlearn.model.bounds import ErrorBound
from walshlearn.model.categorical import CategoricalModel
from walshlearn.model.data import merge_output_circuits
from walshlearn.model.model import Model
from walshlearn.utils.errors import FormatError


def fit_partial_table(
    table: Table, fit: Callable[..., Model | CategoricalModel], **options: Any
) -> Model | CategoricalModel:
    """Fit each output of `table` on the rows that specify it.

    Args:
        table: A table with don't-cares.
        fit: Fits a table without any.
        **options: The keywords of `fit`. Unless they limit the model's form, a complete truth
            table is learned exactly, and its don't-cares minimize the logic.

    Raises:
        FormatError: No row specifies some output.
    """
    y = table.y.reshape(len(table.x), -1)
    is_specified = ~np.isnan(y)
    max_gates = options.get("max_gates")
    has_free_form = options["degree"] is None and max_gates is None and options["kind"] != "real"
    is_truth_table = table.is_complete and len(y) == 2**table.n
    if is_truth_table and has_free_form and np.isin(y[is_specified], (0, 1)).all():
        model = learn(table, names=options["names"], seed=options["seed"])
        assert isinstance(model, Model)
        return replace(model, queries=0, rows=len(y), history=())
    if table.is_categorical:
        # Fits on different rows could find different levels.
        rows = is_specified.all(axis=1)
        note = f"the {np.sum(~rows):,} rows with a don't-care were left out for all targets"
        table = replace(table, notes=(*table.notes, note))
        return fit(_select_cells(table, rows, np.arange(y.shape[1])), **options)
    masks, group_indices = np.unique(is_specified, axis=1, return_inverse=True)
    groups = [np.flatnonzero(group_indices == index) for index in range(masks.shape[1])]
    models = []
    for rows, group in zip(masks.T, groups, strict=True):
        if max_gates is not None:
            options["max_gates"] = max_gates * len(group) // y.shape[1]
        models.append(fit(_select_cells(table, rows, group), **options))
    boolean_models = [model for model in models if isinstance(model, Model)]
    if len(boolean_models) < len(models) > 1:
        cause = "real targets of one-hot inputs cannot be fitted together with don't-cares"
        raise FormatError(table.path, None, f"{cause}: choose one kind of target with --target")
    return models[0] if len(models) == 1 else _merge_models(boolean_models, table)


def _select_cells(table: Table, rows: BoolArray, output_indices: IntArray) -> Table:
    """Return the given rows and outputs of `table`, or raise FormatError if there is no row."""
    names = tuple(table.output_names[index] for index in output_indices)
    if not rows.any():
        cause = f"every row has a don't-care for {names[0]}: choose other outputs with --target"
        raise FormatError(table.path, None, cause)
    y = table.y[rows] if table.y.ndim == 1 else table.y[rows][:, output_indices]
    return replace(table, x=table.x[rows], y=y, output_names=names, line_numbers=None)


def _merge_models(models: Sequence[Model], table: Table) -> Model:
    """Return one model with the outputs of all `models`, in the order of `table`."""
    by_name = {output.name: output for model in models for output in model.outputs}
    return replace(
        models[0],
        outputs=merge_output_circuits(
            models[0].input_names, [by_name[name] for name in table.output_names]
        ),
        error=_add_errors([model.error for model in models]),
        notes=tuple(dict.fromkeys(note for model in models for note in model.notes)),
        rows=len(table.x),
    )


def _add_errors(bounds: list[ErrorBound]) -> ErrorBound:
    """Return the union bound on the rate of any wrong output, or the worst error of real ones."""
    worst = ErrorBound.combine_worst_case(bounds)
    if any(bound.wrong is None or not bound.tests for bound in bounds):
        return worst
    return replace(
        worst,
        estimate=min(sum(bound.estimate for bound in bounds), 1.0),
        upper=min(sum(bound.upper for bound in bounds), 1.0),
        wrong=min(sum(bound.wrong or 0 for bound in bounds), worst.tests),
    )
