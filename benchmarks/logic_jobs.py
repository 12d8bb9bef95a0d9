"""Jobs of any size on truth tables, sums of products and netlists. See `jobs`."""

from functools import partial

import numpy as np

import walshlearn as wl
from benchmarks.job_inputs import (
    build_controller,
    build_controller_model,
    build_logic_model,
    create_command_job,
    learn_quietly,
    run_command,
    sample_rows,
    write_file,
)
from walshlearn import families
from walshlearn.bits.sampling import enumerate_inputs
from walshlearn.core import ports
from walshlearn.logic.circuit import AigBuilder


def write_dump(directory, word_count):
    """Write a dump of 8 outputs. `word_count` is rounded to a power of two."""
    n = round(np.log2(word_count))
    outputs = build_controller(8, n).simulate(enumerate_inputs(n, 1 << n)).to_array()
    (path := directory / "dump.bin").write_bytes(np.packbits(outputs, bitorder="little"))
    return path


def format_bit_strings(x):
    return ["".join(row) for row in np.where(x, "1", "0").tolist()]


def prepare_pla_examples_job(directory, size):
    rows = format_bit_strings(sample_rows(size, 41))
    text = ".i 40\n.o 1\n.type fr\n" + "".join(f"{row[:40]} {row[40]}\n" for row in rows)
    return partial(wl.read_table, write_file(directory / "examples.pla", text))


def prepare_truth_table_job(directory, size):
    rows = format_bit_strings(sample_rows(size, 41))
    lines = (",".join(f"{row[:-2]}X{row[-1]}") for row in rows)
    text = "\n".join([",".join([*ports.generate_names("x", 40), "y"]), *lines])
    return partial(wl.read_table, write_file(directory / "table.csv", text), "y")


def build_cover_model(product_count):
    """Return a model of one output of 40 inputs, a sum of products of 12 literals."""
    rng = np.random.default_rng(0)
    builder = AigBuilder(40)
    cubes = [2 * rng.choice(40, 12, False) + rng.integers(2, 4, 12) for _ in range(product_count)]
    literal = builder.add_disjunction(builder.add_conjunction(cube.tolist()) for cube in cubes)
    return build_logic_model(builder.build_circuit(ports.generate_names("x", 40), ["y"], [literal]))


def prepare_continuation_job(_, size):
    model = build_controller_model(size)
    return partial(learn_quietly, build_controller(size), initial_model=model)


def prepare_continuation_command(directory, size):
    model = build_controller_model(5)
    model.save(directory / "m.json")
    model.export(directory / "box.aig")
    rows = write_file(directory / "rows", "\n".join(format_bit_strings(sample_rows(size, 100))))
    options = "--initial-model", directory / "m.json", "--examples", rows
    return partial(
        run_command, "learn", directory / "box.aig", *options, "-o", directory / "n.json"
    )


def prepare_gate_limit_job(_, size):
    x = sample_rows(size, 20)
    return partial(wl.fit, x, families.dnf(20, [4] * 12)(x), max_gates=20)


LOGIC_JOBS = {
    "read .bin: words, times 8": (
        lambda directory, size: partial(wl.read_dump, write_dump(directory, size)),
        2**18,
    ),
    "read .pla: examples": (prepare_pla_examples_job, 10_000),
    "read .csv: truth table rows with X": (prepare_truth_table_job, 10_000),
    "learn: continued outputs": (prepare_continuation_job, 10),
    "learn with max_gates: outputs": (
        lambda _, size: partial(learn_quietly, build_controller(size), max_gates=5 * size),
        2,
    ),
    "fit with max_gates: rows": (prepare_gate_limit_job, 1000),
    "format_equations, sop: outputs": (
        lambda _, size: partial(build_controller_model(size).format_equations, "sop"),
        30,
    ),
    "export .pla: products": (
        lambda directory, size: partial(build_cover_model(size).export, directory / "m.pla"),
        4,
    ),
    "export .blif, optimized: outputs": (
        lambda directory, size: partial(build_controller_model(size).export, directory / "m.blif"),
        10,
    ),
    "command learn: dump words, times 8": (
        lambda directory, size: partial(
            run_command, "learn", write_dump(directory, size), "-o", directory / "m.json"
        ),
        2**13,
    ),
    "command learn --initial-model: examples": (prepare_continuation_command, 1000),
    "command export .pla: outputs": (
        create_command_job(build_controller_model, "export", "{}/m.pla"),
        30,
    ),
    "command export .c: outputs": (
        create_command_job(build_controller_model, "export", "{}/m.c"),
        30,
    ),
}
