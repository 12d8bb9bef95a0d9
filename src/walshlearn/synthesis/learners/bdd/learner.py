"""Learning a BDD, and a variable order that keeps it small.

The learner works on a few *active* inputs, and fixes the others as in a base input vector. Once it
has learned that restriction, it sifts the order and activates more inputs. A restriction's BDD is
never larger than the whole function's, so the order is found while the BDD is still small.
"""

from typing import Self

import numpy as np

from walshlearn.bits.matrix import ALL_ONES, BitMatrix
from walshlearn.bits.runtime import BoolArray, IntArray
from walshlearn.core.tasks import Task
from walshlearn.logic.bdd.quasi_reduced import QuasiReducedBdd
from walshlearn.logic.cubes import CubeMatrix, create_universal_cubes, sample_cube_rows
from walshlearn.synthesis.equivalence import mutation
from walshlearn.synthesis.learner import Learner
from walshlearn.synthesis.learners.bdd.alignment import align_order, find_sensitive_rows
from walshlearn.synthesis.learners.bdd.config import HIGH_COST_CONFIG, LOW_COST_CONFIG
from walshlearn.synthesis.learners.bdd.construction import build_bdd_from_queries
from walshlearn.synthesis.membership import MembershipOracle, flip_each_input
from walshlearn.synthesis.sensitivity import SensitivityScan


class BddLearner(Learner):
    """Rebuilds a BDD from membership queries, with counterexamples as distinguishing suffixes."""

    hypothesis: QuasiReducedBdd | None = None

    def __init__(
        self, membership: MembershipOracle, scan: SensitivityScan, output_index: int
    ) -> None:
        self._membership = membership
        self._output_index = output_index
        self._config = LOW_COST_CONFIG if membership.has_low_query_cost else HIGH_COST_CONFIG
        self._scan = scan
        self._base_input = scan.max_sensitivity_inputs[output_index]
        self._suffixes = np.zeros((0, membership.input_count), np.bool_)
        self._guide: QuasiReducedBdd | None = None
        self._has_new_guide = False
        self._has_converged = False
        self._activation_count = self._config.initial_activation_count
        self._sifted_node_count = 0

    @property
    def _scanned_support(self) -> IntArray:
        return self._scan.get_support(self._output_index)

    @property
    def can_guide_similar_outputs(self) -> bool:
        return self.hypothesis is not None

    def follow_similar_output(self, other: Self) -> None:
        """Try a similar output's variable order next, if it has come further or is much better."""
        config = self._config
        guide = other.hypothesis
        if guide is None or guide is self._guide:
            return
        if bdd := self.hypothesis:
            ratio = config.guide_support_ratio if self._has_converged else 1
            is_ahead = len(guide.support) > ratio * len(bdd.support)
            max_nodes = config.guide_advantage.compute_limit(guide.node_count)
            is_smaller = other._has_converged and bdd.node_count > max_nodes
            if not (is_ahead or is_smaller):
                return
        if len(self._scanned_support) > config.max_enumerated_inputs:
            self._guide = guide
            self._has_new_guide = True
            self.has_failed = False

    def propose_hypothesis(self, counterexamples: BoolArray, query_budget: int) -> Task[bool]:
        """Correct the BDD on `counterexamples` and search for more. Return True if none is left."""
        budget = self._membership.context.budget
        row_limit = budget.requested_rows + query_budget
        if self.hypothesis is None or self._has_new_guide:
            yield from self._build_initial_bdd()
        has_rebuilt = False
        while self.hypothesis is not None and not self.has_failed:
            bdd = self.hypothesis
            counterexamples = yield from self._filter_counterexamples(bdd, counterexamples)
            if not len(counterexamples):
                counterexamples = yield from self._find_counterexamples(bdd)
            if not len(counterexamples):
                self._sift_hypothesis(bdd)
                self._has_converged = True
                return True
            # A rebuild queries both children of every node on every suffix.
            rebuild_rows = 2 * bdd.node_count * len(self._suffixes) if has_rebuilt else 0
            if budget.requested_rows + rebuild_rows > row_limit:
                break
            has_rebuilt = True
            projections = np.where(self._get_active_mask(bdd), counterexamples, self._base_input)
            restriction_errors = yield from self._filter_counterexamples(bdd, projections)
            if len(restriction_errors):
                yield from self._correct_restriction(bdd, restriction_errors)
            else:
                yield from self._activate_inputs(bdd, counterexamples, projections)
        return False

    def _build_initial_bdd(self) -> Task[None]:
        """Build a BDD in the guide's order, or else over the most influential inputs."""
        config = self._config
        membership = self._membership
        self._has_new_guide = False
        # Work on other outputs may have extended the scan.
        self._base_input = self._scan.max_sensitivity_inputs[self._output_index].copy()
        self._add_suffixes(self._base_input[None])
        self._add_suffixes_from_cubes(
            create_universal_cubes(config.initial_random_suffixes, membership.input_count)
        )
        if (guide := self._guide) is not None:
            cube_count = max(guide.width, config.min_guide_suffixes)
            self._add_suffixes_from_cubes(guide.sample_boundary(membership.rng, cube_count))
            order = guide.support
            if config.alignment_rows and len(order):
                cubes = guide.sample_boundary(membership.rng, config.alignment_rows)
                rows = BitMatrix.from_array(sample_cube_rows(membership.rng, cubes))
                order = yield from align_order(membership, self._output_index, guide, rows)
            max_nodes = int(config.guide_limit.compute_limit(guide.node_count))
            if (yield from self._rebuild_bdd(order, max_nodes)):
                return
        if self.hypothesis is None:
            order = self._scanned_support
            if len(order) > config.max_enumerated_inputs:
                order = order[: config.max_enumerated_inputs // 2]
            elif not len(order):
                order = np.zeros(1, np.int64)
            yield from self._rebuild_bdd(order, config.max_nodes)

    def _rebuild_bdd(self, order: IntArray, max_nodes: int) -> Task[bool]:
        """Replace the hypothesis by a BDD over `order`. Return False if it is too large."""
        suffixes = self._suffixes
        result = yield from build_bdd_from_queries(
            self._membership, self._output_index, order, self._base_input, suffixes, max_nodes
        )
        if result is None:
            return False
        self.hypothesis, is_needed = result
        if len(suffixes) > self._config.pruning_threshold:
            is_recent = np.arange(len(suffixes)) >= len(suffixes) - self._config.recent_suffixes
            self._suffixes = suffixes[is_needed | is_recent]
        return True

    def _correct_restriction(self, bdd: QuasiReducedBdd, counterexamples: BoolArray) -> Task[None]:
        """Rebuild over the same active inputs, with `counterexamples` as further suffixes."""
        config = self._config
        if bdd.node_count > config.sifting_limit.compute_limit(self._sifted_node_count):
            bdd = self._sift_hypothesis(bdd)
        max_count = max(len(self._suffixes) // 2, config.min_added_suffixes)
        self._add_suffixes(counterexamples[:max_count])
        self.has_failed = not (yield from self._rebuild_bdd(bdd.order, config.max_nodes))

    def _sift_hypothesis(self, bdd: QuasiReducedBdd) -> QuasiReducedBdd:
        """Make the sifted `bdd` the hypothesis, and return it."""
        config = self._config
        sifted = bdd.reorder_by_sifting()
        self.hypothesis = sifted
        self._sifted_node_count = sifted.node_count
        if not np.array_equal(sifted.order, bdd.order):
            # The existing suffixes distinguish the nodes of the previous order only.
            cube_count = sifted.width + config.reordering_suffix_margin
            cube_count = min(cube_count, config.max_reordering_suffixes)
            self._add_suffixes_from_cubes(sifted.sample_boundary(self._membership.rng, cube_count))
        return sifted

    def _activate_inputs(
        self, bdd: QuasiReducedBdd, counterexamples: BoolArray, projections: BoolArray
    ) -> Task[None]:
        """Rebuild with more active inputs, or set `has_failed`.

        Args:
            bdd: The hypothesis, which is correct on `projections`.
            counterexamples: Rows on which it is wrong.
            projections: The same rows, with the inactive inputs as in the base input vector.
        """
        config = self._config
        unsifted_node_count = bdd.node_count
        bdd = self._sift_hypothesis(bdd)
        if unsifted_node_count < config.sifting_limit.compute_limit(bdd.node_count):
            self._activation_count = min(2 * self._activation_count, config.max_activation_count)
        else:
            self._activation_count = self._activation_count // 2 + 1
        input_indices, suffixes = yield from self._find_sensitive_inputs(bdd, projections)
        min_count = 1
        if not len(input_indices):
            input_indices, row = yield from self._minimize_counterexample(
                counterexamples[0], projections[0]
            )
            min_count = len(input_indices)
            suffixes = np.repeat(row[None], min_count, axis=0)
        self._add_suffixes(suffixes)
        growth_limit = int(config.activation_limit.compute_limit(bdd.node_count))
        while len(input_indices):
            is_last_attempt = len(input_indices) <= min_count
            max_nodes = config.max_nodes if is_last_attempt else growth_limit
            if (yield from self._rebuild_bdd(np.append(bdd.order, input_indices), max_nodes)):
                return
            reduced_count = max(len(input_indices) // config.activation_backoff, 1)
            input_indices = input_indices[: 0 if is_last_attempt else reduced_count]
            self._activation_count = max(len(input_indices) // 2, 1)
        self.has_failed = True

    def _find_sensitive_inputs(
        self, bdd: QuasiReducedBdd, projections: BoolArray
    ) -> Task[tuple[IntArray, BoolArray]]:
        """Flip each inactive input at some of `projections`.

        Returns:
            The indices of the inputs that changed the output most often, and for each a row on
            which it did.
        """
        inactive_indices = np.flatnonzero(~self._get_active_mask(bdd))
        max_rows = self._config.max_probe_bits // self._membership.input_count**2 + 1
        probes = projections[: min(self._config.max_probes, max_rows)]
        has_changed = yield from find_sensitive_rows(
            self._membership, self._output_index, BitMatrix.from_array(probes), inactive_indices
        )
        selected = np.argsort(-has_changed.sum(axis=1), kind="stable")[: self._activation_count]
        selected = selected[has_changed[selected].any(axis=1)]
        rows = probes[has_changed[selected].argmax(axis=1)]
        rows[np.arange(len(rows)), inactive_indices[selected]] ^= True
        return inactive_indices[selected], rows

    def _minimize_counterexample(
        self, counterexample: BoolArray, projection: BoolArray
    ) -> Task[tuple[IntArray, BoolArray]]:
        """Move `counterexample` toward `projection`, as far as its label stays the same.

        Returns:
            The indices of the inputs that still differ, which are needed together, and the row.
        """
        row = counterexample.copy()
        label = (yield from self._query_labels(row[None]))[0]
        candidates = np.flatnonzero(row != projection)
        labels = yield from self._query_labels(flip_each_input(row[None], candidates)[0])
        candidates = candidates[labels == label]
        while len(candidates):
            path = np.repeat(row[None], len(candidates), axis=0)
            path[:, candidates] ^= np.tri(len(candidates), dtype=np.bool_)
            unchanged_steps = np.flatnonzero((yield from self._query_labels(path)) == label)
            flip_count = unchanged_steps[-1] + 1 if len(unchanged_steps) else 0
            row[candidates[:flip_count]] ^= True
            candidates = candidates[flip_count + 1 :]
        return np.flatnonzero(row != projection), row

    def _find_counterexamples(self, bdd: QuasiReducedBdd) -> Task[BoolArray]:
        """Run an equivalence query for this output, with half of its tests in the restriction."""
        config = self._config
        membership = self._membership
        rng = membership.rng
        cube_count = min(max(bdd.node_count, config.min_test_cubes), config.max_test_cubes)
        boundary_cubes = mutation.sample_boundary_cubes(rng, bdd, cube_count)
        universal_cubes = create_universal_cubes(cube_count // 2, membership.input_count)
        cubes = rng.permutation(np.concatenate([boundary_cubes, universal_cubes]))
        is_inactive = ~self._get_active_mask(bdd)
        base_words = self._base_input[is_inactive] * ALL_ONES
        max_count = max(len(self._suffixes), config.min_counterexamples)
        counterexamples = self._suffixes[:0]
        chunk_count = -(-len(cubes) * config.mutants_per_cube // membership.context.chunk_size)
        for chunk in np.array_split(cubes, chunk_count):
            inputs = mutation.mutate_cubes(rng, chunk, config.mutants_per_cube)
            inputs.words[is_inactive, : inputs.row_count // 64 // 2] = base_words[:, None]
            labels = yield from membership.query_column(inputs, self._output_index)
            missing_count = max_count - len(counterexamples)
            rows, _ = mutation.select_counterexamples(rng, bdd, inputs, labels, 0, missing_count)
            counterexamples = np.concatenate([counterexamples, rows])
            if len(counterexamples) == max_count:
                break
        return counterexamples

    def _filter_counterexamples(self, bdd: QuasiReducedBdd, rows: BoolArray) -> Task[BoolArray]:
        """Return those of `rows` on which `bdd` is wrong."""
        if not len(rows):
            return rows
        labels = yield from self._query_labels(rows)
        counterexamples: BoolArray = rows[labels != bdd(BitMatrix.from_array(rows)).get_column(0)]
        return counterexamples

    def _get_active_mask(self, bdd: QuasiReducedBdd) -> BoolArray:
        return np.bincount(bdd.order, minlength=self._membership.input_count) > 0

    def _query_labels(self, rows: BoolArray) -> Task[BoolArray]:
        return self._membership.query_output(rows, self._output_index)

    def _add_suffixes_from_cubes(self, cubes: CubeMatrix) -> None:
        """Add one uniform row from each of `cubes` to the distinguishing suffixes."""
        self._add_suffixes(sample_cube_rows(self._membership.rng, cubes))

    def _add_suffixes(self, rows: BoolArray) -> None:
        self._suffixes = np.concatenate([self._suffixes, rows])
