"""What every neural model promises."""

import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import tallygram as tg
from tests.classify.neural.samples import FILLER, TOPICS, accuracy, tagged, topics

_fitted = {}


@pytest.fixture
def model(make):
    learner = make()
    if repr(learner) not in _fitted:
        _fitted[repr(learner)] = learner.fit(*topics())
    return _fitted[repr(learner)]


def test_learns_from_rows_sorted_by_label(model):
    assert accuracy(model, *topics(seed=1)) > 0.95


def test_a_seed_repeats_a_run_and_leaves_global_state_alone(model):
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    again = clone(model).fit(*topics())
    assert_array_equal(again.predict_proba(FILLER), model.predict_proba(FILLER))
    assert torch.equal(state, torch.get_rng_state()) and threads == torch.get_num_threads()


def test_saved_and_pickled_models_predict_alike(model, tmp_path):
    texts = [*topics(20, seed=2)[0], "", "[SEP] apple"]
    model.save(tmp_path / "model.tgm")
    for copy in (tg.load(tmp_path / "model.tgm"), pickle.loads(pickle.dumps(model))):
        assert_allclose(copy.predict_proba(texts), model.predict_proba(texts), atol=1e-5)
        assert copy.info()["kind"] == model.name
    assert str(tmp_path.parent).encode() not in (tmp_path / "model.tgm").read_bytes()


def test_texts_of_any_length_score_as_they_do_alone(model):
    texts = ["", "plum", "zzz", " \n", "my old swan", "the saw " * 1500]
    together = model.predict_proba(texts)
    assert_allclose(together, [model.predict_proba([text])[0] for text in texts], atol=1e-4)
    assert_allclose(together.sum(axis=1), 1)
    assert model.scores(texts).known.tolist() == [False, True, False, False, True, True]
    assert model.predict_proba([]).shape == (0, 3)


def test_punctuation_alone_is_not_a_known_word(make):
    texts, labels = topics()
    model = make().fit([f"{text} ." for text in texts], labels)
    assert model.scores(["zzz .", ".", "plum ."]).known.tolist() == [False, False, True]


def test_trains_on_a_handful_of_rows_some_of_them_empty(make):
    model = make().fit(["", "apple", "my pear", "saw", "the drill"], [0, 0, 0, 1, 1])
    assert np.isfinite(model.predict_proba(["", "fine"])).all()


def test_shares_add_up_to_the_score_and_single_out_the_telling_word(model):
    text = "Thé old  HAMMER is there"
    explanation = model.explain(text)
    assert explanation.label == "tool"
    assert explanation.score == pytest.approx(model.scores([text]).values.max(), abs=1e-3)
    assert [text[share.start : share.end] for share in explanation.shares] == text.split()
    assert max(explanation.shares, key=lambda share: share.share).name == "HAMMER"
    assert model.explain("").shares == []
    long = model.explain("apples here, " * 20, "bird")
    assert long.score == pytest.approx(model.scores(["apples here, " * 20]).values[0, 0], abs=1e-3)


def test_multilabel_rows_get_tuned_thresholds(make):
    model = make().fit(*tagged())
    assert len(set(model.decision_.thresholds)) == len(TOPICS)
    assert accuracy(model, *tagged(seed=1)) > 0.85


def test_reads_several_text_columns(make):
    texts, labels = topics()
    table = {"subject": ["é here", None, ""] * 100, "body": texts}
    model = make(text=["subject", "body"]).fit(table, labels)
    shares = model.explain({"subject": "é here", "body": "my wren"}).shares
    assert [(s.column, s.name, s.start) for s in shares] == [
        ("subject", "é", 0),
        ("subject", "here", 2),
        ("body", "my", 0),
        ("body", "wren", 3),
    ]


def test_rows_of_weight_zero_teach_nothing(make):
    texts, labels = topics()
    wrong = labels[100:] + labels[:100]
    model = make().fit(texts * 3, labels + wrong * 2, sample_weight=[1] * 300 + [0] * 600)
    assert accuracy(model, *topics(seed=1)) > 0.9


def test_the_public_module_gives_scores_and_gradients(model):
    scorer, texts = pickle.loads(pickle.dumps(model.scorer_)), ["my pear", "a crow"]
    scores = scorer.module(scorer.inputs(texts))
    assert_allclose(scores.detach(), model.scores(texts).values, atol=1e-4)
    scores[0, 0].backward()
    assert next(scorer.module.parameters()).grad.to_dense().abs().sum() > 0


def test_many_threads_share_a_fresh_model(model):
    texts, copy = topics(64, seed=3)[0], pickle.loads(pickle.dumps(model))
    threads = torch.get_num_threads()
    with ThreadPoolExecutor(8) as pool:
        found = np.concatenate(list(pool.map(lambda text: copy.predict_proba([text]), texts)))
    assert_allclose(found, model.predict_proba(texts), atol=1e-4)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.get_num_threads).result() == threads


@pytest.mark.skipif(sys.platform != "linux", reason="forking is only safe on Linux")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_predicts_after_its_parent_used_threads(model):
    texts, copy = topics(600)[0], pickle.loads(pickle.dumps(model)).set_params(threads=2)
    torch.ones(1 << 20).sum()
    expected = copy.predict(texts).tolist()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(copy.predict(texts).tolist() != expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_without_pytorch_one_message_gives_the_install_command():
    script = (
        "import sys, tallygram as tg\n"
        "model = tg.CNN()\n"
        "assert 'torch' not in sys.modules\n"
        "sys.modules['torch'] = None\n"
        "try: model.fit(['a', 'b'], [0, 1])\n"
        "except ImportError as error: print(error)"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "pip install '.[neural]'" in printed.stdout, printed.stderr
