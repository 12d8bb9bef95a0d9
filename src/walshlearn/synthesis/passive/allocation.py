"""Sharing one limit on gates among the outputs."""

from collections.abc import Sequence

from walshlearn.logic.circuit import AigBuilder, Circuit
from walshlearn.synthesis.passive.portfolio import Candidate
from walshlearn.synthesis.passive.problem import Classifier, count_gates, emit_classifier

_MIN_GATE_PRICE = 1e-4
_GATE_PRICE_RATIO = 1.5


def combine_classifiers(input_count: int, classifiers: Sequence[Classifier]) -> Circuit:
    """Return one circuit of `classifiers`, in which equal gates are shared. It has no names."""
    builder = AigBuilder(input_count)
    literals = [emit_classifier(builder, classifier) for classifier in classifiers]
    return builder.build_circuit([""] * input_count, [""] * len(literals), literals)


def is_within_limit(input_count: int, classifiers: Sequence[Classifier], max_gates: float) -> bool:
    """Return whether `classifiers` together have at most `max_gates`."""
    return (
        sum(map(count_gates, classifiers)) <= max_gates
        or len(combine_classifiers(input_count, classifiers).gates) <= max_gates
    )


def select_candidates(
    input_count: int, candidates: Sequence[Sequence[Candidate]], max_gates: float
) -> list[Candidate]:
    """Select one of each output's `candidates`, for a low total cost within `max_gates`.

    The price of a gate rises until the selection fits. The gates that are left then go to the
    outputs in turn. Each output needs a candidate without gates.
    """
    fitting = [[each for each in options if each.gate_count <= max_gates] for options in candidates]
    price = 0.0
    while True:
        selected = [
            min(options, key=lambda each: each.cost + price * each.gate_count)
            for options in fitting
        ]
        if is_within_limit(input_count, [each.fit.classifier for each in selected], max_gates):
            break
        price = max(price * _GATE_PRICE_RATIO, _MIN_GATE_PRICE)
    spare_gates = max_gates - sum(each.gate_count for each in selected)
    for index, options in enumerate(fitting if spare_gates > 0 else ()):
        spare_gates += selected[index].gate_count
        affordable = [each for each in options if each.gate_count <= spare_gates]
        selected[index] = min(affordable, key=lambda each: each.cost)
        spare_gates -= selected[index].gate_count
    return selected
