"""Gaussian process regression on all parities of odd degree, or all of even degree.

A parity's prior variance is the product of one weight for each of its inputs. The sum over all
parities is then a product too, which gives both the kernel and the indices in closed form.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from walshlearn.attribution.algebra import MAX_CHUNK_CELLS
from walshlearn.bits.runtime import FloatArray, IntArray

_SCALE_EXPONENTS = (-5, -1, 0)
SCALES = 2.0 ** np.array(_SCALE_EXPONENTS)
"""Each component multiplies all rates by one of these, so the components' spectra decay with the
degree at different speeds. With powers of 2, one exponential and its squares serve them all."""
_RELATIVE_JITTER = 1e-9
_KERNEL_BLOCK_ROWS = 64  # Keeps the temporary arrays in the CPU cache.


@dataclass(frozen=True)
class ProductPrior:
    """A mixture of product kernels. In a component, input i has the weight tanh(scale * rates[i]).

    With z the inner product of two sign vectors under `rates`, a component's kernel is proportional
    to sinh(scale * z) for the odd part, and to cosh(scale * z) - 1 for the even part.

    Attributes:
        parity: -1 for the odd part of a function, and 1 for the even part.
        rates: Shape (n,). Their sum must be under 700, or the kernel overflows.
        amplitudes: The variance of each component.
        noise_variance: The variance that the kernel does not explain.
    """

    parity: int
    rates: FloatArray
    amplitudes: FloatArray
    noise_variance: float

    @property
    def ridge(self) -> float:
        """The term that is added to the kernel's diagonal."""
        return float(self.noise_variance + _RELATIVE_JITTER * self.amplitudes.sum())

    @property
    def gains(self) -> FloatArray:
        """For each component, the factor of exp(scale * z) in the kernel."""
        total_rates = SCALES * self.rates.sum()
        if self.parity == 1:
            return np.asarray(self.amplitudes / (4 * np.sinh(total_rates / 2) ** 2))
        return np.asarray(self.amplitudes / (2 * np.sinh(total_rates)))

    def iter_components(
        self, left_signs: FloatArray, right_signs: FloatArray
    ) -> Iterator[tuple[FloatArray, FloatArray]]:
        """Yield each component's kernel, and its exponential term gain * exp(scale * z).

        Both have the shape (len(left_signs), len(right_signs)).
        """
        exponential = (left_signs * (SCALES[0] * self.rates)) @ right_signs.T
        np.exp(exponential, out=exponential)
        squaring_counts = np.diff(_SCALE_EXPONENTS, prepend=_SCALE_EXPONENTS[0])
        for squaring_count, gain in zip(squaring_counts, self.gains, strict=True):
            for _ in range(squaring_count):
                np.square(exponential, out=exponential)
            direct = gain * exponential
            kernel = self.parity * gain / exponential
            kernel += direct
            if self.parity == 1:
                kernel -= 2 * gain
            yield kernel, direct

    def compute_kernel(self, left_signs: FloatArray, right_signs: FloatArray) -> FloatArray:
        """Return the prior covariances, of shape (len(left_signs), len(right_signs))."""
        return np.asarray(sum(each for each, _ in self.iter_components(left_signs, right_signs)))

    def invert_cholesky(self, kernel: FloatArray) -> FloatArray:
        """Return the lower triangular W for which `W.T @ W` inverts `kernel` plus `ridge`.

        Only the lower triangle of `kernel` is read, and `kernel` is overwritten.
        """
        from scipy.linalg import lapack

        kernel[np.diag_indices_from(kernel)] += self.ridge
        upper = lapack.dpotrf(kernel.T, overwrite_a=True)[0]
        return np.asarray(lapack.dtrtri(upper, overwrite_c=True)[0].T)


@dataclass(frozen=True)
class KernelFit:
    """The posterior mean of several outputs under `prior`.

    Attributes:
        prior: The kernel.
        signs: The training inputs as +1 and -1, of shape (training rows, n).
        dual_coefficients: The weight of each training row, of shape (training rows, outputs).
        residuals: For every row, also outside the training set, the outputs minus the fit.
        leave_one_out_residuals: The same under a fit that excludes that row.
    """

    prior: ProductPrior
    signs: FloatArray
    dual_coefficients: FloatArray
    residuals: FloatArray
    leave_one_out_residuals: FloatArray

    @classmethod
    def from_samples(
        cls, prior: ProductPrior, signs: FloatArray, values: FloatArray, max_training_rows: int
    ) -> Self:
        """Fit the first `max_training_rows` of `signs` and `values`, and score all rows."""
        training_signs = signs[:max_training_rows]
        training_count = len(training_signs)
        kernel = np.zeros((training_count, training_count))
        for start in range(0, training_count, _KERNEL_BLOCK_ROWS):
            stop = start + _KERNEL_BLOCK_ROWS
            kernel[start:stop, :stop] = prior.compute_kernel(
                training_signs[start:stop], training_signs[:stop]
            )
        whitening = prior.invert_cholesky(kernel)
        coefficients = whitening.T @ (whitening @ values[:training_count])
        precisions = np.einsum("pq,pq->q", whitening, whitening)
        test_residuals = []
        for start in range(training_count, len(signs), _KERNEL_BLOCK_ROWS):
            block = slice(start, start + _KERNEL_BLOCK_ROWS)
            predictions = prior.compute_kernel(signs[block], training_signs) @ coefficients
            test_residuals.append(values[block] - predictions)
        return cls(
            prior,
            training_signs,
            coefficients,
            np.concatenate([prior.ridge * coefficients, *test_residuals]),
            np.concatenate([coefficients / precisions[:, None], *test_residuals]),
        )

    def compute_effects(
        self, sets: IntArray, means: FloatArray, node_weights: FloatArray
    ) -> FloatArray:
        """Return a weighted sum of the fit's expected discrete derivatives in each of `sets`.

        Args:
            sets: Input indices, of shape (sets, set size).
            means: The mean sign of the other inputs at each node, symmetric about 0.
            node_weights: The weight of each node.

        Returns:
            An array of shape (sets, outputs).
        """
        set_size = int(sets.shape[1])
        # The term exp(-scale * z) has the effects of exp(scale * z) at the opposite mean.
        node_weights = node_weights + self.prior.parity * (-1) ** set_size * node_weights[::-1]
        rates = SCALES[:, None, None] * self.prior.rates
        # An input's factor in exp(scale * z) has these expectations where its training sign is +1
        # and -1. Rows are the pairs of a component and a node.
        cosh = np.cosh(rates)
        sinh = np.sinh(rates)
        positive = cosh + means[:, None] * sinh
        negative = cosh - means[:, None] * sinh
        shape = (-1, self.signs.shape[1])
        log_factors = np.log(positive * negative).reshape(shape).sum(axis=1) / 2
        products = np.exp(
            self.signs @ np.log(positive / negative).reshape(shape).T / 2 + log_factors
        )
        products *= np.outer(self.prior.gains, node_weights).ravel()
        # A derivative multiplies the product by offset + slope * (the input's training sign).
        offsets = (sinh / negative - sinh / positive).reshape(shape)
        slopes = (-sinh / negative - sinh / positive).reshape(shape)

        def expand_product(chunk: IntArray, coefficients: FloatArray) -> FloatArray:
            """Return each training row's effects, after differentiating in `chunk`'s columns."""
            if not chunk.shape[1]:
                return np.asarray(products @ coefficients)
            inputs = chunk[:, 0]
            effects = expand_product(chunk[:, 1:], coefficients * slopes[:, inputs])
            effects *= self.signs[:, inputs]
            effects += expand_product(chunk[:, 1:], coefficients * offsets[:, inputs])
            return effects

        chunk_size = max(MAX_CHUNK_CELLS // (set_size * sum(products.shape)), 1)
        return np.concatenate(
            [
                expand_product(sets[start : start + chunk_size], np.ones(1)).T
                @ self.dual_coefficients
                for start in range(0, len(sets), chunk_size)
            ]
        )
