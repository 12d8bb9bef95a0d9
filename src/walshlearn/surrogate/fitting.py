"""Fitting a `Posterior` to examples: the choice of a link, tuning, and the final conditioning."""

from contextlib import ContextDecorator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from walshlearn.bits.runtime import FloatArray
from walshlearn.core.input_space import InputSpace
from walshlearn.surrogate.conditioning import MAX_EXACT_ROWS, condition_on_examples
from walshlearn.surrogate.examples import Examples
from walshlearn.surrogate.kernel import FeatureLayout
from walshlearn.surrogate.likelihood import Normals
from walshlearn.surrogate.links import Link, create_candidate_links
from walshlearn.surrogate.posterior import Posterior
from walshlearn.surrogate.tuning import Tuner, create_kernel
from walshlearn.utils.errors import InputError

MAX_FEATURES = 16_384


@dataclass(frozen=True, kw_only=True)
class FittingConfig:
    """The schedule of a fit. Counts decide everything, so that a fit is reproducible.

    Attributes:
        selection_rows: The rows on which links compete.
        selection_rounds: For each round, its iterations and the number of links that it keeps.
        link_penalty: The log density that a link with fitted parameters must gain.
        max_exact_error: A link without a plateau wins below this unexplained share of variance.
        small_rows: Up to this many rows, tuning uses double precision.
        block_rows: The size of a block in tuning.
        max_quick_rows: With more rows, the blocks and the iterations are doubled.
        max_tuning_rows: The rows on which the kernel is tuned.
        max_tuning_entries: Upper bound on their number times the features.
        tuning_work: The iterations of tuning times their rows, within `iteration_range`.
        iteration_range: The fewest and the most iterations of tuning.
        warmup_iterations: The earlier iterations, on one block and without level similarity.
        max_joint_iterations: After this many, level similarity is tuned alone. Tuned for long
            with the scales, it absorbs noise, whose estimate then falls and lets it absorb more.
        max_retuned_rows: A refit of a posterior of at most this many rows is a new fit.
    """

    selection_rows: int = 256
    selection_rounds: tuple[tuple[int, int], ...] = ((2, 2), (3, 2), (3, 1))
    link_penalty: float = 6.0
    max_exact_error: float = 1e-3
    small_rows: int = 200
    block_rows: int = 512
    max_quick_rows: int = 2048
    max_tuning_rows: int = 8192
    max_tuning_entries: int = 2**22
    tuning_work: int = 14_000
    iteration_range: tuple[int, int] = (8, 21)
    warmup_iterations: int = 9
    max_joint_iterations: int = 12
    max_retuned_rows: int = 100


_CONFIG = FittingConfig()
# A threaded BLAS rounds differently on each number of cores, and tuning would amplify that.
_use_one_thread: ContextDecorator = ThreadpoolController().wrap(limits=1, user_api="blas")


@_use_one_thread
def fit_posterior(
    space: InputSpace,
    codes: NDArray[Any],
    values: FloatArray,
    *,
    is_boolean: bool = False,
    max_degree: int | None = None,
    seed: int = 0,
    weights: FloatArray | None = None,
) -> Posterior:
    """Choose a link, tune the kernel, and condition it on the examples.

    Args:
        space: The variables.
        codes: The inputs, with shape (rows, variables). There must be at least one row.
        values: The finite output for each row; 0 or 1 if `is_boolean`.
        is_boolean: Whether to predict the probability of 1.
        max_degree: The most variables in a term. A limit rules out a link for real outputs.
        seed: Seeds the choice of the rows on which the kernel is tuned.
        weights: Positive, with mean 1. A row's noise variance is divided by its weight.

    Raises:
        InputError: The variables have too many levels in all.
    """
    rng = np.random.default_rng(seed)
    examples = Examples.from_arrays(codes, values, weights, is_boolean, rng)
    layout = FeatureLayout.from_codes(space, examples.codes)
    if (feature_count := len(layout.column_groups)) > MAX_FEATURES:
        raise InputError(
            f"the variables have about {feature_count:,} levels in all; "
            f"the limit for a regression is {MAX_FEATURES:,}"
        )
    if max_degree is not None and max_degree >= len(space.variables):
        max_degree = None
    tuning_rows = min(_CONFIG.max_tuning_rows, _CONFIG.max_tuning_entries // feature_count)
    dtype = np.float64 if len(examples) <= _CONFIG.small_rows else np.float32
    features = layout.compute_features(examples.codes[:tuning_rows], dtype)
    kernel = create_kernel(layout, features, max_degree)
    links = [Link("probit")] if is_boolean else create_candidate_links(examples.values)
    if max_degree is not None:
        links = links[:1]
    tuners = [Tuner(kernel, link, examples, features, rng) for link in links]
    tuner = _select_tuner(tuners)
    _run_tuning(tuner, len(features))
    return condition_on_examples(tuner.kernel, tuner.link, examples, tuner.cavities, rng)


@_use_one_thread
def refit_posterior(
    posterior: Posterior,
    codes: NDArray[Any],
    values: FloatArray,
    *,
    weights: FloatArray | None = None,
) -> Posterior:
    """Return the posterior for other examples, with the tuned kernel and link of `posterior`.

    This is much cheaper than `fit_posterior`. It suits all rows after a test on held-out ones.
    With few rows, where each counts, or with outputs that the link cannot give, it tunes again.
    """
    link = posterior.link
    kernel = posterior.kernel
    is_boolean = link.kind == "probit"
    if len(posterior.weights) <= _CONFIG.max_retuned_rows or not link.covers_values(values):
        space = InputSpace(tuple(basis.variable for basis in kernel.layout.bases))
        return fit_posterior(
            space,
            codes,
            values,
            is_boolean=is_boolean,
            max_degree=kernel.max_degree,
            weights=weights,
        )
    rng = np.random.default_rng(0)
    examples = Examples.from_arrays(codes, values, weights, is_boolean, rng)
    means = posterior.predict_latent_means(examples.codes[:MAX_EXACT_ROWS])
    priors = Normals(means, np.full(len(means), posterior.typical_variance))
    return condition_on_examples(kernel, link, examples, priors, rng)


def _select_tuner(tuners: list[Tuner]) -> Tuner:
    """Return the tuner whose link predicts best, by successive elimination on the first rows.

    A plateau gives repeated outputs a high density even if a link without one reproduces them
    exactly. So the best of those always survives, and wins if it leaves next to nothing.
    """
    rows = _CONFIG.selection_rows
    for iteration_count, link_count in _CONFIG.selection_rounds:
        for tuner in tuners:
            for _ in range(iteration_count):
                tuner.run_iteration(rows, rows, with_scales=True, with_mixings=False)
        tuners.sort(key=_score_tuner, reverse=True)
        simplest = next(tuner for tuner in tuners if not tuner.link.noise)
        tuners = list(dict.fromkeys([*tuners[:link_count], simplest]))
    residuals = simplest.sites.means - simplest.cavities.means
    is_exact = np.mean(residuals**2) < _CONFIG.max_exact_error * simplest.sites.means.var()
    return simplest if is_exact else tuners[0]


def _score_tuner(tuner: Tuner) -> float:
    return tuner.log_density - (_CONFIG.link_penalty if tuner.link.noise else 0.0)


def _run_tuning(tuner: Tuner, row_count: int) -> None:
    iteration_count = int(np.clip(_CONFIG.tuning_work // row_count, *_CONFIG.iteration_range))
    block_rows = _CONFIG.block_rows
    if row_count > _CONFIG.max_quick_rows:
        iteration_count *= 2
        block_rows *= 2
    for _ in range(_CONFIG.warmup_iterations):
        tuner.run_iteration(block_rows, block_rows, with_scales=True, with_mixings=False)
    for index in range(iteration_count):
        with_scales = index < _CONFIG.max_joint_iterations or not tuner.kernel.mixings
        tuner.run_iteration(row_count, block_rows, with_scales=with_scales, with_mixings=True)
