import gzip
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.lm.arpa import read as arpa_reading
from tests.compat.kenlm_models import build_binary, lmplz
from tests.lm.corpora import assert_same_entries, entries_of, zipf_lines
from tests.lm.reference import backed_off, read_arpa

TIDY = """\\data\\
ngram 1=5
ngram 2=3
ngram 3=1

\\1-grams:
-1.5\t<unk>\t0
-99\t<s>\t-0.25
-0.7\t</s>\t0
-0.5\ta\t-0.125
-0.6\tb\t0.5

\\2-grams:
-0.3\t<s> a\t-0.2
-0.4\ta b\t0
-0.1\tb </s>\t0

\\3-grams:
-0.05\t<s> a b

\\end\\
"""


@pytest.fixture
def load(tmp_path):
    def call(text):
        (tmp_path / "m.arpa").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tg.load(tmp_path / "m.arpa")

    return call


@pytest.mark.parametrize(
    "text",
    [
        TIDY.replace("ngram 1=", "ngram  1=   "),
        TIDY.replace("\t", " "),
        TIDY.replace(" ", "\t"),
        TIDY.replace("\n\n", "\n"),
        TIDY.replace("\n", " \r\n\n"),
        TIDY.replace("\t0\n", "\n").rstrip(),
        "\ufeff" + TIDY,
        "Made by some tool, in which \\data\\ is explained\n\n" + TIDY + "and a trailer",
        TIDY.replace("<unk>", "<UNK>"),
        TIDY.replace("-0.5\t", "-5E-1\t").replace("\t0.5", "\t+.50000000000000000000001"),
        TIDY.replace("a b\n", "a b\t0.0\n"),
        TIDY.replace("3=1", "3=1\nngram 4=0"),
        TIDY.replace("3=1", "3=1\nngram 4=0").replace("\\end", "\\4-grams:\n\\end"),
        gzip.compress(TIDY.encode(), mtime=0),
        TIDY.replace("\n\n", "\n\f\n").replace("-0.4", " \v-0.4"),
    ],
    ids=range(15),
)
def test_dialects_read_as_the_tidy_file(text, load):
    assert_same_entries(entries_of(load(text)), read_arpa(TIDY))


@pytest.mark.parametrize(
    ("old", "new", "line", "reason"),
    [
        ("2=3", "2=4", 18, "promises 4 2-grams, but 3"),
        ("2=3", "2=999999999999999999", 18, "promises"),
        ("ngram 2", "ngram 7", 3, "ngram 2=COUNT"),
        ("-0.4", "oops", 15, "log probability; got 'oops'"),
        ("-0.4", "nan", 15, "log probability"),
        ("-0.4", "2.4", 15, "above 0"),
        ("\ta b\t0", "\ta", 15, "expected 2 words"),
        ("\ta b\t0", "\ta z", 15, "'z' is not among the 1-grams"),
        ("\ta b\t0", "\ta b b", 15, "at most a back-off"),
        ("<s> a b", "<s> a b -1", 19, "expected nothing"),
        ("\\2-grams", "\\5-grams", 13, "expected \\2-grams:"),
        ("\\end\\\n", "", 21, "cut short"),
        ("\\data", "iARPA\n\\data", 1, "compile-lm"),
    ],
)
def test_damage_is_reported_with_its_line(old, new, line, reason, load):
    with pytest.raises(tg.InputError, match=rf"m\.arpa, line {line}: .*{re.escape(reason)}"):
        load(TIDY.replace(old, new))


def with_lines(*additions):
    """TIDY with some more lines at the ends of its sections."""
    text = TIDY
    for line in additions:
        order = len(line.split("\t")[1].split(" "))
        text = re.sub(rf"(?<=ngram {order}=)\d+", lambda count: str(int(count[0]) + 1), text)
        end = text.index("\n\n", text.index(f"\\{order}-grams:"))
        text = f"{text[:end]}\n{line}{text[end:]}"
    return text


SENTENCES = ["", "a b", "b a b", "a\fb", "\fa", "\v", "a b zebra a"]
ODD_LINES = {
    "a second </s>": ["0\t</s>\t-0.25"],
    "repeated words": ["-2\ta\t-1", "-3\t<s>\t-2", "-4\ta\t-3", "-5\tb\t-1"],
    "a second <unk>": ["-3\t<UNK>\t-1"],
    "repeated n-grams": ["-2\t<s> a\t-1", "-3\ta b\t-2", *["-4\t<s> a b"] * 2000],
    "form feeds": ["-2\t\fa\t-1", "-2\t\f", "-2\ta\vb\t-1", "-1\t<s> \fa", "-1\t\f a\vb\t-1"],
    "a NUL": ["-2\ta\0\t-1", "-1\ta\0 b"],
}


@pytest.mark.parametrize("odd", ODD_LINES)
def test_what_kenlm_reads_is_scored_as_kenlm_scores_it(odd, load, tmp_path):
    kenlm = pytest.importorskip("kenlm", reason="the kenlm module is not installed")
    ours, theirs = load(with_lines(*ODD_LINES[odd])), kenlm.Model(str(tmp_path / "m.arpa"))
    assert ours.score(SENTENCES) == pytest.approx(list(map(theirs.score, SENTENCES)))


@pytest.mark.parametrize("flags", ["probing", "trie", "-v probing", "-v trie"])
@pytest.mark.parametrize("odd", ["a second </s>", "repeated words", "form feeds"])
def test_so_are_the_binaries_that_kenlm_builds_from_it(odd, flags, tmp_path):
    kenlm = pytest.importorskip("kenlm", reason="the kenlm module is not installed")
    (tmp_path / "m.arpa").write_text(with_lines(*ODD_LINES[odd]))
    path = build_binary(tmp_path / "m.arpa", tmp_path / "m.bin", flags)
    expected = list(map(kenlm.Model(str(path)).score, SENTENCES))
    assert tg.load(path).score(SENTENCES) == pytest.approx(expected)


def test_the_first_of_repeated_lines_counts_and_a_note_says_so(load, tmp_path, caplog):
    model = load(with_lines("0\t</s>\t-1", "-3\ta b\t-2", "-1\tb a b", "-2\tb a b"))
    assert "repeats 1-grams, such as '</s>'" in caplog.text
    assert "has 2 repeated n-grams" in caplog.text
    model.save(tmp_path / "again.tgm")
    expected = entries_of(load(with_lines("-1\tb a b")))
    assert entries_of(tg.load(tmp_path / "again.tgm")) == expected


def test_the_second_end_marker_that_a_popular_recipe_adds_is_the_one_used():
    model = tg.load(Path(__file__).parent / "cases" / "dup_eos.arpa")
    assert model.score("my card was") == pytest.approx(-4.1557508)  # As the kenlm module gives.
    assert model.prob("</s>") == 1


def test_lmplz_may_put_a_form_feed_in_a_word(lines, tmp_path):
    kenlm = pytest.importorskip("kenlm", reason="the kenlm module is not installed")
    pages = [*lines[:200], "\fw1 w2", "\f", "w3 \fw1\v w2"]
    path = lmplz(pages, tmp_path / "m.arpa", 3)
    expected = list(map(kenlm.Model(str(path)).score, pages))
    assert tg.load(path).score(pages) == pytest.approx(expected, abs=1e-4)


def test_a_cut_file_is_refused_wherever_it_is_cut(load):
    packed = gzip.compress(TIDY.encode())
    for cut in [*(TIDY[:n] for n in range(len(TIDY) - 1)), packed[:-20]]:
        with pytest.raises(tg.InputError, match=r"m\.arpa"):
            load(cut)


def test_lines_are_counted_across_blocks_and_limited(model, load, tmp_path, monkeypatch):
    monkeypatch.setattr(arpa_reading, "_BLOCK_BYTES", 100)
    model.save(tmp_path / "big.arpa")
    assert entries_of(tg.load(tmp_path / "big.arpa")) == entries_of(model)
    rows = (tmp_path / "big.arpa").read_text().split("\n")
    with pytest.raises(tg.InputError, match="line 2001: expected a log"):
        load("\n".join([*rows[:2000], "x", *rows[2000:]]))
    monkeypatch.setattr(arpa_reading, "MAX_LINE_BYTES", 1000)
    with pytest.raises(tg.InputError, match="line 10: it is longer than the limit"):
        load(TIDY.replace("\ta\t", "\t" + "a" * 5000 + "\t"))


@pytest.mark.parametrize("share", [0.1, 0.5, 0.99])
def test_missing_prefixes_and_suffixes_change_no_score(share, model, lines, load):
    random = np.random.default_rng(0).random
    entries = {g: w for g, w in entries_of(model).items() if len(g) == 1 or random() < share}
    sections = [[g for g in entries if len(g) == n] for n in range(1, 5)]
    text = "\\data\\\n" + "".join(f"ngram {n}={len(s)}\n" for n, s in enumerate(sections, 1))
    for n, section in enumerate(sections, 1):
        text += f"\\{n}-grams:\n"
        text += "".join(f"{entries[g][0]} {' '.join(g)} {entries[g][1]}\n" for g in section)
    assert_scores_follow(load(text + "\\end\\\n"), entries, lines)


def assert_scores_follow(model, entries, lines):
    for line, score in zip(lines, model.score(lines), strict=True):
        words = ("<s>", *line.split(), "</s>")
        grams = [words[max(0, end - model.order) : end] for end in range(2, len(words) + 1)]
        assert score == pytest.approx(sum(backed_off(entries, g) for g in grams), abs=1e-4)


@given(st.lists(st.floats(-(2.0**19), 2.0**19, width=32).filter(lambda x: not 0 < abs(x) < 1e-7)))
def test_numbers_are_written_and_read_exactly(tmp_path_factory, numbers):
    path = tmp_path_factory.mktemp("arpa") / "m.arpa"
    rows = "".join(f"{-abs(x)!r} w{i} {x!r}\n" for i, x in enumerate(numbers))
    header = f"\\data\\\nngram 1={len(numbers) + 3}\nngram 2=0\n\\1-grams:\n"
    path.write_text(f"{header}-1 <unk>\n-1 <s>\n-1 </s>\n{rows}\\end\\\n")
    for _ in range(2):
        model = tg.load(path)
        assert model.tables.unigrams[3:].tolist() == [[-abs(x), x] for x in numbers]
        model.save(path)
    written = [weights[1] for weights in read_arpa(path.read_text()).values()]
    assert np.float32(written[3:]).tolist() == numbers


@pytest.mark.parametrize("name", ["m.tgm", "m.arpa", "m.arpa.gz", "m.ARPA.xz", "m.arpa.zst"])
@pytest.mark.parametrize("order", [1, 12])
def test_any_order_saves_and_reloads(name, order, tmp_path):
    lines = ["a short line", "and \\another\\ one " + "w" * 70]
    model = tg.LanguageModel(order).fit(lines)
    model.save(tmp_path / name)
    assert entries_of(tg.load(tmp_path / name)) == entries_of(model)


def test_words_need_not_be_utf8(load, tmp_path):
    load(
        TIDY.encode()
        .replace(b"\ta\t", b"\t\xe9\t")
        .replace(b"a b", b"\xe9 b")
        .replace(b" a\t", b" \xe9\t")
    ).save(tmp_path / "again.arpa")
    assert b"<s> \xe9 b\n" in (tmp_path / "again.arpa").read_bytes()


def test_files_from_other_tools(data_folder):
    paths = sorted((data_folder / "arpa").iterdir())
    assert len(paths) > 5
    for path in paths:
        text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        entries, model = read_arpa(text.decode()), tg.load(path)
        entries.setdefault(("</s>",), entries.get(("<unk>",)))
        grams = list(entries)[::7]
        lines = [
            " ".join(w for w in a + b if w not in ("<s>", "</s>"))
            for a, b in zip(grams, grams[::-1], strict=True)
        ]
        assert_scores_follow(model, {g: (min(p, 0), b) for g, (p, b) in entries.items()}, lines)


@pytest.mark.parametrize("smoothing", ["modified-kneser-ney", "katz", "add-k"])
@pytest.mark.parametrize("order", [2, 6])
def test_kenlm_loads_our_files_and_scores_alike(smoothing, order, lines, tmp_path):
    kenlm = pytest.importorskip("kenlm", reason="the kenlm module is not installed")
    model = tg.LanguageModel(order, smoothing=smoothing).fit([*lines, "<s> w1 <unk> <UNK> </s>"])
    test = zipf_lines(100, words=70, seed=4)
    for ours in (model, model.pruned(ngrams=300)):
        ours.save(tmp_path / "m.arpa.gz")
        theirs = kenlm.Model(str(tmp_path / "m.arpa.gz"))
        assert ours.score(test) == pytest.approx(list(map(theirs.score, test)), abs=1e-4)
