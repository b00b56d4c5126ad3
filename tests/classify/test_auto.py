import json

import numpy as np
import pytest
from scipy.optimize import Bounds
from sklearn.linear_model import LogisticRegression

import tallygram as tg
from tallygram.classify.catalogue import make_learner
from tallygram.classify.ensemble.classifier import held_out_scores, refit_blend
from tallygram.classify.ensemble.ngram_members import NgramMember
from tallygram.classify.ensemble.policy import feature_groups
from tallygram.classify.ensemble.scorer import SumScorer
from tallygram.classify.ensemble.stacking import Blend, fit_blend
from tallygram.classify.validation import Validation
from tests.classify.tickets import TEST, TRAIN, read_tickets


def noisy_rows(rows, seed, shares=(1, 1, 1), signal=0.25):
    """Texts of common words, into which each class mixes some of its own."""
    random = np.random.default_rng(seed)
    labels = random.choice(len(shares), rows, p=np.divide(shares, sum(shares)))
    own = random.random((rows, 8)) < signal
    numbers = np.where(
        own,
        40 * labels[:, None] + random.integers(40, size=own.shape),
        random.integers(40 * len(shares), size=own.shape),
    )
    letters = np.random.default_rng(0).choice(list("abcdefghijklmnop"), (40 * len(shares), 5))
    words = np.array(["".join(word) for word in letters])
    return [" ".join(row) for row in words[numbers]], labels


def test_the_saved_model_equals_the_blend():
    learner = tg.Classifier()
    data = learner.dataset(*read_tickets())
    new = learner.dataset(*read_tickets(TEST))
    members = [NgramMember(group, data, 0) for group in feature_groups(data, 1)]
    scores = held_out_scores(members, Validation.of(data, new, None), 1).values
    random = np.random.default_rng(0)
    blend = Blend(
        random.random(len(scores)), random.normal(size=5), random.random((5, 5), np.float32)
    )
    expected = blend.scores(scores)
    found = refit_blend(members, blend, data, 1).scores(new.batch, 1).values
    np.testing.assert_allclose(found, expected - expected.mean(axis=1, keepdims=True), atol=1e-4)


def test_a_sum_of_any_scorers_saves_and_explains(tmp_path):
    texts = read_tickets(TEST)[0]
    models = [make_learner(name).fit(*read_tickets()) for name in ("maxent", "nbsvm", "auto")]
    total = SumScorer([model.scorer_ for model in models])
    tg.Predictor.of(total, models[0].classes_, models[0].decision_, {}).save(tmp_path / "m.tgm")
    loaded, batch = tg.load(tmp_path / "m.tgm"), tg.MaxEnt().dataset(*read_tickets(TEST)).batch
    expected = sum(model.scorer_.scores(batch, 1).values for model in models)
    np.testing.assert_allclose(loaded.scores(texts).values, expected, atol=1e-4)
    assert loaded.explain(texts[0]).score == pytest.approx(expected[0].max(), abs=1e-3)


def test_stacking_is_logistic_regression_without_negative_weights():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=5000)
    members = (np.array([[1], [0.5], [-1]]) * labels + random.normal(size=(3, 5000)))[..., None]
    data = tg.MaxEnt().dataset(["x"] * 5000, labels)
    blend = fit_blend(
        members.astype(np.float32), data, np.zeros(3), Bounds(np.zeros(3), np.full(3, np.inf))
    )
    peer = LogisticRegression().fit(members[:2, :, 0].T, labels)
    np.testing.assert_allclose(
        [*blend.weights, *blend.bias], [*peer.coef_[0], 0, *peer.intercept_], atol=0.02
    )


def test_the_estimate_and_the_probabilities_are_honest():
    model, new = tg.Classifier().fit(*noisy_rows(3000, 0)), noisy_rows(6000, 1)
    result = tg.evaluate(model, *new)
    assert model.summary_["estimate"]["accuracy"] == pytest.approx(result.accuracy, abs=0.03)
    assert result.ece < 0.03
    decisions = model.decide(new[0], precision=0.9)
    right = (decisions.indices[:, 0] == new[1])[decisions.accepted[:, 0]]
    assert len(right) > 300
    assert right.mean() > 0.88


def test_duplicates_do_not_flatter_the_estimate():
    texts, labels = noisy_rows(300, 0, signal=0)
    assert (
        tg.Classifier().fit(texts * 4, np.tile(labels, 4)).summary_["estimate"]["accuracy"] < 0.45
    )


def families(model):
    return {block["family"] for block in model.info()["blocks"]}


def test_characters_are_kept_only_where_they_help():
    random = np.random.default_rng(0)
    # The label is the order of two words, whose telling letters no character n-gram spans.
    pairs = random.integers(20, size=(8000, 2))
    texts = [" ".join(f"xxxxx{chr(97 + number)}xxxxx" for number in pair) for pair in pairs]
    labels = (pairs[:, 0] < pairs[:, 1]) ^ (random.random(len(pairs)) < 0.1)
    assert families(tg.Classifier().fit(texts, labels)) == {"words"}
    endings = random.choice(["ing", "ung"], 300)
    texts = [f"{number}{ending}" for number, ending in enumerate(endings)]
    model = tg.Classifier().fit(texts, endings)
    assert "characters" in families(model)
    assert model.predict(["999ing", "999ung"]).tolist() == ["ing", "ung"]


def test_rare_tags_are_found_by_their_names():
    random = np.random.default_rng(0)
    words = np.array(["".join(word) for word in random.choice(list("abcdefghij"), (4000, 6))])
    tags = random.integers(100, size=500)
    texts = [" ".join([words[tag], *random.choice(words[100:], 40)]) for tag in tags]

    def share_right(names):
        model = tg.Classifier().fit(texts[:300], [[names[tag]] for tag in tags[:300]])
        best = model.classes_[model.predict_proba(texts[300:]).argmax(axis=1)]
        return np.mean(best == names[tags[300:]])

    assert share_right(np.char.add("about_", words)) > share_right(np.arange(100)) + 0.03


def test_macro_f1_serves_rare_labels():
    shares = (30, 10, 3, 2, 1, 1)
    train, new = noisy_rows(3000, 0, shares), noisy_rows(6000, 1, shares)
    plain, leaning = (tg.Classifier(optimise=goal).fit(*train) for goal in ("accuracy", "macro-f1"))
    assert tg.evaluate(leaning, *new).macro_f1 > tg.evaluate(plain, *new).macro_f1 + 0.005
    assert {4, 5} <= set(plain.summary_["rarely_right"]) <= {2, 3, 4, 5}


@pytest.mark.parametrize("times", [np.zeros(1500), np.arange(1500)], ids=["tied", "rising"])
@pytest.mark.parametrize("shares", [(1, 1, 1), (5, 4, 1)], ids=["lacks labels", "has a new one"])
def test_the_newest_rows_may_have_another_mix_of_labels(times, shares):
    texts, labels = noisy_rows(1500, 0, shares, signal=0.5)
    order, new = np.argsort(labels, kind="stable"), noisy_rows(2000, 1, shares, signal=0.5)
    learner = tg.Classifier()
    learner.fit(learner.dataset([texts[row] for row in order], labels[order], times=times))
    result = tg.evaluate(learner, *new)
    assert result.accuracy > tg.Classifier().fit(texts, labels).score(*new) - 0.02
    assert abs(learner.summary_["estimate"]["accuracy"] - result.accuracy) < 0.06
    assert result.ece < 0.06


def test_groups_that_span_the_times_get_a_note(caplog):
    learner, rows = tg.MaxEnt(), noisy_rows(500, 0)
    tg.cross_validate(learner, learner.dataset(*rows, times=range(500)))
    assert "no newer" not in caplog.text
    tg.cross_validate(learner, learner.dataset(*rows, times=range(500), groups=np.arange(500) % 20))
    assert "no newer than the training rows" in caplog.text


def test_dev_rows_that_lack_a_label_do_not_tune_it_away():
    rows, (texts, labels) = noisy_rows(600, 0), noisy_rows(300, 1)
    dev = np.array(texts, object)[labels > 0], labels[labels > 0]
    plain, tuned = tg.Classifier().fit(*rows), tg.Classifier().fit(*rows, dev=dev)
    np.testing.assert_allclose(tuned.predict_proba(texts), plain.predict_proba(texts))


def test_rows_of_no_weight_and_the_scale_of_weights_change_nothing():
    (texts, labels), (junk, wrong) = noisy_rows(400, 0), noisy_rows(400, 1)
    weights = np.repeat([1 / 400, 0], 400)
    weighted = tg.Classifier().fit(texts + junk, np.r_[labels, (wrong + 1) % 3], weights)
    plain = tg.Classifier().fit(texts, labels)
    np.testing.assert_allclose(weighted.predict_proba(junk), plain.predict_proba(junk), atol=0.02)


def test_time_holds_out_the_newest_rows(cli, tmp_path):
    texts, labels = noisy_rows(500, 0, signal=0.9)
    labels[400:] = (labels[400:] + 1) % 3  # The queues were renamed.
    rows = [
        f"{text},q{label},{day}"
        for day, (text, label) in enumerate(zip(texts, labels, strict=True))
    ]
    (tmp_path / "rows.csv").write_text("\n".join(["text,label,day", *reversed(rows)]))
    arguments = "train", tmp_path / "rows.csv", "-o", tmp_path / "m.tgm", "--json"
    assert json.loads(cli(*arguments).out)["estimate"]["accuracy"] > 0.7
    estimate = json.loads(cli(*arguments, "--time", "day").out)["estimate"]
    assert estimate["held_out_rows"] == 100
    assert estimate["accuracy"] < 0.5


def test_a_handful_of_dev_rows_does_not_replace_the_folds():
    model = tg.Classifier().fit(*read_tickets(), dev=[rows[:12] for rows in read_tickets(TEST)])
    assert model.summary_["estimate"]["held_out_rows"] == len(read_tickets()[0])


def test_dev_rows_take_the_place_of_folds():
    model = tg.Classifier().fit(*read_tickets(), dev=read_tickets(TEST))
    assert model.summary_["estimate"]["held_out_rows"] == len(read_tickets(TEST)[0])


@pytest.mark.parametrize("model", ["auto", "maxent", "naive-bayes", "nbsvm"])
def test_max_size_is_met_and_its_cost_reported(cli, tmp_path, model):
    saved = tmp_path / "m.tgm"
    printed = cli("train", TRAIN, "-o", saved, "--model", model, "--max-size", "15kB").out
    assert 13_000 < saved.stat().st_size <= 15_000
    assert "shrinking cost" in printed
    whole = make_learner(model).fit(*read_tickets()).score(*read_tickets(TEST))
    assert tg.evaluate(tg.load(saved), *read_tickets(TEST)).accuracy > whole - 0.1


def test_a_shrunk_model_is_near_the_whole_one_and_saves_exactly(tmp_path):
    whole, texts = tg.MaxEnt().fit(*read_tickets()), read_tickets(TEST)[0]
    small = tg.shrink(whole, "60kB")
    small.save(tmp_path / "m.tgm")
    assert small.info()["quantised"]
    np.testing.assert_allclose(small.predict_proba(texts), whole.predict_proba(texts), atol=0.05)
    np.testing.assert_array_equal(
        tg.load(tmp_path / "m.tgm").predict_proba(texts), small.predict_proba(texts)
    )
    assert tg.shrink(whole, "1GB") is whole
    with pytest.raises(ValueError, match="at least"):
        tg.shrink(whole, 500)


def test_mixing_lets_neighbouring_grades_speak_for_each_other():
    random = np.random.default_rng(0)
    grades = random.integers(5, size=4000)
    texts = [
        " ".join(f"w{n}" for n in random.normal(400 * grade, 900, 12).astype(int))
        for grade in grades
    ]
    mixed = tg.Classifier().fit(texts[:2000], grades[:2000])
    plain = tg.MaxEnt(char_ngrams=5).fit(texts[:2000], grades[:2000])
    assert (
        mixed.score(texts[2000:], grades[2000:]) > plain.score(texts[2000:], grades[2000:]) + 0.05
    )
