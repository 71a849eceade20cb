from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_info, threadpool_limits

from harmonize.common.threads import own_threads


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_overlapping_callers_leave_blas_as_they_found_it():
    first, second = own_threads(), own_threads()
    original = threadpool_limits(None)
    with ThreadPoolExecutor(1) as a, ThreadPoolExecutor(1) as b:
        a.submit(threadpool_limits, 2, "blas").result()
        before = blas_threads()
        a.submit(first.__enter__).result()
        b.submit(second.__enter__).result()
        during = blas_threads()
        a.submit(first.__exit__, None, None, None).result()
        b.submit(second.__exit__, None, None, None).result()
        after = blas_threads()
    original.restore_original_limits()
    assert during <= {1} and after == before
