"""Learning one network of gates for all outputs, so that they share internal signals."""

from collections.abc import Sequence

from walshlearn.core.properties import QueryCost
from walshlearn.synthesis.learner import Learner, LearnerFactory, SynthesisProblem
from walshlearn.synthesis.learners.shared_network.learner import (
    SharedNetwork,
    SharedNetworkLearner,
    is_network_candidate,
)


def _create_learners(
    problem: SynthesisProblem, output_indices: Sequence[int]
) -> dict[int, Learner]:
    if not is_network_candidate(problem, output_indices):
        return {}
    network = SharedNetwork(problem, output_indices)
    return {index: SharedNetworkLearner(network, index) for index in output_indices}


FACTORY = LearnerFactory(
    create_learners=_create_learners, priorities={QueryCost.LOW: 25, QueryCost.HIGH: 25}
)
