"""`explain_rows`: values and interactions of a model's predictions for many rows."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from walshlearn.api.feature_groups import Groups, parse_groups
from walshlearn.api.feature_rows import get_column, is_column_varying, stack_rows
from walshlearn.api.row_predictions import RowPredictor
from walshlearn.api.settings import Options, Settings, validate_integer, validate_positive
from walshlearn.attribution.indices import IndexType, InteractionIndex, parse_index_type
from walshlearn.attribution.row_explanations import RowEstimates, RowExplanations
from walshlearn.bits.runtime import IntArray
from walshlearn.core import ports
from walshlearn.core.progress import ProgressStatus
from walshlearn.pipeline.row_attribution import RowAttributionJob
from walshlearn.session.progress import ProgressBar
from walshlearn.utils.errors import InputError


def explain_rows(
    predict: Callable[[Any], ArrayLike],
    rows: Any,
    background: Any,
    groups: Groups | None = None,
    index: IndexType = "shapley",
    order: int = 1,
    budget: int | None = None,
    *,
    max_error: float | None = None,
    seed: int = 0,
    names: Sequence[str] | None = None,
    batch_size: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> RowExplanations:
    """Measure what each feature, and each set of features, adds to the predictions for `rows`.

    A coalition keeps some of a row's features, and takes the rest from each background row in turn.
    Its output is the mean of those predictions.

    Args:
        predict: A deterministic model that maps m rows to shape (m,) or (m, outputs). It gets a
            DataFrame if `rows` or `background` is one, and otherwise an array.
        rows: An array, a list of rows, or a pandas or polars DataFrame.
        background: Such rows, or one value for every feature.
        groups: Features that count as one: a dict from a name to columns, or a list of lists of
            columns. Columns are names or indices. Ungrouped columns follow the groups.
        index: As for `explain`.
        order: The size of the largest sets.
        budget: The maximum number of coalitions for each row. Each costs `len(background)`
            predictions. By default as for `explain`, or all coalitions where that is cheaper.
        max_error: Double a row's sample until no standard error exceeds this, in the output's
            units, or until `budget`, which is then 65,536 by default.
        seed: Fixes the coalitions.
        names: The name of each column.
        batch_size: The maximum number of rows in one call of `predict`.
        executor: Runs the calls of `predict` concurrently.
        progress: Whether to show a progress bar. By default, on a terminal and in a notebook.

    Returns:
        Values and standard errors, in the shapes that shap uses.

    Raises:
        InputError: If an argument or a reply of `predict` cannot be used. This and any other
            exception that ends the run has the finished rows as `.model`.

    >>> result = explain_rows(lambda x: x[:, 0] * x[:, 1] + x[:, 2], [[2, 3, 4], [1, 1, 0]], 0)
    >>> result.values.round(6).tolist()
    [[3.0, 3.0, 4.0], [0.5, 0.5, 0.0]]
    """
    if not callable(predict):
        raise InputError(
            f"predict must be a function, such as model.predict, not {type(predict).__name__}"
        )
    if background is None:
        raise InputError("background must be rows or one value, not None")
    index = parse_index_type(index)
    order = validate_integer("order", order, 1)
    budget = None if budget is None else validate_integer("budget", budget, 2)
    max_error = None if max_error is None else validate_positive("max_error", max_error)
    settings = Settings.from_options(Options(seed=seed, batch_size=batch_size, executor=executor))
    table, row_count, column_names = stack_rows(rows, background, ("rows", "background"))
    if names is None:
        column_names = ports.deduplicate_names(column_names)
    else:
        column_names = ports.validate_names(names, len(column_names), "names")
    group_names, group_indices = parse_groups(groups, column_names)
    group_count = len(group_names)
    interaction_index = InteractionIndex(index, group_count, min(order, group_count))
    is_varying = np.zeros((row_count, group_count), np.bool_)
    for column, group in enumerate(group_indices):
        is_varying[:, group] |= is_column_varying(get_column(table, column), row_count)

    predictor = RowPredictor(
        predict, table, row_count, group_indices, settings.batch_size, executor
    )
    [base_values] = predictor.predict_means(
        np.zeros(1, np.int64), np.zeros((1, group_count), np.bool_)
    )
    job = RowAttributionJob(
        index=interaction_index,
        predict_means=predictor.predict_means,
        is_varying=is_varying,
        background_count=len(table) - row_count,
        budget=budget,
        max_error=max_error,
        rng=np.random.default_rng(settings.seed),
        estimates=RowEstimates.create_empty(row_count, interaction_index.set_count, base_values),
    )
    data = _collect_group_data(table, row_count, group_indices)

    def build_result() -> RowExplanations:
        has_output_axis = bool(predictor.output_shape)
        return RowExplanations(
            interaction_index, job.estimates, has_output_axis, group_names, data, max_error
        )

    planned_count = job.count_planned_coalitions()
    with closing(ProgressBar(ProgressStatus(phase="explaining"), progress, None)) as bar:
        predictor.on_progress = lambda count: bar.update_counts(count, planned_count)
        try:
            job.run_to_completion()
        except (Exception, KeyboardInterrupt) as error:
            vars(error)["model"] = build_result()
            raise
    return build_result()


def _collect_group_data(table: Any, row_count: int, group_indices: IntArray) -> NDArray[Any]:
    """Return the values of each group of one column, and NaN for any other: (rows, groups)."""
    _, first_columns, sizes = np.unique(group_indices, return_index=True, return_counts=True)
    columns = [
        get_column(table, column)[:row_count] if size == 1 else np.full(row_count, np.nan)
        for column, size in zip(first_columns.tolist(), sizes, strict=True)
    ]
    is_numeric = all(column.dtype.kind in "biuf" for column in columns)
    return np.stack(columns, axis=1, dtype=np.float64 if is_numeric else object)
