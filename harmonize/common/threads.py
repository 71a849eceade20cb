"""The pipeline's threads: one for each numerical library, and further cores for whole jobs.

Our matrices are small, so the thread pools of torch, BLAS and XGBoost only fight each other. One
thread each also keeps torch's and XGBoost's OpenMP runtimes apart, which clash on macOS.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import TypeVar

import sklearn.linear_model  # noqa: F401  (a thread pool can be limited only once it is loaded)
import torch
from joblib import cpu_count
from threadpoolctl import ThreadpoolController, threadpool_limits

Item = TypeVar("Item")
Answer = TypeVar("Answer")
MAX_CORES = 8  # each job holds its own training rows, so memory grows with the cores

_cores = ContextVar("cores", default=1)
_starting = threading.Lock()


@contextmanager
def own_threads(cores: int | None = None) -> Iterator[None]:
    """Give each library one thread and `each` up to `cores`, then restore the caller's settings.

    A pool that has one thread is left alone: an overlapping caller may be about to restore it.
    """
    before, token = torch.get_num_threads(), _cores.set(cores or min(cpu_count(), MAX_CORES))
    pools = ThreadpoolController()
    several = [pool["num_threads"] for pool in pools.info() if pool["num_threads"] != 1]
    try:
        with pools.select(num_threads=several).limit(limits=1):
            torch.set_num_threads(1)
            yield
    finally:
        _cores.reset(token)
        if before > 1:
            torch.set_num_threads(before)


def each(job: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
    """`job` of each item, in order. Within `own_threads` the jobs share its cores."""
    items = list(items)
    if (workers := min(_cores.get(), len(items))) < 2:
        return [job(item) for item in items]
    context = copy_context()
    context.run(_cores.set, _cores.get() // workers)
    with ThreadPoolExecutor(workers, initializer=_limit) as pool:
        return list(pool.map(lambda item: context.copy().run(job, item), items))


def _limit() -> None:
    with _starting:  # OpenMP's limit belongs to the thread that sets it
        threadpool_limits(1, "openmp")
