"""Correcting an initial model's logic, where it is wrong on only a few cubes."""

from collections.abc import Sequence

import numpy as np

from walshlearn.core.properties import QueryCost
from walshlearn.synthesis.learner import Learner, LearnerFactory, SynthesisProblem
from walshlearn.synthesis.learners.patch.learner import PatchBudget, PatchLearner

_MAX_INITIAL_ERROR = 1 / 8
"""With a larger error on uniform inputs, the logic is that of another function."""


def _create_learners(
    problem: SynthesisProblem, output_indices: Sequence[int]
) -> dict[int, Learner]:
    inputs, outputs = problem.membership.context.sample.concatenate_chunks()
    budget = PatchBudget(problem.membership)
    learners: dict[int, Learner] = {}
    for index in output_indices:
        if initial := problem.initial_hypotheses.get(index):
            error = np.mean(initial(inputs).get_column(0) != outputs.ones.get_column(index))
            if error <= _MAX_INITIAL_ERROR:
                learners[index] = PatchLearner(problem.membership, index, initial, budget)
    return learners


FACTORY = LearnerFactory(
    create_learners=_create_learners, priorities={QueryCost.LOW: 1, QueryCost.HIGH: 1}
)
