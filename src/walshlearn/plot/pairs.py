"""The matrix that `interactions` draws for an explanation."""

from itertools import combinations

import numpy as np

from walshlearn.attribution.explanation import Explanation
from walshlearn.attribution.row_explanations import RowExplanations
from walshlearn.bits.runtime import FloatArray
from walshlearn.utils.errors import InputError


def select_pair_values(
    source: Explanation | RowExplanations, max_count: int
) -> tuple[list[str], FloatArray]:
    """Select the `max_count` inputs of the strongest pairs, in the order of their strongest pair.

    Returns:
        Their names, and the symmetric matrix of their pairs' values. For many rows, a value is the
        mean magnitude over the rows and outputs.

    Raises:
        InputError: If `source` has no pairs.
    """
    if source.order < 2:
        raise InputError("found has no interactions: explain with order=2 or more")
    names = source.input_names if isinstance(source, Explanation) else source.feature_names
    first, second = np.triu_indices(len(names), 1)
    matrix = np.zeros((len(names), len(names)))
    if isinstance(source, Explanation):
        matrix[first, second] = [source[pair] for pair in combinations(range(len(names)), 2)]
    else:
        importance = source.set_importance[len(names) : len(names) + len(first)]
        matrix[first, second] = importance.reshape(len(first), -1).mean(axis=1)
    matrix += matrix.T
    indices = np.argsort(-np.abs(matrix).max(axis=1), kind="stable")[:max_count]
    return [names[index] for index in indices], matrix[np.ix_(indices, indices)]
