"""Runs tasks on this machine's cores or on a Dask cluster, skipping those that are cached."""

import hashlib
import sys
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

from joblib import effective_n_jobs
from joblib.externals.loky import ProcessPoolExecutor
from tqdm import tqdm

from harmonize.common.errors import InputError
from harmonize.experiments.cache import Cache, own_code, versions

HEARTBEAT = 3  # seconds between updates of the progress bar


@dataclass(frozen=True, eq=False)
class Task:
    """A call. `cost` is a guess at its seconds. It and `stage` serve ordering and progress.

    `identity` must determine `arguments`: it stands for them in the cache's key. Each of `needs`
    is one item of another task's result; the function gets them by name, as its last argument.
    """

    function: Callable[..., Any]
    arguments: tuple
    identity: tuple
    cost: float = 1.0
    needs: Mapping[Any, tuple["Task", Hashable]] = field(default_factory=dict)
    stage: str = "measuring"

    @cached_property
    def key(self) -> str:
        needs = [(name, task.key, item) for name, (task, item) in self.needs.items()]
        parts = (_code(self.function), versions(), self.function.__name__, self.identity, needs)
        return hashlib.sha256(repr(parts).encode()).hexdigest()


_code = cache(own_code)


def perform(
    function: Callable[..., Any], arguments: tuple, code: str, libraries: Mapping[str, str]
) -> tuple[Any, float]:
    """A task's result and CPU seconds. It is cached as the client's, so the worker must match."""
    from harmonize.common.threads import own_threads  # loads torch, which stored results don't need

    if code != _code(function):
        raise InputError("A worker has another version of Harmonize. Install this one on it.")
    if wrong := [
        f"{k} {v}, not {libraries[k]}" for k, v in versions().items() if v != libraries[k]
    ]:
        raise InputError(f"A worker has {'; '.join(wrong)}. Install the same versions on it.")
    start = time.process_time()
    with own_threads(1):
        return function(*arguments), time.process_time() - start


@dataclass
class Runner:
    """Only this process reads and writes the cache, so workers need no shared disk."""

    cache: Cache
    jobs: int = -1
    scheduler: str = ""
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))  # by function
    counts: Counter[str] = field(default_factory=Counter)

    def run(self, tasks: Sequence[Task]) -> list[Any]:
        """Every task's result, in order."""
        done: dict[str, Any] = {}
        waiting: dict[str, Task] = {}
        urgency: dict[str, float] = {}  # the cost of the longest chain that starts at each task

        def ask(task: Task, after: float) -> None:
            if task.key not in urgency:
                try:
                    done[task.key] = self.cache.load(task.key)
                    self.counts["cached"] += 1
                except KeyError:
                    waiting[task.key] = task
            urgency[task.key] = max(urgency.get(task.key, 0), task.cost + after)
            for need, _ in task.needs.values() if task.key in waiting else ():
                ask(need, urgency[task.key])

        for task in tasks:
            ask(task, 0)
        if waiting:
            self._compute(sorted(waiting.values(), key=lambda t: -urgency[t.key]), done)
        return [done[task.key] for task in tasks]

    def _compute(self, waiting: list[Task], done: dict[str, Any]) -> None:
        """Hand out tasks as their needs are met, so that only the cheapest are left at the end.

        A task that fails does not stop the others, which are cached for the next attempt.
        """
        running: dict[Future, tuple[Task, float]] = {}
        failures: list[BaseException] = []
        layout = "{percentage:5.1f}% |{bar}| {elapsed} spent, {desc}"
        bar = tqdm(total=1, bar_format=layout, desc="starting", mininterval=1, miniters=0)
        with bar, self._workers() as (executor, workers):
            progress = Progress(waiting, workers)
            while True:
                ready = [t for t in waiting if all(n.key in done for n, _ in t.needs.values())]
                for task in ready[: workers - len(running)]:
                    needs = {name: done[need.key][i] for name, (need, i) in task.needs.items()}
                    arguments = (*task.arguments, needs) if needs else task.arguments
                    call = (task.function, arguments, _code(task.function), versions())
                    running[executor.submit(perform, *call)] = task, time.monotonic()
                    waiting.remove(task)
                if not running:
                    break
                before = time.monotonic()
                for future in wait(running, HEARTBEAT, FIRST_COMPLETED).done:
                    task, start = running.pop(future)
                    progress.finish(task, time.monotonic() - start)
                    if isinstance(error := future.exception(), InputError):
                        raise error
                    if error:
                        bar.write(f"{task.function.__name__} failed: {error!r}", sys.stderr)
                        failures.append(error)
                        continue
                    done[task.key], seconds = future.result()
                    self.cache.store(task.key, done[task.key])
                    self.seconds[task.function.__name__] += seconds
                    self.counts["computed"] += 1
                now = time.monotonic()
                left = progress.left({task: now - start for task, start in running.values()})
                stages = " and ".join(sorted({task.stage for task, _ in running.values()}))
                bar.desc = f"about {tqdm.format_interval(left)} left: {stages or task.stage}"
                bar.update((1 - bar.n) * (now - before) / (now - before + left + 1e-9))
        if failures:
            raise failures[0]

    @contextmanager
    def _workers(self) -> Iterator[tuple[Executor, int]]:
        """An executor, and how many tasks it can run at once."""
        if self.scheduler:
            with _connect(self.scheduler) as client, warnings.catch_warnings():
                # Tasks carry their data, so that the scheduler can rerun those of a lost worker.
                warnings.filterwarnings("ignore", "Sending large graph")
                yield client.get_executor(pure=False), 2 * max(1, sum(client.nthreads().values()))
        elif (workers := effective_n_jobs(self.jobs)) == 1:
            with ThreadPoolExecutor(1) as executor:
                yield executor, 1
        else:
            processes = ProcessPoolExecutor(workers)
            try:
                yield processes, workers
            finally:
                processes.shutdown(kill_workers=True)


def _connect(address: str) -> Any:
    try:
        from distributed import Client

        return Client(address, set_as_default=False)
    except ImportError as error:
        raise InputError('SCHEDULER needs Dask: pip install ".[cluster]"') from error
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from error


class Progress:
    """The time left. Each stage's guessed costs are corrected by its finished tasks' seconds."""

    def __init__(self, tasks: Sequence[Task], workers: int) -> None:
        self.unfinished, self.workers = set(tasks), workers
        self.paces: dict[str, tuple[float, float]] = {}  # by stage: seconds taken, and guessed

    def finish(self, task: Task, seconds: float) -> None:
        self.unfinished.remove(task)
        taken, guessed = self.paces.get(task.stage, (0, 0))
        self.paces[task.stage] = taken + seconds, guessed + task.cost

    def left(self, running: Mapping[Task, float]) -> float:
        """Seconds, given how long each running task has run. One that is overdue keeps a tenth."""
        overall = [sum(part) for part in zip(*self.paces.values(), strict=True)] or [1, 1]
        work = [0.0]
        for task in self.unfinished:
            taken, guessed = self.paces.get(task.stage, overall)
            expected, had = task.cost * taken / guessed, running.get(task, 0)
            work.append(max(expected - had, had / 10))
        return max(sum(work) / self.workers, *work)
