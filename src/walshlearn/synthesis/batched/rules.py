"""Decision lists for all Boolean outputs, and the batch of inputs that improves them most."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from walshlearn.bits import sampling
from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import BoolArray, IntArray, map_in_threads
from walshlearn.logic.cubes import DONT_CARE
from walshlearn.logic.decision_list import MIN_RELIABLE_COVERAGE, DecisionList
from walshlearn.synthesis.batched.neighbors import NeighborIndex
from walshlearn.synthesis.equivalence import mutation
from walshlearn.synthesis.learners.decision_list.covering import (
    POLARITIES,
    ConflictingExamples,
    SequentialCovering,
)


@dataclass(frozen=True, kw_only=True)
class RuleConfig:
    """Limits on the lists, and the composition of a batch.

    Attributes:
        min_rows_per_literal: A list with fewer examples for each literal only memorizes them.
        reliable_rows_per_literal: With this many, it needs no comparison with other predictors.
        max_literals: Upper bound on the literals of one list.
        short_list_literals: No other polarity is tried after a list with at most this many.
        min_uniform_share: The uniform rows of a batch, if every output has a consistent list.
        skewed_share: The rows with few or many ones, among the others.
        max_flip_share: The neighbors of seed examples, among the others.
        mutant_oversampling: Mutants are drawn this many times over, since some are not new.
        tested_lists: The lists, drawn with replacement, whose cubes are mutated.
    """

    min_rows_per_literal: int = 8
    reliable_rows_per_literal: int = 100
    max_literals: int = 1500
    short_list_literals: int = 12
    min_uniform_share: float = 1 / 8
    skewed_share: float = 1 / 8
    max_flip_share: float = 0.65
    mutant_oversampling: int = 2
    tested_lists: int = 256


_CONFIG = RuleConfig()


class RuleFit:
    """Fits a list to each Boolean output, from examples alone.

    An output's *known support* holds the inputs whose flip was seen to change it. While that does
    not determine the output, its rules may test any input, and the next batch flips their literals.

    Args:
        inputs: The examples.
        labels: Whether each output is 1.
        output_indices: The columns of `labels` to fit.
        rng: Spawns one generator for each output.
        previous: Consistent lists. One is kept if all its rules are reliable, or if it is shorter.
        check_deadline: Called before each fit.

    Attributes:
        hypotheses: The lists, by output index. An output with contradictory examples has none.
    """

    def __init__(
        self,
        inputs: BitMatrix,
        labels: BitMatrix,
        output_indices: Sequence[int],
        rng: np.random.Generator,
        previous: Mapping[int, DecisionList] | None = None,
        check_deadline: Callable[[], None] = lambda: None,
    ) -> None:
        self._inputs = inputs
        self._labels = labels
        self._rng = rng
        self._previous = previous or {}
        self._check_deadline = check_deadline
        self._outlier_rows: dict[int, int] = {}
        self._neighbors = NeighborIndex(inputs, rng)
        self._is_in_support = self._neighbors.find_dependencies(labels)
        tasks = list(zip(output_indices, rng.spawn(len(output_indices)), strict=True))
        fits = map_in_threads(lambda task: self._fit_output(*task), tasks)
        self.hypotheses = {
            index: rules for index, rules in zip(output_indices, fits, strict=True) if rules
        }

    @property
    def consistent_hypotheses(self) -> dict[int, DecisionList]:
        """The lists that fit every example."""
        return {
            index: rules
            for index, rules in self.hypotheses.items()
            if not len(rules.misclassified_indices)
        }

    @property
    def reliable_hypotheses(self) -> dict[int, DecisionList]:
        """The consistent lists that are far shorter than the examples."""
        max_literals = self._inputs.row_count // _CONFIG.reliable_rows_per_literal
        return {
            index: rules
            for index, rules in self.consistent_hypotheses.items()
            if rules.literal_count <= max_literals
        }

    def count_targeted_rows(self, row_count: int) -> int:
        """Return how many of `row_count` rows should serve the lists. The others are uniform."""
        consistent_share = len(self.consistent_hypotheses) / self._labels.column_count
        return int(row_count * min(consistent_share, 1 - _CONFIG.min_uniform_share))

    def propose_inputs(self, row_count: int) -> BitMatrix:
        """Return more than `row_count` candidates, of which the first new ones make a batch."""
        rng = self._rng
        input_count = self._inputs.column_count
        skewed_count = max(int(_CONFIG.skewed_share * row_count), 1)
        mutant_count = _CONFIG.mutant_oversampling * row_count
        no_cubes = np.zeros((0, input_count), np.int8)
        cubes = mutation.sample_shared_cubes(rng, self._sample_hypotheses(), no_cubes, mutant_count)
        return BitMatrix.concatenate_rows(
            [
                sampling.sample_skewed(rng, input_count, skewed_count),
                self._flip_seeds(int(_CONFIG.max_flip_share * row_count)),
                mutation.mutate_cubes(rng, rng.permutation(cubes), 1),
            ]
        )

    def _sample_hypotheses(self) -> list[DecisionList]:
        """Draw lists to test, in favor of those with many rules of low coverage."""
        hypotheses = [rules for rules in self.hypotheses.values() if rules.literal_count]
        if not hypotheses:
            return []
        weights = np.array([np.sum(1 / np.sqrt(each.coverage_counts + 1)) for each in hypotheses])
        indices = self._rng.choice(len(weights), _CONFIG.tested_lists, p=weights / weights.sum())
        return [hypotheses[index] for index in indices]

    def _fit_output(self, output_index: int, rng: np.random.Generator) -> DecisionList | None:
        self._check_deadline()
        labels = self._labels.get_column(output_index)
        support = np.flatnonzero(self._is_in_support[output_index])
        previous = self._previous.get(output_index)
        if previous and not np.array_equal(previous.support, support):
            previous = None
        if previous and previous.coverage_counts.min() >= MIN_RELIABLE_COVERAGE:
            return previous
        inputs = self._inputs
        max_literals = min(inputs.row_count // _CONFIG.min_rows_per_literal, _CONFIG.max_literals)
        representatives = self._neighbors.find_representatives(support)
        if (labels != labels[representatives]).any():
            self._outlier_rows[output_index] = _find_outlier(labels, representatives, rng)
            all_inputs = np.arange(inputs.column_count)
            try:
                return _fit_shortest_list(
                    inputs, labels, all_inputs, POLARITIES[:1], max_literals, rng
                )
            except ConflictingExamples:
                return None
        rows = np.flatnonzero(representatives == np.arange(inputs.row_count))
        rules = _fit_shortest_list(
            inputs.select_rows(rows), labels[rows], support, POLARITIES, max_literals, rng
        )
        if previous and previous.literal_count < rules.literal_count:
            return previous
        return replace(
            rules,
            coverage_counts=rules.coverage_counts * inputs.row_count // len(rows),
            seed_indices=rows[rules.seed_indices],
            misclassified_indices=rows[rules.misclassified_indices],
        )

    def _flip_seeds(self, max_rows: int) -> BitMatrix:
        """Return new neighbors of the rules' seed examples.

        Literals outside the known support come first, from the rules of highest coverage. Then come
        all other inputs at each outlier, and the known support from the rules of lowest coverage.
        """
        probes: list[tuple[int, int, IntArray]] = []
        for index, rules in self.hypotheses.items():
            is_known = self._is_in_support[index]
            if index in self._outlier_rows:
                probes.append((0, self._outlier_rows[index], np.flatnonzero(~is_known)))
            is_unconfirmed = (rules.cubes != DONT_CARE) & ~is_known[rules.support]
            for coverage, seed, mask in zip(
                rules.coverage_counts.tolist(), rules.seed_indices, is_unconfirmed, strict=True
            ):
                probes.append((-coverage, seed, rules.support[mask]))
                if coverage < MIN_RELIABLE_COVERAGE:
                    probes.append((coverage, seed, np.flatnonzero(is_known)))
        flips: dict[tuple[int, int], None] = {}
        for _, seed, input_indices in sorted(probes, key=lambda probe: probe[0]):
            if len(flips) >= max_rows:
                break
            for input_index in self._neighbors.find_unknown_flips(seed, input_indices).tolist():
                flips[seed, input_index] = None
        seeds, input_indices = np.array(list(flips)[:max_rows], np.int64).reshape(-1, 2).T
        rows = self._inputs.unpack_rows(seeds)
        rows[np.arange(len(rows)), input_indices] ^= True
        return BitMatrix.from_array(rows)


def _find_outlier(labels: BoolArray, group_indices: IntArray, rng: np.random.Generator) -> int:
    """Return a row whose label is rare in its group, where some group has both labels.

    Such a row satisfies a narrow rule, so many of its single flips change the label.
    """
    one_counts = np.bincount(group_indices, labels)[group_indices]
    residuals = labels - one_counts / np.bincount(group_indices)[group_indices]
    weights = residuals**2 * (np.abs(residuals) >= 0.5)
    return int(rng.choice(len(labels), p=weights / weights.sum()))


def _fit_shortest_list(
    inputs: BitMatrix,
    labels: BoolArray,
    support: IntArray,
    polarities: Sequence[tuple[bool, ...]],
    max_literals: int,
    rng: np.random.Generator,
) -> DecisionList:
    """Return the list with the fewest errors, then literals, among those of `polarities`."""
    fits = []
    for polarity in polarities:
        covering = SequentialCovering(inputs, labels, support, support[:0])
        rules = covering.fit_decision_list(rng, polarity, max_literals, None)
        fits.append(rules)
        if not len(rules.misclassified_indices):
            max_literals = rules.literal_count - 1
            if rules.literal_count <= _CONFIG.short_list_literals:
                break
    return min(fits, key=lambda rules: (len(rules.misclassified_indices), rules.literal_count))
