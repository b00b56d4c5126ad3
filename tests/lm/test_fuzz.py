import json
import os
import subprocess
import sys
from pathlib import Path


def test_damaged_models_are_refused_or_safe_to_use():
    command, checked = [sys.executable, "-m", "tests.lm.fuzz", "800"], {"NUMBA_BOUNDSCHECK": "1"}
    root = Path(__file__).parents[2]
    run = subprocess.run(command, env=os.environ | checked, cwd=root, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()
    outcomes = json.loads(run.stdout)
    assert min(outcomes["used"], outcomes["refused"]) > 80
    assert outcomes["peak_bytes"] < 100e6
