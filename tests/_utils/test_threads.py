"""Jobs, inside and outside a pool of threads."""

import threading

import pytest

from cgbm_lgb._utils import threads


def test_outside_a_pool_a_job_waits_until_its_result_is_asked_for():
    done = []
    job = threads.Job(lambda: done.append(threading.get_ident()))
    assert not done
    job.result()
    assert done == [threading.get_ident()]


def test_inside_a_pool_a_job_starts_on_its_own_and_passes_on_its_error():
    started = threading.Event()

    def fail():
        started.set()
        raise KeyError("lost")

    with threads.pool(2):
        job = threads.Job(fail)
        assert started.wait(10)
        with pytest.raises(KeyError, match="lost"):
            job.result()


def test_jobs_can_have_jobs_while_all_threads_are_busy():
    with threads.pool(2):
        squares = threads.each(lambda k: threads.Job(lambda: k * k).result(), range(6))
    assert squares == [0, 1, 4, 9, 16, 25]
