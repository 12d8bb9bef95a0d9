"""What an output says about its row's latent value, and about the parameters of the link."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import log_ndtr

from walshlearn.bits.runtime import FloatArray, IntArray
from walshlearn.surrogate.examples import Examples
from walshlearn.surrogate.links import MAX_EXPONENT, NODE_WEIGHTS, NODES, Link

_LOG_SQRT_TAU = 0.5 * np.log(2 * np.pi)
_MIN_RELATIVE_NOISE = 1e-3
_MAX_NOISE_SLOPE = 4.0
_MAX_POWER = 4.0
# The parameters are offset / noise, log scale, log gain, shift, log power, log noise, noise slope.
_PRIOR_PRECISIONS = np.array([0, 0, 0, 0, 4.0, 0, 0.5])
_DAMPING = np.array([2.0, 10.0, 10.0, 10.0, 10.0, 1.0, 1.0])
_MAX_STEPS = np.array([1.0, 0.3, 0.2, 0.3, 0.2, 0.7, 0.7])
_STEP_SIZE = 0.6
_SCORE_BISECTION_STEPS = 0.5 ** np.arange(-3, 9)


@dataclass(frozen=True)
class Normals:
    """Independent normal distributions, one for each row."""

    means: FloatArray
    variances: FloatArray

    @classmethod
    def concatenate_parts(cls, parts: list[Self]) -> Self:
        means = np.concatenate([part.means for part in parts])
        return cls(means, np.concatenate([part.variances for part in parts]))

    def select_rows(self, rows: slice | IntArray) -> Self:
        return type(self)(self.means[rows], self.variances[rows])


@dataclass(frozen=True)
class TiltedMoments(Normals):
    """For each row, the moments of the latent value given its prior and its output.

    Attributes:
        log_densities: The log density of each output under that prior.
        scores: Their gradients in the link's parameters, or None if it has none to fit.
    """

    log_densities: FloatArray
    scores: FloatArray | None = None


def compute_tilted_moments(link: Link, values: FloatArray, priors: Normals) -> TiltedMoments:
    """Condition latent values with the distributions `priors` on the outputs `values`."""
    if link.kind == "probit":
        return _condition_on_signs(2 * values - 1, priors)
    centers, slopes = link.invert_link(values)
    if link.noise == 0:
        log_densities = _compute_log_density(centers, priors.means, priors.variances)
        return TiltedMoments(centers, np.zeros_like(centers), log_densities - np.log(slopes))
    nodes, log_weights = _create_nodes(priors, centers, (slopes / link.compute_noise(values)) ** 2)
    log_shapes, _ = link.compute_log_shapes(nodes)
    shapes = np.exp(log_shapes)
    saturations = shapes / (1 + shapes)
    log_noise = np.log(link.noise) + link.noise_slope * saturations
    inverse_noise = np.exp(-log_noise)
    residuals = (values - link.offset - link.scale * shapes) * inverse_noise
    log_weights -= residuals**2 / 2 + log_noise
    peaks = log_weights.max(axis=0)
    weights = np.exp(np.maximum(log_weights - peaks, -MAX_EXPONENT))
    totals = weights.sum(axis=0)
    weights /= totals
    means = (weights * nodes).sum(axis=0)
    variances = (weights * (nodes - means) ** 2).sum(axis=0)
    offset_scores = weights * residuals * inverse_noise
    noise_scores = weights * (residuals**2 - 1)
    scale_scores = offset_scores * link.scale * shapes
    shape_scores = scale_scores + noise_scores * link.noise_slope * saturations * (1 - saturations)
    # In the prior's moments, the scores of gain and shift have less quadrature error.
    shift_scores = (means - priors.means) / priors.variances
    second_moments = variances + means * (means - priors.means)
    scores = [
        offset_scores.sum(axis=0) * link.noise,
        scale_scores.sum(axis=0),
        second_moments / priors.variances - 1,
        shift_scores / link.gain,
        (shape_scores * log_shapes).sum(axis=0),
        noise_scores.sum(axis=0),
        (noise_scores * saturations).sum(axis=0),
    ]
    log_densities = peaks + np.log(totals) - _LOG_SQRT_TAU
    return TiltedMoments(means, variances, log_densities, np.array(scores))


def update_link(link: Link, tilted: TiltedMoments, examples: Examples) -> Link:
    """Return `link` after a damped Newton step, with the scores' outer product as the Hessian."""
    if tilted.scores is None:
        return link
    gradient = tilted.scores @ examples.weights
    gradient -= _PRIOR_PRECISIONS * [0, 0, 0, 0, np.log(link.power), 0, link.noise_slope]
    hessian = (tilted.scores * examples.weights) @ tilted.scores.T + np.diag(
        _DAMPING + _PRIOR_PRECISIONS
    )
    min_noise = _MIN_RELATIVE_NOISE * examples.values.std()
    is_free = np.ones(len(gradient), np.bool_)
    is_free[-2] = link.noise > min_noise or gradient[-2] > 0
    steps = np.zeros(len(gradient))
    steps[is_free] = np.linalg.lstsq(hessian[np.ix_(is_free, is_free)], gradient[is_free])[0]
    steps *= _STEP_SIZE
    steps /= max(1.0, np.abs(steps / _MAX_STEPS).max())
    offset, log_scale, log_gain, shift, log_power, log_noise, noise_slope = steps
    return replace(
        link,
        offset=float(link.offset + offset * link.noise),
        scale=float(link.scale * np.exp(log_scale)),
        gain=float(link.gain * np.exp(log_gain)),
        shift=float(link.shift + shift),
        power=float(np.clip(link.power * np.exp(log_power), 1 / _MAX_POWER, _MAX_POWER)),
        noise=float(max(link.noise * np.exp(log_noise), min_noise)),
        noise_slope=float(
            np.clip(link.noise_slope + noise_slope, -_MAX_NOISE_SLOPE, _MAX_NOISE_SLOPE)
        ),
    )


def compute_output_bounds(
    link: Link, latent: Normals, scores: FloatArray | float
) -> tuple[FloatArray, FloatArray]:
    """Return the intervals that reach `scores` standard deviations below and above the median."""
    medians = link.apply_link(latent.means)
    noise = scores * link.compute_noise(medians)
    shifts = scores * np.sqrt(latent.variances)
    lower = medians - np.hypot(link.apply_link(latent.means - shifts) - medians, noise)
    upper = medians + np.hypot(link.apply_link(latent.means + shifts) - medians, noise)
    return lower, upper


def compute_interval_scores(link: Link, latent: Normals, values: FloatArray) -> FloatArray:
    """Return for each row the least score whose interval includes its value; none for a probit."""
    if link.kind == "probit":
        return np.zeros(0)
    log_scores = np.zeros(len(values))
    for step in _SCORE_BISECTION_STEPS:
        lower, upper = compute_output_bounds(link, latent, np.exp(log_scores))
        log_scores += np.where((lower <= values) & (values <= upper), -step, step)
    return np.exp(log_scores + float(_SCORE_BISECTION_STEPS[-1]))


def _create_nodes(
    priors: Normals, centers: FloatArray, precisions: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return quadrature nodes and log weights for `priors`, both with shape (nodes, rows).

    Either the prior or the likelihood may be the narrow factor, so nodes come from two proposals:
    the prior, and its product with a normal likelihood of the given `centers` and `precisions`.
    The power heuristic of multiple importance sampling joins them.
    """
    variances = 1 / (1 / priors.variances + precisions)
    means = variances * (priors.means / priors.variances + centers * precisions)
    nodes = np.vstack(
        [
            priors.means + np.outer(NODES, np.sqrt(priors.variances)),
            means + np.outer(NODES, np.sqrt(variances)),
        ]
    )
    log_ratios = _compute_log_density(nodes, means, variances)
    log_ratios -= _compute_log_density(nodes, priors.means, priors.variances)
    tails = np.log(1 + np.exp(-2 * np.minimum(np.abs(log_ratios), MAX_EXPONENT)))
    log_weights = -2 * np.maximum(log_ratios, 0) - tails
    log_weights[len(NODES) :] += log_ratios[len(NODES) :]
    return nodes, log_weights + np.log(np.tile(NODE_WEIGHTS, 2))[:, None]


def _condition_on_signs(signs: FloatArray, priors: Normals) -> TiltedMoments:
    deviations = np.sqrt(priors.variances)
    margins = signs * priors.means / deviations
    log_probabilities = log_ndtr(margins)
    ratios = np.exp(_compute_log_density(margins, 0.0, 1.0) - log_probabilities)
    variances = priors.variances * (1 - ratios * (margins + ratios))
    return TiltedMoments(priors.means + signs * deviations * ratios, variances, log_probabilities)


def _compute_log_density(
    values: FloatArray, means: FloatArray | float, variances: FloatArray | float
) -> FloatArray:
    """Return the log density of a normal distribution."""
    constants = np.log(variances) / 2 + _LOG_SQRT_TAU
    return np.asarray((values - means) ** 2 * (-0.5 / variances) - constants)
