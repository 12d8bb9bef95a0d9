"""`explain`: values and interactions of a box, from queries that suit them."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from os import PathLike
from typing import Any

from walshlearn.api.runner import run_job
from walshlearn.api.settings import Options, Settings, validate_integer
from walshlearn.attribution.explanation import Explanation
from walshlearn.attribution.indices import IndexType, parse_index_type
from walshlearn.core.context import JobContext
from walshlearn.oracles.adapters import OracleFunction
from walshlearn.pipeline.attribution import AttributionJob


def explain(
    box: OracleFunction,
    n: int | None = None,
    *,
    index: IndexType = "shapley",
    order: int = 1,
    output: int | str | None = None,
    budget: int | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    names: Sequence[str] | None = None,
    batch_size: int | None = None,
    forbid: Sequence[Mapping[Any, int]] | None = None,
    journal: str | PathLike[str] | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Explanation:
    """Measure what each input, and each set of inputs, adds to the output by being switched on.

    Args:
        box: Takes a bool array of shape (m, n), and returns shape (m,) or (m, outputs).
        n: The number of inputs. It may be left out if `box` has it as an attribute.
        index: "shapley" or "banzhaf", with that kind of interaction index for larger sets. Or
            "k-SII", "FSII" or "STII", whose values of all sets add up to the whole change.
        order: The size of the largest sets.
        output: The name or index of the output to explain, if there are several.
        budget: The maximum number of queries: 2,048 by default, or 8 for each input if more.
        time_limit: As for `learn`, like the remaining keywords.

    Returns:
        The value and the standard error of every set.

    Raises:
        InputError: If an argument or a reply of `box` cannot be used. This and any other exception
            that ends the run has the best result so far as `.model`.

    >>> values = explain(lambda x: 2.0 * x[:, 0] + 3.0 * (x[:, 1] & x[:, 2]), 4, order=2)
    >>> [round(values[name], 6) for name in [(0,), (1,), (1, 2)]]
    [2.0, 1.5, 3.0]
    """
    index = parse_index_type(index)
    order = validate_integer("order", order, 1)
    options = Options(
        budget=None if budget is None else validate_integer("budget", budget, 2),
        time_limit=time_limit,
        seed=seed,
        names=names,
        kind="real",
        batch_size=batch_size,
        forbid=forbid,
        journal=journal,
        executor=executor,
        progress=progress,
    )
    settings = Settings.from_options(options)

    def create_job(context: JobContext) -> AttributionJob:
        return AttributionJob(context, index, order, output, settings.budget)

    # The other indices query similar coalitions, so they share a journal's entries.
    job_name = "explain banzhaf" if index == "banzhaf" else "explain shapley"
    return run_job(box, n, settings, job_name, create_job)
