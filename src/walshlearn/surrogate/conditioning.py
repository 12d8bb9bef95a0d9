"""Conditioning a tuned kernel and link on all examples."""

from dataclasses import replace

import numpy as np

from walshlearn.surrogate.conformal import compute_score_bounds
from walshlearn.surrogate.examples import Examples
from walshlearn.surrogate.inducing import condition_on_many_rows
from walshlearn.surrogate.kernel import Kernel
from walshlearn.surrogate.likelihood import (
    Normals,
    compute_interval_scores,
    compute_tilted_moments,
    update_link,
)
from walshlearn.surrogate.links import Link
from walshlearn.surrogate.posterior import Posterior
from walshlearn.surrogate.propagation import (
    SiteSystem,
    extend_sites,
    update_sites,
)
from walshlearn.surrogate.tuning import count_tuned_parameters

MAX_EXACT_ROWS = 4000
_MIN_SINGLE_PRECISION_VARIANCE = 1e-3
_LINK_STEPS = 2
_MIN_VALUE_RATIO = 0.1
# Tuning has seen each row that is left out, so its score is too low. The logarithm of the
# correction is the sum of these terms, which were fitted on held-out rows, over the row count.
_BASE_OPTIMISM = 3.0
_OPTIMISM_PER_PARAMETER = 0.8
_PLATEAU_OPTIMISM = 22.0


def condition_on_examples(
    kernel: Kernel, link: Link, examples: Examples, priors: Normals, rng: np.random.Generator
) -> Posterior:
    """Return the posterior: exact for up to `MAX_EXACT_ROWS` rows, and otherwise approximate.

    Args:
        kernel: The tuned prior.
        link: The tuned link.
        examples: The training rows.
        priors: Rough leave-one-out distributions of the latent values of the first rows.
        rng: Draws the subsets of an approximate fit.
    """
    if len(examples) <= MAX_EXACT_ROWS:
        posterior = _condition_exactly(kernel, link, examples, priors)
    else:
        variance = float(np.median(priors.variances))
        posterior = condition_on_many_rows(kernel, link, variance, examples, rng)
    if examples.values.min() < 0:
        return posterior
    return replace(posterior, min_value=_MIN_VALUE_RATIO * float(examples.values.min()))


def _condition_exactly(
    kernel: Kernel, link: Link, examples: Examples, priors: Normals
) -> Posterior:
    """Update the sites once with all rows in one block, and solve for the weights."""
    values = examples.values
    tilted = compute_tilted_moments(link, values[: len(priors.means)], priors)
    sites = extend_sites(update_sites(None, priors, tilted), link, values)
    features = kernel.layout.compute_features(examples.codes)
    is_noisy = np.median(sites.variances) + kernel.noise_variance > _MIN_SINGLE_PRECISION_VARIANCE
    rounded = features.astype(np.float32 if is_noisy else np.float64)
    covariance = kernel.compute_covariance(rounded, rounded)
    system = SiteSystem(covariance, kernel.noise_variance, sites, examples.weights)
    cavities = system.compute_cavities()
    for _ in range(_LINK_STEPS):
        link = update_link(link, compute_tilted_moments(link, values, cavities), examples)
    if sites.variances.any():
        sites = update_sites(None, cavities, compute_tilted_moments(link, values, cavities))
        system = SiteSystem(covariance, kernel.noise_variance, sites, examples.weights)
    weights = system.weights.astype(np.float64)
    intercept, linear_weights = kernel.compute_linear_weights(features, weights)
    optimism = _BASE_OPTIMISM + _OPTIMISM_PER_PARAMETER * count_tuned_parameters(kernel, cavities)
    if link.noise:
        optimism += _PLATEAU_OPTIMISM
    scores = np.exp(optimism / len(values)) * compute_interval_scores(link, cavities, values)
    return Posterior(
        kernel=kernel,
        link=link,
        support_codes=examples.codes,
        weights=weights,
        intercept=intercept,
        linear_weights=linear_weights,
        site_variances=system.site_variances,
        typical_variance=float(np.median(cavities.variances)),
        score_bounds=compute_score_bounds(scores),
    )
