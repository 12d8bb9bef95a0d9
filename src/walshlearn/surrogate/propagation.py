"""Expectation propagation (Minka, 2001), with all sites updated in parallel.

A *site* is a normal pseudo-observation of a row's latent value that stands in for its output. A
*cavity* is the distribution of that latent value given the other rows: a leave-one-out prediction.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve, get_lapack_funcs

from walshlearn.bits.runtime import FloatArray
from walshlearn.surrogate.kernel import Matrix
from walshlearn.surrogate.likelihood import Normals, TiltedMoments
from walshlearn.surrogate.links import Link

_SITE_STEP = 0.7
_MIN_VARIANCE_REDUCTION = 0.01
_MIN_VARIANCE_RATIO = 1e-12
_JITTER_PER_EPSILON = 100.0
_JITTER_GROWTH = 30.0


def create_sites(link: Link, values: FloatArray) -> Normals:
    """Return the initial sites: the linearized likelihood of each of `values`."""
    if link.kind == "probit":
        return Normals(2 * values - 1, np.ones(len(values)))
    centers, slopes = link.invert_link(values)
    return Normals(centers, (link.compute_noise(values) / slopes) ** 2)


def extend_sites(sites: Normals, link: Link, values: FloatArray) -> Normals:
    """Return `sites`, which belong to the first of `values`, and initial sites for the others."""
    return Normals.concatenate_parts([sites, create_sites(link, values[len(sites.means) :])])


def update_sites(sites: Normals | None, cavities: Normals, tilted: TiltedMoments) -> Normals:
    """Return the sites that reproduce `tilted`, damped toward `sites` unless that is None."""
    if not tilted.variances.any():
        return Normals(tilted.means, tilted.variances)
    ratios = tilted.variances / cavities.variances
    reductions = 1 - np.clip(ratios, _MIN_VARIANCE_RATIO, 1 - _MIN_VARIANCE_REDUCTION)
    precisions = reductions / (1 - reductions) / cavities.variances
    means = cavities.means + (tilted.means - cavities.means) / reductions
    if sites is None:
        return Normals(means, 1 / precisions)
    new_precisions = _SITE_STEP * precisions
    old_precisions = (1 - _SITE_STEP) / sites.variances
    variances = 1 / (new_precisions + old_precisions)
    return Normals((new_precisions * means + old_precisions * sites.means) * variances, variances)


def factorize_covariance(covariance: Matrix, noise_variances: FloatArray) -> Matrix:
    """Return the lower Cholesky factor of `covariance + diag(noise_variances)`.

    The diagonal gets the smallest of a series of increments with which the factorization succeeds.
    """
    (potrf,) = get_lapack_funcs(("potrf",), (covariance,))
    diagonal = covariance.diagonal()
    precision = np.finfo(covariance.dtype)
    jitter = (
        _JITTER_PER_EPSILON
        * float(precision.eps)
        * max(float(diagonal.max()), float(precision.eps))
    )
    while np.isfinite(jitter):
        matrix = covariance.copy()
        np.fill_diagonal(matrix, diagonal + noise_variances + jitter)
        factor, status = potrf(matrix.T, lower=True, overwrite_a=True)
        if status == 0:
            return np.asarray(factor)
        jitter *= _JITTER_GROWTH
    raise np.linalg.LinAlgError("covariance has entries that are not finite")


class SiteSystem:
    """The prior of some rows, conditioned on their sites, in the precision of `covariance`.

    Args:
        covariance: The prior covariance of the rows, without the latent noise.
        noise_variance: The variance of the latent noise.
        sites: The sites of the rows.
        row_weights: The divisor of the variance of each row's site and latent noise.

    Attributes:
        site_variances: Those variances, after the division.
        weights: The inverse covariance of the sites times their means.
    """

    def __init__(
        self, covariance: Matrix, noise_variance: float, sites: Normals, row_weights: FloatArray
    ) -> None:
        self.site_variances = (sites.variances + noise_variance) / row_weights
        self._noise_variance = noise_variance
        self._site_means = sites.means
        self._factor = factorize_covariance(covariance, self.site_variances)
        means = sites.means.astype(covariance.dtype)
        self.weights: Matrix = cho_solve((self._factor, True), means, check_finite=False)

    def compute_cavities(self) -> Normals:
        """Return the leave-one-out distributions, which include the latent noise."""
        precisions = np.vecdot(self._inverse_factor.T, self._inverse_factor.T).astype(np.float64)
        variances = np.maximum(1 / precisions - self.site_variances, 0) + self._noise_variance
        return Normals(self._site_means - self.weights / precisions, variances)

    def compute_sensitivity(self) -> Matrix:
        """Return twice the gradient of the log marginal likelihood in the covariance."""
        (lauum,) = get_lapack_funcs(("lauum",), (self._factor,))
        triangle, _ = lauum(self._inverse_factor, lower=True)
        sensitivity = np.outer(self.weights, self.weights)
        sensitivity -= triangle.T
        np.fill_diagonal(triangle, 0)
        sensitivity -= triangle
        return sensitivity

    @cached_property
    def _inverse_factor(self) -> Matrix:
        """Computing it overwrites `_factor`."""
        (trtri,) = get_lapack_funcs(("trtri",), (self._factor,))
        return np.asarray(trtri(self._factor, lower=True, overwrite_c=True)[0])
