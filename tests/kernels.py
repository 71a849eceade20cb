"""How far the tiny run's scores move with the processor's kernels.

`python -m tests.kernels` measures it on an x86 processor, best one with AVX-512, and writes
golden/kernels.csv. Run it after a change that is meant to move the scores.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd

from harmonize.experiments.cache import Cache
from harmonize.experiments.plan import SIZES
from harmonize.experiments.request import Request, named
from harmonize.experiments.results import csv_bytes, read_csv
from harmonize.experiments.runner import Runner

FILE = Path(__file__).parent / "golden/kernels.csv"
KEYS = ["mechanism", "setting", "group", "label", "attack", "model"]
VARIABLES = ("NPY_DISABLE_CPU_FEATURES", "OPENBLAS_CORETYPE", "ATEN_CPU_CAPABILITY")
NARROW = "X86_V4 AVX512_ICL AVX512_SPR"
KERNELS = [  # each pair of values occurs
    ("", "SkylakeX", "avx512"),
    ("", "Haswell", "default"),
    (NARROW, "SkylakeX", "default"),
    (NARROW, "Haswell", "avx512"),
]


def audited():
    with tempfile.TemporaryDirectory() as folder:
        request = Request(named("synthetic"), size=SIZES["tiny"], measurements=["audit"])
        return request.answer(None, Runner(Cache(Path(folder)), jobs=1))["scores"]


def leaks(kernels):
    command = [sys.executable, "-m", "tests.kernels", "once"]
    environment = os.environ | dict(zip(VARIABLES, kernels, strict=True))
    return read_csv(subprocess.check_output(command, env=environment)).set_index(KEYS)["leak"]


if __name__ == "__main__":
    if sys.argv[1:]:
        sys.stdout.buffer.write(csv_bytes(audited()))
    else:
        runs = pd.concat(ThreadPoolExecutor(2).map(leaks, KERNELS), axis=1)
        ranges = pd.DataFrame({"low": runs.min(axis=1), "high": runs.max(axis=1)})
        FILE.write_bytes(csv_bytes(ranges.reset_index()))
