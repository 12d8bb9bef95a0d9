"""The scheduler: it interleaves spectral search with synthesis, in favor of the better one."""

from collections.abc import Sequence
from dataclasses import dataclass

from walshlearn.core.context import JobContext
from walshlearn.core.properties import QueryCost
from walshlearn.core.spectrum import Spectrum
from walshlearn.core.stop_reasons import StopReason
from walshlearn.core.tasks import Task
from walshlearn.pipeline.schedule import SCHEDULE, run_phase
from walshlearn.pipeline.search import SearchOptions, SpectralSearch, finalize_search, run_search
from walshlearn.spectral.staged_search import StagedSearch
from walshlearn.synthesis.cegis import CegisLoop
from walshlearn.synthesis.membership import get_query_cost
from walshlearn.synthesis.output_state import Proposal
from walshlearn.synthesis.warm_start import WarmStart


@dataclass(frozen=True, kw_only=True)
class WarmupConfig:
    """The size of the search's first phase, which precedes synthesis.

    Attributes:
        warmup_queries: The rows of the search's stages before synthesis, for one output.
        min_warmup_queries: Lower bound on those, for many outputs.
        budget_per_warmup_query: Caps them at a fraction of the budget.
        min_warmup_limit: Lower bound on the warmup's limit, which includes peeling.
    """

    warmup_queries: int
    min_warmup_queries: int
    budget_per_warmup_query: int = 16
    min_warmup_limit: int = 2**14


# Where queries cost little, fitting each output's spectrum is most of the warmup's cost.
_CONFIGS = {
    QueryCost.LOW: WarmupConfig(warmup_queries=2**17, min_warmup_queries=2**8),
    QueryCost.HIGH: WarmupConfig(warmup_queries=2**15, min_warmup_queries=2**14),
}
_MIN_SEARCH_SHARE = 1 / 16
"""The search's share of the queries while synthesis has half its error."""
_MAX_SEARCH_SHARE = 0.75
"""Its share while synthesis is no better."""
_REAL_OUTPUT_SEARCH_SHARE = 0.5
"""Its share while any real output is unfinished."""
_MIN_ERROR = 1e-9


def compute_warmup_queries(query_cost: QueryCost, output_count: int, query_budget: int) -> int:
    """Return how many rows the search may request before synthesis starts."""
    config = _CONFIGS[query_cost]
    usual_queries = max(config.warmup_queries // output_count, config.min_warmup_queries)
    return min(usual_queries, query_budget // config.budget_per_warmup_query)


def compute_warmup_limit(query_cost: QueryCost, output_count: int, query_budget: int) -> int:
    """Return the most queries that the search may make before synthesis, peeling included.

    Peeling may finish a box with one output. Of a word it finds only the low bits, while structure
    recovery learns all bits for less, so the limit falls with `output_count`.
    """
    config = _CONFIGS[query_cost]
    ratio = config.budget_per_warmup_query
    usual_limit = max(ratio * config.warmup_queries // output_count, config.min_warmup_limit)
    return min(usual_limit, -(-query_budget // min(output_count, ratio)))


def compute_search_share(
    search_errors: Sequence[float], synthesis_errors: Sequence[float]
) -> float:
    """Return the search's share of the queries, for Boolean outputs that synthesis has not fitted.

    Args:
        search_errors: Each output's error under its spectrum.
        synthesis_errors: Its error under its best hypothesis, on the same inputs.
    """
    advantages = [
        min(max(2 * synthesis_error / max(search_error, _MIN_ERROR) - 1, 0.0), 1.0)
        for search_error, synthesis_error in zip(search_errors, synthesis_errors, strict=True)
    ]
    share_range = _MAX_SEARCH_SHARE - _MIN_SEARCH_SHARE
    return _MIN_SEARCH_SHARE + share_range * sum(advantages) / len(advantages)


class Scheduler:
    """Runs the training phases. Iterations grow with the queries spent, so each side starts small.

    Args:
        context: The run.
        search: The spectral search.
        options: The options that created it.
        use_synthesis: Whether Boolean outputs are refined into logic.

    Attributes:
        warm_start: What synthesis starts from. The caller may set it before training.
        stop_reasons: Why synthesis ended, for each output with a consistent hypothesis.
    """

    def __init__(
        self,
        context: JobContext,
        search: SpectralSearch,
        options: SearchOptions,
        use_synthesis: bool,
    ) -> None:
        self.warm_start = WarmStart()
        self.stop_reasons: dict[int, str] = {}
        self._context = context
        self._search = search
        self._options = options
        self._use_synthesis = use_synthesis
        self._cegis: CegisLoop | None = None

    def get_proposals(self) -> dict[int, Proposal]:
        """Return the hypotheses so far, by output index."""
        return self._cegis.get_proposals() if self._cegis else {}

    @property
    def synthesized_outputs(self) -> set[int]:
        """The outputs whose hypothesis has no known counterexample."""
        return {index for index, each in self.get_proposals().items() if each.is_consistent}

    def run_training(self) -> Task[list[Spectrum]]:
        """Learn until a limit, or until nothing is left to learn, and return the spectra."""
        search = self._search
        if self._use_synthesis and not self._cegis:
            if isinstance(search, StagedSearch) and not self._options.theta:
                stop_reason = yield from self._run_warmup(search)
                spectra = finalize_search(search, stop_reason)
                yield from self._run_synthesis(spectra, None if stop_reason else search)
                search.stop_outputs(self.synthesized_outputs)
            else:
                # A theta is a guarantee, so its search comes first.
                stop_reason = yield from run_search(
                    self._context, search, SCHEDULE.certified_search
                )
                yield from self._run_synthesis(finalize_search(search, stop_reason), None)
        stop_reason = yield from run_search(self._context, search, SCHEDULE.final_search)
        return finalize_search(search, stop_reason)

    def _run_warmup(self, search: StagedSearch) -> Task[str | None]:
        context = self._context
        budget = context.budget
        training_queries = budget.remaining_training_queries
        sizes = get_query_cost(context), context.encoding.output_count, training_queries
        warmup_queries = compute_warmup_queries(*sizes)
        test_queries = budget.remaining_queries - training_queries
        # The search plans within the queries that are not reserved.
        context.limits.reserve_test_queries(budget.remaining_queries - compute_warmup_limit(*sizes))
        stop_reason = None
        while not (stop_reason or search.is_done) and context.encoding.boolean_outputs:
            iteration = search.run_iteration()
            stop_reason = yield from run_phase(context.limits, SCHEDULE.warmup_search, iteration)
            if budget.requested_rows + search.next_iteration_queries > warmup_queries:
                break
        context.limits.reserve_test_queries(test_queries)
        context.limits.set_deadline_fraction(SCHEDULE.warmup_fit)
        return stop_reason

    def _run_synthesis(self, spectra: list[Spectrum], search: StagedSearch | None) -> Task[None]:
        """Synthesize the Boolean outputs, with iterations of `search` while those may matter."""
        context = self._context
        boolean_outputs = context.encoding.boolean_outputs
        if not boolean_outputs or self._search.truth_table or not context.input_count:
            return
        budget = context.budget
        boolean_spectra = {index: spectra[index] for index in boolean_outputs}
        has_user_limit = self._options.default_query_limit is None
        cegis = CegisLoop(context, boolean_spectra, self.warm_start, has_user_limit)
        self._cegis = cegis
        query_limit = budget.query_count + (
            self._options.default_query_limit or budget.remaining_queries
        )
        has_real_outputs = len(boolean_outputs) < len(spectra)
        deadline = (
            SCHEDULE.synthesis_beside_real_outputs if has_real_outputs else SCHEDULE.synthesis
        )
        stop_reason = None
        queries_since_search = 0
        while not (stop_reason or cegis.is_done or self._search.truth_table):
            share = self._get_search_share(search, cegis) if search else 0.0
            if (
                search
                and share
                and queries_since_search * share >= search.next_iteration_queries * (1 - share)
            ):
                iteration = search.run_iteration(self.synthesized_outputs)
                if (yield from run_phase(context.limits, deadline, iteration)):
                    search = None
                cegis.update_from_search(self._search.build_spectra(None))
                queries_since_search = 0
            else:
                start_count = budget.requested_rows
                iteration = cegis.run_iteration(query_limit)
                stop_reason = yield from run_phase(context.limits, deadline, iteration)
                queries_since_search += budget.requested_rows - start_count
        yield from run_phase(context.limits, SCHEDULE.final_hypotheses, cegis.finalize_hypotheses())
        self.stop_reasons = dict.fromkeys(
            sorted(self.synthesized_outputs), stop_reason or StopReason.NO_COUNTEREXAMPLES
        )

    def _get_search_share(self, search: StagedSearch, cegis: CegisLoop) -> float:
        synthesized = self.synthesized_outputs
        unresolved = [
            state for state in search.get_active_states() if state.output_index not in synthesized
        ]
        if not unresolved:
            return 0.0
        boolean_outputs = set(self._context.encoding.boolean_outputs)
        if any(state.output_index not in boolean_outputs for state in unresolved):
            return _REAL_OUTPUT_SEARCH_SHARE
        # Where queries cost only time, the search can wait until synthesis has ended.
        if self._context.properties.has_low_query_cost:
            return 0.0
        return compute_search_share(
            [state.error or 0.0 for state in unresolved],
            [cegis.error_rates.get(state.output_index, 0.0) for state in unresolved],
        )
