from threadpoolctl import threadpool_info, threadpool_limits

from cgbm_lgb._utils import blas


def threads():
    return {own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas"}


def test_the_last_of_two_overlapping_fits_gives_the_threads_back():
    with threadpool_limits(2, "blas"):
        before, first, second = threads(), blas.one_thread(), blas.one_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        during = threads()
        second.__exit__(None, None, None)
        assert 1 in during or not before
        assert threads() == before
