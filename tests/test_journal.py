"""Runs resume from journals, and parallel queries give the serial result."""

import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import walshlearn as wl
from tests.devices import INPUT_COUNT, PROGRAM, evaluate_controller, read_query_log
from tests.support import ROOT, RecordingOracle
from walshlearn import families
from walshlearn.bits.matrix import BitMatrix
from walshlearn.cli import main
from walshlearn.oracles.adapters import FunctionOracle
from walshlearn.oracles.parallel import ParallelOracle

DNF = families.dnf(30, [4] * 8)


@pytest.fixture(autouse=True)
def enter_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def serialize_model(model):
    model.save("saved.json")
    return Path("saved.json").read_bytes()


@pytest.mark.parametrize(
    "inner", [DNF, families.sparse_polynomial(30, 10), lambda x: 2 * x[:, :3] - 1]
)
def test_a_run_resumes_after_any_failure(inner):
    uninterrupted = RecordingOracle(inner)
    rng = np.random.default_rng(0)
    expected = serialize_model(wl.learn(uninterrupted, 30, budget=5000))
    query_count = 0
    for max_queries in sorted(rng.integers(len(uninterrupted.rows), size=4)):

        def interrupt_after_limit(x, max_queries=max_queries):
            nonlocal query_count
            if query_count > max_queries:
                raise KeyboardInterrupt
            query_count += len(x)
            return inner(x)

        with pytest.raises(KeyboardInterrupt):
            wl.learn(
                interrupt_after_limit,
                30,
                budget=5000,
                journal="j",
                batch_size=50,
                fill_batches=False,
            )
    resumed = RecordingOracle(inner)
    assert serialize_model(wl.learn(resumed, 30, budget=5000, journal="j")) == expected
    # Each of the four resumptions rechecks up to an eighth, and the tests are never replayed.
    assert query_count + len(resumed.rows) <= (1 + 4 / 8 + 1 / 12) * len(uninterrupted.rows)


@pytest.mark.slow
def test_the_same_command_resumes_after_kill_and_ctrl_c():
    Path("box.py").write_text("import time" + PROGRAM + "        time.sleep(0.0005)\n")
    arguments = [
        "learn",
        "--command",
        f"{sys.executable} box.py queries",
        "--inputs",
        str(INPUT_COUNT),
        "--budget",
        "4000",
    ]
    assert CliRunner().invoke(main, [*arguments, "-o", "uninterrupted.json"]).exit_code == 0
    uninterrupted_count = len(read_query_log(Path("queries")))
    for step, signal_number in enumerate([signal.SIGKILL, signal.SIGINT, signal.SIGKILL], 1):
        with subprocess.Popen(
            [sys.executable, "-m", "walshlearn", *arguments, "-o", "m.json"],
            stderr=subprocess.DEVNULL,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            while Path("queries").stat().st_size < (INPUT_COUNT + 1) * (
                uninterrupted_count + 900 * step
            ):
                assert process.poll() is None
                time.sleep(0.01)
            process.send_signal(signal_number)
    assert "The journal answered" in CliRunner().invoke(main, [*arguments, "-o", "m.json"]).stdout
    assert Path("m.json").read_bytes() == Path("uninterrupted.json").read_bytes()
    # The program serves under 2,000 queries a second.
    assert len(read_query_log(Path("queries"))) < 2 * uninterrupted_count + 3 * 2000
    assert "Starting afresh" in CliRunner().invoke(main, [*arguments, "-o", "m.json"]).stderr
    assert Path("m.json.old.journal").exists()


def test_a_larger_budget_replays_the_journal_but_draws_fresh_tests():
    first = RecordingOracle(DNF)
    second = RecordingOracle(DNF)
    wl.learn(first, 30, budget=4000, journal="j")
    model = wl.learn(second, 30, budget=12_000, journal="j")
    assert model.resume_counts[0] > 3500
    assert (
        model.queries
        == model.resume_counts[0] + len(second.rows) - model.resume_counts[1]
        <= 12_000
    )
    tests = second.rows[-model.error.tests - model.skewed_error.tests : -model.skewed_error.tests]
    assert not {row.tobytes() for row in tests} & {row.tobytes() for row in first.rows}


def test_a_noisy_oracle_replays_each_repeated_query_separately():
    rng = np.random.default_rng(0)

    def evaluate_with_noise(x):
        return DNF(x) ^ (rng.random(len(x)) < 0.1)

    first, second = (
        wl.learn(evaluate_with_noise, 30, budget=20_000, journal="j") for _ in range(2)
    )
    assert second.resume_counts[0] > 0.85 * first.queries
    assert second.spectrum == first.spectrum
    assert np.array_equal(second.netlist().gates, first.netlist().gates)
    with pytest.raises(wl.FormatError, match="no longer answers"):
        wl.learn(lambda x: ~evaluate_with_noise(x), 30, budget=20_000, journal="j")


@pytest.mark.parametrize(
    ("oracle", "n", "message"),
    [
        (lambda x: DNF(x) ^ x[:, 0], 30, "no longer answers"),
        (lambda x: x[:, :2], 30, "1 outputs, but the box has 2"),
        (evaluate_controller, INPUT_COUNT, "30 inputs, not 20"),
    ],
)
def test_a_journal_of_another_oracle_is_rejected(oracle, n, message):
    wl.learn(DNF, budget=500, journal="j")
    with pytest.raises(wl.FormatError, match=message):
        wl.learn(oracle, n, budget=500, journal="j")


def test_other_files_are_rejected_and_unmodified():
    Path("notes").write_text("my notes " * 100)
    with closing(sqlite3.connect("data")) as database:
        database.execute("CREATE TABLE mine (a)")
    for name in ("notes", "data"):
        original_bytes = Path(name).read_bytes()
        with pytest.raises(wl.FormatError, match=r"not a (database|walshlearn journal)"):
            wl.learn(DNF, budget=100, journal=name)
        assert Path(name).read_bytes() == original_bytes


def test_two_runs_cannot_share_a_journal():
    with pytest.raises(wl.FormatError, match="another run"):
        wl.learn(lambda x: wl.learn(DNF, budget=9, journal="j"), 30, journal="j")


def test_a_full_disk_gives_a_message_and_leaves_the_journal_readable():
    wl.learn(DNF, budget=2000, journal="j")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
    try:
        with pytest.raises(wl.FormatError, match="disk full") as caught:
            wl.learn(DNF, theta=0.03, journal="j")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(caught.value.model.spectrum) > 10
    model = wl.learn(DNF, budget=2000, journal="j")
    assert model.resume_counts[0] >= 0.9 * model.queries


def test_a_journal_with_a_view_is_refused():
    wl.learn(DNF, budget=50, journal="j")
    infinite_query = (
        "WITH RECURSIVE k(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM k) SELECT id FROM k"
    )
    with closing(sqlite3.connect("j")) as database:
        database.executescript(f"DROP TABLE batches; CREATE VIEW batches AS {infinite_query}")
    with pytest.raises(wl.FormatError, match="not a walshlearn journal"):
        wl.learn(DNF, budget=50, journal="j")


def test_a_special_sqlite_name_is_an_ordinary_file():
    wl.learn(DNF, budget=50, journal=":memory:")
    assert wl.learn(DNF, budget=50, journal=":memory:").resume_counts[0] >= 40


def test_a_journal_of_format_version_1_opens():
    shutil.copy(ROOT / "tests/data/v1.journal", "j")
    assert (
        wl.learn(evaluate_controller, INPUT_COUNT, budget=2000, journal="j").resume_counts[0] >= 100
    )


def test_threads_give_the_serial_model_with_bounded_pending_calls():
    oracle = RecordingOracle(DNF)
    with ThreadPoolExecutor(4) as pool:
        submit = pool.submit
        queue_sizes = []
        pool.submit = lambda *job: queue_sizes.append(pool._work_queue.qsize()) or submit(*job)
        model = wl.learn(oracle, 30, budget=5000, executor=pool, batch_size=7)
    assert serialize_model(model) == serialize_model(wl.learn(DNF, budget=5000))
    assert max(map(len, oracle.batches)) <= 7
    assert max(queue_sizes) <= 8


def test_processes_give_the_serial_model():
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        model = wl.learn(evaluate_controller, INPUT_COUNT, budget=2000, executor=pool)
    assert serialize_model(model) == serialize_model(
        wl.learn(evaluate_controller, INPUT_COUNT, budget=2000)
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "oracle_arguments", [["box.py:box"], ["--command", f"{sys.executable} program.py queries"]]
)
def test_workers_on_the_command_line(oracle_arguments):
    Path("box.py").write_text("box = lambda x: x[:, 0] & x[:, 3]\n")
    Path("program.py").write_text(PROGRAM)
    arguments = [
        sys.executable,
        "-m",
        "walshlearn",
        "learn",
        *oracle_arguments,
        "--inputs",
        str(INPUT_COUNT),
        "--budget",
        "2000",
    ]
    for extra_arguments in (["-o", "a.json"], ["--workers", "3", "-o", "b.json"]):
        subprocess.run([*arguments, *extra_arguments], check=True, capture_output=True)
    assert Path("a.json").read_bytes() == Path("b.json").read_bytes()


@pytest.mark.filterwarnings("ignore")
def test_dask_does_not_deduplicate_equal_queries():
    from distributed import Client

    def add_noise(x):
        return x[:, 0] + np.random.default_rng().normal(size=len(x))

    options = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 1, "protocol": "tcp"}
    with Client(processes=False, **options) as client:
        outputs = ParallelOracle(
            FunctionOracle(add_noise, 1), client.get_executor(), None
        ).query_batch(BitMatrix.create_zeros(1, 8))
    assert len(set(outputs.get_column(0))) == 8


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_a_dask_worker_may_be_killed_midway():
    from distributed import LocalCluster

    Path("box.py").write_text(
        "import os, pathlib, signal\ncalls = 0\ndef box(x):\n    global calls\n    calls += 1\n"
        f"    flag = pathlib.Path({str(Path('killed').resolve())!r})\n"
        "    if calls == 100 and not flag.exists():\n"
        "        flag.touch()\n        os.kill(os.getpid(), signal.SIGKILL)\n"
        "    return x[:, 0] & x[:, 3] ^ x[:, 17]\n"
    )
    arguments = ["learn", "box.py:box", "--inputs", str(INPUT_COUNT), "--budget", "1000"]
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster:
        extra_arguments = ["--dask", cluster.scheduler_address, "-o", "a.json"]
        assert (
            CliRunner()
            .invoke(main, [*arguments, *extra_arguments], catch_exceptions=False)
            .exit_code
            == 0
        )
    assert Path("killed").exists()
    CliRunner().invoke(main, [*arguments, "-o", "b.json"])
    assert Path("a.json").read_bytes() == Path("b.json").read_bytes()
