"""Shrinking learned predictors to a limit on gates, before they are tested. This makes no query."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from time import monotonic

import numpy as np
from threadpoolctl import threadpool_limits

from walshlearn.bits import sampling
from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import FloatArray, map_in_threads
from walshlearn.core.context import RunContext
from walshlearn.core.outputs import OutputEncoding, OutputKind
from walshlearn.core.spectrum import Spectrum
from walshlearn.logic.circuit import Circuit
from walshlearn.logic.predictors import CircuitPredictor, ParitySum, merge_circuits
from walshlearn.netlist.equivalence import compare_outputs
from walshlearn.netlist.pruning import prune_circuit
from walshlearn.pipeline.selection import ScoredPredictor
from walshlearn.synthesis.passive import allocation, portfolio
from walshlearn.synthesis.passive.problem import Classifier, Examples, Fit, Problem, count_gates
from walshlearn.synthesis.passive.votes import FORM
from walshlearn.utils.errors import InputError


@dataclass(frozen=True, kw_only=True)
class GateLimitConfig:
    """The samples and limits of the approximation.

    Attributes:
        training_rows: Uniform inputs, labelled by the learned predictors.
        validation_rows: Other such inputs, on which the approximations compete.
        max_pruned_gates: A larger circuit is only replaced, never optimized or pruned.
        max_relearned_outputs: Only this many, the largest, go to the passive learners.
    """

    training_rows: int = 8192
    validation_rows: int = 8192
    max_pruned_gates: int = 50_000
    max_relearned_outputs: int = 16


_CONFIG = GateLimitConfig()


def require_boolean_outputs(encoding: OutputEncoding) -> None:
    """Raise InputError if an output is real, so that `max_gates` has no meaning."""
    if len(real_indices := np.flatnonzero(encoding.kinds == OutputKind.REAL)):
        raise InputError(
            "max_gates needs Boolean outputs, since a netlist has only those, "
            f"but output {real_indices[0]} is real"
        )


def apply_gate_limit(
    context: RunContext,
    predictors: Sequence[ScoredPredictor],
    max_gates: int | None,
    timeout: float,
) -> list[ScoredPredictor]:
    """Return predictors whose netlist has at most `max_gates`, and is closest to `predictors`.

    They are the same functions if optimization suffices. Otherwise they are the better of the
    pruned circuit and of what the passive learners make of it. After `timeout` seconds, only
    pruning is left.
    """
    from walshlearn.netlist.optimization import optimize_circuit

    deadline = monotonic() + timeout
    result = list(predictors)
    if max_gates is None:
        return result
    originals = {
        index: each.predictor
        for index, each in enumerate(predictors)
        if not isinstance(each.predictor, ParitySum)
    }
    circuit = allocation.combine_classifiers(context.input_count, list(originals.values()))
    if len(circuit.gates) <= max_gates:
        return result
    if len(circuit.gates) <= _CONFIG.max_pruned_gates:
        circuit = optimize_circuit(circuit, "medium", deadline=deadline)
    forms = [
        each.form if isinstance(each, CircuitPredictor) else FORM for each in originals.values()
    ]
    classifiers = _split_circuit(circuit, forms)
    if len(circuit.gates) > max_gates:
        spectra = [predictors[index].spectrum for index in originals]
        classifiers, errors = _approximate_circuit(circuit, forms, spectra, max_gates, deadline)
        approximation = allocation.combine_classifiers(circuit.n, classifiers)
        is_equal, _ = compare_outputs(approximation, circuit, range(len(forms)))
        for index, error, is_kept in zip(originals, errors.tolist(), is_equal, strict=True):
            if not is_kept:
                error = max(error, result[index].error)
                result[index] = replace(
                    result[index], error=error, is_refuted=True, has_logic_spectrum=False
                )
    for index, classifier in zip(originals, classifiers, strict=True):
        result[index] = replace(result[index], predictor=classifier)
    return share_circuit(context.properties.input_names, result)


def share_circuit(
    input_names: tuple[str, ...], predictors: Sequence[ScoredPredictor]
) -> list[ScoredPredictor]:
    """Return `predictors` with all their logic in one circuit, as a model holds it."""
    merged = merge_circuits(input_names, [each.predictor for each in predictors])
    return [replace(old, predictor=new) for old, new in zip(predictors, merged, strict=True)]


def _approximate_circuit(
    circuit: Circuit,
    forms: Sequence[str],
    spectra: Sequence[Spectrum],
    max_gates: int,
    deadline: float,
) -> tuple[list[Classifier], FloatArray]:
    """Return the outputs within `max_gates`, and the rate at which each differs from `circuit`."""
    rng = np.random.default_rng(0)
    training = sampling.sample_uniform(rng, circuit.n, _CONFIG.training_rows)
    validation = sampling.sample_uniform(rng, circuit.n, _CONFIG.validation_rows)
    outputs = _split_circuit(circuit, forms)
    options = [_relearn_outputs(outputs, spectra, training, validation, max_gates, deadline)]
    if len(circuit.gates) <= _CONFIG.max_pruned_gates:
        options.append(_split_circuit(prune_circuit(circuit, training, max_gates), forms))
    expected = circuit.simulate(validation).to_array().T
    errors = (
        np.array([[each(validation) for each in option] for option in options]) != expected
    ).mean(axis=2)
    best = int(errors.sum(axis=1).argmin())
    return options[best], errors[best]


def _split_circuit(circuit: Circuit, forms: Sequence[str]) -> list[Classifier]:
    return [CircuitPredictor(circuit, index, form) for index, form in enumerate(forms)]


def _relearn_outputs(
    outputs: Sequence[Classifier],
    spectra: Sequence[Spectrum],
    training: BitMatrix,
    validation: BitMatrix,
    max_gates: int,
    deadline: float,
) -> list[Classifier]:
    """Keep each of `outputs`, or replace it by a passive learner's result, within `max_gates`."""
    sizes = np.array([count_gates(each) for each in outputs])
    relearned = np.argsort(-sizes, kind="stable")[: _CONFIG.max_relearned_outputs]
    fair_share = max_gates / len(outputs)

    def propose_candidates(index: int) -> list[portfolio.Candidate]:
        problem = Problem(
            training=Examples(training, outputs[index](training)),
            validation=Examples(validation, outputs[index](validation)),
            input_names=spectra[index].input_names,
            input_indices=np.arange(training.column_count),
            parities=spectra[index].parities,
            max_gates=max_gates,
            seed=0,
        )
        is_relearned = index in relearned and sizes[index] > fair_share
        candidates = portfolio.propose_candidates(
            problem, fair_share, is_constant_only=not is_relearned or monotonic() > deadline
        )
        return [portfolio.Candidate.from_fit(Fit(outputs[index]), problem), *candidates]

    with threadpool_limits(1, "blas"):
        candidates = map_in_threads(propose_candidates, range(len(outputs)))
    selected = allocation.select_candidates(training.column_count, candidates, max_gates)
    return [each.fit.classifier for each in selected]
