"""A real server, on a free port of the loopback address."""

import re
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def running(*arguments, program=("-m", "tallygram", "serve", "--port", "0")):
    """Yield the process and its address. Its log is on `process.stdout`."""
    command = [sys.executable, *program, *map(str, arguments)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            started = next(line for line in process.stdout if "Serving" in line)
            yield process, re.search(r"http://127\.0\.0\.1:\d+/", started)[0]
        finally:
            process.kill()
