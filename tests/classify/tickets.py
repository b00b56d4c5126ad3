"""The example tickets."""

import csv
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"
TRAIN, TEST = EXAMPLES / "tickets.csv", EXAMPLES / "tickets-test.csv"


def read_tickets(path=TRAIN):
    with open(path, newline="", encoding="utf-8") as file:
        texts, labels = zip(*list(csv.reader(file))[1:], strict=True)
    return list(texts), list(labels)


def with_questions(texts, labels):
    """Lists of labels: the queue, and a second label for texts that ask a question."""
    return [[label] + ["question"] * ("?" in t) for t, label in zip(texts, labels, strict=True)]
