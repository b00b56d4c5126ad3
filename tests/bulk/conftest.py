from pathlib import Path

import pytest

import tallygram as tg

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="session")
def tickets():
    return tg.read(EXAMPLES / "tickets.csv")


@pytest.fixture(scope="session")
def texts():
    return tg.read(EXAMPLES / "tickets-test.csv").batch.columns["text"].to_pylist()


@pytest.fixture(scope="session")
def model(tickets, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "queues.tgm"
    tg.NaiveBayes().fit(tickets).save(path)
    return path


@pytest.fixture(scope="session")
def language_model(tickets, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "support.tgm"
    tg.LanguageModel(order=3).fit(tickets.batch.columns["text"]).save(path)
    return path
