"""`learn`: a tested model of a box, from queries."""

from typing import Unpack

from numpy.typing import ArrayLike

from walshlearn.api.categorical import LevelLists, run_level_job, takes_levels
from walshlearn.api.runner import build_search_options, run_job
from walshlearn.api.settings import Options, Settings, validate_integer
from walshlearn.api.starting_point import prepare_run
from walshlearn.core.context import JobContext
from walshlearn.model.categorical import CategoricalModel
from walshlearn.model.model import Model
from walshlearn.oracles.adapters import OracleFunction
from walshlearn.pipeline.batched.job import BatchedLearningJob
from walshlearn.pipeline.batched.level_job import create_level_job
from walshlearn.pipeline.learning import LearningJob
from walshlearn.utils.errors import InputError


def learn(
    box: OracleFunction,
    n: int | None = None,
    *,
    levels: LevelLists | None = None,
    refine: bool = True,
    fill_batches: bool = True,
    initial_model: Model | None = None,
    examples: ArrayLike | None = None,
    max_gates: int | None = None,
    **options: Unpack[Options],
) -> Model | CategoricalModel:
    """Learn a box by querying it, and test the result on fresh inputs.

    Args:
        box: Takes a bool array of shape (m, n), and returns shape (m,) or (m, outputs).
        n: The number of inputs. It may be left out if `box` has it as an attribute.
        levels: Each variable's levels, by name or as a list of lists. `box` then takes an array
            of those values, and the result is a `CategoricalModel`.
        refine: Whether Boolean outputs are refined into logic. Otherwise each is predicted by
            its spectrum against a tuned threshold.
        fill_batches: Whether `batch_size` is the size of every call, so that calls are few.
            Otherwise it is only their maximum.
        initial_model: A model to continue from. What passes new tests is kept, and the budget
            goes to the rest. Ports are matched by name, and its forbidden inputs stay forbidden.
        examples: Inputs to query first and to generalize from, such as one on which a copy
            failed. With `initial_model`, they are rows as its `predict` takes them.
        max_gates: The most AND gates that the exported netlist may have. Larger logic is
            optimized, and then approximated, before it is tested. Outputs must be Boolean.
        **options: The keywords of `find_spectrum`, which docs/reference.md lists. `budget`
            includes the tests.

    Returns:
        The model, with its errors on the tests.

    Raises:
        InputError: If an argument or a reply of `box` cannot be used. This and any other exception
            that ends the run, KeyboardInterrupt included, has the best model so far as `.model`.

    Examples:
        >>> model = learn(lambda x: (x[:, 0] & x[:, 3]) ^ x[:, 17], 40)
        >>> model.predict([[1] * 40, [1, 0, 0, 1] + [0] * 36])
        array([False,  True])
        >>> model.error.estimate, model.error.upper < 0.001
        (0.0, True)
    """
    if options.get("bias") is not None:
        raise InputError("bias is for find_spectrum: a model assumes the uniform basis")
    settings = Settings.from_options(options)
    if max_gates is not None:
        max_gates = validate_integer("max_gates", max_gates, 0)
    if takes_levels(box, levels):
        if max_gates is not None:
            raise InputError("max_gates needs Boolean inputs, not levels")
        if initial_model is not None or examples is not None:
            raise InputError("initial_model and examples need Boolean inputs, not levels")
        return run_level_job(
            box, n, levels, settings, "learn", create_level_job, can_fill_batches=fill_batches
        )
    run = prepare_run(box, n, settings, initial_model, examples)

    def create_job(context: JobContext) -> LearningJob:
        search_options = build_search_options(run.settings, context.properties)
        job_class = BatchedLearningJob if context.properties.batch_size else LearningJob
        return job_class(context, search_options, refine, run.start, max_gates)

    job_name = f"learn {refine}{run.job_suffix}"
    return run_job(
        box, run.input_count, run.settings, job_name, create_job, can_fill_batches=fill_batches
    )
