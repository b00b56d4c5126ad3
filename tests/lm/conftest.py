import pytest

import tallygram as tg
from tallygram.lm.estimate import workspace
from tests.lm.corpora import zipf_lines


@pytest.fixture
def tiny_shards(monkeypatch):
    """Makes a small corpus take the paths of a large one: many shards, and long shared n-grams."""
    monkeypatch.setattr(workspace, "CACHED_SHARD", 200)


@pytest.fixture
def spilling(monkeypatch):
    monkeypatch.setattr(workspace, "_STORED", 0)


@pytest.fixture(scope="session")
def lines():
    return zipf_lines(600)


@pytest.fixture(scope="session")
def model(lines):
    return tg.LanguageModel(order=4).fit(lines)
