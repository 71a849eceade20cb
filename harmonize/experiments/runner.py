"""Runs tasks on this machine's cores or on a Dask cluster, skipping those that are cached."""

import hashlib
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd
import torch
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from harmonize.errors import InputError
from harmonize.experiments.cache import Cache, code_digest, versions


@dataclass(frozen=True, eq=False)
class Task:
    """A call, with all that it needs. `cost` is a guess at its seconds, for ordering and progress.

    `identity` must determine the arguments: it stands for them in the cache's key.
    """

    function: Callable[..., Any]
    arguments: tuple
    identity: tuple
    cost: float = 1.0

    @cached_property
    def key(self) -> str:
        parts = (code_digest(), versions(), self.function.__name__, self.identity)
        return hashlib.sha256(repr(parts).encode()).hexdigest()


def table_digest(table: pd.DataFrame) -> str:
    """A checksum of a table's values, in order."""
    return hashlib.sha256(table.to_numpy(float).tobytes()).hexdigest()


def _perform(index: int, task: Task, code: str) -> tuple[int, Any, float]:
    if code != code_digest():
        raise InputError("A worker has another version of Harmonize. Install this one on it.")
    torch.set_num_threads(1)
    start = time.perf_counter()
    with threadpool_limits(1):
        return index, task.function(*task.arguments), time.perf_counter() - start


@dataclass
class Runner:
    """Only this process reads and writes the cache, so workers need no shared disk."""

    cache: Cache
    jobs: int = -1
    scheduler: str = ""
    seconds: dict[str, float] = field(default_factory=dict)  # spent in each kind of task
    counts: Counter[str] = field(default_factory=Counter)

    def run(self, tasks: Sequence[Task], progress: tqdm | None = None) -> list[Any]:
        """Every task's result, in order."""
        results = {}
        bar = progress if progress is not None else progress_bar(sum(t.cost for t in tasks))
        for index, task in enumerate(tasks):
            try:
                results[index] = self.cache.load(task.key)
            except KeyError:
                continue
            self.counts["cached"] += 1
            bar.total -= task.cost  # so that the time left is judged by real work alone
        pending = sorted(set(range(len(tasks))) - set(results), key=lambda i: -tasks[i].cost)
        calls = [(index, tasks[index], code_digest()) for index in pending]
        for index, result, seconds in (
            self._cluster(calls) if self.scheduler else self._local(calls)
        ):
            self.cache.store(tasks[index].key, result)
            results[index], kind = result, tasks[index].function.__name__
            self.seconds[kind] = self.seconds.get(kind, 0) + seconds
            self.counts["computed"] += 1
            bar.update(min(tasks[index].cost, bar.total - bar.n))
        if progress is None:
            bar.close()
        return [results[index] for index in range(len(tasks))]

    def _local(self, calls: list[tuple]) -> Iterator[tuple[int, Any, float]]:
        parallel = Parallel(
            self.jobs, return_as="generator_unordered", batch_size=1, max_nbytes=None
        )
        return parallel(delayed(_perform)(*call) for call in calls)

    def _cluster(self, calls: list[tuple]) -> Iterator[tuple[int, Any, float]]:
        try:
            from distributed import Client, as_completed

            client = Client(self.scheduler, set_as_default=False)
        except ImportError as error:
            raise InputError('SCHEDULER needs Dask: pip install ".[cluster]"') from error
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {self.scheduler}: {error}") from error
        with client, warnings.catch_warnings():
            # Tasks carry their data, so that the scheduler can rerun those of a lost worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            futures = [client.submit(_perform, *call, pure=False) for call in calls]
            for future in as_completed(futures, loop=client.loop):
                yield future.result()


def progress_bar(cost: float) -> tqdm:
    """Share done, time spent and time left."""
    layout = "{percentage:3.0f}% |{bar}| {elapsed} spent, about {remaining} left"
    return tqdm(total=cost, bar_format=layout, smoothing=0, file=sys.stderr)
