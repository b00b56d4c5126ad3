"""The training loop and the perceptron."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

import tallygram as tg
from tallygram.classify.data.dev_rows import dev_rows
from tallygram.classify.neural.network import Network
from tallygram.classify.neural.options import ACTIVATIONS, OPTIMISERS
from tests.classify.neural.samples import FILLER, SMALL, accuracy, topics

KINDS = [(tg.MLP, {"hidden": (16,)}), (tg.CNN, {"dimensions": 32, "filters": 16})]


@pytest.mark.parametrize("optimiser", OPTIMISERS)
@pytest.mark.parametrize(("kind", "sizes"), KINDS)
def test_each_optimiser_learns_at_its_default_rate(kind, sizes, optimiser):
    model = kind(optimiser=optimiser, batch_size=20, epochs=15, threads=1, **sizes).fit(*topics())
    assert accuracy(model, *topics(seed=1)) > 0.95


@pytest.mark.parametrize(("kind", "sizes"), KINDS)
def test_the_path_for_a_gpu_trains_a_model_that_the_kernels_run(kind, sizes, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Network, "fused", False)
        model = kind(epochs=8, learning_rate=0.02, l2=0.01, threads=1, **sizes).fit(*topics())
    assert accuracy(model, *topics(seed=1)) > 0.95


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_only_a_real_activation_learns_exclusive_or(activation):
    texts, labels = ["a x", "a y", "b x", "b y"], [0, 1, 1, 0]
    settings = {"word_ngrams": 1, "dropout": 0, "epochs": 150, "learning_rate": 0.05}
    model = tg.MLP(hidden=(16, 8), activation=activation, threads=1, **settings).fit(texts, labels)
    assert (model.predict_proba(texts)[range(4), labels].min() > 0.9) == (activation != "none")


@pytest.mark.parametrize(
    ("optimiser", "rate", "batch_size"), [("momentum", 1, 0), ("adam", 0.05, 0), ("sgd", 0.3, 10)]
)
def test_without_a_hidden_layer_it_is_logistic_regression(optimiser, rate, batch_size):
    texts, labels = topics(90)
    settings = {"optimiser": optimiser, "learning_rate": rate, "batch_size": batch_size}
    model = tg.MLP(hidden=(), l2=2.0, epochs=150, threads=1, **settings).fit(texts, labels)
    features = tg.Features().fit_transform(texts)
    peer = LogisticRegression(C=1 / 2.0, tol=1e-8).fit(features, labels)
    assert_allclose(model.predict_proba(texts), peer.predict_proba(features), atol=0.03)


def test_columns_and_shape_features_reach_the_perceptron():
    table = {
        "text": ["same words"] * 120,
        "size": np.arange(120) % 3,
        "city": ["Oslo", "Rome"] * 60,
    }
    labels = [f"{c}{s > 0}" for c, s in zip(table["city"], table["size"], strict=True)]
    model = tg.MLP(text="text", features=["size", "city"], shape=True).fit(table, labels)
    assert accuracy(model, table, labels) == 1
    row = {"text": "unheard", "size": 2, "city": "Rome"}
    assert {"size", "city"} <= {share.column for share in model.explain(row).shares}
    assert not model.scores({name: [cell] for name, cell in row.items()}).known[0]


@pytest.mark.parametrize(("kind", "sizes"), KINDS)
def test_early_stopping_restores_the_best_epoch(kind, sizes):
    texts, labels = topics(150)
    noisy = [labels[row - 50] if row % 3 == 0 else label for row, label in enumerate(labels)]
    settings = {"learning_rate": 0.03, "dropout": 0, "threads": 1, **sizes}
    dev = topics(seed=1)
    model = kind(epochs=60, **settings).fit(texts, noisy, dev=dev)
    curves, best = model.summary_["curves"], model.summary_["best_epoch"]
    assert list(curves) == ["train_loss", "dev_loss", "dev_accuracy"]
    assert best < len(curves["dev_loss"]) < 60
    kept = dev_rows(dev, model.dataset(texts, noisy))[0]  # Less the near-duplicates.
    assert model.score(kept) == pytest.approx(max(curves["dev_accuracy"]), abs=1e-5)
    shorter = kind(epochs=best, **settings).fit(texts, noisy, dev=dev)
    assert_allclose(shorter.predict_proba(FILLER), model.predict_proba(FILLER))


def test_without_patience_every_row_and_epoch_is_used():
    model = tg.MLP(patience=0, epochs=7, threads=1).fit(*topics())
    assert list(model.summary_["curves"]) == ["train_loss"] and model.summary_["best_epoch"] == 7


@pytest.mark.parametrize("optimiser", ["sgd", "adam"])
@pytest.mark.parametrize("batch_size", [0, 10])
@pytest.mark.parametrize(("kind", "sizes"), KINDS)
def test_a_wild_learning_rate_is_recovered_from(kind, sizes, optimiser, batch_size, caplog):
    settings = {"optimiser": optimiser, "batch_size": batch_size, "threads": 1, **sizes}
    model = kind(learning_rate=1e6, epochs=12, **settings).fit(*topics(100))
    assert "diverged" in caplog.text and model.summary_["learning_rate"] <= 1
    losses = model.summary_["curves"]["train_loss"]
    assert len(losses) == 12 and losses[-1] < np.log(3)


def test_divergence_that_no_rate_cures_is_refused():
    with pytest.raises(tg.InputError, match="learning_rate"):
        tg.MLP(optimiser="sgd", l2=1e9, l1=1e9, batch_size=2).fit(*topics(30))


def test_penalties_and_the_cap_shrink_weights():
    def weights(**settings):
        model = tg.CNN(**(SMALL | {"epochs": 8, "max_norm": 0} | settings)).fit(*topics(150))
        return model.scorer_.module.output.weight.detach()

    free = weights()
    assert weights(l1=3).abs().sum() < 0.7 * free.abs().sum()
    assert weights(l2=10).norm() < 0.7 * free.norm()
    assert weights(max_norm=0.2).norm(dim=1).max() < 0.2001 < free.norm(dim=1).min()


def test_dropout_keeps_the_mean_and_is_off_at_prediction():
    network = Network()
    network.dropout, network.generator = 0.25, torch.Generator().manual_seed(0)
    values = network.dropped(torch.ones(10_000))
    assert (values == 0).float().mean().item() == pytest.approx(0.25, abs=0.02)
    assert values.mean().item() == pytest.approx(1, abs=0.03)
    assert network.eval().dropped(torch.ones(9)).tolist() == [1] * 9


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (tg.MLP(device="abacus"), "--device cpu"),
        (tg.MLP(device="cuda:99"), "--device cpu"),
        (tg.MLP(hidden=64), "hidden must list"),
        (tg.MLP(hidden=(0,)), "hidden must be"),
        (tg.CNN(widths=()), "widths must list"),
        (tg.CNN(widths=(2.5,)), "widths must"),
        (tg.CNN(variant="static"), "--vectors"),
        (tg.CNN(variant="rand", vectors="any"), "takes no"),
        (tg.CNN(dropout=1), "dropout"),
        (tg.CNN(filters=60_000, dimensions=10_000), "weights"),
        (tg.Encoder(), "--pretrained"),
        (tg.Encoder(pretrained="any", epochs=9), "--fine-tune"),
    ],
)
def test_bad_options_are_named(learner, message):
    with pytest.raises(tg.InputError, match=message):
        learner.fit(*topics(30))
