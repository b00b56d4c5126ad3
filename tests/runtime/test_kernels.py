"""The compilation cache, in processes of their own."""

import os
import subprocess
import sys

import pytest

CALLEE = """
from tallygram.runtime.jit.kernel import inline
@inline
def step(x):
    return x + {}
"""
CALLER = """
import logging
from callee import step
from tallygram.runtime.jit.kernel import kernel
logging.basicConfig(level=logging.INFO, format="%(message)s")
@kernel
def twice(x):
    return step(step(x))
print(twice(0))
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "callee.py").write_text(CALLEE.format(1))
    (tmp_path / "caller.py").write_text(CALLER)
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}

    def run(**more):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            [sys.executable, "-B", tmp_path / "caller.py"], env=environment | more, **pipes
        )

    return run


def outcome(process):
    out, err = process.communicate()
    assert process.returncode == 0, err
    return int(out), "Compiling" in err


def test_the_cache_survives_races_damage_and_changed_callees(start, tmp_path):
    assert [outcome(process)[0] for process in [start(), start()]] == [2, 2]
    assert outcome(start()) == (2, False)
    (file,) = (tmp_path / "__pycache__").iterdir()
    whole = file.read_bytes()
    file.write_bytes(whole[:500] + b"?" + whole[501:-9])
    assert outcome(start()) == (2, True)
    assert outcome(start()) == (2, False)
    (tmp_path / "callee.py").write_text(CALLEE.format(5))
    assert outcome(start()) == (10, True)


def test_no_writable_folder_is_needed(start, tmp_path):
    (blocked := tmp_path / "__pycache__").write_text("a file, so that even root cannot write in it")
    process = start(HOME=str(blocked), XDG_CACHE_HOME=str(blocked))
    assert outcome(process)[0] == 2
