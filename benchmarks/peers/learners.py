"""walshlearn and its peers as functions `learner(oracle, n, budget, seed)` that return a predictor.

The oracle returns real numbers, with +1 and -1 for a Boolean function.
"""

import random
from functools import cache

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from shapiq.approximator import ProxySPEX
from sparse_transform.qsft.codes.BCH import BCH
from sparse_transform.qsft.qsft import transform
from sparse_transform.qsft.signals.input_signal_subsampled import SubsampledSignal
from sparse_transform.qsft.utils.query import get_bch_decoder, get_Ms_and_Ds

import walshlearn as wl

_SUBSAMPLE_COUNT = 3
_get_bch_decoder = cache(get_bch_decoder)
# sparse-transform 0.2.1 passes the keyword `errors`, which galois 0.5 calls `return_errors`.
BCH.decode = lambda code, word, errors: super(BCH, code).decode(word, return_errors=errors)


def train_walshlearn(oracle, n, budget, seed):
    return wl.learn(oracle, n, budget=budget, seed=seed, progress=False).predict


def create_lightgbm_learner(is_classifier=False, **settings):
    def train_predictor(oracle, n, budget, seed):
        x = np.random.default_rng(seed).random((budget, n)) < 0.5
        estimator_class = LGBMClassifier if is_classifier else LGBMRegressor
        return estimator_class(verbose=-1, random_state=seed, **settings).fit(x, oracle(x)).predict

    return train_predictor


class _FourierProxySPEX(ProxySPEX):
    """Keeps the spectrum, and saves the time of turning it into an interaction index."""

    def fourier_to_moebius(self, four_dict):
        self.spectrum = wl.Spectrum.of(
            {tuple(sorted(term)): value for term, value in four_dict.items()}, self.n
        )
        return {(): 0.0}


def create_proxyspex_learner(**settings):
    def train_predictor(oracle, n, budget, seed):
        proxy = LGBMRegressor(verbose=-1, random_state=seed, **settings)
        approximator = _FourierProxySPEX(n=n, index="FBII", proxy_model=proxy, random_state=seed)
        approximator.approximate(budget, oracle)
        return approximator.spectrum

    return train_predictor


def create_sparse_transform_learner(noise=0.0, degree=None, peeling="multi-detect"):
    """Return q-SFT, or SPEX if `degree` is given, with as many bins as the budget allows."""
    query_arguments = {
        "query_method": "complex",
        "subsampling_method": "qsft",
        "num_subsample": _SUBSAMPLE_COUNT,
        "num_repeat": 1,
        "delays_method_source": "joint-coded" if degree else "identity",
        "delays_method_channel": "identity",
        "t": degree,
    }

    def train_predictor(oracle, n, budget, seed):
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002 - the package draws from the global generator
        delays = np.vstack(get_Ms_and_Ds(n, 2, **query_arguments, b=1)[1][0])
        log_bin_count = max((budget // (_SUBSAMPLE_COUNT * len(delays))).bit_length() - 1, 1)
        signal = SubsampledSignal(
            func=lambda x: oracle(np.asarray(x, bool)),
            n=n,
            q=2,
            query_args=query_arguments | {"b": log_bin_count},
        )
        terms = transform(
            signal,
            reconstruct_method_source="coded" if degree else "identity",
            reconstruct_method_channel="identity",
            source_decoder=_get_bch_decoder(n, degree, "hard") if degree else None,
            b=log_bin_count,
            num_subsample=_SUBSAMPLE_COUNT,
            num_repeat=1,
            noise_sd=noise**0.5,
            peeling_method=peeling,
        )
        coefficients = {
            tuple(np.flatnonzero(mask).tolist()): float(np.real(value))
            for mask, value in terms.items()
        }
        return wl.Spectrum.of(coefficients, n)

    return train_predictor
