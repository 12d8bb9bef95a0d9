"""Decompositions of a polynomial's variance on uniform inputs, by input and by degree."""

from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from walshlearn.analysis.anova import DecomposableModel
from walshlearn.bits.runtime import FloatArray
from walshlearn.core.spectrum import Spectrum
from walshlearn.utils.errors import InputError


class Sobol(NamedTuple):
    """Each input's share of the variance: `first` alone, and `total` with its interactions."""

    first: FloatArray
    total: FloatArray


@runtime_checkable
class SpectralModel(Protocol):
    """The part of `Model` that analysis reads."""

    def get_output_spectrum(self) -> Spectrum: ...

    @property
    def spectrum(self) -> Spectrum: ...


def get_uniform_spectrum(
    source: Spectrum | SpectralModel, in_output_units: bool = False
) -> Spectrum:
    """Return `source` if it is a spectrum, and otherwise the spectrum of the model.

    Args:
        source: A spectrum, or a model with one output.
        in_output_units: Whether a model's 0/1 output keeps these values, instead of +1 and -1.

    Raises:
        InputError: `source` is neither, has several outputs, or is in a biased basis.
    """
    if isinstance(source, SpectralModel):
        return source.get_output_spectrum() if in_output_units else source.spectrum
    if isinstance(source, DecomposableModel):
        raise InputError("a categorical model has no spectrum: use compute_effects or sobol")
    if not isinstance(source, Spectrum) or source.bias is not None:
        raise InputError("spectrum must be a Model, or a Spectrum in the uniform basis")
    return source


def influence(spectrum: Spectrum | SpectralModel) -> FloatArray:
    """Return each input's influence: the sum of the squared coefficients of its terms.

    For a Boolean function, that is the probability that flipping the input changes the output.

    Args:
        spectrum: A `Spectrum`, or a `Model` with one output.

    Returns:
        An array of shape (n,).

    >>> influence(Spectrum.of({(): 0.5, (0,): 0.5, (1,): 0.5, (0, 1): -0.5}, n=3))
    array([0.5, 0.5, 0. ])
    """
    spectrum = get_uniform_spectrum(spectrum)
    if spectrum.influences is not None:
        return spectrum.influences
    return spectrum.parities.sum_by_input(spectrum.coefficients**2)


def sobol(spectrum: Spectrum | SpectralModel | DecomposableModel) -> Sobol:
    """Return the polynomial's Sobol indices.

    Args:
        spectrum: A `Spectrum`, or a `Model` with one output.

    Returns:
        The first-order and total indices, each of shape (n,). They are 0 for a constant.
    """
    if isinstance(spectrum, DecomposableModel):
        return Sobol(*spectrum.get_anova().shares)
    spectrum = get_uniform_spectrum(spectrum)
    squares = spectrum.coefficients**2
    degrees = spectrum.parities.degrees
    influences = influence(spectrum)
    variance = squares[degrees > 0].sum()
    if spectrum.influences is not None:
        # The terms are only the largest of a +1/-1 function, whose squares sum to 1.
        variance = max(1 - squares[degrees == 0].sum(), influences.max(initial=0))
    first_order = spectrum.parities.sum_by_input(squares * (degrees == 1))
    return Sobol(first_order / (variance or 1.0), influences / (variance or 1.0))


def weight_by_degree(spectrum: Spectrum | SpectralModel) -> FloatArray:
    """Return the sum of the squared coefficients of each degree.

    Args:
        spectrum: A `Spectrum`, or a `Model` with one output.

    Returns:
        An array of shape (n + 1,), indexed by degree.
    """
    spectrum = get_uniform_spectrum(spectrum)
    squares = spectrum.coefficients**2
    return np.bincount(spectrum.parities.degrees, squares, spectrum.n + 1).astype(np.float64)


def noise_stability(spectrum: Spectrum | SpectralModel, rho: ArrayLike) -> FloatArray | float:
    """Return the mean of h(x) h(y), where h is the polynomial and y is a noisy copy of x.

    Args:
        spectrum: A `Spectrum`, or a `Model` with one output.
        rho: One or more correlations. Each bit of y is flipped with probability (1 - rho) / 2.

    Returns:
        A float for a scalar `rho`, and otherwise an array of its shape.

    Raises:
        InputError: `rho` is outside [-1, 1].

    >>> noise_stability(Spectrum.of({(0, 1): 1.0}, n=2), 0.5)
    0.25
    """
    if not (np.abs(correlation := np.asarray(rho, float)) <= 1).all():
        raise InputError(f"rho must be from -1 to 1, not {rho!r}")
    stability = np.polynomial.polynomial.polyval(correlation, weight_by_degree(spectrum))
    return np.asarray(stability) if correlation.ndim else float(stability)
