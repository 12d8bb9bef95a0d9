"""Sequential covering: fitting a short decision list to examples, one rule at a time."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import BoolArray, IntArray, WordArray
from walshlearn.logic.cubes import DONT_CARE, CubeMatrix
from walshlearn.logic.decision_list import MIN_RELIABLE_COVERAGE, DecisionList
from walshlearn.synthesis.cube_growth import grow_cube

POLARITIES = ((False, True), (True,), (False,))
"""The labels that rules may have: both, a sum of products, and a product of sums."""
_SEEDS_PER_RULE = 6  # examples from which a cube is grown, for each rule and label
_COMPACTION_FACTOR = 4  # covered examples are dropped once under 1/4 are uncovered
_MIN_COMPACTED_ROWS = 512


class ConflictingExamples(Exception):
    """The two examples at `example_indices` agree on the known support, but differ in label."""

    def __init__(self, first_index: int, second_index: int) -> None:
        self.example_indices = np.array([first_index, second_index])


class _Rule(NamedTuple):
    cube: CubeMatrix
    label: bool
    coverage_count: int
    seed_index: int


class SequentialCovering:
    """The state of one fit: the examples that no rule covers yet."""

    def __init__(
        self,
        inputs: BitMatrix,
        labels: BoolArray,
        support: IntArray,
        preferred_seed_indices: IntArray,
    ) -> None:
        """Start with all examples uncovered.

        Args:
            inputs: The examples.
            labels: One for each row of `inputs`.
            support: The indices of the inputs that rules may test.
            preferred_seed_indices: The examples from which cubes are grown first.
        """
        self._inputs = inputs
        self._support = support
        self._words = inputs.words[support]
        self._labels = labels
        self._example_indices = np.arange(inputs.row_count)
        self._is_uncovered = np.ones(inputs.row_count, np.bool_)
        self._is_preferred = np.bincount(preferred_seed_indices, minlength=inputs.row_count) > 0
        self._class_masks = BitMatrix.from_columns(np.array([~labels, labels])).words

    def fit_decision_list(
        self,
        rng: np.random.Generator,
        polarity: tuple[bool, ...],
        max_literals: int,
        previous: DecisionList | None,
    ) -> DecisionList:
        """Add the best candidate rule until the uncovered examples all have one label.

        Args:
            rng: Selects seed examples.
            polarity: The labels that rules may have, one of POLARITIES.
            max_literals: Past this many, the default rule takes the majority label of the rest.
            previous: An earlier fit, whose rules are tried first.

        Returns:
            The list, with any examples that its default rule misclassifies.

        Raises:
            ConflictingExamples: If the support cannot separate two examples.
        """
        previous_rules = deque(
            zip(previous.seed_indices[:-1].tolist(), previous.cubes, strict=False)
            if previous
            else ()
        )
        rules = list[_Rule]()
        literal_count = 0
        while True:
            class_indices = [
                np.flatnonzero(self._is_uncovered & (self._labels == label))
                for label in (False, True)
            ]
            if not min(map(len, class_indices)) or literal_count > max_literals:
                break
            rule, cover = max(
                self._generate_candidates(
                    rng, [class_indices[label] for label in polarity], previous_rules
                ),
                key=lambda candidate: (
                    candidate[0].coverage_count / len(class_indices[candidate[0].label]),
                    -_count_literals(candidate[0].cube),
                ),
            )
            rules.append(rule)
            literal_count += _count_literals(rule.cube)
            self._remove_covered(cover)
        minority, majority = sorted(class_indices, key=len)
        universal_cube = np.full(len(self._support), DONT_CARE, np.int8)
        rules.append(
            _Rule(
                universal_cube,
                bool(self._labels[majority[0]]),
                len(majority),
                self._example_indices[majority[0]],
            )
        )
        cubes, labels, coverage_counts, seed_indices = map(np.array, zip(*rules, strict=True))
        seed_inputs = self._inputs.unpack_rows(seed_indices)[:, self._support]
        fields = (
            cubes,
            labels,
            coverage_counts,
            seed_indices,
            seed_inputs,
            self._example_indices[minority],
        )
        return DecisionList(self._inputs.column_count, self._support, *fields)

    def _generate_candidates(
        self,
        rng: np.random.Generator,
        class_indices: list[IntArray],
        previous_rules: deque[tuple[int, CubeMatrix]],
    ) -> Iterator[tuple[_Rule, WordArray]]:
        """Yield rules and their covers: the next previous rule, then rules from random seeds."""
        while previous_rules:
            example_index, cube = previous_rules[0]
            seed = int(np.searchsorted(self._example_indices, example_index))
            if (
                seed < len(self._example_indices)
                and self._example_indices[seed] == example_index
                and self._is_uncovered[seed]
            ):
                rule, cover = self._grow_rule(seed, np.flatnonzero(cube != DONT_CARE))
                yield rule, cover
                if rule.coverage_count >= MIN_RELIABLE_COVERAGE and _count_literals(
                    rule.cube
                ) <= _count_literals(cube):
                    return
                break
            previous_rules.popleft()
        for indices in class_indices:
            preferred = rng.permutation(indices[self._is_preferred[indices]])[
                : _SEEDS_PER_RULE // 2
            ]
            for seed in np.union1d(
                preferred, rng.choice(indices, _SEEDS_PER_RULE - len(preferred))
            ).tolist():
                yield self._grow_rule(seed, indices[:0])

    def _grow_rule(self, seed: int, initial_columns: IntArray) -> tuple[_Rule, WordArray]:
        """Return a rule around the example `seed`, and the mask of the examples that it covers."""
        label = bool(self._labels[seed])
        example_index = int(self._example_indices[seed])
        positive_mask = self._class_masks[int(label)]
        negative_mask = self._class_masks[int(not label)]
        columns = np.arange(len(self._support))
        cube, cover = grow_cube(
            self._words, columns, positive_mask, negative_mask, seed, initial_columns
        )
        if (conflicts := cover & negative_mask).any():
            raise ConflictingExamples(
                example_index,
                self._example_indices[
                    BitMatrix(conflicts[None], len(self._is_uncovered)).get_column(0).argmax()
                ],
            )
        return _Rule(cube, label, int(np.bitwise_count(cover).sum()), example_index), cover

    def _remove_covered(self, cover: WordArray) -> None:
        self._class_masks &= ~cover
        self._is_uncovered &= ~BitMatrix(cover[None], len(self._is_uncovered)).get_column(0)
        row_count = len(self._is_uncovered)
        uncovered_count = int(np.count_nonzero(self._is_uncovered))
        if row_count > max(_COMPACTION_FACTOR * uncovered_count, _MIN_COMPACTED_ROWS):
            uncovered_indices = np.flatnonzero(self._is_uncovered)
            self._words = (
                BitMatrix(self._words, len(self._is_uncovered)).select_rows(uncovered_indices).words
            )
            self._example_indices = self._example_indices[uncovered_indices]
            self._labels = self._labels[uncovered_indices]
            self._is_preferred = self._is_preferred[uncovered_indices]
            self._is_uncovered = self._is_uncovered[uncovered_indices]
            self._class_masks = BitMatrix.from_columns(
                np.array([~self._labels, self._labels])
            ).words


def _count_literals(cube: CubeMatrix) -> int:
    return int(np.count_nonzero(cube != DONT_CARE))
