"""The time and memory of a whole command."""

import subprocess
import sys
import time
from typing import NamedTuple

TALLYGRAM = (sys.executable, "-m", "tallygram")


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str


# A child inherits its parent's peak memory, so a small process in between does the measuring.
_MEASURE = """
import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:])
_, status, used = os.wait4(child.pid, 0)
print(f"\\n{used.ru_utime + used.ru_stime} {used.ru_maxrss}")
sys.exit(bool(status))
"""


def cost(*command: object) -> Cost:
    start = time.perf_counter()
    arguments = [sys.executable, "-S", "-c", _MEASURE, *map(str, command)]
    done = subprocess.run(arguments, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(done.stderr)
    output, _, last = done.stdout.rstrip().rpartition("\n")
    cpu, peak = map(float, last.split())
    return Cost(seconds, cpu, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024), output)
