"""Runs a job against a user's box: the ask-and-tell loop behind every public call that queries."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

from walshlearn.api.settings import Settings, validate_bias
from walshlearn.bits.matrix import BitMatrix
from walshlearn.core import ports
from walshlearn.core.context import Job, JobContext
from walshlearn.core.forbidden import ForbiddenCubes
from walshlearn.core.properties import OracleProperties, QueryCost
from walshlearn.core.stop_reasons import StopReason
from walshlearn.oracles.adapters import (
    CircuitOracle,
    Device,
    FunctionOracle,
    Oracle,
    OracleFunction,
    create_oracle,
)
from walshlearn.oracles.parallel import ParallelOracle
from walshlearn.pipeline.search import SearchOptions
from walshlearn.session.session import Session, SessionConfig
from walshlearn.spectral.prefix.search import PrefixSearchConfig
from walshlearn.utils.errors import InputError

_UNLIMITED_QUERIES = 1 << 62
_DEFAULT_QUERY_LIMITS = {QueryCost.LOW: 100_000_000, QueryCost.HIGH: 1_000_000}
_MIN_FILLED_BATCH_SIZE = 16
_MAX_FILLED_BATCH_BITS = 1_000_000_000
_MAX_FILLED_BATCHES = 1024


def run_job[Result](
    box: OracleFunction,
    input_count: int | None,
    settings: Settings,
    job_name: str,
    create_job: Callable[[JobContext], Job[Result]],
    *,
    can_fill_batches: bool = False,
) -> Result:
    """Answer a job's queries from `box` until the job ends, and then close the box.

    Args:
        box: The user's function, circuit, table or device.
        input_count: Its number of inputs, or None to read its attribute `n`.
        settings: The validated keywords.
        job_name: Identifies the job in journals, so it must never change.
        create_job: Builds the job.
        can_fill_batches: Whether that job fills each batch if `OracleProperties.batch_size` is set.

    Returns:
        The job's result.

    Raises:
        Exception: Whatever ends the run, with the best result so far, or None, as `.model`.
    """
    oracle = create_oracle(box, input_count)
    # A device answers row by row, so it gains nothing from a full batch.
    has_fixed_batches = bool(settings.batch_size) and not oracle.batch_limits.is_streaming
    if settings.executor and isinstance(oracle, FunctionOracle):
        oracle = ParallelOracle(oracle, settings.executor, settings.batch_size)
    config = _build_session_config(oracle, settings, job_name, has_fixed_batches, can_fill_batches)
    if isinstance(box, Device):
        _validate_device_safety(box, config.forbidden, settings)
    session = None
    try:
        session = Session(config, create_job)
        if isinstance(oracle, ParallelOracle):
            oracle.on_finished_call = session.record_outputs
        with closing(session), closing(oracle):
            while (inputs := session.ask_inputs()) is not None:
                if isinstance(oracle, CircuitOracle) and session.selected_output is not None:
                    session.tell_outputs(oracle.query_output(inputs, session.selected_output))
                else:
                    session.tell_outputs(oracle.query_batch(inputs))
    except (Exception, KeyboardInterrupt) as error:
        is_interrupt = isinstance(error, KeyboardInterrupt)
        reason = StopReason.INTERRUPTED if is_interrupt else StopReason.FAILED
        vars(error)["model"] = session.build_partial_result(reason.value) if session else None
        raise
    return session.get_result()


def build_search_options(settings: Settings, properties: OracleProperties) -> SearchOptions:
    """Return the part of `settings` that the spectral search and the scheduler read."""
    prefix_config = None
    if settings.prefix is not None and settings.theta:
        parameters = dict(settings.prefix)
        if "bias" in parameters:
            parameters["bias"] = validate_bias(parameters["bias"], len(properties.input_names))
        prefix_config = PrefixSearchConfig(settings.theta, **parameters)
    has_limit = settings.budget or settings.time_limit
    return SearchOptions(
        theta=settings.theta,
        delta=settings.delta,
        prefix_config=prefix_config,
        default_query_limit=None if has_limit else _DEFAULT_QUERY_LIMITS[properties.query_cost],
    )


def _build_session_config(
    oracle: Oracle,
    settings: Settings,
    job_name: str,
    has_fixed_batches: bool,
    can_fill_batches: bool,
) -> SessionConfig:
    properties = oracle.properties
    if settings.names is not None:
        input_names = ports.validate_names(settings.names, len(properties.input_names), "names")
        properties = replace(properties, input_names=input_names)
    if settings.output_names is not None:
        properties = replace(properties, output_names=tuple(settings.output_names))
    if settings.query_cost not in (None, properties.query_cost):
        properties = replace(properties, query_cost=QueryCost(str(settings.query_cost)))
        # Such a run makes other queries than one with the oracle's own cost.
        job_name = f"{job_name} {settings.query_cost}"
    forbidden = ForbiddenCubes.from_combinations(settings.forbid, properties.input_names)
    forbidden.feasible_assignment  # noqa: B018 - raises at once if no input is allowed
    if has_fixed_batches and can_fill_batches and _are_batches_scarce(settings, properties):
        _validate_filled_batch(settings.batch_size or 1, len(properties.input_names))
        properties = replace(properties, batch_size=settings.batch_size)
        job_name = f"{job_name} in batches of {settings.batch_size}"
    batch_limits = replace(oracle.batch_limits, is_fixed=has_fixed_batches)
    if settings.batch_size and not isinstance(oracle, ParallelOracle):
        batch_limits = replace(batch_limits, max_rows=settings.batch_size)
    is_unlimited = settings.time_limit or settings.theta or properties.complete_table
    default_limit = (
        _UNLIMITED_QUERIES if is_unlimited else _DEFAULT_QUERY_LIMITS[properties.query_cost]
    )
    return SessionConfig(
        properties=properties,
        batch_limits=batch_limits,
        forbidden=forbidden,
        max_queries=settings.budget or default_limit,
        task_hash=_compute_task_hash(job_name, settings, forbidden),
        time_limit=settings.time_limit,
        seed=settings.seed,
        kind=settings.kind,
        journal_path=None if settings.journal is None else Path(settings.journal),
        # A fast oracle answers faster than a cache, and the paper's search counts its repeats.
        use_cache=not properties.has_low_query_cost and settings.prefix is None,
        can_select_output=isinstance(oracle, CircuitOracle),
        show_progress=settings.progress,
    )


def _validate_filled_batch(batch_size: int, input_count: int) -> None:
    if batch_size * input_count > _MAX_FILLED_BATCH_BITS:
        raise InputError(
            f"batch_size={batch_size:,} with {input_count:,} input bits is over the limit of "
            f"{_MAX_FILLED_BATCH_BITS:,} bits in one batch: lower it, or give fill_batches=False"
        )


def _are_batches_scarce(settings: Settings, properties: OracleProperties) -> bool:
    """Return whether a run should fill each batch, and not make its usual small requests."""
    if settings.theta or properties.has_low_query_cost or properties.complete_table:
        return False
    batch_size = settings.batch_size or 1
    batch_count = (settings.budget or _DEFAULT_QUERY_LIMITS[QueryCost.HIGH]) / batch_size
    return batch_size >= _MIN_FILLED_BATCH_SIZE and 1 <= batch_count <= _MAX_FILLED_BATCHES


def _compute_task_hash(job_name: str, settings: Settings, forbidden: ForbiddenCubes) -> str:
    """The hashed bytes are part of journal format 1."""
    limits = settings.theta, settings.delta, settings.budget, settings.time_limit, settings.kind
    prefix_options = sorted((settings.prefix or {}).items())
    task = job_name, settings.seed, limits, prefix_options, forbidden.cubes
    return sha256(repr(task).encode()).hexdigest()


def _validate_device_safety(device: Device, forbidden: ForbiddenCubes, settings: Settings) -> None:
    if not (forbidden or device.all_inputs_safe):
        raise InputError(
            "random inputs can damage a device: say what must never be asked with --forbid "
            "(forbid=), or give --all-inputs-safe (all_inputs_safe=True)"
        )
    if device.idle and not forbidden.is_allowed(BitMatrix.from_bit_string(device.idle)).all():
        raise InputError(f"idle must be an allowed input, but {device.idle} is forbidden")
    if device.is_exclusive and settings.executor:
        raise InputError("executor must not be given for a serial port: there is only one")
