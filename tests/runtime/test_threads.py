"""The pool of threads, and the limits that it honours."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from svm_truth import problem_for
from threadpoolctl import threadpool_info, threadpool_limits

from widemargin import SVC
from widemargin.runtime import threads
from widemargin.runtime.interrupts import OutOfTime, check_interrupts, now, time_limit
from widemargin.runtime.threads import parallel_map, thread_count


@pytest.mark.parametrize("count", [1, 3, 40])
def test_nested_maps_do_each_item_once_and_keep_the_order(count):
    done = []

    def row(i):
        return parallel_map(lambda j: done.append((i, j)) or i * j, range(30), count)

    assert parallel_map(row, range(30), count) == [[i * j for j in range(30)] for i in range(30)]
    assert len(done) == len(set(done)) == 900


def test_an_error_ends_the_other_items_and_waits_for_them():
    barrier, running = threading.Barrier(4), set()

    def work(item):
        barrier.wait()
        if item == 2:
            raise KeyError(item)
        running.add(item)
        try:
            while True:
                time.sleep(0.02)
                check_interrupts()
        finally:
            running.remove(item)

    with pytest.raises(KeyError):
        parallel_map(work, range(4), 4)
    assert not running


def test_a_failure_never_cancels_another_call():
    def fail_often():
        for _ in range(200):
            with pytest.raises(ZeroDivisionError):
                parallel_map(lambda item: 1 / item, [1, 0, 1, 1], 3)

    with ThreadPoolExecutor(1) as pool:
        failing = pool.submit(fail_often)
        while not failing.done():
            assert parallel_map(abs, range(50), 3) == list(range(50))
        failing.result()


def test_a_time_limit_reaches_the_threads_and_ends_with_its_block():
    with time_limit(now() + 0.05), pytest.raises(OutOfTime):
        parallel_map(time.sleep, [0.01] * 10_000, 3)
    assert parallel_map(abs, [-1, -2], 2) == [1, 2]


def test_the_pool_works_in_a_thread_that_outlives_the_main_one():
    program = """
import threading
from widemargin.runtime.threads import parallel_map
def late():
    threading.main_thread().join()
    print(sum(parallel_map(abs, range(100), 4)))
threading.Thread(target=late).start()
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "4950\n"


def test_a_linear_fit_leaves_blas_as_it_was_and_other_threads_can_limit_it():
    def counts():
        return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]

    def limited():
        with threadpool_limits(1):
            return thread_count(None), set(counts())

    X, y = problem_for(SVC, 2000)
    assert "newton" in SVC(kernel="linear").fit(X, y).solvers_
    before = counts()
    SVC(kernel="linear").fit(X, y)
    assert counts() == before
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited).result() == (1, {1})


def test_omp_num_threads_holds_with_a_blas_that_cannot_be_seen(monkeypatch):
    monkeypatch.setattr(threads._blas(), "lib_controllers", [])
    monkeypatch.setattr(threads, "_cores", lambda: 8)
    monkeypatch.setattr(os, "environ", {})
    assert thread_count(None) == 8
    os.environ["OMP_NUM_THREADS"] = "1"
    assert thread_count(None) == 1 and thread_count(3) == 3
