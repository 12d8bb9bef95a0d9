"""The choice between an output's spectral predictor and its synthesized hypotheses."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import BoolArray, map_in_threads
from walshlearn.core.context import RunContext
from walshlearn.core.outputs import OutputBatch, OutputKind
from walshlearn.core.spectrum import Spectrum
from walshlearn.core.stop_reasons import StopReason
from walshlearn.logic.bdd.quasi_reduced import QuasiReducedBdd
from walshlearn.logic.circuit import AigBuilder
from walshlearn.logic.expressions.graph import ExpressionGraph
from walshlearn.logic.expressions.predictor import create_expression_predictors
from walshlearn.logic.predictors import CircuitPredictor
from walshlearn.logic.threshold import Threshold
from walshlearn.pipeline.selection import ScoredPredictor, get_tuning_examples, score_threshold
from walshlearn.spectral.exhaustive import TruthTable
from walshlearn.spectral.margins import fit_threshold
from walshlearn.synthesis.circuit_hypothesis import ExpressionHypothesis
from walshlearn.synthesis.learner import Hypothesis
from walshlearn.synthesis.output_state import Proposal


@dataclass(frozen=True, kw_only=True)
class LogicSelectionConfig:
    """How hypotheses are compared, and how large an approximation may be.

    Attributes:
        refuted_error_ratio: A refuted hypothesis is large, so it replaces a threshold only if it
            has at most this share of its error.
        approximation_term_counts: Small spectra to try for an output that was not learned.
        approximation_error_ratio: The smallest with at most this multiple of the best validation
            error is kept.
        max_approximation_nodes: Limit on the BDD of an output that was not learned.
        max_approximation_terms: Limit on its terms.
        total_approximation_terms: Limit on the terms of all such outputs, in equal shares.
        guessing_error: From this error on, one standard error more is allowed.
        min_validation_errors: With fewer errors, the validation set cannot compare them, and
            those limits do not apply.
    """

    refuted_error_ratio: float = 0.75
    approximation_term_counts: tuple[int, ...] = (1, 4, 16, 64)
    approximation_error_ratio: float = 1.05
    max_approximation_nodes: int = 3000
    max_approximation_terms: int = 512
    total_approximation_terms: int = 4096
    guessing_error: float = 0.35
    min_validation_errors: int = 20


_CONFIG = LogicSelectionConfig()


def propose_from_truth_table(context: RunContext, table: TruthTable) -> dict[int, Proposal]:
    """Return a BDD for each Boolean output without state. That needs no further query."""
    input_count = context.input_count
    if not input_count:
        return {}

    def build_proposal(index: int) -> Proposal:
        values = table.outputs.ones.get_column(index)[table.row_indices]
        bdd = QuasiReducedBdd.from_truth_table(input_count, np.arange(input_count), values)
        return Proposal([bdd.reorder_by_sifting()], is_consistent=True, is_tested=True)

    has_state = context.noise_estimate.has_state
    indices = [index for index in context.encoding.boolean_outputs if not has_state[index]]
    return dict(zip(indices, map_in_threads(build_proposal, indices), strict=True))


def select_predictors(
    context: RunContext,
    predictors: Sequence[ScoredPredictor],
    proposals: Mapping[int, Proposal],
    validation_set: tuple[BitMatrix, OutputBatch] | None,
) -> list[ScoredPredictor]:
    """Replace each spectral predictor by a synthesized hypothesis that is tested or better.

    Args:
        context: The run.
        predictors: The spectral predictors, one for each output.
        proposals: The hypotheses, by output index.
        validation_set: The examples on which to compare them, or None to use the run's sample.
    """
    encoding = context.encoding
    result = list(predictors)
    selected: dict[int, tuple[Hypothesis, float]] = {}
    refuted_count = sum(not proposal.is_consistent for proposal in proposals.values())
    for index, proposal in proposals.items():
        if encoding.get_kind(index) == OutputKind.REAL:
            continue
        if proposal.is_tested:
            selected[index] = proposal.hypotheses[0], 0.0
            continue
        examples = validation_set or get_tuning_examples(context.sample)
        inputs, outputs = examples
        labels = encoding.get_labels(outputs, index)
        if not proposal.is_consistent:
            result[index] = _limit_terms(context, index, result[index], examples, refuted_count)
        errors = [
            _measure_error(hypothesis, inputs, outputs.ones.get_column(index))
            for hypothesis in proposal.hypotheses
        ]
        baseline_error = float(np.mean(result[index].predictor(inputs) != labels))
        ratio = 1 if proposal.is_consistent else _CONFIG.refuted_error_ratio
        if errors and min(errors) <= ratio * baseline_error:
            selected[index] = proposal.hypotheses[int(np.argmin(errors))], min(errors)
        if validation_set and not proposal.is_consistent:
            error = selected[index][1] if index in selected else baseline_error
            if smaller := _find_small_threshold(
                context, index, result[index], validation_set, error
            ):
                result[index] = smaller
                selected.pop(index, None)
    logic = _build_logic_predictors(context, {index: each for index, (each, _) in selected.items()})
    for index, (_, error) in selected.items():
        is_refuted = error > 0 or not proposals[index].is_consistent
        has_logic_spectrum = not is_refuted and not _has_final_spectrum(result[index].spectrum)
        result[index] = replace(
            result[index],
            predictor=logic[index],
            error=error,
            is_refuted=is_refuted,
            has_logic_spectrum=has_logic_spectrum,
        )
    return result


def _measure_error(hypothesis: Hypothesis, inputs: BitMatrix, labels: BoolArray) -> float:
    """Return the error rate of `hypothesis`, or infinity for a large BDD with many errors."""
    is_wrong = hypothesis(inputs).get_column(0) != labels
    is_large = (
        isinstance(hypothesis, QuasiReducedBdd)
        and hypothesis.decision_count > _CONFIG.max_approximation_nodes
    )
    if is_large and np.count_nonzero(is_wrong) >= _CONFIG.min_validation_errors:
        return math.inf
    return float(np.mean(is_wrong))


def _limit_terms(
    context: RunContext,
    index: int,
    baseline: ScoredPredictor,
    examples: tuple[BitMatrix, OutputBatch],
    refuted_count: int,
) -> ScoredPredictor:
    """Truncate a large threshold with many errors, for one of `refuted_count` unlearned outputs."""
    max_terms = np.clip(
        _CONFIG.total_approximation_terms // refuted_count,
        _CONFIG.approximation_term_counts[-1],
        _CONFIG.max_approximation_terms,
    )
    threshold = baseline.predictor
    if not isinstance(threshold, Threshold) or len(threshold.weights) <= max_terms:
        return baseline
    inputs, outputs = examples
    is_wrong = threshold(inputs) != context.encoding.get_labels(outputs, index)
    if np.count_nonzero(is_wrong) < _CONFIG.min_validation_errors:
        return baseline
    inputs, outputs = get_tuning_examples(context.sample)
    labels = context.encoding.get_labels(outputs, index)
    truncated = fit_threshold(baseline.spectrum, inputs, labels, int(max_terms))
    return score_threshold(baseline.spectrum, truncated, inputs, labels)


def _find_small_threshold(
    context: RunContext,
    index: int,
    baseline: ScoredPredictor,
    validation_set: tuple[BitMatrix, OutputBatch],
    best_error: float,
) -> ScoredPredictor | None:
    """For an output that was not learned, return the fewest terms with about `best_error`."""
    inputs, outputs = validation_set
    if best_error * inputs.row_count < _CONFIG.min_validation_errors:
        return None
    max_error = _CONFIG.approximation_error_ratio * best_error
    if best_error >= _CONFIG.guessing_error:
        max_error += math.sqrt(best_error * (1 - best_error) / inputs.row_count)
    labels = context.encoding.get_labels(outputs, index)
    tuning_inputs, tuning_outputs = get_tuning_examples(context.sample)
    tuning_labels = context.encoding.get_labels(tuning_outputs, index)
    for term_count in _CONFIG.approximation_term_counts:
        threshold = fit_threshold(baseline.spectrum, tuning_inputs, tuning_labels, term_count)
        if (error := float(np.mean(threshold(inputs) != labels))) <= max_error:
            return replace(baseline, predictor=threshold, error=error, is_refuted=True)
    return None


def _has_final_spectrum(spectrum: Spectrum) -> bool:
    """Whether it comes from every input, or from a search that the user asked for."""
    stats = spectrum.stats
    is_final = stats and (stats.guaranteed or stats.stop_reason == StopReason.ENUMERATED)
    return bool(is_final or spectrum.walk)


def _build_logic_predictors(
    context: RunContext, hypotheses: Mapping[int, Hypothesis]
) -> dict[int, CircuitPredictor]:
    """Put the word-level `hypotheses` in one graph, and the others in one circuit.

    A predictor's bit 1 is the label "true", which is the value -1 of a +1/-1 output.
    """
    graph = ExpressionGraph(context.input_count)
    builder = AigBuilder(context.input_count)
    roots: dict[int, int] = {}
    literals = {}
    for index, hypothesis in hypotheses.items():
        is_inverted = context.encoding.get_kind(index) == OutputKind.PLUS_MINUS
        if isinstance(hypothesis, ExpressionHypothesis):
            source = hypothesis.predictor.graph
            root = hypothesis.predictor.root
            if not roots:
                graph = source
            elif source is not graph:
                (root,) = graph.copy_nodes(source, [root])
            roots[index] = graph.add_not(root) if is_inverted else root
        else:
            builder.skip_optimization = context.budget.is_past_deadline
            literals[index] = hypothesis.emit_nodes(builder) ^ is_inverted
    output_names = context.output_names
    names = [output_names[index] for index in literals]
    circuit = builder.build_circuit(context.properties.input_names, names, list(literals.values()))
    predictors = {
        index: CircuitPredictor(circuit, position, hypotheses[index].form)
        for position, index in enumerate(literals)
    }
    expressions = create_expression_predictors(graph, list(roots.values()))
    return predictors | dict(zip(roots, expressions, strict=True))
