"""Rows that were sent again stay on one side of every split, and rows trained on are noticed."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import tallygram as tg
from tallygram.classify.data.near_duplicates import similar_pairs
from tallygram.classify.sketch import SketchBuilder
from tests.classify.test_auto import noisy_rows
from tests.classify.tickets import TEST, TRAIN, read_tickets

CASES = Path(__file__).parent / "cases"
FORMS = ["{} Ref {}", "Re: {} (ticket #{})", "[{1}] {0} Please reply soon. Thanks"]


def resent(texts, form):
    return [form.format(text, 70_000 + number) for number, text in enumerate(texts)]


def are_similar(first, second, frequencies, rows):
    def weight(features):
        unique = sum(frequencies[f] == 1 for f in features)
        common = sum(
            np.log((rows + 1) / frequencies[f]) ** 2 for f in features if frequencies[f] > 1
        )
        return common + max(unique - 6, 0) * np.log((rows + 1) / 2) ** 2 / 4

    lighter, heavier = sorted([weight(first), weight(second)])
    enough = len(first & second) >= 0.7 * min(len(first), len(second))
    return enough and weight(first & second) >= max(0.8 * lighter, 0.5 * heavier)


@pytest.mark.parametrize("size", [12, 300])
def test_it_finds_nearly_all_that_comparing_every_pair_does(size):
    random, sets = np.random.default_rng(size), []
    for _ in range(40):
        original = random.choice(100 * size, size, replace=False)
        for changed in random.choice([0, size // 10, size // 2], random.integers(1, 4)):
            sets.append({*original[changed:], *random.integers(100 * size, size=changed)})
    sets = [sets[at] for at in random.permutation(len(sets))]
    ids = np.concatenate([list(features) for features in sets]).astype(np.int32)
    frequencies = np.bincount(ids).astype(np.int32)
    found = similar_pairs(ids, np.cumsum([0, *map(len, sets)]), frequencies)
    every = combinations(range(len(sets)), 2)
    expected = [(b, a) for a, b in every if are_similar(sets[a], sets[b], frequencies, len(sets))]

    def clusters(pairs):
        graph = coo_array((np.ones(len(pairs)), np.transpose(pairs)), (len(sets),) * 2)
        return connected_components(graph, directed=False)[1]

    assert len(expected) > 10 and set(map(tuple, found.tolist())) <= set(expected)
    assert np.equal(*clusters(found)[np.transpose(expected)]).mean() > 0.9


@pytest.mark.parametrize("form", FORMS)
def test_rows_sent_again_do_not_flatter_the_estimate(form):
    texts, labels = noisy_rows(400, 0, shares=(1,) * 10, signal=0.1)
    rows = texts + resent(texts[:300], form), np.r_[labels, labels[:300]]
    model, new = tg.Classifier().fit(*rows), noisy_rows(3000, 1, shares=(1,) * 10, signal=0.1)
    assert model.summary_["estimate"]["accuracy"] == pytest.approx(model.score(*new), abs=0.05)
    assert tg.cross_validate(tg.MaxEnt(), *rows, folds=3).accuracy < 0.25


def test_tickets_that_differ_in_their_order_number(cli, tmp_path):
    train, test = (CASES / f"near_duplicates_{part}.csv" for part in ("train", "test"))
    for model in (
        tg.Classifier().fit(tg.read(train)),
        tg.fit_streamed(tg.Classifier(), tg.LabelledFiles(train), "64G"),
    ):
        truth = tg.evaluate(model, tg.read(test, like=model)).accuracy
        assert model.summary_["estimate"]["accuracy"] < truth + 0.2


def test_a_shared_signature_or_a_form_letter_joins_nothing():
    texts, labels = read_tickets()
    signature = " This message is confidential and meant only for its addressee. " + texts[0] * 5
    signed = tg.MaxEnt().dataset(
        [text + signature * (n % 2) for n, text in enumerate(texts)], labels
    )
    assert len(set(signed.groups)) > 0.95 * len(texts)
    forms = resent(["Your parcel has left our warehouse and is on its way"] * 60, FORMS[0])
    assert len(set(tg.MaxEnt().dataset(texts + forms, labels + ["notice"] * 60).groups[-60:])) == 60


def test_several_text_columns_are_compared_together():
    texts, labels = read_tickets()
    table = {
        "title": ["Help"] * len(texts) + ["Re: Help"] * 50,
        "body": texts + resent(texts[:50], FORMS[0]),
    }
    groups = tg.MaxEnt(text=["title", "body"]).dataset(table, labels + labels[:50]).groups
    assert groups[-50:].tolist() == groups[:50].tolist() and len(set(groups)) > 0.95 * len(texts)


def test_dev_rows_that_were_sent_again_are_left_out():
    (texts, labels), dev = read_tickets(), read_tickets(TEST)
    model = tg.Classifier().fit(
        texts, labels, dev=(dev[0] + resent(texts[:90], FORMS[1]), dev[1] + labels[:90])
    )
    assert model.summary_["estimate"]["held_out_rows"] <= len(dev[0]) + 3


def test_audit_lists_near_duplicates():
    texts, labels = read_tickets()
    test = [*resent(texts[5:7], FORMS[1]), "Nothing like it"], labels[5:8]
    found = tg.audit(texts + resent(texts[:3], FORMS[0]), labels + labels[:3], test=test)
    pairs = {(row.row, row.other_row) for row in found.near_duplicates}
    assert pairs >= {(len(texts) + n, n) for n in range(3)} and len(pairs) < 8
    assert [(row.row, row.other_row) for row in found.shared] == [(0, 5), (1, 6)]


def test_the_sketch_tells_of_many_rows_and_not_of_one():
    trained, others = np.random.default_rng(0).integers(2**63, size=(2, 20_000), dtype=np.uint64)
    sketch = SketchBuilder(len(trained)).add(trained[:500]).add(trained[500:]).sketch()
    assert sketch.bits.nbytes * 8 <= len(trained) / 4 and sketch.agreement < 0.45
    assert sketch.trained_share(trained[:300]) > 0.75
    assert sketch.trained_share(np.r_[trained[:1500], others[:3500]]) == pytest.approx(0.3, abs=0.1)
    assert sum(sketch.trained_share(part) > 0 for part in np.split(others, 200)) <= 1
    assert not any(sketch.trained_share(trained[at : at + 9]) for at in range(200))


@pytest.mark.parametrize(
    "flags", [[], ["--model", "maxent"], ["--memory", "64G"], ["--max-size", "20kB"]]
)
def test_evaluate_and_compare_say_which_model_was_trained_on_the_rows(cli, tmp_path, flags):
    seen, other = tmp_path / "seen.tgm", tmp_path / "other.tgm"
    cli("train", TRAIN, "-o", seen, *flags)
    cli("train", TEST, "-o", other, "--model", "maxent")
    assert "trained on" not in cli("evaluate", seen, TEST).err
    assert "seen.tgm was trained on most or all" in cli("evaluate", seen, TRAIN).err
    noted = cli("compare", seen, other, TRAIN).err
    assert "seen.tgm was trained on" in noted and "other.tgm was trained on" not in noted
