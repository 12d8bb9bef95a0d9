"""The spectral search as a phase of a run, and the job of `find_spectrum`."""

import math
from contextlib import suppress
from dataclasses import dataclass

from walshlearn.core.context import Budget, JobContext, RunContext
from walshlearn.core.properties import QueryCost
from walshlearn.core.spectrum import Spectra, Spectrum
from walshlearn.core.tasks import LimitReached, Task
from walshlearn.pipeline.schedule import SCHEDULE, run_phase
from walshlearn.spectral.output_state import StoppingCriteria
from walshlearn.spectral.prefix.search import PrefixSearch, PrefixSearchConfig
from walshlearn.spectral.staged_search import StagedSearch

type SpectralSearch = StagedSearch | PrefixSearch

_REQUIRED_PASSING_TESTS = {QueryCost.LOW: 1 << 16, QueryCost.HIGH: 1 << 10}
_MIN_STALL_SAMPLE_SIZE = 1 << 17
_QUERIES_PER_REPEAT_PAIR = 256
_MIN_REPEAT_PAIRS = 2
_MAX_REPEAT_PAIRS = 128


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """What the user asks of the search.

    Attributes:
        theta: Every coefficient of this size must be found. None searches as the limits allow.
        delta: The allowed probability of missing one.
        prefix_config: The parameters of the paper's search, or None for the default search.
        default_query_limit: Limits work that no `theta` requires. None if the user set a limit.
    """

    theta: float | None
    delta: float
    prefix_config: PrefixSearchConfig | None
    default_query_limit: int | None


def create_search(
    context: RunContext, options: SearchOptions, test_count: int | None = None
) -> SpectralSearch:
    """Return the search that `options` select.

    Args:
        context: The run.
        options: The user's choices.
        test_count: The tests that will follow, which an enumeration would save. If given, a
            Boolean output needs only the sign of its spectrum to be right.
    """
    if options.prefix_config:
        return PrefixSearch(context, options.prefix_config)
    criteria = StoppingCriteria(
        theta=options.theta,
        delta=options.delta,
        required_passing_tests=_REQUIRED_PASSING_TESTS[context.properties.query_cost],
        min_stall_sample_size=_MIN_STALL_SAMPLE_SIZE if options.default_query_limit else math.inf,
        requires_sign_only=test_count is not None,
    )
    return StagedSearch(context, criteria, test_count or 0)


def run_search(context: JobContext, search: SpectralSearch, deadline: float) -> Task[str | None]:
    """Search until the `deadline` fraction. Return the limit's stop reason if one was met."""
    query_deadline = SCHEDULE.search_query_share * deadline
    stop_reason = yield from run_phase(context.limits, query_deadline, search.run_to_completion())
    context.limits.set_deadline_fraction(deadline)
    return stop_reason


def finalize_search(search: SpectralSearch, stop_reason: str | None) -> list[Spectrum]:
    """Return the spectra, after fitting the last outputs for as long as the deadline allows."""
    with suppress(LimitReached):
        search.update_fits()
    return search.build_spectra(stop_reason)


def run_initial_check(context: JobContext) -> Task[None]:
    """Make a run's first queries, which test the oracle for noise and state."""
    task = context.monitor.check_initial_queries(context.sample)
    yield from run_phase(context.limits, SCHEDULE.initial_check, task)


def run_history_check(context: JobContext, deadline: float) -> Task[None]:
    """Repeat a small share of the queries so far, to find state that shows late."""
    task = context.monitor.check_history(count_history_pairs(context.budget))
    yield from run_phase(context.limits, deadline, task)


def count_history_pairs(budget: Budget) -> int:
    """Return the size of a history check after the queries so far."""
    pair_count = budget.query_count // _QUERIES_PER_REPEAT_PAIR + _MIN_REPEAT_PAIRS
    return min(pair_count, _MAX_REPEAT_PAIRS)


class SpectrumJob:
    """Finds the spectrum of each output."""

    def __init__(self, context: JobContext, options: SearchOptions) -> None:
        self._context = context
        self._search = create_search(context, options)
        self._is_biased = bool(options.prefix_config and options.prefix_config.bias is not None)

    def run_to_completion(self) -> Task[Spectrum | Spectra]:
        # A biased search must have no uniform inputs in its sample.
        if not self._is_biased:
            yield from run_initial_check(self._context)
        stop_reason = yield from run_search(self._context, self._search, SCHEDULE.spectrum_search)
        if not self._search.truth_table:
            yield from run_history_check(self._context, SCHEDULE.spectrum_search)
        return self._build_spectra(stop_reason)

    def build_partial_result(self, stop_reason: str) -> Spectrum | Spectra | None:
        return self._build_spectra(stop_reason) if self._context.sample.row_count else None

    def _build_spectra(self, stop_reason: str | None) -> Spectrum | Spectra:
        spectra = finalize_search(self._search, stop_reason)
        if len(spectra) == 1:
            return spectra[0]
        return Spectra(self._context.output_names, tuple(spectra))
