import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from small_models import QUICK, ROWS, assert_same_draws, impossible, line

import workbench as wb
from workbench.parallel.core_budget import stop_if_cancelled
from workbench.parallel.executors import submit_all
from workbench.parallel.settings import RunSettings
from workbench.parallel.threads import available_cores

cloudpickle.register_pickle_by_value(sys.modules[__name__])
SPAWN = multiprocessing.get_context("spawn")


class UnknownExecutor(Executor):
    """An executor of no kind that the library knows."""

    def __init__(self):
        self.pool = ThreadPoolExecutor(2)
        self.submit, self.shutdown = self.pool.submit, self.pool.shutdown


def analysis(executor):
    models = {"wide": line, "tight": partial(line, sd=0.3), "zero": impossible()}
    study = wb.fit(models, ROWS, seed=1, executor=executor, **QUICK)
    schemes = (wb.cv.kfold(3), wb.cv.future(after=25))
    return study, [wb.compare(study, criteria="loo", validation=scheme) for scheme in schemes]


@pytest.fixture(scope="module")
def local():
    return analysis(None)


def assert_same_analysis(executor, local):
    study, comparisons = analysis(executor)
    assert_same_draws(study, local[0])
    for ours, theirs in zip(comparisons, local[1], strict=True):
        pd.testing.assert_frame_equal(ours.table, theirs.table, rtol=1e-12)
        assert ours.findings == theirs.findings


def run(executor, work, tasks):
    with RunSettings(0, executor, False).runner() as runner:
        return runner.map(work, tasks, "tasks")


class ReportsItsWorker:
    """Work that says in which process it runs, and which unpacking of it that is."""

    def __init__(self):
        self.unpacked = None

    def __setstate__(self, state):
        self.unpacked = time.monotonic_ns()

    def __call__(self, task):
        time.sleep(0.1)
        return os.getpid(), self.unpacked, available_cores()


def assert_unpacked_once_with_a_share_of_cores(executor):
    pids, unpackings, shares = zip(*run(executor, ReportsItsWorker(), range(8)), strict=True)
    assert len(set(unpackings)) == len(set(pids)) and set(shares) == {
        max(1, available_cores() // 2)
    }


def run_until_stopped(folder, task):
    (folder / f"started-{os.getpid()}").touch()
    try:
        while True:
            stop_if_cancelled()
            time.sleep(0.02)
    finally:
        (folder / f"stopped-{os.getpid()}").touch()


def wait_for_file(folder, pattern):
    deadline = time.monotonic() + 240
    while not (found := list(folder.glob(pattern))):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found[0]


def assert_leaving_stops_tasks(executor, folder):
    with submit_all(executor, partial(run_until_stopped, folder), range(6)):
        started = wait_for_file(folder, "started-*")
    wait_for_file(folder, started.name.replace("started", "stopped"))
    assert run(executor, abs, [-1, -2, -3]) == [1, 2, 3]


@pytest.mark.parametrize("kind", [partial(ThreadPoolExecutor, 2), UnknownExecutor])
def test_same_results_as_a_local_run(kind, local):
    with kind() as executor:
        assert_same_analysis(executor, local)


def test_threads_share_the_cores_and_stop(tmp_path):
    with ThreadPoolExecutor(2) as pool:
        assert_unpacked_once_with_a_share_of_cores(pool)
        assert run(pool, lambda task: available_cores(), [0]) == [available_cores()]
        assert_leaving_stops_tasks(pool, tmp_path)


def test_the_first_tasks_error_is_raised_as_it_is():
    def fail(task):
        time.sleep(0.2 * (task == 0))
        raise ZeroDivisionError(task)

    with UnknownExecutor() as executor, pytest.raises(ZeroDivisionError, match="0"):
        run(executor, fail, [0, 1])


def error_of_two_arguments():
    # Made afresh, since importing Dask teaches pickle every exception class that exists by then.
    class NeedsTwoArguments(Exception):
        def __init__(self, first, second):
            super().__init__(f"{first} and {second}")

    return NeedsTwoArguments(1, 2)


@pytest.mark.parametrize(
    ("make_error", "arrives_as"),
    [
        (partial(KeyError, "xx"), KeyError),
        (partial(json.JSONDecodeError, "Its pickle drops notes", "", 0), json.JSONDecodeError),
        (error_of_two_arguments, wb.WorkbenchError),
    ],
)
def test_a_pickled_error_keeps_its_traceback_as_text(make_error, arrives_as):
    def users_own_function(task):
        raise make_error()

    with UnknownExecutor() as executor, pytest.raises(arrives_as) as caught:
        run(executor, users_own_function, [0])
    assert "in users_own_function" in "".join(caught.value.__notes__)


def test_a_seed_is_any_whole_number():
    assert [repr(RunSettings(seed).seed) for seed in (-3, np.int64(4), 5.0)] == ["-3", "4", "5"]
    for seed in (1.5, True, "1"):
        with pytest.raises(wb.WorkbenchError, match="seed must be a whole number"):
            RunSettings(seed)


def test_a_study_outlives_its_executor(local):
    with ThreadPoolExecutor(2) as pool:
        study = wb.fit({"wide": line}, ROWS, seed=1, executor=pool, **QUICK)
    table = wb.compare(study, criteria="loo", validation=wb.cv.kfold(3)).table
    assert table["elpd"]["wide"] == pytest.approx(local[1][0].table["elpd"]["wide"], 1e-12)
    with pytest.raises(wb.WorkbenchError, match="takes no more work"):
        wb.fit({"m": line()}, executor=pool, **QUICK)


def test_a_model_that_cannot_be_pickled_fails_alone():
    stuck = line()
    stuck.add_coord("locks", [threading.Lock()])
    with UnknownExecutor() as executor:
        study = wb.fit({"stuck": stuck, "good": line()}, executor=executor, **QUICK)
    assert list(study) == ["good"] and "can't be sent" in study.contents.failures[0].message


@pytest.mark.slow
def test_processes_and_a_pool_that_breaks(local, tmp_path):
    with ProcessPoolExecutor(2, SPAWN) as pool:
        assert_same_analysis(pool, local)
        assert_unpacked_once_with_a_share_of_cores(pool)
        assert_leaving_stops_tasks(pool, tmp_path)
        worker = pool.submit(os.getpid).result()

        def kill():
            wait_for_file(tmp_path, "*.nc")
            os.kill(worker, signal.SIGKILL)

        threading.Thread(target=kill, daemon=True).start()
        models = {"wide": line, "long": wb.Candidate(line, sampling={"tune": 10**7})}
        study = wb.fit(models, ROWS, seed=1, executor=pool, cache=tmp_path, **QUICK)
    assert list(study) == ["wide"] and "worker may have been killed" in repr(study.findings)
    np.testing.assert_equal(study["wide"].table.values, local[0]["wide"].table.values)


@pytest.mark.slow
def test_ctrl_c_leaves_no_forked_workers(tmp_path):
    code = f"""
import multiprocessing, concurrent.futures, workbench as wb
from small_models import *
wb.fit({{"before the fork": line()}}, **QUICK)
long = wb.Candidate(line(), sampling={{"tune": 10**7}})
with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
    models = {{"quick": line()}} | dict.fromkeys("abcde", long)
    wb.fit(models, executor=pool, cache={str(tmp_path)!r}, **QUICK)
"""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    with subprocess.Popen([sys.executable, "-c", code], env=environment, process_group=0) as child:
        try:
            wait_for_file(tmp_path, "*.nc")
            time.sleep(1)  # Python drops an interrupt that lands in the written file's finaliser.
            child.send_signal(signal.SIGINT)
            assert child.wait(30) == -signal.SIGINT
        finally:
            with pytest.raises(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)


@pytest.mark.slow
@pytest.mark.longest
def test_a_dask_cluster_that_loses_a_worker(local, tmp_path):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        with Client(cluster) as client:
            assert_same_analysis(client, local)
            assert_unpacked_once_with_a_share_of_cores(client)
            assert_leaving_stops_tasks(client, tmp_path)
            killed = []

            def kill():
                while not killed:
                    busy = [worker for worker, tasks in client.processing().items() if tasks]
                    killed.extend(client.run(os.getpid, workers=busy[:1]).values() if busy else ())
                os.kill(killed[0], signal.SIGKILL)

            (killer := threading.Thread(target=kill, daemon=True)).start()
            slow = {"seed": 1} | QUICK | {"tune": 10_000}
            models = {"a": line(), "b": line(sd=0.3), "c": line(sd=5.0)}
            study = wb.fit(models, executor=client, **slow)
            killer.join()
            assert_same_draws(study, wb.fit(models, **slow))
            assert killed[0] not in client.run(os.getpid).values()
        assert (
            wb.compare(study, criteria="loo", validation=wb.cv.kfold(2)).table["elpd"].notna().all()
        )
