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
