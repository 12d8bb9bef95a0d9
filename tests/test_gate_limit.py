"""`max_gates`, and the passive learners behind `fit`."""

import numpy as np
import pytest

import walshlearn as wl
from tests.support import enumerate_inputs, sample_inputs
from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.parities import Parities
from walshlearn.synthesis.passive import algebraic, maxout, rules, trees, words
from walshlearn.synthesis.passive.problem import Examples, Problem, count_gates

WEIGHTS = np.random.default_rng(0).normal(size=12)


def decode_word(bits):
    return bits @ (1 << np.arange(bits.shape[1]))


def evaluate_vote(x):
    return x[:, :12] @ WEIGHTS > WEIGHTS.sum() / 2


def evaluate_rules(x):
    return (x[:, :5] & x[:, 5:10]).sum(axis=1) + x[:, 10] >= 2


def evaluate_priority(x):
    """Return whether the first of six requests has an odd index."""
    return (x[:, :6] & ~x[:, 6:12]).argmax(axis=1) % 2


def create_examples(evaluate, row_count, seed):
    x = sample_inputs(row_count, 20, seed)
    return Examples(BitMatrix.from_array(x), evaluate(x).astype(bool))


def create_problem(evaluate, max_gates):
    return Problem(
        training=create_examples(evaluate, 1500, 0),
        validation=create_examples(evaluate, 400, 1),
        input_names=tuple(f"x{index}" for index in range(20)),
        input_indices=np.arange(20),
        parities=Parities.from_terms(20, []),
        max_gates=max_gates,
        seed=0,
    )


@pytest.mark.parametrize(
    ("learn_fits", "evaluate", "max_error"),
    [
        (
            algebraic.learn_polynomial,
            lambda x: (x[:, 3:].sum(axis=1) + x[:, :2].all(axis=1)) % 2,
            0,
        ),
        (algebraic.learn_symmetric, lambda x: (x[:, 1:].sum(axis=1) + ~x[:, 0]) % 4 < 2, 0.002),
        (
            words.learn_word_bits,
            lambda x: decode_word(x[:, :10]) * decode_word(x[:, 10:]) >> 9 & 1,
            0,
        ),
        (words.learn_word_bits, lambda x: decode_word(x[:, ::2]) >= decode_word(x[:, 1::2]), 0),
        (
            words.learn_word_bits,
            lambda x: decode_word(x[:, 9::-1]) + decode_word(x[:, :9:-1]) & 64,
            0,
        ),
        (trees.learn_trees, lambda x: (x[:, :6] & x[:, 6:12]).any(axis=1) ^ x[:, 12], 0),
        (rules.learn_votes, evaluate_vote, 0.02),
        (rules.learn_votes, evaluate_rules, 0.02),
        (maxout.learn_networks, evaluate_priority, 0.02),
    ],
)
def test_each_learner_generalizes_within_its_class(learn_fits, evaluate, max_error):
    problem = create_problem(evaluate, 700)
    classifiers = [fit.classifier for fit in learn_fits(problem)]
    best = min(classifiers, key=problem.validation.count_errors)
    assert create_examples(evaluate, 5000, 2).count_errors(best) <= max_error * 5000
    assert count_gates(best) <= 700


@pytest.mark.parametrize("shape", [(6, 1), (2, 5), (4, 3)])
def test_a_compiled_network_equals_its_arithmetic(shape):
    x = enumerate_inputs(9)
    input_indices = np.array([0, 2, 3, 4, 5, 7, 8])
    rng = np.random.default_rng(0)
    for max_weight in (0, 1, 2, 8, 32):
        groups = rng.integers(-max_weight, max_weight + 1, (*shape, len(input_indices) + 1))
        units = groups @ np.c_[x[:, input_indices], np.ones(len(x), int)].T
        values = units.max(axis=1, initial=0)
        classifier = maxout.compile_network(9, input_indices, groups)
        expected = values[::2].sum(axis=0) > values[1::2].sum(axis=0)
        assert np.array_equal(classifier(BitMatrix.from_array(x)), expected)


def test_networks_are_pruned_to_the_limit():
    problem = create_problem(lambda x: np.abs(x @ np.cos(np.arange(20))) > 1, 600)
    fits = list(maxout.learn_networks(problem))
    assert max(count_gates(fit.classifier) for fit in fits) <= 600
    assert min(problem.validation.count_errors(fit.classifier) for fit in fits) < 0.15 * 400


@pytest.mark.parametrize("max_gates", [0, 9, 60])
def test_votes_are_rounded_to_the_limit(max_gates):
    fits = list(rules.learn_votes(create_problem(evaluate_vote, max_gates)))
    assert max(count_gates(fit.classifier) for fit in fits) <= max_gates


@pytest.mark.parametrize("options", [{}, {"degree": 1}])
def test_fit_shares_the_limit_and_keeps_it_in_the_refit(tmp_path, options):
    x = sample_inputs(600, 18, 1)
    y = np.column_stack([evaluate_vote(x), x[:, 0] & x[:, 17]])
    model = wl.fit(x, 1 - 2 * y, max_gates=40, **options)
    assert len(model.netlist().gates) <= 40
    assert any("fitted again" in note for note in model.notes)
    model.save(tmp_path / "m.json")
    test_x = sample_inputs(20_000, 18)
    predicted = wl.load(tmp_path / "m.json").predict(test_x) < 0
    assert np.array_equal(predicted[:, 1], test_x[:, 0] & test_x[:, 17])
    assert np.mean(predicted[:, 0] != evaluate_vote(test_x)) <= min(model[0].error.upper, 0.3)


def test_fit_reproduces_a_dense_table_with_few_gates():
    x = sample_inputs(1500, 8)
    table = np.random.default_rng(0).random(256) < 0.5
    x = x[decode_word(x) > 0]
    for max_gates in (None, 300):
        model = wl.fit(x, table[decode_word(x)], max_gates=max_gates)
        assert np.array_equal(model.predict(x), table[decode_word(x)])
        assert len(model.netlist().gates) <= 300


def test_learn_approximates_what_does_not_fit_and_measures_that():
    def evaluate(x):
        return np.column_stack([evaluate_vote(x), x[:, 0] ^ x[:, 1]])

    model = wl.learn(evaluate, 12, max_gates=30)
    x = enumerate_inputs(12)
    errors = np.mean(model.predict(x) != evaluate(x), axis=0)
    assert len(model.netlist().gates) <= 30
    assert [output.error.estimate for output in model.outputs] == pytest.approx(errors)
    assert [output.known_wrong for output in model.outputs] == [True, False]
    assert errors[0] < 0.15


def test_a_limit_that_is_met_changes_nothing_in_learn():
    x = enumerate_inputs(12)
    limited = wl.learn(evaluate_rules, 12, max_gates=1000)
    assert limited.exact
    assert np.array_equal(limited.predict(x), evaluate_rules(x))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: wl.fit([[0], [1]], [0, 1], max_gates=-1), "max_gates"),
        (lambda: wl.fit([[0], [1]], [0.5, 2], max_gates=5), "output 0 is real"),
        (lambda: wl.fit([["a"], ["b"], ["c"]], [0, 1, 1], max_gates=5), "two values each"),
        (lambda: wl.learn(lambda x: x.sum(axis=1) / 3, 4, max_gates=5), "output 0 is real"),
        (lambda: wl.learn(lambda x: x[:, 0] > 1, levels=[[1, 2, 3]], max_gates=5), "not levels"),
    ],
)
def test_a_limit_without_meaning_is_rejected(call, message):
    with pytest.raises(wl.InputError, match=message):
        call()
