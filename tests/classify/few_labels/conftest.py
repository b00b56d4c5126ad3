import csv

import pytest

from tests.classify.neural.samples import FILLER, TOPICS, save_tiny_encoder
from tests.classify.tickets import read_tickets


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """As in a trained encoder, the words of a topic are near each other."""
    from transformers import AutoModel, AutoTokenizer

    folder = save_tiny_encoder(tmp_path_factory.mktemp("encoder"))
    model, tokeniser = AutoModel.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    vectors = model.embeddings.word_embeddings.weight.detach()
    vectors[tokeniser.convert_tokens_to_ids(FILLER)] *= 0.3
    for axis, words in enumerate(TOPICS.values()):
        vectors[tokeniser.convert_tokens_to_ids(words), axis] += 0.5
    model.save_pretrained(folder)
    return folder


@pytest.fixture
def write(tmp_path):
    """Writes rows, the first of them the header, to a CSV file."""

    def call(name, rows, encoding="utf-8", **dialect):
        with open(tmp_path / name, "w", newline="", encoding=encoding) as file:
            csv.writer(file, **dialect).writerows(rows)
        return tmp_path / name

    return call


@pytest.fixture
def truth():
    return dict(zip(*read_tickets(), strict=True))
