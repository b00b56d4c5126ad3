"""`audit`'s sheet goes back in as corrections, and says how far it is worth reading."""

import re
from collections import Counter

import numpy as np
import openpyxl
import pytest

import tallygram as tg
from tallygram.classify.analyse.label_noise import own_probabilities, wrong_label_chances
from tallygram.classify.losses import softmax
from tests.classify.neural.samples import topics


def test_findings_can_be_fed_back(cli, write, tmp_path):
    truth = dict(zip(*topics(400), strict=True))
    rows = [[f"T{n}", text, label] for n, (text, label) in enumerate(truth.items())]
    for number, row in enumerate(rows[::15][:24]):
        row[2] = sorted(set(truth.values()) - {row[2]})[number % 2]
    data, sheet = write("t.csv", [("ticket", "problem", "desk"), *rows]), tmp_path / "found.xlsx"
    said = re.search(r"the first (\d+), of which about (\d+)", cli("audit", data, "-o", sheet).out)
    assert 15 <= int(said[2]) <= int(said[1]) <= 30
    book = openpyxl.load_workbook(sheet)
    header, *found = book.active.rows
    wanted = "ticket input_problem current_label suggested label problem worth_reading"
    assert [cell.value for cell in header[:7]] == wanted.split()
    assert book.active.data_validations.count == 1
    for ticket, text, current, _, label, problem, worth, *_ in found:
        assert rows[int(ticket.value[1:])][1:] == [text.value, current.value]
        assert worth.value is (
            None if problem.value != "suspect label" else ticket.row <= int(said[1]) + 1
        )
        label.value = truth[text.value]
    book.save(sheet)
    assert "holds labels" in cli("audit", data, "-o", sheet, status=2).err
    cli("train", data, "--corrections", sheet, "-o", tmp_path / "m.tgm")
    listed = {row[1].value for row in found}
    after = [truth[text] if text in listed else label for _, text, label in rows]
    assert tg.load(tmp_path / "m.tgm").summary_["labels"] == Counter(after)
    assert Counter(after) != Counter(label for *_, label in rows)


@pytest.mark.parametrize("flipped", [0, 400])
def test_the_number_of_wrong_labels_is_recovered_from_an_unsure_model(flipped):
    random = np.random.default_rng(0)
    scores = 4 * random.normal(size=(4000, 10))
    labels = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    labels[:flipped] = (labels[:flipped] + random.integers(1, 10, flipped)) % 10
    chances = wrong_label_chances(own_probabilities(softmax(scores / 1.5), labels), 10)
    assert (scores.argmax(axis=1) != labels).sum() > flipped + 600
    assert chances.sum() == pytest.approx(flipped, abs=60)
