"""The contract of `Learner` and `Hypothesis`, for every registered learner."""

from contextlib import suppress

import numpy as np
import pytest

import walshlearn as wl
from tests.harness import run_task
from tests.support import sample_mixed_inputs
from walshlearn.bits.matrix import BitMatrix
from walshlearn.core.ports import generate_names
from walshlearn.core.properties import QueryCost
from walshlearn.core.tasks import LimitReached
from walshlearn.logic.circuit import AigBuilder
from walshlearn.logic.cubes import DONT_CARE
from walshlearn.logic.predictors import CircuitPredictor
from walshlearn.synthesis.circuit_hypothesis import CircuitHypothesis
from walshlearn.synthesis.learner import SynthesisProblem
from walshlearn.synthesis.membership import MembershipOracle
from walshlearn.synthesis.registry import load_factories
from walshlearn.synthesis.sensitivity import scan_sensitivity

INPUT_COUNT = 24
MAX_ITERATIONS = 12
TEST_INPUTS = sample_mixed_inputs(4000, INPUT_COUNT)


def evaluate_outputs(x):
    """Every learner must learn at least one of these outputs. A new class may need another."""
    return np.column_stack(
        [
            x[:, 0] & ~x[:, 5] | x[:, 7] & x[:, 9],
            x[:, :19].sum(axis=1) > 9,
            (x[:, :9].sum(axis=1) % 2 == 1) & (x[:, 6:20].sum(axis=1) % 2 == 1),
            x[:, 3:22].sum(axis=1) % 2 == 1,
        ]
    )


@pytest.fixture(scope="module")
def spectra():
    return dict(enumerate(wl.find_spectrum(evaluate_outputs, INPUT_COUNT, theta=0.1)))


@pytest.fixture(params=load_factories())
def factory(request):
    return load_factories()[request.param]


def create_initial_hypothesis():
    """Return output 0, less a part of its second product."""
    builder = AigBuilder(INPUT_COUNT)
    x = builder.input_literals
    second_product = builder.add_conjunction([x[7], x[9], builder.add_or(x[1], x[2])])
    literal = builder.add_or(builder.add_and(x[0], x[5] ^ 1), second_product)
    circuit = builder.build_circuit(generate_names("x", INPUT_COUNT), ["y"], [literal])
    return CircuitHypothesis(CircuitPredictor(circuit, 0, "cubes"))


def create_learners(context, factory, spectra):
    yield from context.sample.query_and_store(context.sample_next_inputs(600))
    membership = MembershipOracle(context)
    yield from membership.collect_initial_examples()
    sensitivity = yield from scan_sensitivity(membership)
    problem = SynthesisProblem(
        membership=membership,
        sensitivity=sensitivity,
        spectra=spectra,
        initial_hypotheses={0: create_initial_hypothesis()},
    )
    return membership, factory.create_learners(problem, list(spectra))


def find_counterexamples(hypothesis, output_index):
    predicted = hypothesis(BitMatrix.from_array(TEST_INPUTS)).get_column(0)
    return TEST_INPUTS[predicted != evaluate_outputs(TEST_INPUTS)[:, output_index]][:16]


def learn_first_output(context, factory, spectra):
    """Return the first hypothesis that passes all tests, and the queries so far."""
    membership, learners = yield from create_learners(context, factory, spectra)
    for output_index, learner in learners.items():
        counterexamples = TEST_INPUTS[:0]
        for _ in range(MAX_ITERATIONS):
            is_consistent = yield from learner.propose_hypothesis(counterexamples, 2000)
            if learner.has_failed:
                assert not is_consistent
                break
            if is_consistent:
                remaining = find_counterexamples(learner.hypothesis, output_index)
                assert not set(map(bytes, remaining)) & set(map(bytes, counterexamples))
                if not len(counterexamples := remaining):
                    return learner.hypothesis, context.budget.query_count
                inputs = BitMatrix.from_array(counterexamples)
                yield from membership.query_batch(inputs, store_examples=True)
    pytest.fail("the learner learned none of the outputs")


def run_learner(factory, spectra, **options):
    def create_task(context):
        return learn_first_output(context, factory, spectra)

    return run_task(create_task, evaluate_outputs, INPUT_COUNT, **options)


def test_a_factory_has_a_priority_for_each_query_cost(factory):
    assert factory.priorities.keys() == set(QueryCost)


def test_a_hypothesis_equals_its_gates_and_samples_valid_cubes(factory, spectra):
    hypothesis, _ = run_learner(factory, spectra)
    builder = AigBuilder(INPUT_COUNT)
    names = [f"x{index}" for index in range(INPUT_COUNT)]
    circuit = builder.build_circuit(names, ["y"], [hypothesis.emit_nodes(builder)])
    inputs = BitMatrix.from_array(TEST_INPUTS)
    assert np.array_equal(circuit.simulate(inputs).words, hypothesis(inputs).words)
    cubes = hypothesis.sample_boundary(np.random.default_rng(0), 7)
    assert (cubes.shape, cubes.dtype) == ((7, INPUT_COUNT), np.int8)
    assert np.isin(cubes, [0, 1, DONT_CARE]).all()
    assert hypothesis.form


def test_a_seed_determines_the_queries(factory, spectra):
    first, second = (run_learner(factory, spectra)[1] for _ in range(2))
    assert first == second


def test_a_learner_keeps_to_the_query_limit(factory, spectra):
    def exhaust_budget(context):
        membership, learners = yield from create_learners(context, factory, spectra)
        membership.query_limit = context.budget.query_count + 5
        with suppress(LimitReached):
            for learner in learners.values():
                yield from learner.propose_hypothesis(TEST_INPUTS[:0], 2000)
        return membership.query_limit - context.budget.query_count

    assert run_task(exhaust_budget, evaluate_outputs, INPUT_COUNT) >= 0
