import json
import os
import subprocess
import sys
from pathlib import Path


def test_damaged_files_are_refused_or_safe_to_use():
    run = subprocess.run(
        [sys.executable, "-m", "tests.compat.fuzz", "2600"],
        env=os.environ | {"NUMBA_BOUNDSCHECK": "1"},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    outcomes = json.loads(run.stdout)
    assert min(outcomes["opened"], outcomes["refused"]) > 300
