"""`tallygram warm`. That it leaves nothing to compile is shown by `benchmarks.containers`."""

import subprocess
from pathlib import Path

import pytest

from tallygram.cli import workload
from tallygram.runtime.jit.cache import generic_processors

STORED = Path(__file__).parent / "stored"
KENLM = Path(__file__).parent / "compat" / "kenlm_files"


def test_the_workload_runs(tmp_path):
    workload.compile_everything(tmp_path)
    assert (tmp_path / "mixed.tgm").exists()


@pytest.mark.parametrize(
    "path", [STORED / "columns.tgm", STORED / "fasttext-quantised.tgm", KENLM / "trie-wordless.bin"]
)
def test_the_workload_uses_any_model(path, tmp_path):
    workload.use_model(path, tmp_path)
    assert len((tmp_path / "output.csv").read_text("utf-8").splitlines()) == 3


def test_it_compiles_for_this_processor_and_the_generic_ones(cli, monkeypatch):
    asked = []

    def run(command, env, **_):
        asked.append((env.get("NUMBA_CPU_NAME", ""), command[-1]))
        return subprocess.CompletedProcess(command, 0)

    monkeypatch.setattr(subprocess, "run", run)
    cli("warm", model := STORED / "auto.tgm")
    assert sorted(asked) == [(name, str(model)) for name in sorted(["", *generic_processors()])]


def test_a_file_that_is_no_model_is_refused_first(cli):
    assert "not a model" in cli("warm", __file__, status=2).err
