"""Agreement with KenLM on real corpora."""

import lzma
import shutil
import subprocess
from itertools import islice

import numpy as np
import pytest

import tallygram as tg
from tallygram.lm.tables.base import find_rows, last_word_log_probs
from tests.lm.corpora import assert_normalised, assert_same_entries, entries_of, zipf_lines


@pytest.mark.parametrize(("order", "expected"), [(3, 148.3), (5, 141.2)])
def test_perplexity_on_the_penn_treebank(order, expected, data_folder):
    model = tg.LanguageModel(order).fit(data_folder / "ptb/train.txt.xz")
    assert model.perplexity(data_folder / "ptb/test.txt.xz") == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("prune", [(0,), (0, 0, 1)])
def test_entries_agree_with_lmplz_on_brown(prune, data_folder, tmp_path):
    if not shutil.which("lmplz"):
        pytest.skip("KenLM's lmplz is not on the PATH")
    corpus = data_folder / "brown/train.txt.xz"
    command = ["lmplz", "-o", "5", "-S", "200M", "-T", tmp_path, "--arpa", tmp_path / "theirs.arpa"]
    command += ["--prune", *map(str, prune)]
    subprocess.run(
        command, input=lzma.decompress(corpus.read_bytes()), check=True, capture_output=True
    )
    tg.LanguageModel(5, prune=prune).fit_to_file(corpus, tmp_path / "ours.arpa")
    ours, theirs = tg.load(tmp_path / "ours.arpa"), tg.load(tmp_path / "theirs.arpa")
    assert ours.counts == theirs.counts and ours.vocabulary == theirs.vocabulary
    for order in range(1, 6):
        for words, log_prob, backoff in theirs.entries(order):
            stored, our_backoff = find_rows(ours.tables, words)
            assert stored.all()
            np.testing.assert_allclose(last_word_log_probs(ours.tables, words), log_prob, 0, 1e-4)
            np.testing.assert_allclose(our_backoff, backoff, 0, 1e-4)


@pytest.mark.parametrize(("prune", "limit"), [((1, 1, 2), False), ((0,), True), ((2, 3), True)])
def test_dropping_words_agrees_with_lmplz(prune, limit, tmp_path, tiny_shards):
    if not shutil.which("lmplz"):
        pytest.skip("KenLM's lmplz is not on the PATH")
    lines, words = zipf_lines(1500, words=900), tmp_path / "words.txt"
    words.write_text(" ".join(f"w{i}" for i in range(900) if i % 5 != 2))
    command = ["lmplz", "-o", "3", "-S", "50M", "-T", tmp_path, "--arpa", tmp_path / "theirs.arpa"]
    command += ["--prune", *map(str, prune), *["--limit_vocab_file", words] * limit]
    subprocess.run(command, input="\n".join([*lines, ""]).encode(), check=True, capture_output=True)
    options = {"prune": prune, "prune_to_words": words if limit else None, "verbatim": True}
    ours, theirs = tg.LanguageModel(3, **options).fit(lines), tg.load(tmp_path / "theirs.arpa")
    assert ours.vocabulary == theirs.vocabulary
    assert_same_entries(entries_of(ours), entries_of(theirs), 0.01)  # Its discounts have a quirk.
    assert_normalised(ours)


def test_a_mix_of_novels_and_brown_beats_both(data_folder):
    """With a tenth of the novels. `benchmarks.lm_variety` takes them all."""

    def lines(name):
        with lzma.open(data_folder / f"{name}.txt.xz", "rt", encoding="utf-8") as file:
            return [line.lower() for line in islice(file, 130_000)]

    members = [tg.LanguageModel(3).fit(lines(f"{name}/train")) for name in ("novels", "brown")]
    mixed = tg.mix(members, dev=lines("brown/dev"))
    test = "".join(lines("brown/test"))
    scores = [model.score_tokens(test) for model in (mixed, *members)]
    shared = [
        [t.log_prob for t in row]
        for row in zip(*scores, strict=True)
        if not any(t.oov for t in row)
    ]
    of_mix, *of_members = np.mean(shared, axis=0)
    assert of_mix > max(of_members)
