"""Entry point for the 1-bit outputs that no word explains."""

from collections.abc import Sequence
from itertools import compress, pairwise

import numpy as np

from walshlearn.logic.expressions.lowering import lower_to_circuit
from walshlearn.logic.expressions.operators import NodeId
from walshlearn.logic.recovery.outputs import recover_outputs
from walshlearn.structure.context import Context, create_output_target
from walshlearn.structure.predicates.affine import learn_affine_outputs
from walshlearn.structure.predicates.comparisons import (
    ComparisonLearner,
)
from walshlearn.structure.predicates.compound import (
    COMPOUND_SAMPLE_SIZE,
    learn_compound_predicate,
)
from walshlearn.structure.predicates.features import FeatureLearner
from walshlearn.structure.predicates.rule_nodes import add_decision_list
from walshlearn.structure.predicates.sampling import (
    query_examples,
    sample_mixed_inputs,
    sample_uniform_inputs,
)
from walshlearn.structure.predicates.screening import (
    count_comparison_rules,
    fit_leading_rules,
)
from walshlearn.structure.predicates.syndromes import learn_syndrome_outputs
from walshlearn.structure.predicates.targets import register_compared_words
from walshlearn.structure.queries import Examples, Task

__all__ = ["learn_affine_outputs", "learn_output_predicates"]

_SAMPLE_SIZE = 192
_SPECULATIVE_QUERIES = 400
"""Total for comparison attempts that fail."""
_MAX_FAILED_FLAGS = 32
_MAX_PURSUED_OUTPUTS = 16
"""More unexplained outputs than this indicate control logic, where only clear signs count."""
_MAX_SCREENED_OUTPUTS = 256
_MIN_COMPOUND_RATE = 0.08
_MIN_COMPOUND_QUERIES = 3 * COMPOUND_SAMPLE_SIZE
"""With fewer left, the bit-level learners would miss the queries of a search that fails."""
_MAX_DECODER_OUTPUTS = 8
_DECODER_SAMPLE_SIZE = 500
_DECODER_SPECULATIVE_QUERIES = 600
"""Per output of an oracle whose few outputs are all rare, as those of an address decoder are."""
_MAX_DECODER_RATE = 0.1


def learn_output_predicates(context: Context, output_indices: Sequence[int]) -> Task[None]:
    """Learn XOR maps, functions of shared parities, comparisons and flags.

    Accepted outputs are written to `context.output_nodes` one by one, so they are kept if the
    budget runs out. Outputs that it already holds are skipped.
    """
    pending = _get_pending(context, output_indices)
    if not pending:
        return
    sample = yield from query_examples(context, sample_uniform_inputs(context, _SAMPLE_SIZE))
    # An error flag differs from a parity at one syndrome, so it can pass as an affine output.
    yield from learn_syndrome_outputs(context, pending, sample)
    if refuted := context.find_refuted_outputs(context.output_nodes):
        for index in refuted:
            del context.output_nodes[index]
        yield from learn_syndrome_outputs(context, sorted({*pending, *refuted}), sample)
    yield from learn_affine_outputs(context, output_indices)
    yield from _learn_flags(context, output_indices)
    yield from _learn_comparisons(context, _get_pending(context, output_indices), sample)
    yield from _learn_compound_outputs(context, _get_pending(context, output_indices), sample)


def _get_pending(context: Context, output_indices: Sequence[int]) -> list[int]:
    return [index for index in output_indices if index not in context.output_nodes]


def _learn_flags(context: Context, output_indices: Sequence[int]) -> Task[None]:
    pending = _get_pending(context, output_indices)
    if not pending or not (learner := FeatureLearner(context)).has_features:
        return
    yield from learner.query_corners()
    failure_count = 0
    for index in pending:
        yield from context.cache.check_deadline()
        node = yield from learner.learn_node(create_output_target(index))
        if node is not None:
            context.output_nodes[index] = node
        elif (failure_count := failure_count + 1) == _MAX_FAILED_FLAGS:
            return


def _learn_comparisons(context: Context, pending: list[int], sample: Examples) -> Task[None]:
    cache = context.cache
    speculative_queries = _SPECULATIVE_QUERIES
    rates = sample.outputs[:, pending].mean(axis=0)
    is_rare = np.minimum(rates, 1 - rates) < _MAX_DECODER_RATE
    is_decoder = 0 < len(pending) <= _MAX_DECODER_OUTPUTS and is_rare.all()
    if is_decoder:
        speculative_queries = _DECODER_SPECULATIVE_QUERIES * len(pending)
        yield from cache.query_batch(sample_mixed_inputs(context, _DECODER_SAMPLE_SIZE))
    scores = {}
    for index in pending[:_MAX_SCREENED_OUTPUTS]:
        yield from cache.check_deadline()
        rules, can_continue = fit_leading_rules(sample.inputs, sample.outputs[:, index])
        if can_continue:
            alternation_count = sum(a.label != b.label for a, b in pairwise(rules))
            scores[index] = (count_comparison_rules(rules), alternation_count)
    for index in sorted(scores, key=scores.__getitem__, reverse=True):
        labels = cache.examples.outputs[:, index]
        if speculative_queries <= 0:
            return
        if index in context.output_nodes or labels.all() or not labels.any():
            continue
        start_count = cache.query_count
        learner = ComparisonLearner(
            context,
            create_output_target(index),
            sample.inputs,
            speculative_queries,
            pursue_constants=len(pending) <= _MAX_PURSUED_OUTPUTS,
        )
        decision_list = yield from learner.learn_list()
        if decision_list is None or not (learner.has_found_comparison or is_decoder):
            speculative_queries -= cache.query_count - start_count
        else:
            yield from _accept_comparison(
                context, index, add_decision_list(context.graph, decision_list), pending
            )


def _learn_compound_outputs(context: Context, pending: list[int], sample: Examples) -> Task[None]:
    rates = sample.outputs[:, pending].mean(axis=0)
    candidates = list(compress(pending, np.minimum(rates, 1 - rates) >= _MIN_COMPOUND_RATE))
    if not 0 < len(candidates) <= _MAX_PURSUED_OUTPUTS:
        return
    if context.cache.remaining_queries < _MIN_COMPOUND_QUERIES:
        return
    extra_inputs = sample_uniform_inputs(context, COMPOUND_SAMPLE_SIZE - len(sample.inputs))
    inputs = np.vstack([sample.inputs, extra_inputs])
    yield from context.cache.query_batch(inputs)
    speculative_queries = _SPECULATIVE_QUERIES
    for index in candidates:
        if index in context.output_nodes or speculative_queries <= 0:
            continue
        start_count = context.cache.query_count
        node = yield from learn_compound_predicate(context, create_output_target(index), inputs)
        if node is None:
            speculative_queries -= context.cache.query_count - start_count
        else:
            yield from _accept_comparison(context, index, node, pending)


def _accept_comparison(
    context: Context, output_index: int, node: NodeId, pending: list[int]
) -> Task[None]:
    """Store `node`, and try its words as features for the `pending` outputs."""
    graph = context.graph
    register_compared_words(context, node)
    if all(graph.get_width(part) == 1 for part in graph.find_cone([node])):
        # A chain of literals reads better as a comparison with a constant.
        node = recover_outputs(graph, lower_to_circuit(graph, [node]), context.input_words)[0]
    context.output_nodes[output_index] = node
    yield from _learn_flags(context, pending)
