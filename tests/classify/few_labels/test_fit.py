import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

import tallygram as tg
from tallygram.classify.few_labels import fit, self_training
from tallygram.classify.few_labels.rows import one_label_each, partly_labelled
from tallygram.classify.few_labels.space import NEIGHBOURS, Space, unit_rows
from tests.classify.neural.samples import TOPICS, accuracy, tagged, topics
from tests.classify.tickets import TEST, TRAIN, read_tickets

NAMES = {label: " ".join(words) for label, words in TOPICS.items()}


def every(step, labels):
    return [label if row % step == 0 else None for row, label in enumerate(labels)]


def blobs(rows=600, labelled=6, spread=0.3):
    """A sample whose first rows have labels, its points, and the true labels of the others."""
    random, y = np.random.default_rng(0), np.arange(rows) % 3
    given = [*y[:labelled].tolist(), *[None] * (rows - labelled)]
    data = partly_labelled([f"row {n}" for n in range(rows)], given, None, (), {}, 1)
    unlabelled = data.unlabelled(0)
    y = np.r_[y[:labelled], y[unlabelled.positions]]
    points = np.eye(30)[y] + random.normal(0, spread, (rows, 30))
    space = Space(unit_rows(points - points.mean(0)).astype("f"), 1)
    return data.sample(unlabelled), space, y[labelled:]


def test_the_regression_agrees_with_scikit_learn():
    sample, space, _ = blobs(100, 90, spread=0.6)
    weights = self_training.regression(space, sample.labelled, penalty=0.5)
    inputs = np.c_[space.points, np.full(100, 0.2)]
    peer = LogisticRegression(C=2, fit_intercept=False).fit(inputs[:90], sample.labelled.y)
    ours = self_training.scores_of(space, weights, sample.unlabelled)
    assert_allclose(ours, peer.decision_function(inputs[90:]), atol=0.05)


def test_neighbour_means_agree_with_a_plain_search():
    _, space, _ = blobs()
    links = np.zeros((600, 600))
    for row, cosines in enumerate(space.directions @ space.directions.T):
        links[row, np.argsort(-cosines)[: NEIGHBOURS + 1]] = 1
    links += links.T
    found = space.neighbour_means(np.arange(600)).toarray()
    assert_allclose(found, links / links.sum(1, keepdims=True), atol=1e-6)


def test_self_training_finds_the_clusters():
    sample, space, y = blobs()
    weights = self_training.regression(space, sample.labelled)
    before = np.mean(self_training.scores_of(space, weights, sample.unlabelled).argmax(1) == y)
    guesses = self_training.SelfTraining(space, sample).guesses(sample.labelled, weights)
    assert np.mean(guesses.y == y) > before + 0.05


def test_a_rival_must_lead_by_more_than_chance():
    first = np.arange(100) < 60
    assert fit.clear_winner(np.array([first, np.arange(100) >= 38])) == 0
    assert fit.clear_winner(np.array([first, ~first, np.arange(100) < 66])) == 2


def test_names_alone_train_and_promise_nothing(tiny_encoder, cli, write, tmp_path):
    data = write("t.csv", [("text",), *zip(topics(300)[0])])
    (names := tmp_path / "n.txt").write_text("".join(f"{k}\t{v}\n" for k, v in NAMES.items()))
    model = tmp_path / "m.tgm"
    done = cli("train", data, "--names", names, "--pretrained", tiny_encoder, "-o", model)
    assert "Accuracy is unknown" in done.err and "estimate" not in done.out
    assert accuracy(tg.load(model), *topics(90, seed=1)) > 0.6
    familiar = tg.load(model).decide(["my old saw is here", "swan qq zz xx jj kk vv"]).familiar
    assert familiar.tolist() == [True, False]
    assert "at random" in cli("predict", model, data, "--precision", 0.5, status=2).err


def test_labelled_rows_reject_self_training_that_hurts(tiny_encoder, monkeypatch):
    texts, labels = topics(600)
    model = tg.fit_few_labels(tg.Classifier(pretrained=tiny_encoder), texts, every(10, labels))
    assert model.summary_["self_training"] == "kept" and model.summary_["unlabelled_rows"] > 400
    assert model.summary_["estimate"]["held_out_rows"] == model.summary_["rows"] == 60

    def wrong(self, labelled, supervised):
        rows = self._sample.unlabelled
        scores = self_training.scores_of(self._space, supervised, rows)
        return one_label_each(rows, scores.argmin(1))

    monkeypatch.setattr(self_training.SelfTraining, "guesses", wrong)
    monkeypatch.setattr(self_training, "_GUESS_WEIGHT", 1.0)
    tg.fit_few_labels(model, texts, every(10, labels))
    assert model.summary_["self_training"] == "dropped"
    assert "unlabelled_rows" not in model.summary_ and accuracy(model, *topics(90, seed=1)) > 0.8


@pytest.mark.parametrize("distil", [False, True])
def test_guesses_pass_no_label_to_the_estimate(tiny_encoder, distil):
    """The labels are noise, and each text has unlabelled neighbours that could learn it."""
    random, texts = np.random.default_rng(0), list(dict.fromkeys(topics(150)[0]))[:120]
    labels = [*random.choice(["x", "y"], 120).tolist(), *[None] * 480]
    texts += [f"{text} {word}" for word in ("here", "there", "old", "new") for text in texts]
    model = tg.fit_few_labels(tg.Classifier(pretrained=tiny_encoder), texts, labels, distil=distil)
    assert model.summary_["estimate"]["accuracy"] < 0.62


@pytest.mark.parametrize("learner", [tg.Classifier(), tg.NaiveBayes()], ids=lambda m: m.name)
def test_only_rows_drawn_at_random_are_measured(learner):
    texts, labels = read_tickets()
    sheet = {"text": texts, "label": labels, "picked": ["at random"] * 40 + ["to teach"] * 193}
    model = tg.fit_few_labels(learner, texts, corrections=sheet)
    assert model.summary_["estimate"]["held_out_rows"] == 40 and model.decision_.precision_curve
    model = tg.fit_few_labels(learner, texts, corrections={"text": texts, "label": labels})
    assert "estimate" not in model.summary_ and not model.decision_.precision_curve
    model = tg.fit_few_labels(learner, texts, corrections=sheet, dev=read_tickets(TEST))
    assert model.summary_["estimate"]["held_out_rows"] == 59


@pytest.mark.parametrize("sample_rows", [20_000, 100])
def test_a_distilled_model_is_linear(tiny_encoder, tmp_path, monkeypatch, sample_rows):
    monkeypatch.setattr(fit, "SAMPLE_ROWS", sample_rows)
    texts, labels = topics(400)
    learner = tg.Classifier(pretrained=tiny_encoder, max_size="20kB")
    tg.fit_few_labels(learner, texts, every(10, labels), names=NAMES, distil=True)
    learner.save(path := tmp_path / "m.tgm")
    model = tg.load(path)
    assert model.scorer_.kind == "linear" and path.stat().st_size <= 20_000
    assert model.summary_["unlabelled_rows"] > 300 and accuracy(model, *topics(90, seed=1)) > 0.8
    assert pickle.loads(pickle.dumps(learner)).predict(["my saw"]).tolist() == ["tool"]


def test_several_labels_and_other_columns(tiny_encoder):
    texts, labels = tagged(300)
    learner = tg.Classifier(pretrained=tiny_encoder)
    model = tg.fit_few_labels(learner, texts, every(4, labels), names=NAMES, distil=True)
    assert accuracy(model, *tagged(60, seed=1)) > 0.7
    texts = topics(300)[0]
    desks = np.random.default_rng(0).choice(["north", "south"], 300).tolist()
    table, labels = {"text": texts, "desk": desks}, [desk[0] for desk in desks]
    learner.set_params(text="text", features=["desk"])
    model = tg.fit_few_labels(learner, table, every(5, labels), names=["n", "s"])
    assert model.summary_["self_training"] == "dropped" and model.score(table, labels) > 0.95


def test_wholly_labelled_rows_train_as_ever():
    ours = tg.fit_few_labels(tg.Classifier(), TRAIN)
    assert ours.summary_ == tg.Classifier().fit(tg.read(TRAIN)).summary_


@pytest.mark.parametrize("named", [False, True])
def test_one_row_for_each_label(cli, write, tmp_path, named):
    words = ["".join(np.random.default_rng(n).choice(list("abcdefghij"), 7)) for n in range(120)]
    rows = [(f"about {a} please", b) for a, b in zip(words[:60], words[60:], strict=True)]
    (names := tmp_path / "n.txt").write_text("\n".join(words[60:]))
    data = write("t.csv", [("text", "intent"), *rows])
    cli("train", data, *["--names", names] * named, "-o", tmp_path / "m.tgm")
    model = tg.load(tmp_path / "m.tgm")
    assert model.predict(words[:60]).tolist() == words[60:]
    assert not named or model.predict(words[60:]).tolist() == words[60:]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["--distil"], "--pretrained english"), (["--distil", "--memory", "1GB"], "--memory")],
)
def test_flags_that_do_not_go_together(cli, tmp_path, flags, cause):
    assert cause in cli("train", TRAIN, *flags, "-o", tmp_path / "m.tgm", status=2).err
