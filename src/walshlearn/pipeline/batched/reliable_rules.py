"""Fits of the outputs that a short decision list explains, which then need no regression."""

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.parities import Parities
from walshlearn.core.outputs import OutputBatch, OutputEncoding, OutputKind
from walshlearn.core.spectrum import Spectrum
from walshlearn.logic.circuit import AigBuilder
from walshlearn.logic.predictors import CircuitPredictor
from walshlearn.model.logic_spectrum import compute_logic_spectrum
from walshlearn.pipeline.selection import ScoredPredictor
from walshlearn.synthesis.batched.rules import RuleFit


def fit_reliable_rules(
    input_names: tuple[str, ...],
    encoding: OutputEncoding,
    seed: int,
    inputs: BitMatrix,
    outputs: OutputBatch,
) -> dict[int, ScoredPredictor]:
    """Return a fit for each Boolean output whose list is far shorter than the examples."""
    if not encoding.boolean_outputs:
        return {}
    labels = BitMatrix.from_array(
        outputs.ones.to_array() ^ (encoding.kinds == OutputKind.PLUS_MINUS)
    )
    rule_fit = RuleFit(inputs, labels, encoding.boolean_outputs, np.random.default_rng(seed))
    no_terms = Spectrum(
        Parities.from_terms(len(input_names), []), np.zeros(0), np.zeros(0), input_names
    )
    fits = {}
    for index, rules in rule_fit.reliable_hypotheses.items():
        builder = AigBuilder(len(input_names))
        circuit = builder.build_circuit(input_names, [str(index)], [rules.emit_nodes(builder)])
        predictor = CircuitPredictor(circuit, 0, rules.form)
        fits[index] = ScoredPredictor(compute_logic_spectrum(predictor, no_terms), predictor)
    return fits
