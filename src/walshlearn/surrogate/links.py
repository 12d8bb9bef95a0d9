"""Monotone links from the latent function to the output."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import logit, ndtr

from walshlearn.bits.runtime import FloatArray
from walshlearn.utils.errors import InputError

type LinkKind = Literal["identity", "exponential", "softplus", "sigmoid", "probit"]

NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(10)
"""Gauss-Hermite quadrature for the standard normal distribution."""
NODE_WEIGHTS /= NODE_WEIGHTS.sum()
MAX_EXPONENT = 100.0
_MAX_SIGMOID_MARGIN = 0.25
_PLATEAU_QUANTILE = 0.08
_MIN_PLATEAU_SHARE = 0.02
_MIN_PLATEAU_ROWS = 4
_MIN_INITIAL_NOISE = 0.03
_MIN_SPREAD = 1e-60  # of the outputs, whose powers must not underflow


@dataclass(frozen=True)
class Link:
    """The model `output = offset + scale * shape(gain * latent + shift) ** power + noise`.

    Attributes:
        kind: The shape. With a probit link, the output is whether the latent value is positive.
        offset: The output on the plateau where the shape is 0.
        scale: In the output's units. If negative, so is `gain`, and the plateau is a ceiling.
        gain: With `shift`, makes the latent values of the training rows about standard normal.
        shift: See `gain`.
        power: Positive. It is 1 for an identity or probit link.
        noise: The standard deviation of the output noise on the plateau. If 0, all noise is latent.
        noise_slope: The change in the noise's logarithm between the plateau and infinity.
    """

    kind: LinkKind
    offset: float = 0.0
    scale: float = 1.0
    gain: float = 1.0
    shift: float = 0.0
    power: float = 1.0
    noise: float = 0.0
    noise_slope: float = 0.0

    def apply_link(self, latent: FloatArray) -> FloatArray:
        """Return the noise-free output for each latent value. The link must not be a probit."""
        if self.kind == "identity":
            return self.offset + self.scale * (self.gain * latent + self.shift)
        return self.offset + self.scale * np.exp(self.compute_log_shapes(latent)[0])

    def compute_log_shapes(self, latent: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the logarithm of `shape ** power`, and its derivative in the shape's argument."""
        arguments = np.clip(self.gain * latent + self.shift, -MAX_EXPONENT, MAX_EXPONENT)
        if self.kind == "exponential":
            return self.power * arguments, np.full_like(arguments, self.power)
        exponentials = np.exp(arguments)
        complements = 1 / (1 + exponentials)
        if self.kind == "sigmoid":
            return self.power * np.log(exponentials * complements), self.power * complements
        shapes = np.log1p(exponentials)
        return self.power * np.log(shapes), self.power * exponentials * complements / shapes

    def compute_noise(self, outputs: FloatArray) -> FloatArray:
        """Return the standard deviation of the output noise around noise-free `outputs`."""
        shapes = np.maximum((outputs - self.offset) / self.scale, 0)
        return np.asarray(self.noise * np.exp(self.noise_slope * shapes / (1 + shapes)))

    def compute_means(self, means: FloatArray, variances: FloatArray | float) -> FloatArray:
        """Return the expected output for normal latent values."""
        if self.kind == "identity":
            return self.apply_link(means)
        if self.kind == "exponential":
            return self.apply_link(means + self.power * self.gain * variances / 2)
        if self.kind == "probit":
            return np.asarray(ndtr(means / np.sqrt(variances)))
        nodes = means[:, None] + np.sqrt(variances)[..., None] * NODES
        return np.asarray(np.vecdot(self.apply_link(nodes), NODE_WEIGHTS))

    def covers_values(self, values: FloatArray) -> bool:
        """Return whether `values` are possible outputs, with the link's noise."""
        return self.kind != "exponential" or bool(values.min() > 0)

    def invert_link(self, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the latent value of each output, and the slope of the link there.

        An output on a plateau is first moved to one standard deviation of noise from it.
        """
        shapes = (values - self.offset) / self.scale
        if self.kind == "identity":
            return (shapes - self.shift) / self.gain, np.full_like(values, self.scale * self.gain)
        margins = self.compute_noise(values) / abs(self.scale)
        if self.kind == "sigmoid":
            margins = np.minimum(margins, _MAX_SIGMOID_MARGIN)
            shapes = np.minimum(shapes, 1 - margins)
        shapes = np.maximum(shapes, margins)
        bases = shapes ** (1 / self.power)
        if self.kind == "exponential":
            arguments = np.log(bases)
        elif self.kind == "sigmoid":
            arguments = logit(bases)
        else:
            arguments = bases + np.log(-np.expm1(-bases))
        latent = (arguments - self.shift) / self.gain
        return latent, self.scale * self.gain * shapes * self.compute_log_shapes(latent)[1]


def create_candidate_links(values: FloatArray) -> list[Link]:
    """Return an initial link of each form that suits `values`. The identity comes first."""
    deviation = float(values.std())
    if values.min() == values.max():
        return [Link("identity", float(values[0]))]
    if (spread := np.ptp(values)) < _MIN_SPREAD:
        raise InputError(
            f"the outputs differ by only {spread:.3g}, and the limit is {_MIN_SPREAD:g}: "
            "rescale them, or take their logarithm"
        )
    links = [Link("identity", float(values.mean()), deviation)]
    if values.min() > 0:
        links.append(Link("exponential", scale=float(np.median(values))))
    low, high = np.quantile(values, [_PLATEAU_QUANTILE, 1 - _PLATEAU_QUANTILE]).tolist()
    floor_noise = _estimate_plateau_noise(low - values, deviation)
    ceiling_noise = _estimate_plateau_noise(values - high, deviation)
    links += [
        Link("softplus", low, deviation / 2, noise=floor_noise),
        Link("softplus", high, -deviation / 2, gain=-1.0, noise=ceiling_noise),
    ]
    # Without rows on both plateaus, a sigmoid is a poorly determined exponential.
    counts, _ = np.histogram(values - values.min(), bins=3)
    if min(counts[0], counts[-1]) >= max(_MIN_PLATEAU_SHARE * len(values), _MIN_PLATEAU_ROWS):
        links.append(Link("sigmoid", low, float(values.max()) - low, noise=floor_noise))
    return [_standardize_latent(link, values) for link in links]


def _standardize_latent(link: Link, values: FloatArray) -> Link:
    latent, _ = link.invert_link(values)
    gain = link.gain * (float(latent.std()) or 1.0)
    return replace(link, gain=gain, shift=link.gain * float(latent.mean()))


def _estimate_plateau_noise(overshoots: FloatArray, output_deviation: float) -> float:
    """Return a noise level that explains the positive `overshoots` beyond a plateau."""
    mean_square = np.mean(np.maximum(overshoots, 0) ** 2) / _PLATEAU_QUANTILE
    return max(float(np.sqrt(mean_square)), _MIN_INITIAL_NOISE * output_deviation)
