import json
import math

import numpy as np
import pytest
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

import tallygram as tg
from tallygram.classify.analyse.results import threshold_text
from tallygram.classify.metrics.folds import fold_numbers
from tests.classify.tickets import TEST, TRAIN, read_tickets, with_questions

TEXTS, LABELS = read_tickets()
NEW, TRUTH = read_tickets(TEST)
ONE_RARE = ["a"] * 20 + ["b"] * 20 + ["c"]


@pytest.fixture(scope="module")
def model():
    return tg.MaxEnt().fit(TEXTS, LABELS)


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    model.save(path := tmp_path_factory.mktemp("evaluate") / "model.tgm")
    return path


def test_measures_agree_with_scikit_learn(model):
    result, given = tg.evaluate(model, NEW, TRUTH), model.predict(NEW)
    assert result.accuracy == result.micro_f1 == metrics.accuracy_score(TRUTH, given) < 1
    assert result.macro_f1 == pytest.approx(metrics.f1_score(TRUTH, given, average="macro"))
    assert result.log_loss == pytest.approx(metrics.log_loss(TRUTH, model.predict_proba(NEW)))
    assert (result.confusion.toarray() == metrics.confusion_matrix(TRUTH, given)).all()
    expected = np.transpose(metrics.precision_recall_fscore_support(TRUTH, given))
    assert np.allclose([list(row.values()) for row in result.per_class.values()], expected)


@pytest.mark.parametrize("extra_classes", [0, 40])
def test_multi_label_measures_agree_with_scikit_learn(extra_classes):
    def tagged(texts, labels):
        rows = zip(with_questions(texts, labels), texts, strict=True)
        return [[*own, f"n{len(t) % extra_classes}"] if extra_classes else own for own, t in rows]

    model, wanted = tg.MaxEnt().fit(TEXTS, tagged(TEXTS, LABELS)), tagged(NEW, TRUTH)
    matrix = MultiLabelBinarizer(classes=model.classes_).fit_transform
    truth, given, probabilities = (
        matrix(wanted),
        matrix(model.predict(NEW)),
        model.predict_proba(NEW),
    )
    used = np.flatnonzero((truth + given).any(axis=0))
    for result in (tg.evaluate(model, NEW, wanted), tg.evaluate(model, NEW, truth)):
        assert result.accuracy == metrics.accuracy_score(truth, given)
        for average in ("micro", "macro"):
            expected = metrics.f1_score(truth, given, labels=used, average=average)
            assert getattr(result, f"{average}_f1") == pytest.approx(expected)
        assert result.precision_at_1 == truth[range(len(NEW)), probabilities.argmax(axis=1)].mean()
        assert result.log_loss == pytest.approx(
            metrics.log_loss(truth.ravel(), probabilities.ravel())
        )


def test_blocks_change_nothing(model, monkeypatch):
    whole = tg.evaluate(model, NEW, TRUTH).to_json()
    monkeypatch.setattr("tallygram.classify.analyse.results._BLOCK_SCORES", 35)
    assert tg.evaluate(model, NEW, TRUTH).to_json() == whole


def test_a_dataset_with_other_classes_is_lined_up(model, tmp_path):
    (path := tmp_path / "few.csv").write_text(
        "text,label\nwhere is my parcel,shipping\nhello,aaa\n"
    )
    result = tg.evaluate(model, tg.read(path))
    assert result.per_class["shipping"]["recall"] == 1 and result.per_class["aaa"]["recall"] == 0


def test_unknown_labels_are_errors_and_unlabelled_rows_are_counted(cli, tmp_path):
    tg.MaxEnt().fit(["red apple", "red pear", "blue sky", "blue sea"], list("aabb")).save(
        model := tmp_path / "model.tgm"
    )
    (test := tmp_path / "test.csv").write_text("text,label\nred apple,a\nblue sky,z\nred pear,\n")
    outcome = cli("evaluate", model, test, "--json")
    result = json.loads(outcome.out)
    assert result["accuracy"] == 0.5 and result["confusion"] == {"a": {"a": 1}, "z": {"b": 1}}
    assert "'z'" in outcome.err and "1 row" in outcome.err and "no label" in outcome.err


def test_the_printed_threshold_automates_the_printed_share(model):
    texts, labels = TEXTS + NEW + ["zzzz"] * 8, LABELS + TRUTH + ["billing"] * 8
    point = tg.evaluate(model, texts, labels).automation(0.99)
    taken = model.decide(texts, threshold=point["threshold"]).accepted[:, 0]
    assert taken.mean() == point["coverage"] > 0.5
    assert (model.predict(texts) == labels)[taken].mean() == point["precision"] >= 0.99
    assert [threshold_text(t) for t in (0.5, 0.87654, 0.9999876)] == ["0.500", "0.876", "0.999987"]


def test_the_command_prints_every_section(cli, saved, model):
    out = cli("evaluate", saved, TEST).out
    assert f"{tg.evaluate(model, NEW, TRUTH).accuracy:.1%}" in out.split("Accuracy")[1]
    assert all(words in out for words in ("Recall", "True \\ predicted", "Rows automated", "99%"))


def test_the_verdict_leads_and_many_labels_fit_a_screen(cli, tmp_path):
    rows = "".join(f"word{n % 77} row{n},label{n % 77}\n" for n in range(154))
    (train := tmp_path / "train.csv").write_text("text,label\n" + rows)
    (test := tmp_path / "test.csv").write_text("text,label\n" + rows + "word3 too,label50\n" * 9)
    tg.NaiveBayes().fit(tg.read(train)).save(model := tmp_path / "model.tgm")
    lines = [line.split() for line in cli("evaluate", model, test).out.splitlines()]
    assert lines[0][:2] == ["Accuracy", f"{154 / 163:.1%}"] and len(lines) < 40
    weakest = next(at for at, line in enumerate(lines) if line[:1] == ["Weakest"])
    assert [line[0] for line in lines[weakest + 1 : weakest + 3]] == ["label50", "label3"]
    assert ["label50", "label3", "9"] in lines


def test_mistakes_in_evaluating_get_a_message(cli, saved, model, tmp_path):
    tg.LanguageModel(order=2).fit(TEXTS).save(words := tmp_path / "words.tgm")
    assert "language model" in cli("evaluate", words, TEST, status=2).err
    assert "input too" in cli("evaluate", saved, TEST, "--report", saved, status=2).err
    for command in (["evaluate", saved, TEST], ["cv", TRAIN]):
        assert ".html" in cli(*command, "--report", tmp_path / "report.pdf", status=2).err
    with pytest.raises(tg.InputError, match="no labelled rows"):
        tg.evaluate(model, [], [])


@pytest.mark.parametrize("threads", [1, 4])
def test_cross_validation_equals_fitting_each_fold_by_itself(threads):
    learner, texts, labels = tg.MaxEnt(seed=3, threads=threads), np.array(TEXTS), np.array(LABELS)
    result, data = (
        tg.cross_validate(learner, TEXTS, LABELS, folds=3),
        learner.dataset(TEXTS, LABELS),
    )
    assert not hasattr(learner, "classes_")
    folds = fold_numbers(data.labels, data.groups, 3, 3)
    for fold, held in enumerate(folds == fold for fold in range(3)):
        alone = tg.MaxEnt(seed=3).fit(texts[~held].tolist(), labels[~held])
        expected = alone.predict_proba(texts[held].tolist()).max(axis=1)
        assert result.outcomes.probabilities[held, 0] == pytest.approx(expected, abs=0.02)
        assert result.fold_accuracies[fold] == alone.score(texts[held].tolist(), labels[held])


def test_neither_duplicates_nor_groups_leak():
    labels = np.random.default_rng(0).integers(0, 2, 100).repeat(3)
    groups = np.arange(100).repeat(3)
    copies = [form.format(n) for n in range(100) for form in ("word{}", "WORD{}", " word{} ")]
    variants = [f"word{group} take{row % 3}" for row, group in enumerate(groups)]
    assert tg.cross_validate(tg.MaxEnt(), copies, labels).accuracy < 0.65
    assert tg.cross_validate(tg.MaxEnt(), variants, labels, groups=groups).accuracy < 0.65
    assert tg.cross_validate(tg.MaxEnt(), variants, labels).accuracy > 0.9


@pytest.mark.parametrize("name", ["maxent", "naive-bayes", "nbsvm", "auto"])
def test_a_class_of_one_row_is_an_error_with_a_note(cli, tmp_path, name):
    rows = [f"{label * 3} number {row},{label}\n" for row, label in enumerate(ONE_RARE)]
    (path := tmp_path / "rare.csv").write_text("text,label\n" + "".join(rows))
    outcome = cli("cv", path, "--model", name, "--json")
    result = json.loads(outcome.out)
    assert result["accuracy"] == 40 / 41 and math.isfinite(result["log_loss"])
    assert outcome.err.count("count as errors: 'c'") == 1


def test_cv_takes_the_options_of_train(cli, tmp_path):
    printed = json.loads(
        cli("cv", TRAIN, "--model", "maxent", "--folds", 4, "--seed", 2, "--json").out
    )
    expected = tg.cross_validate(tg.MaxEnt(seed=2), TEXTS, LABELS, folds=4)
    assert printed["fold_accuracies"] == expected.fold_accuracies
    assert "does not apply" in cli("cv", TRAIN, "--model", "maxent", "--widths", 3, status=2).err


def test_cv_by_time_tests_the_newest_rows(cli, tmp_path):
    rows = [f"{'old' if day < 80 else 'new'} {day},{'ab'[day % 2]},{day}\n" for day in range(100)]
    (path := tmp_path / "days.csv").write_text("text,label,day\n" + "".join(rows))
    assert (
        json.loads(cli("cv", path, "--model", "maxent", "--time", "day", "--json").out)["rows"]
        == 20
    )


def test_few_rows_make_few_folds(caplog):
    result = tg.cross_validate(
        tg.MaxEnt(), ["good fun", "good one", "bad day", "bad luck"], list("++--")
    )
    assert len(result.fold_accuracies) == 4 and "4 folds" in caplog.text
    with pytest.raises(tg.InputError, match="nothing to hold out"):
        tg.cross_validate(tg.MaxEnt(), ["same", "Same"], ["a", "b"])
    with pytest.raises(tg.InputError, match="at least 2"):
        tg.cross_validate(tg.MaxEnt(), TEXTS, LABELS, folds=1)
