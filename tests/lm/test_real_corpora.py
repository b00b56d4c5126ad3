"""Corpora and word lists as people really have them."""

import json
import pickle
from pathlib import Path

import pytest

import tallygram as tg
from tests.lm.corpora import entries_of, zipf_lines

CASES = Path(__file__).parent / "cases"
LINES = (CASES / "corpus.txt").read_text().splitlines()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tg.LanguageModel(3).fit(LINES).save("m.tgm")


def write(name, lines):
    Path(name).write_text("".join(line + "\n" for line in lines), "utf-8")
    return name


@pytest.mark.parametrize("options", [{}, {"unit": "characters"}, {"tokenise": True}])
def test_markers_that_touch_a_word_are_markers(options):
    glued = tg.LanguageModel(3, **options).fit(CASES / "glued_markers.txt")
    assert entries_of(glued) == entries_of(tg.LanguageModel(3, **options).fit(LINES))
    assert glued.score("<s>my card</s><s>was</s>") == glued.score("my card was")


def test_verbatim_reading_keeps_such_words():
    assert "<s>hi" in tg.LanguageModel(2, verbatim=True).fit(["<s>hi there </s>"]).vocabulary


@pytest.mark.parametrize(
    "lines",
    [
        (CASES / "zh_raw.txt").read_text("utf-8").splitlines(),
        ["打开客厅的灯", "播放音乐吧"],
        ["今日はとても良い天気ですね。 iPhone を買いに行きました。"] * 3,
        ["วันนี้อากาศดีมากเลยนะครับ ผมจะไปตลาดกับเพื่อน"] * 3,
        ["ACGT" * n for n in range(6, 30)],
        [f"{a}{b}{c}son" for a in "BCDFG" for b in "aeiou" for c in "lmnrs"],
    ],
    ids=["Chinese", "commands", "Japanese", "Thai", "DNA", "names"],
)
def test_text_without_spaces_stops_and_the_advice_works(lines, cli):
    write("text.txt", lines)
    assert "--unit characters" in cli("lm", "train", "text.txt", "-o", "a.tgm", status=2).err
    assert "--unit characters" in cli("lm", "compare", "text.txt", status=2).err
    for unit in ("characters", "words"):
        cli("lm", "train", "text.txt", "-o", "a.tgm", "--unit", unit)
        assert tg.load("a.tgm").evaluate(lines).oov == 0


@pytest.mark.parametrize(
    "lines",
    [
        ["我 喜欢 吃 苹果 ， 今天 天气 很 好 。"] * 20,
        ["วันนี้ อากาศ ดี มาก เลย"] * 20,
        ["yes", "no", "stop", "go"] * 50,
        ["Donaudampfschifffahrtsgesellschaft sucht Kapitänsmützenhersteller"] * 20,
    ],
)
def test_text_with_spaces_trains(lines):
    assert set(tg.LanguageModel(2).fit(lines).vocabulary[3:]) == set(" ".join(lines).split())


WORDS = ["card", "charged", "my", "parcel", "the", "was"]


@pytest.mark.parametrize(
    "lines",
    [
        (CASES / "kaldi_words.txt").read_text().splitlines(),
        WORDS,
        ["card charged my", "parcel the was"],
        [f"{word}\t{-i / 3}" for i, word in enumerate(WORDS)],
        [f"{100 - i:7} {word}" for i, word in enumerate(WORDS)],
        [f"{word}\t{' '.join(word)} |" for word in WORDS],
        [*(f"{word}  {' '.join(word.upper())} AH0" for word in WORDS), "the(2)  DH IY0"],
    ],
    ids=["Kaldi", "bare", "spaced", "scores", "uniq -c", "flashlight", "CMUdict"],
)
def test_a_word_list_gives_only_its_words(lines):
    model = tg.LanguageModel(2, word_list=write("words.txt", lines)).fit(LINES)
    assert sorted(model.vocabulary[3:]) == WORDS


UTTERANCES = [line.split(" ", 1) for line in (CASES / "kaldi_text").read_text().splitlines()]
IDS, TEXTS = map(list, zip(*UTTERANCES, strict=True))


@pytest.mark.parametrize("name", ["text", "text.txt"])
@pytest.mark.parametrize("form", ["{} {}", "{}\t{}", "<s> {1} </s> ({0})"])
def test_every_command_skips_ids_or_stops_and_names_the_flag(form, name, cli):
    write(name, [form.format(*row) for row in UTTERANCES])
    expected = tg.LanguageModel(3).fit(TEXTS)
    expected.save("m.tgm")

    def run(*command):
        """Cells between tabs are a table, in which the text is found."""
        if "\t" in form:
            return cli(*command).out
        assert "--ids" in cli(*command, status=2).err
        return cli(*command, "--ids").out

    run("lm", "train", name, "-o", "a.tgm", "--order", 3)
    assert entries_of(tg.load("a.tgm")) == entries_of(expected)
    assert json.loads(run("lm", "perplexity", "m.tgm", name, "--json")) == vars(
        expected.evaluate(TEXTS)
    )
    rows = map(json.loads, run("lm", "score", "m.tgm", name, "--json").splitlines())
    assert [row["log_prob"] for row in rows] == pytest.approx(expected.score(TEXTS))
    assert run("filter", "--keep", "m.tgm:perplexity<20", name) == Path(name).read_text()
    rows = cli("lm", "score", "m.tgm", name, "--ids").out.splitlines()
    assert [row.split("\t")[0] for row in rows] == IDS


def test_ids_reach_any_output_and_an_empty_transcript_keeps_its_row(cli):
    write("text", ["u1 my card", "u2", "u2 was charged", "u3\tthanks\r"])
    cli("lm", "score", "m.tgm", "text", "--ids", "-o", "out.csv")
    rows = [row.split(",") for row in Path("out.csv").read_text("utf-8-sig").splitlines()]
    assert [row[0] for row in rows] == ["id", "u1", "u2", "u2", "u3"]
    assert [row[3] for row in rows] == ["tokens", "3", "1", "3", "2"]


def test_a_flag_wins_over_the_guess_that_there_are_ids(cli):
    cli("lm", "train", CASES / "kaldi_text", "-o", "a.tgm", "--delimiter", "none")
    assert IDS[0] in tg.load("a.tgm").vocabulary


@pytest.mark.parametrize(
    "lines",
    [
        [f"{n} {n * 7 % 90} {n * 13 % 90} 4" for n in range(40)],
        zipf_lines(20, words=5000),
        ["1984 was a good year", "2001 was not", *LINES],
        [f"{line} (laughs)" for line in LINES],
    ],
    ids=["token numbers", "numbered words", "some years", "a stage direction"],
)
def test_words_that_are_no_ids_are_learned(lines):
    model = tg.LanguageModel(2).fit(tg.Corpus(write("text", lines)))
    assert entries_of(model) == entries_of(tg.LanguageModel(2).fit(lines))


def test_a_table_named_txt_is_read_alike_by_every_command(cli):
    write("table.txt", ["source\ttext", *(f"phone\t{line}" for line in LINES)])
    cli("lm", "train", "table.txt", "-o", "a.tgm", "--order", 3)
    assert entries_of(tg.load("a.tgm")) == entries_of(tg.load("m.tgm"))
    tokens = json.loads(cli("lm", "perplexity", "m.tgm", "table.txt", "--json").out)["tokens"]
    rows = cli("lm", "score", "m.tgm", "table.txt", "--json").out.splitlines()
    assert tokens == sum(json.loads(row)["tokens"] for row in rows)


def reports(cli, model, text):
    """What each command that scores says on standard error."""
    keep = f"{model}:perplexity<1000"
    commands = ["lm", "perplexity", model], ["lm", "score", model], ["filter", "--keep", keep]
    return [cli(*command, text).err for command in commands]


def test_every_command_says_that_a_model_of_pieces_needs_its_splitter(cli):
    words, known = " ".join(LINES).split(), tg.load(CASES / "pieces.arpa").vocabulary
    share = sum(word not in known for word in words) / (len(words) + len(LINES))
    for said in reports(cli, CASES / "pieces.arpa", CASES / "corpus.txt"):
        assert f"{share:.1%} of the tokens are unknown" in said and "--sentencepiece" in said


@pytest.mark.parametrize(
    ("for_model", "for_text", "cause"),
    [
        (str.upper, str, "in another case"),
        (str, lambda line: line.replace(" ", ", "), "without their punctuation"),
        (" ".join, str, "single characters"),
        (lambda line: " ".join(f"{w[:1]}@@ {w[1:]}" for w in line.split()), str, "marked with @@"),
    ],
)
def test_the_likely_cause_of_unknown_words_is_named(for_model, for_text, cause, cli):
    tg.LanguageModel(2).fit(map(for_model, LINES)).save("a.tgm")
    assert all(cause in said for said in reports(cli, "a.tgm", write("t", map(for_text, LINES))))


def test_few_unknown_words_get_no_note(cli):
    assert not any("unknown" in said for said in reports(cli, "m.tgm", CASES / "corpus.txt"))


@pytest.mark.parametrize(("options", "flatters"), [({}, False), ({"max_words": 3}, True)])
def test_unknown_words_flatter_only_if_they_lower_the_perplexity(options, flatters, caplog):
    result = tg.LanguageModel(2, **options).fit(LINES).evaluate(["my zebra was gnu okapi"])
    assert (result.perplexity < result.perplexity_without_oov) == flatters
    assert ("flatter" in caplog.text, "raise" in caplog.text) == (flatters, not flatters)


def test_a_corpus_without_its_rare_words_is_not_called_small(caplog):
    lines = zipf_lines(6000, words=3000)
    tg.LanguageModel(2, smoothing="katz", min_count=3).fit(lines)
    assert "cut off" in caplog.text and "too small" not in caplog.text
    caplog.clear()
    tg.LanguageModel(2, smoothing="katz").fit(lines * 2)
    assert "too regular" in caplog.text


@pytest.mark.parametrize("name", ["a.tgm", "a.arpa", "a.binary"])
def test_the_gap_can_be_named(name, cli):
    flags = "--order", 4, "--unit", "characters", "--gap", "|"
    cli("lm", "train", write("text.txt", ["to be", "or not"]), "-o", name, *flags)
    model = tg.load(name)
    assert [t.token for t in model.score_tokens("to be")] == [*"to|be", "</s>"]
    assert model.score("to be") == tg.LanguageModel(4).fit(["t o | b e", "o r | n o t"]).score(
        "t o | b e"
    )
    assert model.sample(start="to", temperature=0) == ["to be"]


def test_training_on_pieces(cli):
    sentencepiece = pytest.importorskip("sentencepiece")
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(LINES), model_prefix="sp", vocab_size=60, minloglevel=2
    )
    pieces = sentencepiece.SentencePieceProcessor(model_file="sp.model").encode(LINES, out_type=str)
    expected = tg.LanguageModel(3).fit(split := list(map(" ".join, pieces)))
    for name in ("a.tgm", "a.arpa"):
        flags = "--order", 3, "--sentencepiece", "sp.model"
        cli("lm", "train", CASES / "corpus.txt", "-o", name, *flags)
        assert entries_of(tg.load(name)) == entries_of(expected)
    stored, named = tg.load("a.tgm"), tg.load("a.arpa", sentencepiece="sp.model")
    for model in (stored, pickle.loads(pickle.dumps(stored)), named):
        assert model.score(LINES).tolist() == expected.score(split).tolist()
    assert "▁" not in stored.sample(start="my card")[0]
    flags = "--sentencepiece", "sp.model", "--dev", CASES / "corpus.txt"
    cli("lm", "mix", "a.tgm", "a.arpa", "-o", "mixed.tgm", *flags)
    assert tg.load("mixed.tgm").score(LINES) == pytest.approx(stored.score(LINES), abs=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gap": "|"}, "--unit characters"),
        ({"unit": "characters", "gap": " "}, "one token"),
        ({"unit": "characters", "gap": "</s>"}, "not a marker"),
        ({"sentencepiece": "m.tgm"}, "not a SentencePiece model"),
        ({"sentencepiece": "m.tgm", "tokenise": True}, "Leave out"),
    ],
)
def test_bad_ways_to_split_are_named(options, message):
    with pytest.raises(tg.InputError, match=message):
        tg.LanguageModel(**options).fit(LINES)
