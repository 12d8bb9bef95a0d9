"""Sensitivity and interaction indices, computed from the terms of a spectrum.

Each function describes the spectrum's polynomial, which equals the original function only if the
spectrum is exact. Influences and Banzhaf values weight all input vectors equally, so an accurate
spectrum gives accurate values. Shapley values and Möbius coefficients depend on input vectors with
very few or very many ones, where its error may be large: `walshlearn.explain` estimates Shapley
values from queries instead.

Each function takes a `Spectrum`, or a `Model` with one output. For a model, `banzhaf`, `shapley`
and `mobius` are in the output's own units. A spectrum, and the other functions, code the values 0
and 1 of a Boolean output as +1 and -1.

`compute_effects` and `sobol` also take a `CategoricalModel`, and describe its variables.
"""

from walshlearn.analysis.effects import compute_effects
from walshlearn.analysis.interactions import banzhaf, mobius, shapley
from walshlearn.analysis.variance import influence, noise_stability, sobol, weight_by_degree

__all__ = [
    "banzhaf",
    "compute_effects",
    "influence",
    "mobius",
    "noise_stability",
    "shapley",
    "sobol",
    "weight_by_degree",
]
