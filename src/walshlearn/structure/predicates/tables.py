"""Truth tables over a few feature nodes."""

from collections.abc import Sequence

import numpy as np

from walshlearn.bits.gf2 import pack_vectors
from walshlearn.logic.expressions.graph import ExpressionGraph
from walshlearn.logic.expressions.operators import NodeId
from walshlearn.logic.recovery.truth_tables import add_truth_table
from walshlearn.structure.context import Context
from walshlearn.structure.queries import Bools, Indices, Task


def compute_codes(graph: ExpressionGraph, features: Sequence[NodeId], inputs: Bools) -> Indices:
    """Return one integer per row of `inputs`, whose bit k is the value of `features[k]`."""
    return graph.evaluate(features, inputs) @ (1 << np.arange(len(features)))


def compute_table(codes: Indices, labels: Bools) -> tuple[int, int] | None:
    """Return the on-set and the off-set, or None if some code has both labels."""
    is_seen = np.zeros((2, codes.max(initial=0) + 1), np.bool_)
    is_seen[labels.astype(np.intp), codes] = True
    off_set, on_set = pack_vectors(is_seen)
    return None if on_set & off_set else (on_set, off_set)


def fit_table(
    graph: ExpressionGraph, features: Sequence[NodeId], codes: Indices, labels: Bools
) -> NodeId | None:
    """Return a function of `features` that maps `codes` to `labels`, if there is one."""
    table = compute_table(codes, labels)
    return None if table is None else add_truth_table(graph, *table, features)[0]


def complete_table(
    context: Context, features: Sequence[NodeId], candidates: Bools, rows_per_code: int
) -> Task[None]:
    """Query rows of `candidates` until each code of `features` has `rows_per_code` examples."""
    cached_codes = compute_codes(context.graph, features, context.cache.examples.inputs)
    missing_counts = rows_per_code - np.bincount(cached_codes, minlength=1 << len(features))
    codes = compute_codes(context.graph, features, candidates)
    order = np.argsort(codes, kind="stable")
    sorted_codes = codes[order]
    ranks = np.arange(len(codes)) - np.searchsorted(sorted_codes, sorted_codes)
    yield from context.cache.query_batch(candidates[order[ranks < missing_counts[sorted_codes]]])
