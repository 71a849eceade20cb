"""Run every benchmark, one after another, and write the figures into docs/performance.md."""

from pathlib import Path

import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from benchmarks import scale, speed
from harmonize.experiments import results, tables
from harmonize.experiments.__main__ import load
from harmonize.experiments.cache import write_whole

PAGE = Path("docs/performance.md")

torch.set_num_threads(1)
dataset, table = next(iter(load(["census"])[0].items()))
hardware = results.machine()["hardware"]
blocks = {
    "machine": "{processor}, {cores} cores, {system}".format(**hardware) + f"; {dataset} data.\n"
}
for benchmark in (speed.training, speed.analyst, speed.certified, speed.workers):
    with threadpool_limits(1):
        blocks[benchmark.__name__] = tables.markdown(pd.DataFrame(benchmark(table)).round(3))
    print(blocks[benchmark.__name__])
blocks["scale"] = tables.markdown(pd.DataFrame(scale.measure()))
print(blocks["scale"])
write_whole(PAGE, tables.fill(PAGE.read_text("utf-8"), blocks).encode())
