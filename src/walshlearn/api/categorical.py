"""`learn` and `find_spectrum` for a box that takes levels: a run on its packed codes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from walshlearn.api.runner import run_job
from walshlearn.api.settings import Settings
from walshlearn.core import frames
from walshlearn.core.constraints import LevelConstraints
from walshlearn.core.context import Job, JobContext
from walshlearn.core.input_space import InputSpace
from walshlearn.core.table import Table
from walshlearn.core.variables import LevelValue
from walshlearn.oracles.adapters import Device, OracleFunction
from walshlearn.oracles.level_boxes import wrap_level_box
from walshlearn.spectral.qary.search import LevelStopping
from walshlearn.utils.errors import InputError

type LevelLists = Mapping[str, Sequence[Any]] | Sequence[Sequence[Any]]


def takes_levels(box: OracleFunction, levels: LevelLists | None) -> bool:
    """Return whether the inputs of `box` are levels, and not bits."""
    return levels is not None or (isinstance(box, Table) and box.is_categorical)


def run_level_job[Result](
    box: OracleFunction,
    input_count: int | None,
    levels: LevelLists | None,
    settings: Settings,
    job_name: str,
    create_job: Callable[[JobContext, LevelConstraints, LevelStopping], Job[Result]],
    *,
    can_fill_batches: bool = False,
) -> Result:
    """Answer a job's queries from a `box` that takes levels, as `run_job` does for bits.

    Args:
        box: The user's function, program or complete table.
        input_count: The number of variables, or None.
        levels: The user's levels. None for a table, which has its own.
        settings: The validated keywords.
        job_name: Identifies the job in journals, so it must never change.
        create_job: Builds the job from the run, the constraints, and when to stop.
        can_fill_batches: As for `run_job`.

    Raises:
        InputError: If an argument cannot be used.
    """
    if settings.prefix is not None:
        raise InputError("method='prefix' needs Boolean inputs, not levels")
    if isinstance(box, Table):
        if levels is not None:
            raise InputError("levels must not be given for a table, which has its own")
        levels = dict(zip(box.input_names, map(_list_levels, box.x.T), strict=True))
    space = InputSpace.from_levels(levels, settings.names)
    for count in (input_count, box.n if isinstance(box, Device) else None):
        if count not in (None, len(space.names)):
            raise InputError(f"n is {count}, but levels has {len(space.names)} variables")
    constraints = LevelConstraints.from_combinations(settings.forbid, space)
    stopping = LevelStopping(
        stops_on_stall=not (settings.budget or settings.time_limit or settings.theta),
        theta=settings.theta,
        delta=settings.delta,
    )
    return run_job(
        wrap_level_box(box, constraints),
        None,
        replace(settings, names=None, forbid=constraints.packed_cubes.cubes),
        f"{job_name} levels",
        lambda context: create_job(context, constraints, stopping),
        can_fill_batches=can_fill_batches,
    )


def _list_levels(column: np.ndarray) -> list[LevelValue]:
    """Return the distinct cells of a table's column, with 4 in place of 4.0."""
    values = frames.factorize_column(column)[0]
    if all(
        isinstance(value, float) and value.is_integer() and abs(value) < 2**53 for value in values
    ):
        values = list(map(int, values))
    return sorted(values)
