import gzip
import json
import pickle
import random

import numpy as np
import pytest

import tallygram as tg
from tallygram.compat import kenlm
from tests.compat.kenlm_models import (
    ARPA,
    FOLDER,
    LAYOUTS,
    WORDS,
    build_binary,
    lmplz,
    read_arpa,
    reference_scores,
    sentences,
)

NGRAMS = read_arpa(ARPA)
LINES = sentences(60, seed=1) + sentences(200, seed=2, words=[*WORDS[:3], "zebra", *WORDS[3:]])


def assert_agrees_with_kenlm(path, lines):
    theirs, ours = pytest.importorskip("kenlm").Model(str(path)), kenlm.Model(path)
    expected = [theirs.score(line) for line in lines]
    np.testing.assert_allclose(tg.load(path).score(lines), expected, rtol=1e-6, atol=1e-4)
    assert [ours.score(line) for line in lines] == pytest.approx(expected, rel=1e-6)
    for line in lines[:300]:
        assert list(ours.full_scores(line)) == list(theirs.full_scores(line))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_scores_match_the_reference(layout):
    model = tg.load(FOLDER / f"{layout}.bin")
    expected = [sum(score for score, _, _ in reference_scores(NGRAMS, line)) for line in LINES]
    tolerance = 0.3 if "-q" in LAYOUTS[layout] else 1e-4
    np.testing.assert_allclose(model.score(LINES), expected, atol=tolerance)
    assert model.counts == [sum(len(ngram) == n for ngram in NGRAMS) for n in (1, 2, 3, 4)]
    assert model.evaluate(LINES).oov == sum((w,) not in NGRAMS for w in " ".join(LINES).split())
    assert (pickle.loads(pickle.dumps(model)).score(LINES) == model.score(LINES)).all()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_scores_match_kenlm(layout):
    assert_agrees_with_kenlm(FOLDER / f"{layout}.bin", LINES)


@pytest.mark.parametrize(
    ("order", "pruning", "flags"),
    [
        (2, [], "probing"),
        (2, [], "-q 4 -a 255 trie"),
        (3, ["--prune", 0, 1], "-p 1.05 probing"),
        (3, ["--prune", 0, 0, 10**6], "-a 255 trie"),
        (5, ["--prune", 0, 1, 2], "-q 11 -b 3 -a 255 trie"),
        (6, [], "-a 22 trie"),
        (6, [], "-p 3 probing"),
    ],
)
def test_larger_models_match_kenlm(tmp_path, order, pruning, flags):
    words = [f"w{number}" for number in range(2000)]
    lines = sentences(3000, seed=order, words=words, longest=20)
    arpa = lmplz([*lines, "form\ffeed"], tmp_path / "m.arpa", order, *pruning)
    path = build_binary(arpa, tmp_path / "m.bin", flags)
    assert_agrees_with_kenlm(path, lines[:500] + sentences(500, 0, words, 20))


def test_rest_costs_are_skipped(tmp_path):
    lines, unigrams = sentences(60, seed=1), tmp_path / "1.arpa"
    paths = [lmplz(lines, tmp_path / f"{order}.arpa", order) for order in (1, 2, 3)]
    path = build_binary(paths[2], tmp_path / "rest.bin", ["-r", f"{unigrams} {paths[1]}"])
    assert path.read_bytes()[96] == 1
    assert_agrees_with_kenlm(path, LINES)


@pytest.mark.parametrize("layout", ["probing", "trie"])
@pytest.mark.parametrize("missing", ["<unk>", "</s>", "suffixes"])
def test_incomplete_arpa_sources_match_kenlm(tmp_path, layout, missing):
    prefixes, draw = {ngram[:-1] for ngram in NGRAMS}, random.Random(0)
    kept = {
        ngram: weights
        for ngram, weights in NGRAMS.items()
        if missing not in ngram
        and not (
            missing == "suffixes"
            and len(ngram) > 1
            and ngram not in prefixes
            and draw.random() < 0.2
        )
    }
    sections = [[ngram for ngram in kept if len(ngram) == n] for n in (1, 2, 3, 4)]
    text = "\\data\\\n" + "".join(f"ngram {len(s[0])}={len(s)}\n" for s in sections)
    for section in sections:
        text += f"\n\\{len(section[0])}-grams:\n"
        text += "".join(f"{kept[n][0]}\t{' '.join(n)}\t{kept[n][1]}\n" for n in section)
    (tmp_path / "m.arpa").write_text(text + "\n\\end\\\n", "utf-8")
    path = build_binary(tmp_path / "m.arpa", tmp_path / "m.bin", f"-s {layout}")
    assert_agrees_with_kenlm(path, LINES)


@pytest.mark.parametrize("layout", ["probing", "trie-compressed"])
def test_published_arpa_files_match_kenlm(data_folder, tmp_path, layout):
    for name in ("kenlm_test", "kenlm_test_nounk", "srilm_moses_europarl"):
        arpa = data_folder / "arpa" / f"{name}.arpa"
        phrases = [" ".join(w for w in ngram if w[0] != "<") for ngram in read_arpa(arpa)]
        draw = random.Random(0)
        lines = [" ".join(draw.choices([*phrases, "zebra"], k=3)) for _ in range(1000)]
        assert_agrees_with_kenlm(build_binary(arpa, tmp_path / name, LAYOUTS[layout]), lines)


@pytest.mark.parametrize("layout", ["trie", "trie-compressed"])
def test_a_trie_converts_to_its_arpa_file(tmp_path, layout):
    tg.load(FOLDER / f"{layout}.bin").save(tmp_path / "back.arpa")
    back = read_arpa(tmp_path / "back.arpa")
    assert back.keys() == NGRAMS.keys()
    np.testing.assert_allclose([back[ngram] for ngram in NGRAMS], [*NGRAMS.values()], atol=1e-5)


def test_a_quantised_trie_saves_and_prunes(tmp_path):
    model = tg.load(FOLDER / "trie-both.bin")
    model.save(tmp_path / "m.tgm")
    np.testing.assert_allclose(tg.load(tmp_path / "m.tgm").score(LINES), model.score(LINES))
    assert sum(model.pruned(ngrams=200).counts) <= 200


@pytest.mark.parametrize("layout", ["probing", "trie"])
def test_completion_matches_the_arpa_file(layout):
    ours, expected = (tg.load(p).complete("the cat") for p in (FOLDER / f"{layout}.bin", ARPA))
    assert dict(ours) == pytest.approx(dict(expected))


@pytest.mark.parametrize(
    ("layout", "cause"), [("probing", "only hashes"), ("trie-wordless", "leaves out its words")]
)
@pytest.mark.parametrize("name", ["out.arpa", "out.tgm"])
def test_what_cannot_be_listed_gets_a_message(cli, tmp_path, layout, cause, name):
    outcome = cli("lm", "convert", FOLDER / f"{layout}.bin", "-o", tmp_path / name, status=2)
    assert cause in outcome.err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_commands_open_a_binary(cli, tmp_path, layout):
    path, text = FOLDER / f"{layout}.bin", tmp_path / "text.txt"
    text.write_text("\n".join(LINES[:50]) + "\n", "utf-8")
    result = json.loads(cli("lm", "perplexity", path, text, "--json").out)
    assert result["perplexity"] == pytest.approx(tg.load(path).perplexity(LINES[:50]))
    assert len(cli("lm", "score", path, text, "--json").out.splitlines()) == 50
    assert json.loads(cli("info", path, "--json").out)["order"] == 4


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: data[:-3], "cut short"),
        (lambda data: data.replace(b"version 5", b"version 4"), "format version 5"),
        (lambda data: data.replace(b"format version 5\n", b"incomplete\n\0\0\0\0\0\0"), "finish"),
        (lambda data: data.replace(b"slowly\0", b"slowlx\0"), "do not match their hashes"),
        (lambda data: data[:3000] + b"\xff" * 200 + data[3200:], "grams are malformed"),
        (gzip.compress, "not a model|compressed"),
    ],
)
@pytest.mark.parametrize("layout", ["probing", "trie"])
def test_damage_is_named(tmp_path, layout, change, cause):
    path = tmp_path / "damaged.bin"
    path.write_bytes(change((FOLDER / f"{layout}.bin").read_bytes()))
    with pytest.raises(tg.InputError, match=f"damaged.bin.*({cause})"):
        tg.load(path)


def test_sentencepiece_splits_the_input(cli, tmp_path):
    sentencepiece = pytest.importorskip("sentencepiece")
    pieces = tmp_path / "pieces.model"
    with open(pieces, "wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(LINES), model_writer=file, vocab_size=40, minloglevel=2
        )
    processor = sentencepiece.SentencePieceProcessor(model_file=str(pieces))
    split = [" ".join(processor.encode_as_pieces(line)) for line in LINES]
    path, text = tmp_path / "m.tgm", tmp_path / "raw.txt"
    plain = tg.LanguageModel(order=3).fit(split)
    plain.save(path)

    model = pickle.loads(pickle.dumps(tg.load(path, sentencepiece=pieces)))
    np.testing.assert_allclose(model.score(LINES), plain.score(split))
    text.write_text("\n".join(LINES) + "\n", "utf-8")
    result = json.loads(
        cli("lm", "perplexity", path, text, "--sentencepiece", pieces, "--json").out
    )
    assert result["perplexity"] == pytest.approx(plain.perplexity(split))
    rows = cli("lm", "score", path, text, "--sentencepiece", pieces, "--json").out.splitlines()
    assert [json.loads(row)["log_prob"] for row in rows] == pytest.approx(
        plain.score(split), abs=1e-3
    )
    refused = cli("lm", "score", path, text, "--sentencepiece", text, status=2)
    assert "not a SentencePiece model" in refused.err
