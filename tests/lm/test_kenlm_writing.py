"""The KenLM binaries that we write, and the quantised `.tgm` that holds one."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.io.container import read_model
from tallygram.lm.formats import FileFormat
from tallygram.lm.kenlm import write_trie
from tallygram.lm.kenlm.quantise import k_means, nearest
from tallygram.lm.storing import file_size
from tests.compat.kenlm_models import ARPA, FOLDER, build_binary
from tests.lm.corpora import assert_same_entries, corpora, entries_of, zipf_lines

TEST = zipf_lines(150, words=70, seed=4)
TRIE = FileFormat("kenlm")
FORMATS = {
    "trie": TRIE,
    "-a 255 trie": replace(TRIE, pointer_bits=255),
    "-a 0 trie": replace(TRIE, pointer_bits=0),
    "-v -a 3 trie": replace(TRIE, pointer_bits=3, with_words=False),
    "probing": replace(TRIE, layout="probing"),
    "-p 1.1 probing": replace(TRIE, layout="probing", multiplier=1.1),
    "-q 8 -a 64 trie": FileFormat("kenlm", "trie", 8, 8, 64),
    "-q 5 -b 3 trie": FileFormat("kenlm", "trie", 5, 3),
    "-q 18 -b 17 trie": FileFormat("kenlm", "trie", 18, 17),
}
MODELS = {
    "default": {"order": 4},
    "bigrams": {"order": 2},
    "pruned": {"order": 6, "prune": (0, 1, 2)},
    "empty top": {"order": 3, "prune": (0, 0, 10**6)},
    "zeros": {"order": 3, "smoothing": "mle"},
    "no back-offs": {"order": 3, "smoothing": "interpolated", "weights": (0.5, 0.0)},
}


@pytest.fixture
def kenlm():
    return pytest.importorskip("kenlm", reason="the kenlm module is not installed")


@pytest.fixture
def tiny_chunks(monkeypatch):
    monkeypatch.setattr(write_trie, "_CHUNK", 64)


def walk(kenlm, path, lines):
    """Each word's score and match in KenLM, and which of the states after them are equal."""
    model, scores, states, numbers = kenlm.Model(str(path)), [], [], {}
    for line in lines:
        state = kenlm.State()
        model.BeginSentenceWrite(state)
        for word in [*line.split(), "</s>"]:
            before, state = state, kenlm.State()
            found = model.BaseFullScore(before, word, state)
            scores.append((found.log_prob, found.ngram_length))
            states.append(numbers.setdefault(state, len(numbers)))
    return np.array(scores), states


@pytest.mark.parametrize("flags", ["trie", "-a 255 trie"])
def test_an_exact_trie_has_the_bytes_of_kenlms(flags, tmp_path):
    tg.load(ARPA).save_as(tmp_path / "m", FORMATS[flags])
    theirs = FOLDER / ("trie.bin" if flags == "trie" else "trie-compressed.bin")
    assert (tmp_path / "m").read_bytes() == theirs.read_bytes()


@pytest.mark.parametrize("options", MODELS.values(), ids=MODELS)
def test_kenlm_finds_in_our_files_what_it_finds_in_its_own(
    options, lines, kenlm, tmp_path, tiny_shards, tiny_chunks
):
    model = tg.LanguageModel(**options).fit([*lines, "w1 <unk> w2"])
    ours, arpa, test = tmp_path / "ours.bin", tmp_path / "m.arpa", [*TEST, *lines[:100]]
    model.save(arpa)
    exact, states = walk(kenlm, arpa, test)
    for flags, form in FORMATS.items():
        model.save_as(ours, form)
        theirs = build_binary(arpa, tmp_path / "theirs.bin", flags)
        size = file_size(form, model.splitter, model.lexicon, model.counts)
        assert ours.stat().st_size == theirs.stat().st_size == size
        found, our_states = walk(kenlm, ours, test)
        assert our_states == states, flags
        assert (found[:, 1] == exact[:, 1]).all()
        their_error = abs(walk(kenlm, theirs, test)[0] - exact).mean()
        assert abs(found - exact).mean() <= their_error + 1e-6, flags
        scores = list(map(kenlm.Model(str(ours)).score, test))
        assert tg.load(ours).score(test) == pytest.approx(scores, rel=1e-5, abs=1e-4)


@pytest.mark.parametrize("saving", [{}, {"quantise": 8}, {"layout": "probing"}])
def test_flashlight_scores_our_files_as_we_do(saving, model, tmp_path):
    pytest.importorskip("flashlight", reason="flashlight-text is not installed")
    from flashlight.lib.text.decoder.kenlm import KenLM
    from flashlight.lib.text.dictionary import Dictionary

    words = sorted({word for line in TEST for word in line.split()})
    model.save(tmp_path / "m.bin", **saving)
    theirs, ours = KenLM(str(tmp_path / "m.bin"), Dictionary(words)), tg.load(tmp_path / "m.bin")
    for line in TEST:
        state, total = theirs.start(False), 0
        for word in line.split():
            state, score = theirs.score(state, words.index(word))
            total += score
        assert total + theirs.finish(state)[1] == pytest.approx(ours.score(line), abs=1e-4)


@given(corpora, st.integers(2, 8), st.sampled_from(["trie", "-a 255 trie", "-q 18 -b 17 trie"]))
def test_a_trie_holds_the_ngrams_it_was_given(tmp_path_factory, corpus, order, flags):
    model, path = tg.LanguageModel(order).fit(corpus), tmp_path_factory.getbasetemp() / "trie.bin"
    model.save_as(path, FORMATS[flags])
    assert_same_entries(entries_of(tg.load(path)), entries_of(model), 0)


def test_long_runs_of_one_suffix_are_sorted(tmp_path):
    lines = [f"w{n} the end" for n in range(500)]
    model = tg.LanguageModel(3).fit(lines)
    model.save(tmp_path / "m.klm")
    assert tg.load(tmp_path / "m.klm").score(lines).tolist() == model.score(lines).tolist()


def test_training_to_a_file_within_a_memory_limit_gives_the_same_file(
    lines, tmp_path, tiny_shards, spilling
):
    for name, saving in {
        "m.bin": {"layout": "probing"},
        "m.klm": {},
        "m.tgm": {"quantise": 8},
    }.items():
        tg.LanguageModel(4, threads=3).fit_to_file(lines, tmp_path / name, **saving)
        direct = (tmp_path / name).read_bytes()
        tg.LanguageModel(4, threads=1).fit(lines).save(tmp_path / name, **saving)
        assert direct == (tmp_path / name).read_bytes()


def test_a_quantised_tgm_holds_the_trie_and_converts_without_more_rounding(model, tmp_path):
    first, second, third = (tmp_path / name for name in ("m.bin", "m.tgm", "again.binary"))
    model.save(first, quantise=4)
    model.save(second, quantise=4)
    assert read_model(second).arrays["file"].tobytes() == first.read_bytes()
    form = FileFormat.of(second, 4)
    assert second.stat().st_size == file_size(form, model.splitter, model.lexicon, model.counts)
    loaded = pickle.loads(pickle.dumps(tg.load(second)))
    assert loaded.info()["quantised_bits"] == 4
    loaded.save(third, quantise=4)
    assert third.read_bytes() == first.read_bytes()
    loaded.save(third, quantise=3)
    assert third.stat().st_size < first.stat().st_size
    second.write_bytes(second.read_bytes()[:-900] + b"x" + second.read_bytes()[-899:])
    with pytest.raises(tg.InputError, match="checksum"):
        tg.load(second)


@pytest.mark.parametrize(
    "options", [{"unit": "characters"}, {"unit": "characters", "gap": "|"}, {"tokenise": True}]
)
@pytest.mark.parametrize("name", ["m.tgm", "m.bin"])
def test_the_file_remembers_how_text_is_split(options, name, kenlm, tmp_path):
    lines = ["The cat, it sat.", "A CAT sat on it"]
    model = tg.LanguageModel(3, **options).fit(lines)
    model.save(tmp_path / name, quantise=8)
    assert tg.load(tmp_path / name).score(lines) == pytest.approx(model.score(lines))
    if name == "m.bin":
        split = " ".join(token.token for token in model.score_tokens(lines[0])[:-1])
        theirs = kenlm.Model(str(tmp_path / name))
        assert theirs.score(split) == pytest.approx(model.score(lines[0]))


@pytest.mark.parametrize("flags", [[], ["--quantise", 8], ["--layout", "probing"]])
def test_every_command_that_makes_a_model_writes_a_binary(flags, cli, lines, model, tmp_path):
    text, source, output = tmp_path / "text.txt", tmp_path / "m.tgm", tmp_path / "out.binary"
    text.write_text("\n".join(lines) + "\n")
    model.save(source)
    kind = {"": 2, "--quantise": 5, "--layout": 0}[flags[0] if flags else ""]
    for command in (
        ["train", text, "--order", 4],
        ["convert", source],
        ["mix", source, source],
        ["prune", source, "--size", "16kB"],
    ):
        printed = json.loads(cli("lm", *command, "-o", output, *flags, "--json").out)
        written = output.read_bytes()
        assert (written[:8], written[96]) == (b"mmap lm ", kind)
        assert tg.load(output).counts == printed["ngrams"]
        if command[0] != "prune":
            assert tg.load(output).perplexity(TEST) == pytest.approx(model.perplexity(TEST), 0.01)
    assert 15_000 < len(written) <= 16_000


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("m.arpa", ["--quantise", 8], "cannot be quantised"),
        ("m.bin", ["--quantise", 1], "from 2 to 25"),
        ("m.bin", ["--quantise", 8, "--layout", "probing"], "only a trie"),
        ("m.bin", ["--layout", "hash"], "trie or probing"),
        ("m.tgm", ["--layout", "probing"], "for a KenLM binary"),
        ("m.bin", ["--order", 1], "order of 2 or more"),
    ],
)
def test_what_cannot_be_written_is_refused_before_the_work(name, flags, message, cli, tmp_path):
    (corpus := tmp_path / "corpus.txt").write_bytes(b"reading this would fail: \xff\n")
    assert message in cli("lm", "train", corpus, "-o", tmp_path / name, *flags, status=2).err
    assert list(tmp_path.iterdir()) == [corpus]


def test_an_order_that_kenlm_must_be_rebuilt_for_gets_a_note(tmp_path, caplog):
    tg.LanguageModel(7).fit(["a b c"]).save(tmp_path / "m.bin")
    assert "KENLM_MAX_ORDER=7" in caplog.text


def test_the_size_of_our_own_tables_is_closely_bounded(lines, tmp_path, tiny_shards):
    model = tg.LanguageModel(4).fit(lines)
    for each, routes in ((model, model.tables.routes), (model.pruned(ngrams=3000), None)):
        each.save(tmp_path / "m.tgm")
        bound = file_size(FileFormat(), each.splitter, each.lexicon, each.counts, routes)
        assert 0.85 * bound < (tmp_path / "m.tgm").stat().st_size <= bound


WEIGHTS = st.lists(st.floats(-99, 5, width=32), max_size=200).map(np.float32)


@given(WEIGHTS, st.integers(1, 40))
def test_each_weight_gets_its_nearest_centre(weights, count):
    centres = k_means(weights, count)
    assert len(centres) == count
    distances = abs(weights[:, None].astype(float) - centres)
    found = distances[np.arange(len(weights)), nearest(centres, weights)]
    assert found == pytest.approx(distances.min(axis=1), abs=1e-5)
    assert len(set(weights)) > count or not found.any()


def test_centres_are_as_good_as_scikit_learns():
    from sklearn.cluster import KMeans

    random = np.random.default_rng(0)
    weights = np.r_[-random.gamma(2, size=3000), [-0.125] * 3000, -99].astype(np.float32)
    centres = k_means(weights, 32)
    error = np.square(weights - centres[nearest(centres, weights)]).sum()
    assert error < 1.1 * KMeans(32, random_state=0).fit(weights[:, None]).inertia_
