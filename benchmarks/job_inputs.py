"""The functions, models and commands from which the jobs of `growth` are built."""

from dataclasses import replace
from functools import partial

import numpy as np

import walshlearn as wl
from walshlearn.cli import main as run_command_line
from walshlearn.core import ports
from walshlearn.logic.circuit import AigBuilder
from walshlearn.logic.predictors import CircuitPredictor, ParitySum

learn_quietly = partial(wl.learn, progress=False)


def sample_rows(row_count, n):
    return np.random.default_rng(0).integers(2, size=(row_count, n), dtype=bool)


def evaluate_smooth(x):
    return np.tanh(x @ np.cos(np.arange(x.shape[1])) / np.sqrt(x.shape[1])) + x[:, 0] * x[:, 1]


def build_chain(gate_count, output_count=1):
    """Return a circuit of 64 inputs in which each gate reads the previous gate and an input."""
    fanins = np.random.default_rng(0).integers(2, 130, (gate_count, 2))
    fanins[1:, 0] = 2 * (65 + np.arange(gate_count - 1)) + 1
    output_literals = 2 * (64 + gate_count - np.arange(output_count))
    return wl.Circuit(
        ports.generate_names("x", 64),
        ports.generate_names("y", output_count),
        fanins,
        output_literals,
    )


def build_controller(output_count, n=100):
    rng = np.random.default_rng(0)
    builder = AigBuilder(n)
    cubes = rng.integers(2, 2 * n + 2, (output_count, 3, 4)).tolist()
    literals = [builder.add_disjunction(map(builder.add_conjunction, each)) for each in cubes]
    return builder.build_circuit(
        ports.generate_names("x", n), ports.generate_names("y", output_count), literals
    )


def build_logic_model(circuit):
    model = learn_quietly(lambda x: x[:, 0] & x[:, 1], circuit.n)
    outputs = (
        replace(model.outputs[0], name=name, predictor=CircuitPredictor(circuit, index, "cubes"))
        for index, name in enumerate(circuit.output_names)
    )
    return replace(model, outputs=tuple(outputs), flat=False)


def build_real_model(term_count):
    model = learn_quietly(evaluate_smooth, 100, budget=100)
    spectrum = build_polynomial(term_count)
    predictor = ParitySum(spectrum.parities, spectrum.coefficients)
    return replace(
        model, outputs=(replace(model.outputs[0], spectrum=spectrum, predictor=predictor),)
    )


def build_polynomial(term_count):
    terms = np.random.default_rng(0).integers(100, size=(term_count, 5)).tolist()
    return wl.Spectrum.of({tuple(sorted(set(term))): 1 / (1 + sum(term)) for term in terms}, 100)


def write_file(path, text):
    path.write_text(text)
    return path


def build_controller_model(size):
    return build_logic_model(build_controller(size))


def run_command(*arguments):
    exit_code = run_command_line(list(map(str, arguments)), standalone_mode=False)
    assert not exit_code, arguments


def create_command_job(create_model, *templates):
    """Return a job that runs a command on `create_model(size)`. `{}` is the directory."""

    def prepare_job(directory, size):
        create_model(size).save(directory / "m.json")
        arguments = [template.format(directory) for template in templates]
        return partial(run_command, arguments[0], directory / "m.json", *arguments[1:])

    return prepare_job
