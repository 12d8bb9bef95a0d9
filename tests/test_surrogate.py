"""The Gaussian process with a link: its derivatives, invariances, links and limits."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest
from scipy.integrate import trapezoid
from scipy.stats import multivariate_normal, norm

from walshlearn.core.constraints import LevelConstraints
from walshlearn.core.input_space import InputSpace
from walshlearn.surrogate import conditioning
from walshlearn.surrogate.acquisition import choose_batch
from walshlearn.surrogate.fitting import fit_posterior, refit_posterior
from walshlearn.surrogate.kernel import FeatureLayout
from walshlearn.surrogate.likelihood import Normals, compute_tilted_moments
from walshlearn.surrogate.links import Link
from walshlearn.surrogate.propagation import SiteSystem
from walshlearn.surrogate.record import PosteriorRecord, decode_posterior, encode_posterior
from walshlearn.surrogate.search import find_top_rows
from walshlearn.surrogate.tuning import create_kernel

SPACE = InputSpace.from_levels(["abcde", "wxyz", [1, 2, 4, 8], [0, 1], "pqr"])
ALL_CODES = SPACE.enumerate_codes()


def compute_latent(codes):
    """A function with one interaction, which ignores the last variable."""
    indices = codes.astype(int)
    threads = np.interp(codes[:, 2], range(4), [1, 2, 4, 8])
    main_effects = np.array([0, 1, -1, 2, 0.5])[indices[:, 0]] - 0.7 * np.log2(threads)
    return main_effects + np.array([0, 1, 1, -1])[indices[:, 1]] * (1 + codes[:, 3] / 2)


def sample_codes(row_count, seed=0):
    return np.random.default_rng(seed).permutation(ALL_CODES)[:row_count]


def compute_relative_error(posterior, expected):
    return np.mean((posterior.predict_values(ALL_CODES) - expected) ** 2) / expected.var()


@pytest.mark.parametrize("max_degree", [None, 2])
def test_gradient_matches_finite_differences(max_degree):
    rng = np.random.default_rng(0)
    codes = sample_codes(12)
    layout = FeatureLayout.from_codes(SPACE, codes)
    features = layout.compute_features(codes)
    kernel = create_kernel(layout, features, max_degree)
    kernel = replace(kernel, mixings=tuple(rng.normal(0, 0.3, m.shape) for m in kernel.mixings))
    sites = Normals(rng.normal(size=12), rng.random(12))
    weights = rng.uniform(0.5, 2, 12)
    scale_direction = rng.normal(size=len(kernel.log_scales))
    mixing_directions = [rng.normal(size=mixing.shape) for mixing in kernel.mixings]

    def compute_evidence(step):
        pairs = zip(kernel.mixings, mixing_directions, strict=True)
        moved = replace(
            kernel,
            log_scales=kernel.log_scales + step * scale_direction,
            mixings=tuple(mixing + step * direction for mixing, direction in pairs),
        )
        noise = np.diag((sites.variances + moved.noise_variance) / weights)
        covariance = moved.compute_covariance(features, features) + noise
        return multivariate_normal(cov=covariance).logpdf(sites.means)

    covariance = kernel.compute_covariance(features, features)
    system = SiteSystem(covariance, kernel.noise_variance, sites, weights)
    embedding = kernel.embed_features(features)
    product = kernel.compute_product(embedding, embedding)
    gradient = kernel.compute_gradient(features, product, system.compute_sensitivity(), weights)
    direction = np.concatenate([scale_direction, *map(np.ravel, mixing_directions)])
    expected = (compute_evidence(1e-6) - compute_evidence(-1e-6)) / 2e-6
    assert gradient @ direction == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("kind", ["softplus", "sigmoid"])
def test_tilted_moments_match_a_fine_grid(kind):
    link = Link(kind, gain=2.0, power=1.3, noise=0.03, noise_slope=-1.0)
    values = np.array([0.0, 0.05, 0.3, 0.8])
    tilted = compute_tilted_moments(link, values, Normals(np.full(4, -0.5), np.full(4, 0.5)))
    grid = np.linspace(-6, 6, 20_001)
    outputs = link.apply_link(grid)
    densities = norm.pdf(values[:, None], outputs, link.compute_noise(outputs))
    densities *= norm.pdf(grid, -0.5, 0.5**0.5)
    totals = trapezoid(densities, grid)
    assert tilted.log_densities == pytest.approx(np.log(totals), abs=0.1)
    assert tilted.means == pytest.approx(trapezoid(densities * grid, grid) / totals, abs=0.05)


@pytest.mark.parametrize("transform", [np.positive, np.exp])
def test_noise_free_function_is_recovered_and_interpolated(transform):
    codes = sample_codes(150)
    posterior = fit_posterior(SPACE, codes, transform(compute_latent(codes)))
    assert compute_relative_error(posterior, transform(compute_latent(ALL_CODES))) < 1e-4
    between = np.array([[3, 1, 1.5, 0, level] for level in range(3)])
    predicted = posterior.predict_values(between)
    assert predicted == pytest.approx(transform(compute_latent(between)), rel=0.05)
    assert np.ptp(predicted) < 1e-3


@pytest.mark.parametrize(
    "transform", [lambda t: np.maximum(t - 1, 0), lambda t: np.minimum(t, 0), np.tanh]
)
def test_plateaus_need_no_transform(transform):
    codes = sample_codes(150)
    values = transform(compute_latent(codes)) + np.random.default_rng(0).normal(0, 0.01, 150)
    posterior = fit_posterior(SPACE, codes, values)
    assert compute_relative_error(posterior, transform(compute_latent(ALL_CODES))) < 0.02


def test_two_valued_additive_output_is_exact():
    values = 1 + 0.5 * (ALL_CODES[:, 0] == 3)
    posterior = fit_posterior(SPACE, ALL_CODES[::7], values[::7])
    assert posterior.predict_values(ALL_CODES) == pytest.approx(values, abs=1e-6)


def test_level_order_changes_no_prediction():
    rng = np.random.default_rng(1)
    codes = sample_codes(250)
    values = np.tanh(compute_latent(codes)) + rng.normal(0, 0.1, 250)

    def reorder_levels(rows):
        return np.column_stack([(3 * rows[:, 0] + 1) % 5, 3 - rows[:, 1], rows[:, 2:]])

    expected = fit_posterior(SPACE, codes, values).predict_values(ALL_CODES)
    reordered = fit_posterior(SPACE, reorder_levels(codes), values)
    assert reordered.predict_values(reorder_levels(ALL_CODES)) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("max_exact_rows", [100, 1000])
def test_boolean_output_gets_probabilities(monkeypatch, max_exact_rows):
    monkeypatch.setattr(conditioning, "MAX_EXACT_ROWS", max_exact_rows)
    codes = sample_codes(150)
    posterior = fit_posterior(SPACE, codes, 1.0 * (compute_latent(codes) > 0.1), is_boolean=True)
    probabilities = posterior.predict_values(ALL_CODES)
    assert 0 <= probabilities.min() <= probabilities.max() <= 1
    assert np.mean((probabilities > 0.5) == (compute_latent(ALL_CODES) > 0.1)) > 0.92


def test_max_degree_one_gives_the_additive_projection():
    values = compute_latent(ALL_CODES[::3])
    posterior = fit_posterior(SPACE, ALL_CODES[::3], values, max_degree=1)
    table = posterior.predict_values(ALL_CODES).reshape(SPACE.level_counts)
    assert np.abs(np.diff(np.diff(table, axis=1), axis=3)).max() < 1e-9


def test_rows_of_low_weight_count_little():
    codes = sample_codes(120)
    is_wrong = np.arange(120) % 4 == 0
    values = compute_latent(codes) + 3 * is_wrong
    weighted = fit_posterior(SPACE, codes, values, weights=np.where(is_wrong, 1e-3, 4 / 3))
    assert compute_relative_error(weighted, compute_latent(ALL_CODES)) < 0.02


@pytest.mark.parametrize(
    "values",
    [[3.0], [0.0, 0.0, 0.0], [1e-30, 2e-30, 9e-30], [1e60, -1e60, 0.0], [0.0] * 14 + [5.0]],
)
def test_tiny_tables_give_finite_predictions(values):
    values = np.array(values)
    predicted = fit_posterior(SPACE, sample_codes(len(values)), values).predict_values(ALL_CODES)
    assert np.isfinite(predicted).all()
    assert values.min() < 0 or predicted.min() >= 0


def test_refit_replaces_a_link_that_cannot_give_the_new_values():
    codes = sample_codes(120)
    values = np.exp(compute_latent(codes))
    posterior = fit_posterior(SPACE, codes, values)
    values[0] = 0
    assert posterior.link.kind == "exponential"
    assert np.isfinite(refit_posterior(posterior, codes, values).predict_values(codes)).all()


@pytest.mark.parametrize("shift", [0.0, 0.25])
def test_approximate_posterior_is_accurate_and_calibrated(monkeypatch, shift):
    monkeypatch.setattr(conditioning, "MAX_EXACT_ROWS", 100)
    rng = np.random.default_rng(0)
    codes = sample_codes(400).astype(float)
    codes[0, 2] = 1 + shift  # a fractional code rules out the factored covariance
    posterior = fit_posterior(SPACE, codes, compute_latent(codes) + rng.normal(0, 0.2, 400))
    expected = compute_latent(ALL_CODES)
    assert compute_relative_error(posterior, expected) < 0.005
    lower, upper = posterior.predict_interval(ALL_CODES, 0.9)
    new_values = expected + rng.normal(0, 0.2, len(expected))
    assert np.mean((lower <= new_values) & (new_values <= upper)) > 0.8  # 3 sigma for 80 scores


def test_record_round_trips_and_is_validated():
    codes = sample_codes(40)
    posterior = fit_posterior(SPACE, codes, np.tanh(compute_latent(codes)))
    text = msgspec.json.encode(encode_posterior(posterior))
    record = msgspec.json.decode(text, type=PosteriorRecord)
    decoded = decode_posterior(record, SPACE)
    assert np.array_equal(decoded.predict_values(ALL_CODES), posterior.predict_values(ALL_CODES))
    assert np.array_equal(
        decoded.predict_interval(codes, 0.9), posterior.predict_interval(codes, 0.9)
    )
    for field in ("level_ranks", "log_scales", "mixings", "support_codes", "linear_weights"):
        truncated = msgspec.structs.replace(record, **{field: getattr(record, field)[1:]})
        with pytest.raises(ValueError, match=field):
            decode_posterior(truncated, SPACE)


def test_beam_search_finds_the_optimum_of_many_variables():
    space = InputSpace.from_levels(["abcd"] * 60)
    rng = np.random.default_rng(0)
    effects = rng.normal(size=(60, 4))
    constraints = LevelConstraints(space, [{0: int(effects[0].argmax())}])
    best = find_top_rows(lambda rows: effects[np.arange(60), rows].sum(axis=1), constraints, 3, rng)
    assert best.scores[0] == pytest.approx(np.sort(effects[0])[-2] + effects[1:].max(axis=1).sum())
    assert not best.is_exhaustive


@pytest.mark.parametrize("sign", [1, -1])
def test_batch_is_new_allowed_and_includes_the_optimum(sign):
    constraints = LevelConstraints(SPACE, [{0: 3}, {0: 2}])
    codes = sample_codes(100)
    codes = codes[constraints.is_allowed(codes)]
    rng = np.random.default_rng(0)
    batch = choose_batch(
        constraints, codes, compute_latent(codes), codes, 12, rng, is_maximized=sign > 0
    )
    assert len(np.unique(np.vstack([codes, batch]), axis=0)) == len(codes) + 12
    assert constraints.is_allowed(batch).all()
    best_value = (sign * compute_latent(constraints.enumerate_allowed())).max()
    assert (sign * compute_latent(batch)).max() == best_value
