"""Influences and the largest Fourier coefficients of a circuit output, without queries."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from walshlearn.logic.circuit import Circuit
from walshlearn.logic.recovery.manager import (
    BddManager,
    Function,
    StepLimitError,
    build_bdd,
    select_outputs,
)

type Floats = NDArray[np.float64]
type Term = tuple[int, ...]


_MAX_SUPPORT_SIZE = 400
_MAX_STEPS = 300_000
_MATRIX_CELLS_PER_STEP = 50
_MIN_BEAM_WIDTH = 256
_SAMPLE_SIZE = 8192
_SIGNIFICANCE_SIGMAS = 5
_MAX_GROWTH_ROUNDS = 8
_ENERGY_DIGITS = 10


@dataclass(frozen=True, kw_only=True)
class OutputSpectrum:
    """Statistics of (-1) ** output on uniform inputs.

    Attributes:
        coefficients: The largest nonzero coefficients found, by their sorted input indices, in
            order of decreasing magnitude.
        linear_coefficients: The coefficient of each single input.
        influences: Per input, the probability that flipping it changes the output.
        standard_error: Upper bound on that of each value. It is 0 if all values are exact.
        max_omitted: Upper bound on the magnitude of any coefficient that is not listed.
    """

    coefficients: dict[Term, float]
    linear_coefficients: Floats
    influences: Floats
    standard_error: float
    max_omitted: float


def compute_output_spectrum(
    circuit: Circuit, output_index: int, max_terms: int, rng: np.random.Generator
) -> OutputSpectrum:
    """Analyze one output exactly on its BDD, or by sampling with `rng` if the BDD is too large."""
    circuit = select_outputs(circuit, [output_index])
    with suppress(StepLimitError):
        manager, function = build_bdd(circuit, _MAX_STEPS, _MAX_SUPPORT_SIZE)
        return _analyze_bdd(manager, function, circuit.n, max_terms)
    return _analyze_samples(circuit, max_terms, rng)


def _list_transitions(manager: BddManager, function: Function) -> list[NDArray[np.intp]]:
    """Return, per level, the low and high successor of each state, as an array (2, states).

    A state is a cofactor by all earlier levels. After the last level, it is the value 0 or 1.
    """
    transitions = []
    states = [function]
    for level in range(len(manager.input_indices)):
        manager.charge_steps(len(states) ** 2 // _MATRIX_CELLS_PER_STEP)
        children = []
        for state in states:
            top, low, high = manager.split_node(state)
            children.append((low, high) if top == level else (state, state))
        states = sorted({0, 1}.union(*children))
        transitions.append(np.searchsorted(states, np.array(children).T))
    return transitions


def _analyze_bdd(
    manager: BddManager, function: Function, input_count: int, max_terms: int
) -> OutputSpectrum:
    transitions = _list_transitions(manager, function)
    # Per level and state: P(1), P(0), and for two states the probability that they differ.
    # All are sums of positive terms, so they stay accurate for very rare events.
    probabilities = [np.array([[0.0, 1.0], [1.0, 0.0]])]
    distances = [probabilities[0]]
    for low, high in reversed(transitions):
        probabilities.append((probabilities[-1][:, low] + probabilities[-1][:, high]) / 2)
        distances.append((distances[-1][np.ix_(low, low)] + distances[-1][np.ix_(high, high)]) / 2)
    root = 0 if transitions else function
    # The search runs on the indicator of the rarer value, whose coefficients are well scaled.
    side = int(probabilities[-1][:, root].argmin())
    rare_probability = float(probabilities.pop()[side, root])
    distances.pop()
    scale = 2.0 if side else -2.0
    influences = np.zeros(input_count)
    linear_coefficients = np.zeros(input_count)
    path_probabilities = np.ones((1, 1))
    beam = np.ones((1, 1))
    terms = np.zeros((1, 0), np.bool_)
    max_dropped_energy = 0.0
    beam_width = max(_MIN_BEAM_WIDTH, 4 * max_terms)
    for index, (low, high) in zip(manager.input_indices, transitions, strict=True):
        means = probabilities.pop()[side]
        distance = distances.pop()
        influences[index] = path_probabilities[0] @ distance[low, high]
        linear_coefficients[index] = scale * path_probabilities[0] @ (means[low] - means[high]) / 2
        low_step, high_step = np.eye(len(means))[[low, high]] / 2
        path_probabilities = path_probabilities @ (low_step + high_step)
        # A row of the beam is the mixture of states that one prefix of a term selects.
        beam = np.vstack([beam @ (low_step + high_step), beam @ (low_step - high_step)])
        terms = np.column_stack([np.vstack([terms, terms]), np.arange(len(beam)) >= len(terms)])
        energies = (beam @ ((means[:, None] + means - distance) / 2) * beam).sum(axis=1)
        relative_energies = np.round(energies / (energies.max() or 1), _ENERGY_DIGITS)
        order = np.lexsort([terms.sum(axis=1), -relative_energies])
        order = order[np.any(beam[order] * means, axis=1)]
        max_dropped_energy = max(max_dropped_energy, energies[order[beam_width:]].max(initial=0))
        beam = beam[order[:beam_width]]
        terms = terms[order[:beam_width]]
        if not len(beam):
            break
    indices = np.array(manager.input_indices, np.intp)
    coefficients = {
        tuple(sorted(indices[term].tolist())): scale * float(row[1 - side])
        for term, row in zip(terms, beam, strict=True)
        if term.any()
    }
    coefficients |= {(k,): float(linear_coefficients[k]) for k in manager.input_indices}
    coefficients[()] = scale * (rare_probability - 0.5)
    ranked = _rank_terms(coefficients)
    dropped_bound = 2 * min(float(np.sqrt(max_dropped_energy)), rare_probability)
    return OutputSpectrum(
        coefficients=dict(ranked[:max_terms]),
        linear_coefficients=linear_coefficients,
        influences=influences,
        standard_error=0.0,
        max_omitted=max([dropped_bound, *(abs(value) for _, value in ranked[max_terms:])]),
    )


def _rank_terms(coefficients: dict[Term, float]) -> list[tuple[Term, float]]:
    nonzero = [(term, value) for term, value in coefficients.items() if value]
    return sorted(nonzero, key=lambda item: (-abs(item[1]), len(item[0]), item[0]))


def _analyze_samples(circuit: Circuit, max_terms: int, rng: np.random.Generator) -> OutputSpectrum:
    """Estimate influences, and grow terms one input at a time from the significant ones."""
    inputs = rng.integers(2, size=(_SAMPLE_SIZE, circuit.n), dtype=np.bool_)
    labels = circuit(inputs)[:, 0]
    support = np.sort(circuit.simulate.support)
    influences = np.zeros(circuit.n)
    for index in support:
        inputs[:, index] ^= True
        influences[index] = np.mean(circuit(inputs)[:, 0] != labels)
        inputs[:, index] ^= True
    standard_error = _SAMPLE_SIZE**-0.5
    signs = 1 - 2 * inputs[:, support].astype(np.float32)
    mean = float(1 - 2 * labels.mean())
    centered = (1 - 2.0 * labels - mean).astype(np.float32) / _SAMPLE_SIZE
    linear_coefficients = np.zeros(circuit.n)
    linear_coefficients[support] = centered @ signs
    threshold = _SIGNIFICANCE_SIGMAS * standard_error * np.sqrt(1 - mean**2)
    coefficients: dict[Term, float] = {(): mean}
    # An input with a high influence can be in large terms although its own coefficient is 0.
    strongest = np.argsort(-influences, kind="stable")[:max_terms].tolist()
    parents: list[Term] = [(), *((index,) for index in strongest)]
    expanded = set()
    for _ in range(_MAX_GROWTH_ROUNDS):
        for parent in parents:
            expanded.add(parent)
            parity = np.logical_xor.reduce(inputs[:, parent], axis=1)
            estimates = np.where(parity, -centered, centered) @ signs
            for position in np.flatnonzero(np.abs(estimates) > threshold):
                term = tuple(sorted({int(support[position])}.symmetric_difference(parent)))
                coefficients.setdefault(term, float(estimates[position]))
        ranked = _rank_terms(coefficients)[:max_terms]
        parents = [term for term, _ in ranked if term not in expanded]
    return OutputSpectrum(
        coefficients=dict(ranked),
        linear_coefficients=linear_coefficients,
        influences=influences,
        standard_error=standard_error,
        max_omitted=1.0,
    )
