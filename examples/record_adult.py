"""Run the Adult examples and keep their `audit.json`, which holds aggregates alone.

    python examples/record_adult.py [FOLDER]

FOLDER holds `adult.data` and `adult.test`; the default is `examples/`.
"""

import json
import sys
import tomllib
from contextlib import chdir
from pathlib import Path

from threadpoolctl import threadpool_limits

from harmonize.study.inputs import load_inputs
from harmonize.study.result import run_study

EXAMPLES = Path(__file__).resolve().parent
RECORDS = EXAMPLES.parent / "results" / "own_data"
SECRET = b"example"  # makes the figures repeatable; the tables are thrown away

if __name__ == "__main__":
    with chdir(sys.argv[1] if len(sys.argv) > 1 else EXAMPLES), threadpool_limits(1):
        for study in sorted(EXAMPLES.glob("adult*.toml")):
            result = run_study(load_inputs(tomllib.loads(study.read_text())), SECRET)
            (RECORDS / f"{study.stem}.json").write_text(json.dumps(result.audit, indent=1) + "\n")
            print(f"{study.name}\n{result}\n")
