"""What `--precision` promises, from training to `predict`, `evaluate` and `cv`."""

import json

import numpy as np
import pytest

import tallygram as tg
from tests.classify.test_auto import noisy_rows
from tests.classify.tickets import TEST, TRAIN, read_tickets

TEN = (1,) * 10


def without(labels, rows):
    kept = ~np.isin(rows[1], labels)
    return np.array(rows[0], object)[kept].tolist(), rows[1][kept]


def routed(model, rows, precision):
    """The share of the rows that is accepted, and how many of those are right."""
    decisions = model.decide(rows[0], precision=precision)
    taken = decisions.accepted[:, 0]
    return taken.mean(), (decisions.labels[:, 0] == np.asarray(rows[1]))[taken].mean()


def test_a_fifth_of_the_traffic_may_fit_no_label():
    model = tg.Classifier().fit(*without([8, 9], noisy_rows(3000, 0, TEN, 0.5)))
    coverage, precision = routed(model, noisy_rows(4000, 1, TEN, 0.5), 0.95)
    assert coverage > 0.5 and precision > 0.935


@pytest.mark.parametrize("learner", [tg.Classifier(), tg.MaxEnt()], ids=["auto", "maxent"])
def test_dev_rows_of_unknown_labels_replace_that_assumption(learner, caplog):
    train, dev = without(range(5, 10), noisy_rows(3000, 0, TEN, 0.5)), noisy_rows(2000, 2, TEN, 0.5)
    coverage, precision = routed(learner.fit(*train, dev=dev), noisy_rows(4000, 1, TEN, 0.5), 0.95)
    assert coverage > 0.25 and precision > 0.935
    assert (
        f"{(dev[1] > 4).sum():,} of 2,000 dev rows have a label that training lacks" in caplog.text
    )
    assert learner.summary_.get("estimate", {"accuracy": 0})["accuracy"] < 0.52


def test_a_rare_label_with_balanced_weights_keeps_the_precision():
    train, (texts, labels) = noisy_rows(6000, 0, (30, 1), 0.6), noisy_rows(30_000, 1, (30, 1), 0.6)
    decisions = tg.Classifier(class_weight="balanced").fit(*train).decide(texts, precision=0.9)
    rare = decisions.labels[:, 0] == 1
    assert labels[rare].mean() < 0.6
    assert labels[rare & decisions.accepted[:, 0]].mean() > 0.8
    assert decisions.accepted[~rare].mean() > 0.95


def test_few_labels_keep_some_automation_and_say_so(cli, tmp_path):
    model, new = tg.Classifier().fit(*noisy_rows(3000, 0)), noisy_rows(3000, 1)
    coverages = [routed(model, new, precision)[0] for precision in (0.6, 0.7, 0.8, 0.9)]
    assert coverages == sorted(coverages, reverse=True) and coverages[-1] > 0.05
    model.save(tmp_path / "m.tgm")
    (tmp_path / "in.txt").write_text("\n".join(new[0][:50]))
    arguments = "predict", tmp_path / "m.tgm", tmp_path / "in.txt", "--precision"
    assert "--dev" in cli(*arguments, 0.9).err and "--dev" not in cli(*arguments, 0.5).err


@pytest.mark.parametrize("multilabel", [False, True])
def test_evaluate_shows_what_predict_does(cli, tmp_path, multilabel):
    def write(name, rows, seed):
        texts, labels = noisy_rows(rows, seed, (20, 9, 9, 9, 9, 1), 0.7)
        truth = [
            [f"q{y}", *["long"] * (multilabel and "aa" in text)]
            for text, y in zip(texts, labels, strict=True)
        ]
        records = (
            {"text": t, "label": y if multilabel else y[0]}
            for t, y in zip(texts, truth, strict=True)
        )
        (tmp_path / name).write_text("\n".join(map(json.dumps, records)))
        return truth

    write("train.jsonl", 2500, 0)
    truth, model = write("test.jsonl", 1500, 1), tmp_path / "m.tgm"
    cli("train", tmp_path / "train.jsonl", "-o", model, "--class-weight", "balanced")
    point = json.loads(cli("evaluate", model, tmp_path / "test.jsonl", "--json").out)["automation"][
        2
    ]
    printed = cli("predict", model, tmp_path / "test.jsonl", "--precision", 0.99, "--json").out
    answers = map(json.loads, printed.splitlines())
    right = [
        set(answer.get("labels") or [answer["label"]]) == set(own)
        for answer, own in zip(answers, truth, strict=True)
        if not answer["needs_review"]
    ]
    assert point["held_out"] and 0.2 < point["coverage"] < 0.99
    assert (point["coverage"], point["precision"]) == pytest.approx(
        (len(right) / 1500, np.mean(right))
    )


def test_cv_shows_what_the_model_of_each_fold_does():
    data = tg.read(TRAIN)
    result, accepted = tg.cross_validate(tg.NBSVM(), data, folds=3), 0
    for fold in range(3):
        model = tg.NBSVM().fit(data.select(result.folds != fold))
        accepted += model.decide(
            data.select(result.folds == fold).batch, precision=0.7
        ).accepted.sum()
    assert result.automation(0.7)["coverage"] == pytest.approx(accepted / len(data))


@pytest.mark.parametrize("learner", [tg.NBSVM, tg.MaxEnt, tg.NaiveBayes])
def test_weights_that_sum_to_one_are_shares(learner):
    (texts, labels), new = read_tickets(), read_tickets(TEST)[0]
    shares, plain = np.full(len(texts), 1 / len(texts)), learner().fit(texts, labels)
    small = dict.fromkeys(labels, 0.001)
    for model in (
        learner().fit(texts, labels, shares),
        learner(class_weight=small).fit(texts, labels),
    ):
        np.testing.assert_allclose(model.predict_proba(new), plain.predict_proba(new), atol=1e-3)


def test_partial_fit_keeps_the_scale_of_its_first_weights():
    (texts, labels), new = read_tickets(), read_tickets(TEST)[0]
    small, plain = tg.NaiveBayes(), tg.NaiveBayes()
    for part, weight in (slice(100), 1.0), (slice(100, None), 0.5):
        weights = np.full(len(texts[part]), weight)
        small.partial_fit(texts[part], labels[part], set(labels), weights / 1000)
        plain.partial_fit(texts[part], labels[part], set(labels), weights)
    np.testing.assert_allclose(small.predict_proba(new), plain.predict_proba(new), atol=1e-4)
