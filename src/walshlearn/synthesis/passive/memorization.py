"""Reproducing examples that cover so much of the input space that new inputs repeat them."""

from collections.abc import Iterator

import numpy as np

from walshlearn.bits import sampling
from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import BoolArray, IntArray
from walshlearn.logic.bdd.quasi_reduced import QuasiReducedBdd
from walshlearn.logic.circuit import FALSE, AigBuilder
from walshlearn.synthesis.passive.problem import (
    Classifier,
    Examples,
    Fit,
    Problem,
    build_classifier,
    count_gates,
    emit_classifier,
)
from walshlearn.synthesis.passive.tree_growth import fit_tree

_MIN_DENSE_COVERAGE = 1 / 8
_MAX_SPLITS = 2000
_MAX_FILLED_INPUTS = 16
"""An incomplete table of more inputs is not turned into a BDD."""
_SMALL_GATES_PER_INPUT = 4
_MAX_GUESSED_SHARE = 0.01


def _is_dense(distinct_count: int, input_count: int) -> bool:
    """Return whether a new input often equals one of `distinct_count` examples."""
    return bool(distinct_count / (1 << input_count) >= _MIN_DENSE_COVERAGE)


def learn_complete_table(problem: Problem) -> Iterator[Fit]:
    """Yield the BDD of the training and validation examples, if they give every input one label."""
    parts = problem.training, problem.validation
    inputs = BitMatrix.concatenate_rows([part.inputs for part in parts])
    examples = Examples(inputs, np.concatenate([part.labels for part in parts]))
    if (tabulated := _tabulate_examples(examples, problem.input_indices)) and tabulated[1].all():
        yield Fit(_build_diagram(inputs.column_count, problem.input_indices, tabulated[0]))


def memorize_examples(
    classifier: Classifier, error: float, examples: Examples, input_indices: IntArray
) -> list[Classifier]:
    """Return classifiers that are right on all `examples`, the best first.

    Args:
        classifier: The best for the inputs that are not examples.
        error: Its error rate on those.
        examples: If they are not dense, or contradict each other, the result is empty.
        input_indices: The inputs that may be used. They determine the others.
    """
    if (tabulated := _tabulate_examples(examples, input_indices)) is None:
        return []
    table, is_known = tabulated
    is_consistent = not examples.count_errors(classifier)
    if is_consistent and count_gates(classifier) <= _SMALL_GATES_PER_INPUT * len(input_indices):
        return [classifier]
    input_count = examples.inputs.column_count
    builder = AigBuilder(input_count)
    features = (2 * input_indices + 2).tolist()
    corrected = [classifier]
    if not is_consistent:
        base = emit_classifier(builder, classifier)
        corrected = [fit_tree(builder, features, base, _MAX_SPLITS, examples)]
    if len(input_indices) <= _MAX_FILLED_INPUTS or is_known.all():
        all_inputs = BitMatrix.create_zeros(input_count, len(table))
        all_inputs.words[input_indices] = sampling.enumerate_inputs(
            len(input_indices), len(table)
        ).words
        table = np.where(is_known, table, classifier(all_inputs))
        corrected.append(_build_diagram(input_count, input_indices, table))
    results = [
        *sorted(corrected, key=count_gates),
        fit_tree(builder, features, FALSE, _MAX_SPLITS, examples),
    ]
    # Where few inputs are left, even guessing them adds no more errors than were measured.
    if 1 - is_known.mean() <= min(2 * error, _MAX_GUESSED_SHARE):
        results.sort(key=count_gates)
    return [each for each in results if not examples.count_errors(each)]


def _tabulate_examples(
    examples: Examples, input_indices: IntArray
) -> tuple[BoolArray, BoolArray] | None:
    """Return the truth table and which of its rows are known, if dense and free of conflicts."""
    if not len(input_indices) or not _is_dense(len(examples), len(input_indices)):
        return None
    codes = sampling.encode_integers(examples.inputs, input_indices)
    table = np.zeros(1 << len(input_indices), np.bool_)
    table[codes] = examples.labels
    is_known = np.bincount(codes, minlength=len(table)) > 0
    if (
        _is_dense(int(is_known.sum()), len(input_indices))
        and (table[codes] == examples.labels).all()
    ):
        return table, is_known
    return None


def _build_diagram(input_count: int, input_indices: IntArray, table: BoolArray) -> Classifier:
    bdd = QuasiReducedBdd.from_truth_table(input_count, input_indices, table).reorder_by_sifting()
    builder = AigBuilder(input_count)
    return build_classifier(builder, bdd.emit_nodes(builder), bdd.form)
