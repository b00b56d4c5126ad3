"""Small made-up data that any working network can learn."""

import numpy as np

TOPICS = {
    "fruit": ["apple", "pear", "plum"],
    "tool": ["hammer", "saw", "drill"],
    "bird": ["wren", "crow", "swan"],
}
FILLER = ["the", "a", "my", "old", "new", "is", "here", "there"]
WORDS = [*FILLER, *(word for words in TOPICS.values() for word in words)]
SMALL = {"dimensions": 16, "filters": 16, "learning_rate": 0.01, "threads": 1}


def topics(rows=300, seed=0):
    """Texts and their labels, sorted by label."""
    random, labels = np.random.default_rng(seed), sorted((list(TOPICS) * rows)[:rows])
    return [_text(random, [label]) for label in labels], labels


def tagged(rows=400, seed=0):
    """Texts with up to three labels each."""
    random = np.random.default_rng(seed)
    labels = [[name for name in sorted(TOPICS) if random.random() < 0.4] for _ in range(rows)]
    return [_text(random, own) for own in labels], labels


def in_order(rows, classes=2, seed=0, multilabel=False):
    """Half the texts have a telling word. In the rest the label is in where `swan` stands."""
    random, texts, labels = np.random.default_rng(seed), [], []
    for label in random.integers(classes, size=rows).tolist():
        words = list(random.choice(FILLER, 11))
        if random.random() < 0.5:
            words[random.integers(11)] = TOPICS["tool"][label]
        else:
            words[3 + 2 * label] = "swan"
        texts.append(" ".join(words))
        labels.append([label, "any"][: 1 + label % 2] if multilabel else label)
    return texts, [list(map(str, own)) for own in labels] if multilabel else labels


def _text(random, labels):
    words = [*random.choice(FILLER, random.integers(2, 6))]
    words += [random.choice(TOPICS[label]) for label in labels]
    return " ".join(random.permutation(words))


def accuracy(model, texts, labels):
    return np.mean(
        [got == wanted for got, wanted in zip(model.predict(texts), labels, strict=True)]
    )


def write_vectors(path, vectors):
    path.write_text("".join(f"{w} {' '.join(map(str, v))}\n" for w, v in vectors.items()), "utf-8")
    return path


def save_tiny_encoder(folder):
    """The folder of an untrained two-layer BERT with a window of 16 tokens."""
    import torch
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
    from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

    names = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "##s", "[", "]", "sep", *WORDS]
    tokeniser = Tokenizer(models.WordPiece({n: i for i, n in enumerate(names)}, unk_token="[UNK]"))
    tokeniser.normalizer = normalizers.BertNormalizer()
    tokeniser.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokeniser.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokeniser.add_special_tokens(names[:4])
    PreTrainedTokenizerFast(tokenizer_object=tokeniser).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "max_position_embeddings": 16}
    config = BertConfig(vocab_size=len(names), num_hidden_layers=2, num_attention_heads=2, **sizes)
    BertModel(config).save_pretrained(folder)
    return str(folder)
