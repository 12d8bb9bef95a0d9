"""Counterexample-guided synthesis of one group of outputs from pieces and a selector."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from walshlearn.structure.arithmetic.polynomial import Polynomial
from walshlearn.structure.queries import Bools, Task
from walshlearn.structure.selection.assembly import assemble_outputs
from walshlearn.structure.selection.conditions import (
    evaluate_features,
    propose_conditions,
)
from walshlearn.structure.selection.corners import draw_test_inputs
from walshlearn.structure.selection.covering import PieceFinder
from walshlearn.structure.selection.layout import infer_layout
from walshlearn.structure.selection.pieces import MAX_UNSPECIFIED, PieceGroup
from walshlearn.structure.selection.selectors import (
    ConditionLearner,
    fit_selector,
    may_approximate_comparison,
)
from walshlearn.structure.selection.trees import find_cover
from walshlearn.structure.subcubes import SubcubeSampler

_MAX_ROUNDS = 16
_MAX_REFUTATIONS = 3
"""An output is abandoned when more test batches than this refute it."""


def learn_group(
    group: PieceGroup,
    finder: PieceFinder,
    sampler: SubcubeSampler,
    flag_indices: Sequence[int],
    other_polynomials: Sequence[Polynomial],
) -> Task[bool]:
    """Cover the examples with pieces, fit a selector and test it, until a test batch passes.

    Args:
        group: The outputs, and any pieces already known.
        finder: Adds pieces to `group`.
        sampler: Source of uniform examples.
        flag_indices: Outputs that may be flags of the group's words.
        other_polynomials: Further evidence for the operands.

    Returns:
        Whether a batch passed. Verified outputs are written to the context as they pass.
    """
    context = group.context
    cache = context.cache
    condition_learner = ConditionLearner(group, sampler)
    refutations: Counter[int] = Counter()
    for _ in range(_MAX_ROUNDS):
        if not (yield from finder.cover_examples()):
            return False
        yield from cache.check_deadline()
        group.remove_constant_operands()
        group.remove_flags([group.pieces[i] for i in find_cover(group.match_examples())])
        layout = infer_layout(group, other_polynomials)
        matches = group.match_examples()
        cover = find_cover(matches)
        pieces = [group.pieces[position] for position in cover]
        matches[:, np.setdiff1d(range(len(group.pieces)), cover)] = False
        abandoned = {index for index, count in refutations.items() if count > _MAX_REFUTATIONS}
        flags = sorted(set(flag_indices) - set(group.output_indices) - abandoned)
        conditions = condition_learner.conditions + context.bits
        if flags or len(pieces) > 1 or group.get_unspecified_outputs(pieces[0]):
            conditions += propose_conditions(context.graph, layout)
        features = evaluate_features(context, conditions, None)
        tree = fit_selector(context.graph, features, matches, pieces)
        if tree is None or may_approximate_comparison(tree, pieces):
            has_new_condition = yield from condition_learner.learn_condition(pieces)
            if tree is None and not has_new_condition:
                return False
            if tree is None or has_new_condition or len(cache.examples.inputs) > len(matches):
                continue
        nodes, words = assemble_outputs(context, layout, tree, features, flags)
        nodes = {index: node for index, node in nodes.items() if index not in abandoned}
        if not nodes:
            return False
        was_constant = _find_constant_columns(cache.examples.outputs)
        yield from cache.query_batch(draw_test_inputs(group.context, layout, pieces))
        has_varied = was_constant & ~_find_constant_columns(cache.examples.outputs)
        refuted = context.find_refuted_outputs(nodes)
        refutations.update(refuted)
        if len(refuted) <= MAX_UNSPECIFIED and set(refuted).isdisjoint(group.output_indices):
            context.output_nodes |= {i: node for i, node in nodes.items() if i not in refuted}
        if not refuted and not has_varied[flags + group.output_indices].any():
            context.words += words
            operands = (word.indices for word in layout.input_words)
            context.input_words[:] = dict.fromkeys([*context.input_words, *operands])
            return True
    return False


def _find_constant_columns(outputs: Bools) -> Bools:
    return np.asarray((outputs == outputs[:1]).all(axis=0))
