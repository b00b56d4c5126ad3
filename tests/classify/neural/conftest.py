import pytest

import tallygram as tg
from tests.classify.neural.samples import SMALL, WORDS

torch = pytest.importorskip("torch", reason="the extra `neural` is not installed")


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """The folder of an untrained two-layer BERT with a window of 16 tokens."""
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
    from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

    names = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "##s", "[", "]", "sep", *WORDS]
    tokeniser = Tokenizer(models.WordPiece({n: i for i, n in enumerate(names)}, unk_token="[UNK]"))
    tokeniser.normalizer = normalizers.BertNormalizer()
    tokeniser.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokeniser.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokeniser.add_special_tokens(names[:4])
    folder = tmp_path_factory.mktemp("encoder")
    PreTrainedTokenizerFast(tokenizer_object=tokeniser).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "max_position_embeddings": 16}
    config = BertConfig(vocab_size=len(names), num_hidden_layers=2, num_attention_heads=2, **sizes)
    BertModel(config).save_pretrained(folder)
    return str(folder)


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
