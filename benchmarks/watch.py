"""Run a command, and print its wall time and peak memory.

A child's peak memory starts from its parent's, so the parent must be this small process.
"""

import json
import resource
import subprocess
import sys
import time

start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
seconds = time.perf_counter() - start
unit = 1 if sys.platform == "darwin" else 1024  # of ru_maxrss, in bytes
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit
print(json.dumps({"seconds": round(seconds, 1), "peak GB": round(peak / 1e9, 2)}))
