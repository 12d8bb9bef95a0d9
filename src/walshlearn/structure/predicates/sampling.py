"""Input distributions, and the tests that every predicate passes before it is accepted."""

from collections.abc import Mapping

import numpy as np

from walshlearn.logic.expressions.operators import NodeId
from walshlearn.structure.context import BitTarget, Context
from walshlearn.structure.queries import Bools, Examples, Task

_MIXED_DENSITIES = (0.5, 1 / 4, 3 / 4, 1 / 16, 15 / 16)
MIXED_TEST_COUNT = 60


def sample_uniform_inputs(context: Context, row_count: int) -> Bools:
    return context.rng.random((row_count, context.cache.input_count)) < 0.5


def sample_mixed_inputs(context: Context, row_count: int) -> Bools:
    """Return random rows whose density of ones cycles through uniform, low and high values."""
    densities = np.resize(_MIXED_DENSITIES, (row_count, 1))
    return context.rng.random((row_count, context.cache.input_count)) < densities


def query_examples(context: Context, inputs: Bools) -> Task[Examples]:
    return Examples(inputs, (yield from context.cache.query_batch(inputs)))


def query_labels(context: Context, target: BitTarget, inputs: Bools) -> Task[tuple[Bools, Bools]]:
    """Query `inputs`, and return the rows on which `target` is defined, with their labels."""
    return select_labeled_rows((yield from query_examples(context, inputs)), target)


def select_labeled_rows(examples: Examples, target: BitTarget) -> tuple[Bools, Bools]:
    """Return the inputs of `examples` on which `target` is defined, with their labels."""
    labels, is_defined = target(examples.inputs, examples.outputs)
    if is_defined.all():
        return examples.inputs, labels
    return examples.inputs[is_defined], labels[is_defined]


def is_consistent(context: Context, target: BitTarget, node: NodeId) -> bool:
    """Return whether `node` equals `target` on every cached example."""
    inputs, labels = select_labeled_rows(context.cache.examples, target)
    return np.array_equal(context.graph.evaluate([node], inputs)[:, 0], labels)


def accept_consistent_outputs(context: Context, nodes: Mapping[int, NodeId]) -> Task[None]:
    """Query fresh tests, and accept the entries of `nodes` that match every cached example."""
    if not nodes:
        return
    yield from context.cache.query_batch(sample_mixed_inputs(context, MIXED_TEST_COUNT))
    refuted = context.find_refuted_outputs(nodes)
    context.output_nodes.update(item for item in nodes.items() if item[0] not in refuted)
