import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tallygram.cli.main import run

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_folder():
    """The outside data sets."""
    folder = os.environ.get("TALLYGRAM_DATA")
    if not folder:
        pytest.skip("TALLYGRAM_DATA does not name the folder of outside data")
    return Path(folder)


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capfd):
    """Run a command in this process: `cli("train", path, "-o", model)`."""

    def call(*arguments, status=0):
        capfd.readouterr()
        outcome = Outcome(run(list(map(str, arguments))), *capfd.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return call
