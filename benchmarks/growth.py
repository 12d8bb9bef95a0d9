"""Time and memory of each job at a usual size and at ten times that size. It needs Linux."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import walshlearn as wl
from benchmarks.jobs import JOBS
from benchmarks.level_jobs import fit_landscape
from benchmarks.measure import print_header, print_row, time_call


def read_megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def run_in_child(function):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function).result()


def measure_job(name, size):
    """Return the job's seconds, and its peak increase of resident memory in megabytes."""
    with TemporaryDirectory() as directory, Path(directory, "stdout").open("w") as stdout:
        job = JOBS[name][0](Path(directory), size)
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak, VmHWM.
        initial_memory = read_megabytes("VmRSS")
        with redirect_stdout(stdout):
            seconds = time_call(job)[1]
        return seconds, read_megabytes("VmHWM") - initial_memory


def main(only=()):
    print_header("job", "size", "seconds", "at 10x", "ratio", "MB", "at 10x")
    # Loads the kernels, which the children inherit.
    wl.learn(wl.families.dnf(30, [3] * 4), progress=False).predict(np.ones((1, 30)))
    wl.learn(wl.families.sparse_polynomial(30, 20), progress=False)
    fit_landscape()
    for name, (_, size) in JOBS.items():
        if not only or any(word in name for word in only):
            seconds, memory = run_in_child(partial(measure_job, name, size))
            large_seconds, large_memory = run_in_child(partial(measure_job, name, 10 * size))
            print_row(
                name,
                f"{size:,}",
                f"{seconds:.2f}",
                f"{large_seconds:.2f}",
                f"{large_seconds / seconds:.1f}",
                f"{memory:.0f}",
                f"{large_memory:.0f}",
            )
