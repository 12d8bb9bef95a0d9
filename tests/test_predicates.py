"""The predicate learners, on shuffled and partly inverted inputs, against exact answers."""

from contextlib import suppress

import numpy as np
import pytest

from walshlearn.bits.gf2 import compute_null_space, enumerate_span
from walshlearn.logic.expressions.graph import ExpressionGraph
from walshlearn.logic.expressions.lowering import count_gates
from walshlearn.structure.context import Context
from walshlearn.structure.predicates.outputs import learn_output_predicates
from walshlearn.structure.predicates.targets import learn_predicate
from walshlearn.structure.queries import BudgetExhaustedError, Examples, QueryCache


class Experiment:
    """An oracle whose inputs are permuted, and the context that learns it."""

    def __init__(self, design, input_count, *, invert=False, query_budget=20_000):
        self.rng = np.random.default_rng(7)
        self.design = design
        self.permutation = self.rng.permutation(input_count)
        self.inversions = (self.rng.random(input_count) < 0.3) & invert
        no_inputs = np.zeros((0, input_count), bool)
        self.context = Context(
            graph=ExpressionGraph(input_count),
            cache=QueryCache(Examples(no_inputs, self.query_oracle(no_inputs)), query_budget),
            rng=self.rng,
        )

    def query_oracle(self, inputs):
        return np.column_stack(self.design((inputs ^ self.inversions)[:, self.permutation]))

    def run_task(self, task):
        try:
            inputs = next(task)
            while True:
                inputs = task.send(self.query_oracle(inputs))
        except StopIteration as stop:
            return stop.value

    def learn_outputs(self):
        indices = range(self.context.cache.output_count)
        self.run_task(learn_output_predicates(self.context, indices))
        return self.context.output_nodes

    def add_word(self, offset, width):
        return self.context.graph.add_input_word(self.permutation[offset : offset + width].tolist())

    def assert_equivalent(self, nodes, design_inputs=None):
        """Compare `nodes` with the design on mixed inputs and on `design_inputs`."""
        densities = np.resize([0.5, 0.25, 0.75, 1 / 16, 15 / 16], (10_000, 1))
        rows = self.rng.random((len(densities), len(self.permutation))) < densities
        if design_inputs is not None:
            rows = np.vstack([rows, design_inputs])
        inputs = rows[:, np.argsort(self.permutation)] ^ self.inversions
        predicted = self.context.graph.evaluate(list(nodes.values()), inputs)
        np.testing.assert_array_equal(predicted, self.query_oracle(inputs)[:, list(nodes)])


def get_word(x, offset, width, *, signed=False):
    value = x[:, offset : offset + width] @ (1 << np.arange(width))
    return value - (value >> width - 1 << width) if signed else value


def create_near_ties(width, input_count, word_count=2):
    """Return rows whose first `word_count` words differ in about one bit each."""
    rng = np.random.default_rng(1)
    rows = rng.random((5000, input_count)) < 0.5
    flips = rng.random((len(rows), word_count * width)) < 1 / width
    rows[:, : word_count * width] = np.tile(rows[:, :width], word_count) ^ flips
    return rows


def test_null_space_equals_brute_force():
    rng = np.random.default_rng(0)
    for row_count in range(10):
        rows = rng.integers(256, size=row_count).tolist()
        expected = [v for v in range(256) if not any((v & row).bit_count() % 2 for row in rows)]
        assert sorted(enumerate_span(compute_null_space(rows, 8))) == expected


def test_affine_map_is_learned_beside_other_outputs():
    matrix = np.random.default_rng(2).integers(2, size=(40, 12))
    experiment = Experiment(
        lambda x: [*(x @ matrix % 2 == 1).T, x[:, 0] & x[:, 1]], 40, invert=True
    )
    nodes = experiment.learn_outputs()
    assert set(range(12)) <= set(nodes)
    experiment.assert_equivalent(nodes)
    assert experiment.context.cache.query_count < 1000


def correct_hamming(x):
    syndrome = np.bitwise_xor.reduce(x[:, :21] * np.arange(1, 22), axis=1)
    return [*(x[:, i - 1] ^ (syndrome == i) for i in range(1, 22) if i & i - 1), syndrome != 0]


def correct_with_flags(x):
    syndrome = np.bitwise_xor.reduce(x[:, :39] * np.arange(39), axis=1)
    is_odd = x[:, :39].sum(axis=1) % 2 == 1
    data = [x[:, i] ^ (syndrome == i) for i in range(39) if i & i - 1]
    return [*data, (syndrome != 0) & is_odd, (syndrome != 0) & ~is_odd]


def correct_with_gated_check_bits(x):
    gated = x.copy()
    gated[:, [0, 1, 3, 7, 15]] &= x[:, [21]]
    return correct_hamming(gated)


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize(
    ("design", "input_count", "max_gates"),
    [
        (correct_hamming, 21, 216),
        (correct_with_flags, 45, 500),
        (correct_with_gated_check_bits, 22, 240),
    ],
)
def test_error_correctors_are_learned(design, input_count, max_gates, invert):
    experiment = Experiment(design, input_count, invert=invert, query_budget=2500)
    nodes = experiment.learn_outputs()
    assert len(nodes) == experiment.context.cache.output_count
    experiment.assert_equivalent(nodes)
    assert count_gates(experiment.context.graph, list(nodes.values())) <= max_gates


def test_flag_that_was_accepted_as_a_parity_is_repaired():
    experiment = Experiment(correct_with_flags, 39)
    graph = experiment.context.graph
    experiment.context.output_nodes[32] = graph.add_xor(*map(graph.get_input, range(39)))
    nodes = experiment.learn_outputs()
    assert len(nodes) == 34
    experiment.assert_equivalent(nodes)


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize("width", [16, 32])
def test_comparator_is_exact_near_ties(width, invert):
    def compare(x):
        a, b = (get_word(x, offset, width) for offset in (0, width))
        signed_a, signed_b = (get_word(x, offset, width, signed=True) for offset in (0, width))
        return [a < b, a == b, a >= b, signed_a > signed_b]

    experiment = Experiment(compare, 2 * width, invert=invert, query_budget=100 * width)
    nodes = experiment.learn_outputs()
    assert len(nodes) == 4
    experiment.assert_equivalent(nodes, create_near_ties(width, 2 * width))


@pytest.mark.parametrize(
    "predicate",
    [
        lambda x: (get_word(x, 0, 12) <= get_word(x, 12, 12)) & x[:, 24] & ~x[:, 25] | x[:, 26],
        lambda x: (get_word(x, 0, 12) == get_word(x, 12, 12)) & x[:, 24],
        lambda x: get_word(x, 0, 12) + get_word(x, 12, 12) + x[:, 24] >= 2**12,
    ],
    ids=["gated", "equality", "carry"],
)
def test_comparison_among_unused_inputs(predicate):
    experiment = Experiment(lambda x: [predicate(x)], 40)
    nodes = experiment.learn_outputs()
    assert len(nodes) == 1
    experiment.assert_equivalent(nodes, create_near_ties(12, 40))


def test_window_between_two_words():
    def is_inside(x):
        low, value, high = (get_word(x, offset, 10) for offset in (0, 10, 20))
        return [(low <= value) & (value < high)]

    experiment = Experiment(is_inside, 30, query_budget=3500)
    nodes = experiment.learn_outputs()
    assert len(nodes) == 1
    experiment.assert_equivalent(nodes, create_near_ties(10, 30, word_count=3))


def test_constant_bounds_are_exact_on_every_input():
    def decode(x):
        address = get_word(x, 0, 15)
        return [address > 0x2D19, (address >= 0x1345) & (address < 0x6789) & x[:, 15]]

    experiment = Experiment(decode, 16, invert=True)
    nodes = experiment.learn_outputs()
    assert len(nodes) == 2
    experiment.assert_equivalent(nodes, np.arange(2**16)[:, None] >> np.arange(16) & 1 == 1)


def test_partial_target_gives_the_compared_words():
    def compare(x):
        return [get_word(x, 0, 10) < get_word(x, 10, 10), get_word(x, 0, 10) != get_word(x, 10, 10)]

    experiment = Experiment(compare, 20)
    context = experiment.context
    node = experiment.run_task(learn_predicate(context, lambda _, y: (y[:, 0], y[:, 1])))
    assert node is not None
    expected = {tuple(word) for word in experiment.permutation.reshape(2, 10).tolist()}
    assert set(context.input_words) == expected


def compute_flags(x):
    total = (get_word(x, 0, 16) + get_word(x, 16, 16)) % 2**16
    signed_total = get_word(x, 0, 16, signed=True) + get_word(x, 16, 16, signed=True)
    return [
        (signed_total < -(2**15)) | (signed_total >= 2**15),
        total == 0,
        np.bitwise_count(total) % 2 == 0,
        (total > 41_234) & x[:, 32],
        (total >= 1000) & (total <= 30_001),
        total < get_word(x, 0, 16),
    ]


def create_flag_experiment():
    experiment = Experiment(compute_flags, 33)
    operands = [experiment.add_word(offset, 16) for offset in (0, 16)]
    experiment.context.words += [*operands, experiment.context.graph.add_sum(*operands)]
    return experiment


def test_flags_of_a_learned_sum():
    experiment = create_flag_experiment()
    nodes = experiment.learn_outputs()
    assert len(nodes) == 6
    a = np.arange(2**16) * 12_345 % 2**16
    every_total = a | (np.arange(2**16) - a) % 2**16 << 16 | 1 << 32
    experiment.assert_equivalent(nodes, every_total[:, None] >> np.arange(33) & 1 == 1)


def create_control_logic(x):
    rng = np.random.default_rng(3)
    literals = np.hstack([x, ~x])
    covers = rng.integers(literals.shape[1], size=(60, 3, 4))
    return list(literals[:, covers].all(axis=3).any(axis=2).T)


def test_control_logic_costs_few_queries():
    experiment = Experiment(create_control_logic, 100)
    assert experiment.learn_outputs() == {}
    assert experiment.context.cache.query_count < 1000


@pytest.mark.parametrize("query_budget", [0, 200, 450])
def test_budget_is_never_exceeded(query_budget):
    experiment = Experiment(correct_with_flags, 39, query_budget=query_budget)
    with suppress(BudgetExhaustedError):
        experiment.learn_outputs()
    assert len(experiment.context.cache.examples.inputs) <= query_budget
