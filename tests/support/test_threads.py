"""Work shared among threads gives the same results and errors as without them, and leaves nothing behind."""

import threading
from contextlib import closing

import numpy as np
import pytest
import threadpoolctl

from helpers import random
from pymiopen.support.array_team import ArrayTeam
from pymiopen.support.blas import one_blas_thread
from pymiopen.support.threads import Team, pipeline, threaded_map


def blas_threads():
    return {library["num_threads"] for library in threadpoolctl.threadpool_info() if library["user_api"] == "blas"}


def test_calls_run_at_once_and_the_first_is_the_callers():
    barrier = threading.Barrier(3, timeout=30)

    def meet(_):
        barrier.wait()
        return threading.current_thread()

    with closing(Team(3)) as team:
        first, *helpers = team.map(meet, range(3))
    assert first is threading.current_thread()
    assert not any(helper.is_alive() for helper in helpers)


def test_nested_calls_keep_their_order():
    with closing(Team(3)) as team:
        table = team.map(lambda row: team.map(lambda column: 10 * row + column, range(10)), range(10))
    assert np.ravel(table).tolist() == list(range(100))


@pytest.mark.parametrize("failing", [0, 5])
def test_an_error_reaches_the_caller(failing):
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        threaded_map(lambda item: 1 / np.float64(item - failing), range(6))


def test_ctrl_c_stops_the_helpers_and_gives_blas_its_threads_back():
    interrupted, started = threading.Event(), []

    def work(item):
        if item == 0:
            raise KeyboardInterrupt
        started.append(item)
        interrupted.wait(30)

    with threadpoolctl.threadpool_limits(2, "blas"), closing(ArrayTeam(2)) as team:
        with pytest.raises(KeyboardInterrupt):
            team.map(work, range(10))
        interrupted.set()
        assert blas_threads() == {2}
    assert started in ([], [1])


def test_the_last_of_two_overlapping_holders_lifts_the_limit_on_blas():
    first, second = one_blas_thread(), one_blas_thread()
    with threadpoolctl.threadpool_limits(2, "blas"):
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert blas_threads() == {1}
        assert blas_threads() == {2}


@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize("count", [0, 1, 4])
def test_a_pipeline_finishes_each_item_with_what_was_prepared_for_it(overlap, count):
    results = pipeline(str, lambda item, text: (item, text), range(count), overlap)
    assert list(results) == [(item, str(item)) for item in range(count)]


@pytest.mark.parametrize(("rows", "columns"), [(301, 700), (700, 301)])
def test_a_shared_product(rows, columns):
    a, b = random(0, rows, 256), random(1, 256, columns)
    with closing(ArrayTeam(3)) as team:
        np.testing.assert_allclose(team.matmul(a, b), a @ b, atol=1e-4)
