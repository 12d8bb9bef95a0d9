"""Jobs of any size. Each takes a directory and a size, and returns the call to be timed."""

from functools import partial

import numpy as np

import walshlearn as wl
from benchmarks.job_inputs import (
    build_chain,
    build_controller,
    build_controller_model,
    build_logic_model,
    build_polynomial,
    build_real_model,
    create_command_job,
    evaluate_smooth,
    learn_quietly,
    sample_rows,
    write_file,
)
from benchmarks.level_jobs import LEVEL_JOBS
from benchmarks.logic_jobs import LOGIC_JOBS
from walshlearn import families
from walshlearn.core import ports
from walshlearn.formats.writers import get_writer


def format_csv(row_count, n):
    x = sample_rows(row_count, n)
    cells = np.full((row_count, 2 * n), ord(","), np.uint8)
    cells[:, ::2] = x + ord("0")
    lines = (
        f"{row.tobytes().decode()}{y:.5f}\n"
        for row, y in zip(cells, evaluate_smooth(x), strict=True)
    )
    return ",".join([*ports.generate_names("x", n), "y\n"]) + "".join(lines)


def create_netlist_job(suffix):
    def prepare_job(directory, size):
        path = directory / f"chain.{suffix}"
        circuit = build_chain(size)
        path.write_bytes(get_writer(path)(circuit, "chain", []))
        return partial(wl.read_circuit, path)

    return prepare_job


def prepare_bench_job(directory, size):
    gates = "".join(f"g{index} = NAND(g{index + 1}, b)\n" for index in range(size))
    text = f"INPUT(g{size})\nINPUT(b)\nOUTPUT(g0)\n{gates}"
    return partial(wl.read_circuit, write_file(directory / "chain.bench", text))


def prepare_pla_job(directory, size):
    cubes = np.random.default_rng(0).choice(list("01--"), (size, 48))
    text = ".i 40\n.o 8\n" + "".join("".join(cube) + "\n" for cube in cubes)
    return partial(wl.read_circuit, write_file(directory / "cubes.pla", text))


def prepare_xlsx_job(directory, size):
    from openpyxl import Workbook

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet()
    for row in [[*"abcdefghi", "y"], *np.c_[sample_rows(size, 9), np.arange(size)].tolist()]:
        sheet.append(row)
    workbook.save(directory / "table.xlsx")
    return partial(wl.read_table, directory / "table.xlsx", "y")


def create_csv_job(get_shape):
    return lambda directory, size: partial(
        wl.read_table, write_file(directory / "table.csv", format_csv(*get_shape(size))), "y"
    )


def prepare_predict_job(directory, size):
    write_file(directory / "rows.csv", format_csv(size, 100))
    return create_command_job(
        lambda _: build_logic_model(build_controller(5)), "predict", "{}/rows.csv"
    )(directory, size)


def prepare_resume_job(directory, size):
    run_job = partial(
        learn_quietly, evaluate_smooth, 40, budget=size, refine=False, journal=directory / "journal"
    )
    run_job()
    return run_job


def prepare_forbidden_job(_, size):
    index_sets = np.random.default_rng(0).integers(100, size=(size, 8)).tolist()
    forbid = [dict.fromkeys(inputs, 1) for inputs in index_sets]
    return partial(learn_quietly, families.dnf(100, [3] * 4), budget=5000, forbid=forbid)


def create_fit_job(get_shape, oracle=evaluate_smooth):
    return lambda _, size: partial(wl.fit, x := sample_rows(*get_shape(size)), oracle(x))


def build_chain_model(size):
    return build_logic_model(build_chain(100 * size, size))


JOBS = {
    "read .aig: a chain of gates": (create_netlist_job("aig"), 100_000),
    "read .aag: a chain of gates": (create_netlist_job("aag"), 100_000),
    "read .blif: a chain of gates": (create_netlist_job("blif"), 100_000),
    "read .bench: a chain of gates": (prepare_bench_job, 100_000),
    "read .v: a chain of gates": (create_netlist_job("v"), 3000),
    "read .pla: cubes": (prepare_pla_job, 10_000),
    "read .csv: rows": (create_csv_job(lambda size: (size, 30)), 100_000),
    "read .csv: columns": (create_csv_job(lambda size: (1000, size)), 1000),
    "read .xlsx: rows": (prepare_xlsx_job, 10_000),
    "find_spectrum: inputs": (
        lambda _, n: partial(wl.find_spectrum, families.dnf(n, [4] * 4), theta=0.1),
        300,
    ),
    "find_spectrum: terms": (
        lambda _, size: partial(wl.find_spectrum, families.sparse_polynomial(80, size)),
        300,
    ),
    "find_spectrum: outputs": (
        lambda _, size: partial(wl.find_spectrum, build_controller(size), theta=0.1),
        30,
    ),
    "learn: inputs": (lambda _, n: partial(learn_quietly, families.dnf(n, [5] * 8)), 300),
    "learn: outputs": (lambda _, size: partial(learn_quietly, build_controller(size)), 100),
    "learn: queries, real": (
        lambda _, size: partial(learn_quietly, evaluate_smooth, 50, budget=size),
        10_000,
    ),
    "learn: forbidden combinations": (prepare_forbidden_job, 100),
    "learn: resumed queries": (prepare_resume_job, 50_000),
    "fit: rows, real": (create_fit_job(lambda size: (size, 40)), 20_000),
    "fit: rows, Boolean": (
        create_fit_job(lambda size: (size, 40), families.dnf(40, [4] * 8)),
        20_000,
    ),
    "fit: inputs": (create_fit_job(lambda size: (3000, size)), 100),
    "explain: queries": (
        lambda _, size: partial(wl.explain, evaluate_smooth, 40, budget=size),
        2000,
    ),
    "explain: inputs": (lambda _, n: partial(wl.explain, evaluate_smooth, n, budget=2000), 100),
    "analysis.shapley: terms": (
        lambda _, size: partial(wl.analysis.shapley, build_polynomial(size), 2),
        10_000,
    ),
    "predict: rows": (
        lambda _, size: partial(build_real_model(1000).predict, sample_rows(size, 100)),
        500_000,
    ),
    "predict: terms": (
        lambda _, size: partial(build_real_model(size).predict, sample_rows(200_000, 100)),
        3000,
    ),
    "predict: outputs that share gates": (
        lambda _, size: partial(build_chain_model(size).predict, sample_rows(20_000, 64)),
        100,
    ),
    "confidence: outputs that share gates": (
        lambda _, size: partial(build_chain_model(size).confidence, sample_rows(20_000, 64)),
        100,
    ),
    "check: gates": (
        lambda _, size: partial(wl.check, build_controller_model(size), build_controller(size)),
        100,
    ),
    "save: terms": (
        lambda directory, size: partial(build_real_model(size).save, directory / "m.json"),
        30_000,
    ),
    "command predict: rows": (prepare_predict_job, 30_000),
    "command show: terms": (create_command_job(build_real_model, "show"), 30_000),
    "command show: outputs": (create_command_job(build_controller_model, "show"), 1000),
    "command export: outputs": (
        create_command_job(build_controller_model, "export", "{}/m.v"),
        1000,
    ),
    "command export: a chain of gates": (
        create_command_job(lambda size: build_logic_model(build_chain(size)), "export", "{}/m.aig"),
        100_000,
    ),
    "command report: terms": (
        create_command_job(build_real_model, "report", "-o", "{}/m.html"),
        30_000,
    ),
    "command report: outputs": (
        create_command_job(build_controller_model, "report", "-o", "{}/m.html"),
        1000,
    ),
    "predict_interval: rows": (
        lambda _, size: partial(
            build_real_model(1000).predict_interval, sample_rows(size, 100), 0.5
        ),
        200_000,
    ),
    "find_optimum: terms": (lambda _, size: build_real_model(size).find_optimum, 100),
    "compute_effects: terms": (
        lambda _, size: partial(wl.analysis.compute_effects, build_polynomial(size)),
        3000,
    ),
    **LOGIC_JOBS,
    **LEVEL_JOBS,
}
