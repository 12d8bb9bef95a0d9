"""Tuning of the kernel and the link, by ascent of the marginal likelihood between site updates."""

from dataclasses import dataclass, replace

import numpy as np

from walshlearn.bits.runtime import FloatArray, IntArray
from walshlearn.surrogate.examples import Examples
from walshlearn.surrogate.kernel import FeatureLayout, Kernel, Matrix
from walshlearn.surrogate.likelihood import Normals, compute_tilted_moments, update_link
from walshlearn.surrogate.links import Link
from walshlearn.surrogate.propagation import SiteSystem, extend_sites, update_sites


@dataclass(frozen=True, kw_only=True)
class TuningConfig:
    """The prior of the kernel's parameters, and the optimizer's steps. Scales move in logarithms.

    Attributes:
        additive_variance: The initial variance of the additive part over the examples.
        embedding_variance: The initial total variance of the embedding.
        amplitude: The initial standard deviation of the product part.
        noise: The initial standard deviation of the latent noise.
        scale_spread: The width of the Student prior that draws the groups' scales to their mean.
        scale_tail: Its degrees of freedom. Few let an irrelevant variable's scale vanish.
        common_spread: The width of the weak priors on that mean, the amplitude and the noise.
        mixing_spreads: The prior root mean square of the norm of a row of a mixing matrix, if the
            other rows predict a latent value fully, and if they do not at all. In the first case,
            similarity has only noise left to fit.
        mixing_step: The fraction of the way to the fixed point that a mixing matrix moves.
        max_mixing_distance: Upper bound on that way, in the units of `mixing_spreads`.
        initial_step: The first step of each scale.
        max_step: Upper bound on a step.
        step_growth: The factor on a step after the gradient kept its sign.
        step_decay: The factor after it changed its sign.
        min_log_scale: Lower bound on the logarithm of a scale.
        max_log_scale: Upper bound on it.
    """

    additive_variance: float = 0.4
    embedding_variance: float = 0.7
    amplitude: float = 0.7
    noise: float = 0.4
    scale_spread: float = 0.6
    scale_tail: float = 2.0
    common_spread: float = 2.0
    mixing_spreads: tuple[float, float] = (0.25, 1.2)
    mixing_step: float = 0.35
    max_mixing_distance: float = 0.5
    initial_step: float = 0.4
    max_step: float = 0.8
    step_growth: float = 1.3
    step_decay: float = 0.7
    min_log_scale: float = -12.0
    max_log_scale: float = 3.0


_CONFIG = TuningConfig()


def create_kernel(layout: FeatureLayout, features: Matrix, max_degree: int | None) -> Kernel:
    """Return the kernel at which tuning starts. It treats all variables and levels alike."""
    variables = layout.group_variables
    shares = 1 / np.bincount(variables)[variables]
    shares /= max(1.0, float(features.var(axis=0) @ shares[layout.column_groups]))
    log_scales = np.concatenate(
        [
            np.log(_CONFIG.additive_variance * shares) / 2,
            np.log(_CONFIG.embedding_variance * shares) / 2,
            np.log([_CONFIG.amplitude, _CONFIG.noise]),
        ]
    )
    widths = [columns.stop - columns.start for columns in layout.similarity_slices]
    return Kernel(layout, log_scales, tuple(np.zeros((each, each)) for each in widths), max_degree)


class Tuner:
    """Optimizes a kernel and a link on the first rows of some examples.

    Scales follow the signs of their gradients with adaptive steps (Rprop), since they must cross
    many orders of magnitude in few iterations.

    Args:
        kernel: The initial kernel.
        link: The initial link.
        examples: The examples.
        features: The features of those that tuning may use.
        rng: Divides them into blocks.

    Attributes:
        sites: The sites of the rows used so far.
        cavities: Their leave-one-out distributions within their blocks.
        log_density: The weighted sum of the log densities of their outputs under those.
    """

    def __init__(
        self,
        kernel: Kernel,
        link: Link,
        examples: Examples,
        features: Matrix,
        rng: np.random.Generator,
    ) -> None:
        self.kernel = kernel
        self.link = link
        self.sites = Normals(np.zeros(0), np.zeros(0))
        self.cavities = self.sites
        self.log_density = -np.inf
        self._examples = examples
        self._features = features
        self._rng = rng
        self._prior_means = create_kernel(kernel.layout, features, None).log_scales
        self._steps = np.full(len(kernel.log_scales), _CONFIG.initial_step)
        self._signs = np.zeros(len(kernel.log_scales))

    def run_iteration(
        self, row_count: int, block_rows: int, *, with_scales: bool, with_mixings: bool
    ) -> None:
        """Update the sites, and take a step in the parameters.

        Args:
            row_count: The most rows to use. It must not decrease between calls.
            block_rows: Rows are divided anew into independent blocks of at most this size.
            with_scales: Whether to tune the link and the kernel's scales.
            with_mixings: Whether to tune the similarity of levels.
        """
        examples = self._examples.select_rows(slice(min(row_count, len(self._features))))
        if len(examples) > len(self.sites.means):
            self.sites = extend_sites(self.sites, self.link, examples.values)
            self._steps = np.maximum(self._steps, _CONFIG.initial_step / 2)
        order = self._rng.permutation(len(examples))
        blocks = np.array_split(order, -(-len(examples) // block_rows))
        block_cavities, gradients = zip(*map(self._solve_block, blocks), strict=True)
        cavities = Normals.concatenate_parts(list(block_cavities))
        self.cavities = cavities.select_rows(np.argsort(order))
        tilted = compute_tilted_moments(self.link, examples.values, self.cavities)
        self.sites = update_sites(self.sites, self.cavities, tilted)
        self.log_density = float(tilted.log_densities @ examples.weights)
        scale_gradient, mixing_gradient = np.split(np.sum(gradients, axis=0), [len(self._steps)])
        if with_scales:
            self.link = update_link(self.link, tilted, examples)
            self.kernel = replace(self.kernel, log_scales=self._step_scales(scale_gradient))
        if with_mixings:
            self.kernel = replace(self.kernel, mixings=self._step_mixings(mixing_gradient))

    def _solve_block(self, rows: IntArray) -> tuple[Normals, FloatArray]:
        """Return the cavities of `rows`, and the gradient of their log marginal likelihood."""
        kernel = self.kernel
        features = self._features[rows]
        weights = self._examples.weights[rows]
        embedding = kernel.embed_features(features)
        product = kernel.compute_product(embedding, embedding)
        covariance = kernel.compute_additive(features, features)
        covariance += product
        system = SiteSystem(
            covariance, kernel.noise_variance, self.sites.select_rows(rows), weights
        )
        gradient = kernel.compute_gradient(features, product, system.compute_sensitivity(), weights)
        return system.compute_cavities(), gradient

    def _step_scales(self, gradient: FloatArray) -> FloatArray:
        signs = np.sign(gradient + self._compute_prior_gradient())
        self._steps[signs * self._signs > 0] *= _CONFIG.step_growth
        self._steps[signs * self._signs < 0] *= _CONFIG.step_decay
        self._steps = np.minimum(self._steps, _CONFIG.max_step)
        self._signs = signs
        log_scales = self.kernel.log_scales + signs * self._steps
        return np.asarray(np.clip(log_scales, _CONFIG.min_log_scale, _CONFIG.max_log_scale))

    def _step_mixings(self, gradient: FloatArray) -> tuple[FloatArray, ...]:
        """Move each matrix toward its prior variance times its gradient, which is the optimum."""
        spread = _compute_mixing_spread(self.cavities)
        mixings = []
        for mixing in self.kernel.mixings:
            entries, gradient = np.split(gradient, [mixing.size])
            target = entries.reshape(mixing.shape) * spread**2 / len(mixing)
            distance = float(np.linalg.norm(target - mixing)) / np.sqrt(len(mixing))
            fraction = _CONFIG.mixing_step / max(1.0, distance / _CONFIG.max_mixing_distance)
            mixings.append(mixing + fraction * (target - mixing))
        return tuple(mixings)

    def _compute_prior_gradient(self) -> FloatArray:
        """Return the gradient of the log prior in the kernel's `log_scales`."""
        deviations = self.kernel.log_scales - self._prior_means
        groups = deviations[:-2].reshape(2, -1)
        means = groups.mean(axis=1, keepdims=True)
        offsets = groups - means
        tail = _CONFIG.scale_tail
        slopes = (tail + 1) * offsets / (tail * _CONFIG.scale_spread**2 + offsets**2)
        slopes -= slopes.mean(axis=1, keepdims=True)
        slopes += np.tanh(means / _CONFIG.common_spread) / groups.shape[1]
        return -np.append(slopes, np.tanh(deviations[-2:] / _CONFIG.common_spread) / 2)


def count_tuned_parameters(kernel: Kernel, cavities: Normals) -> float:
    """Return the effective number of parameters that tuning fitted, after MacKay (1992)."""
    squares = sum(len(mixing) * float(np.sum(mixing**2)) for mixing in kernel.mixings)
    groups = kernel.log_scales[:-2].reshape(2, -1)
    offsets = groups - groups.mean(axis=1, keepdims=True)
    shares = offsets**2 / (_CONFIG.scale_tail * _CONFIG.scale_spread**2 + offsets**2)
    return squares / _compute_mixing_spread(cavities) ** 2 + float(shares.sum())


def _compute_mixing_spread(cavities: Normals) -> float:
    unexplained = float(np.median(cavities.variances))
    ratio = np.sqrt(unexplained / (unexplained + cavities.means.var()))
    return float(np.interp(ratio, (0, 1), _CONFIG.mixing_spreads))
