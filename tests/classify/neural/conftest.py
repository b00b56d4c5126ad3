import pytest

import tallygram as tg
from tests.classify.neural.samples import SMALL, save_tiny_encoder

pytest.importorskip("torch", reason="the extra `neural` is not installed")


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    return save_tiny_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(params=["mlp", "cnn", "stacked", "frozen", "tuned"])
def make(request):
    """Makes a small learner of each kind in turn."""
    kind, options = {
        "mlp": (tg.MLP, {"hidden": (16,), "learning_rate": 0.02}),
        "cnn": (tg.CNN, SMALL),
        "stacked": (tg.CNN, SMALL | {"layers": 2}),
        "frozen": (tg.Encoder, {}),
        "tuned": (tg.Encoder, {"fine_tune": True, "epochs": 2}),
    }[request.param]
    if kind is tg.Encoder:
        options = options | {"pretrained": request.getfixturevalue("tiny_encoder")}
    else:
        options = options | {"epochs": 10, "dropout": 0.1}
    return lambda **more: kind(**(options | {"threads": 1, "device": "cpu"} | more))
