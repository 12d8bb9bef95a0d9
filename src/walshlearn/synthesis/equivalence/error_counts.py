"""Counting the errors of many hypotheses, with one simulation of a circuit that several share."""

from collections import Counter

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import IntArray, map_in_threads
from walshlearn.logic.predictors import CircuitPredictor
from walshlearn.synthesis.learner import Hypothesis
from walshlearn.synthesis.output_state import OutputSynthesisState

type Candidate = tuple[OutputSynthesisState, Hypothesis]


def count_errors(candidates: list[Candidate], inputs: BitMatrix, outputs: BitMatrix) -> IntArray:
    """Return the number of rows of `inputs` that each candidate's hypothesis gets wrong."""
    predictors = [_get_circuit_predictor(hypothesis) for _, hypothesis in candidates]
    use_counts = Counter(predictor.circuit for predictor in predictors if predictor)
    shared = {
        circuit: circuit.simulate(inputs) for circuit, count in use_counts.items() if count > 1
    }

    def count_output_errors(candidate: Candidate) -> int:
        state, hypothesis = candidate
        if (predictor := _get_circuit_predictor(hypothesis)) and predictor.circuit in shared:
            words = shared[predictor.circuit].words[predictor.output_index]
        else:
            words = hypothesis(inputs).words[0]
        return int(np.bitwise_count(words ^ outputs.words[state.output_index]).sum())

    return np.array(map_in_threads(count_output_errors, candidates), np.int64)


def _get_circuit_predictor(hypothesis: Hypothesis) -> CircuitPredictor | None:
    """Return the predictor of a `CircuitHypothesis`, whose module imports this package."""
    return getattr(hypothesis, "predictor", None)
