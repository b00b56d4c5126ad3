"""The compilation cache, in processes of their own."""

import os
import subprocess
import sys

import pytest

from tallygram.runtime.jit.cache import generic_processors

CALLEE = """
from tallygram.runtime.jit.kernel import inline
@inline
def step(x):
    return x + {}
"""
EXACT = """
from tallygram.runtime.jit.cache import KernelCache
KernelCache.takes_generic_code = False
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


def test_code_for_a_generic_processor_serves_another_unless_its_own_is_wanted(start, tmp_path):
    generic = {"NUMBA_CPU_NAME": generic_processors()[-1], "NUMBA_CPU_FEATURES": ""}
    assert outcome(start(**generic)) == (2, True)
    assert outcome(start()) == (2, False)
    (tmp_path / "callee.py").write_text(CALLEE.format(1) + EXACT)
    assert outcome(start(**generic)) == (2, True)
    assert outcome(start()) == (2, True)


def test_each_folder_is_read_wherever_the_code_was_written(start, tmp_path):
    """As when the install was read-only at one time, and not at another."""
    (blocked := tmp_path / "__pycache__").write_text("a file, so that even root cannot write in it")
    home = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home")}
    assert outcome(start(**home)) == (2, True)
    blocked.unlink()
    assert outcome(start(**home)) == (2, False)
