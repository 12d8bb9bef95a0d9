"""A minimal sum of products of one circuit output, in the better polarity."""

from dataclasses import replace

import numpy as np

from walshlearn.bits import sampling
from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import IntArray
from walshlearn.logic.circuit import FALSE, AigBuilder, Circuit
from walshlearn.logic.recovery.manager import select_outputs
from walshlearn.logic.two_level.cover import Cover
from walshlearn.logic.two_level.primes import CoverSearch
from walshlearn.logic.two_level.solver import CoverLimitError, StepBudget

_STEPS_PER_PRODUCT = 100_000
_MAX_POLARITY_RATIO = 4
"""A greedy cover is abandoned at this multiple of the other polarity's products, plus a margin."""
_POLARITY_MARGIN = 32
_MAX_IMPROVEMENT_RATIO = 2
"""No irredundant cover is expected to shrink by more than this factor."""
_SENSITIVITY_SAMPLE_SIZE = 512
_MIN_SENSITIVE_SAMPLES = 32


def minimize_output(
    function: Circuit,
    max_products: int,
    dont_cares: Circuit | None = None,
    allow_inversion: bool = True,
) -> Cover:
    """Return a cover with the fewest products, and then literals, that the limits let it find.

    Args:
        function: A circuit of one output.
        max_products: Limits the first, greedy cover, and in proportion to it the work.
        dont_cares: One output over the same inputs, which is 1 where `function` is free.
        allow_inversion: Whether to cover the complement, if that takes fewer products.

    Raises:
        CoverLimitError: No cover was found within the limits.
    """
    circuit, support = _build_care_sets(function, dont_cares)
    budget = StepBudget(_STEPS_PER_PRODUCT * max_products)
    polarities = (False, True) if allow_inversion else (False,)
    lower_bounds = _estimate_min_products(circuit)
    searches = [
        CoverSearch(circuit, is_inverted, budget)
        for is_inverted in polarities
        if lower_bounds[is_inverted] <= max_products
    ]
    searches = _run_greedy_searches(searches, max_products)
    covers = [search.build_irredundant_cover() for search in searches]
    max_count = _MAX_IMPROVEMENT_RATIO * min(len(cover.products) for cover in covers)
    best = min(
        (
            search.improve_cover(cover)
            for search, cover in zip(searches, covers, strict=True)
            if len(cover.products) <= max_count
        ),
        key=lambda cover: (len(cover.products), cover.is_inverted),
    )
    if best.is_inverted and not best.products:
        return Cover(((),), is_inverted=False, is_minimum=True)
    numbers = (support + 1).tolist()
    products = [
        tuple(numbers[each - 1] if each > 0 else -numbers[-each - 1] for each in product)
        for product in best.products
    ]
    products.sort(key=lambda product: [(abs(literal), literal < 0) for literal in product])
    return replace(best, products=tuple(products))


def _build_care_sets(function: Circuit, dont_cares: Circuit | None) -> tuple[Circuit, IntArray]:
    """Return the on-set and the off-set, over only the inputs that they read, and those inputs."""
    parts = [select_outputs(each, [0]) for each in (function, dont_cares) if each]
    nodes = np.unique(np.concatenate([np.append(each.gates, each.outputs) for each in parts]) >> 1)
    support = nodes[(nodes > 0) & (nodes <= function.n)] - 1
    builder = AigBuilder(len(support))
    input_literals = np.zeros(function.n, np.int64)
    input_literals[support] = builder.input_literals
    value, *others = (
        builder.add_subcircuit(each.gates, each.outputs, input_literals.tolist())[0]
        for each in parts
    )
    is_specified = (others[0] if others else FALSE) ^ 1
    sets = [builder.add_and(value ^ is_inverted, is_specified) for is_inverted in (0, 1)]
    names = [function.input_names[index] for index in support]
    return builder.build_circuit(names, ["on", "off"], sets), support


def _estimate_min_products(circuit: Circuit) -> list[float]:
    """Return a probable lower bound on the products of each polarity, as of a wide parity.

    If s neighbors of a minterm are in the opposite set, a product through it has at least s
    literals, and so covers at most 2^-s of all inputs.
    """
    inputs = sampling.sample_uniform(np.random.default_rng(0), circuit.n, _SENSITIVITY_SAMPLE_SIZE)
    is_member = circuit.simulate(inputs).to_array()
    sensitivities = np.zeros(is_member.shape, np.int64)
    for index in range(circuit.n):
        words = inputs.words.copy()
        words[index] = ~words[index]
        neighbors = circuit.simulate(BitMatrix(words, inputs.row_count)).to_array()
        sensitivities += is_member & neighbors[:, ::-1]
    quantiles = np.sort(sensitivities, axis=0)[-_MIN_SENSITIVE_SAMPLES].tolist()
    # Half of the sampled share allows for sampling error.
    share_divisor = 2 * _SENSITIVITY_SAMPLE_SIZE // _MIN_SENSITIVE_SAMPLES
    return [2**sensitivity // share_divisor for sensitivity in quantiles]


def _run_greedy_searches(searches: list[CoverSearch], max_products: int) -> list[CoverSearch]:
    """Advance `searches` together, and return those that end before they fall far behind."""
    product_count = 0
    while product_count <= max_products and not all(each.is_complete for each in searches):
        for search in searches:
            if not search.is_complete:
                search.add_product()
            if search.is_complete:
                limit = _MAX_POLARITY_RATIO * len(search.products) + _POLARITY_MARGIN
                max_products = min(max_products, limit)
        product_count += 1
    if not (complete := [search for search in searches if search.is_complete]):
        raise CoverLimitError
    return complete
