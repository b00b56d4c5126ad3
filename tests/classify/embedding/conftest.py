import pytest

from tests.classify.neural.samples import save_tiny_encoder

pytest.importorskip("onnxruntime", reason="the extra `encoder` is not installed")
pytest.importorskip("transformers", reason="the extra `neural` is not installed")


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    return save_tiny_encoder(tmp_path_factory.mktemp("encoder"))
