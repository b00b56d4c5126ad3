"""Small corpora, and ways to look at a model whole."""

import numpy as np
from hypothesis import strategies as st

import tallygram as tg
from tallygram.lm.options import SMOOTHER_NAMES
from tallygram.lm.tables.base import last_word_log_probs

corpora = st.lists(
    st.lists(st.sampled_from([*"aaabbcde", "<unk>"]), max_size=7).map(" ".join), max_size=25
).map(lambda lines: [*lines, "a"])

models = st.builds(
    lambda lines, order, smoothing: tg.LanguageModel(order, smoothing=smoothing).fit(lines),
    corpora,
    st.integers(1, 5),
    st.sampled_from(SMOOTHER_NAMES),
)


def zipf_lines(count, words=60, seed=0, prefix="w"):
    """Words that depend on the one before them, with a long tail."""
    random, lines = np.random.default_rng(seed), []
    for length in random.integers(0, 14, count):
        ranks = random.zipf(1.4, length)
        ranks[1:] += (ranks[:-1] % 3) * (random.random(max(length - 1, 0)) < 0.6)
        lines.append(" ".join(f"{prefix}{rank % words}" for rank in ranks))
    return lines


def entries_of(model):
    """Each n-gram's log probability and back-off."""
    words = model.vocabulary
    return {
        tuple(words[i] for i in row): (log_prob, backoff)
        for order in range(1, model.order + 1)
        for part in model.entries(order)
        for row, log_prob, backoff in zip(*(column.tolist() for column in part), strict=True)
    }


def assert_same_entries(found, expected, tolerance=1e-6):
    assert found.keys() == expected.keys()
    np.testing.assert_allclose([found[g] for g in expected], list(expected.values()), 0, tolerance)


def contexts_of(model):
    """Every stored n-gram that can be a context, and none."""
    return [(), *(g for g in entries_of(model) if len(g) < model.order and g[-1] != "</s>")]


def distribution(model, context):
    """The probability of every word but `<s>`."""
    words = [word for word in model.vocabulary if word != "<s>"]
    text = " ".join(token for word in words for token in (*context, word))
    rows = model.lexicon.ids(text.encode()).reshape(len(words), -1)
    probs = 10.0 ** last_word_log_probs(model.tables, rows).astype(float)
    return dict(zip(words, probs.tolist(), strict=True))


def assert_normalised(model):
    for context in contexts_of(model):
        assert abs(sum(distribution(model, context).values()) - 1) < 1e-5, context
