import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from xopen import xopen

import tallygram as tg
from tallygram.bulk import filtering


def probabilities(model, texts, label):
    classifier = tg.load(model)
    return classifier.predict_proba(texts)[:, classifier.classes_.tolist().index(label)]


def perplexities(language_model, texts):
    loaded = tg.load(language_model)
    return np.array([loaded.perplexity([text]) for text in texts])


def scores_of(tmp_path, condition, texts):
    (tmp_path / "in.jsonl").write_text("".join(json.dumps({"text": t}) + "\n" for t in texts))
    tg.filter_files(tmp_path / "in.jsonl", condition, tmp_path / "out.jsonl", scores=True)
    rows = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    return dict(row.values() for row in rows)


@pytest.mark.parametrize(
    ("name", "header", "spell"),
    [
        (
            "in.jsonl.zst",
            "",
            lambda n, t: f'{{ "n":{n}.0 ,"m": {["[]", "7"][n % 2]},"text":{json.dumps(t)}}}\r\n',
        ),
        ("in.csv", "n;Text\r\n", lambda n, t: '00{};"{}\n"\r\n'.format(n, t.replace('"', '""'))),
        ("in.json.gz", "", lambda n, t: json.dumps({"text": t}) + "\n"),
        ("in.txt.gz", "", lambda n, t: f"{t} \n"),
    ],
)
def test_records_pass_byte_for_byte(
    cli, model, language_model, texts, tmp_path, name, header, spell
):
    records = [spell(n, text).encode() for n, text in enumerate(texts)]
    with xopen(tmp_path / name, "wb", threads=0) as file:
        file.write(header.encode() + b"".join(records))
    first = probabilities(model, texts, "billing") < 0.5
    limit = np.median(perplexities(language_model, texts)) + 0.01
    second = perplexities(language_model, texts) < limit
    keep = [f"{model}:Billing < 0.5", f"{language_model}:perplexity<{limit}"]
    output = tmp_path / f"kept-{name}"
    outcome = cli(
        "filter", tmp_path / name, "--keep", keep[0], "--keep", keep[1], "-o", output, "--json"
    )
    with xopen(output, "rb", threads=0) as file:
        assert file.read() == header.encode() + b"".join(np.array(records, object)[first & second])
    report = json.loads(outcome.out)
    assert report["dropped"] == {keep[0]: (~first).sum(), keep[1]: (first & ~second).sum()}
    assert 0 < report["kept"] == (first & second).sum()


def test_parquet_keeps_its_types_and_gains_scores(model, texts, tmp_path):
    table = pa.table({"body": texts, "meta": [{"k": [n]} for n in range(len(texts))]})
    pq.write_table(table, tmp_path / "in.parquet")
    keep = f"{model}:returns>=0.5"
    tg.filter_files(tmp_path / "in.parquet", keep, tmp_path / "out.parquet", scores=True)
    out, expected = pq.read_table(tmp_path / "out.parquet"), probabilities(model, texts, "returns")
    assert out.select(["body", "meta"]).equals(table.filter(expected >= 0.5))
    np.testing.assert_allclose(out["queues_returns"], expected[expected >= 0.5])


def test_an_array_stays_an_array_and_an_empty_shard_stays_empty(model, tmp_path):
    (tmp_path / "in").mkdir()
    rows = [{"text": "I was charged twice", "n": [1]}, {"text": "where is my parcel"}]
    (tmp_path / "in/a.json").write_text(json.dumps(rows, indent=2))
    (tmp_path / "in/b.csv").touch()
    tg.filter_files(tmp_path / "in", f"{model}:billing>0.5", tmp_path / "out")
    assert json.loads((tmp_path / "out/a.json").read_text()) == rows[:1]
    assert (tmp_path / "out/b.csv").read_bytes() == b""


def test_a_percentile_is_among_the_records_kept_so_far(model, language_model, texts, tmp_path):
    passing = np.array(texts)[probabilities(model, texts, "billing") < 0.5].tolist()
    ranked = [passing[i] for i in np.argsort(perplexities(language_model, passing))]
    (tmp_path / "in.txt").write_text("\n".join(texts), encoding="utf-8")
    keep = [f"{model}:billing<0.5", f"{language_model}:perplexity<25%"]
    tg.filter_files(tmp_path / "in.txt", keep, tmp_path / "out.txt")
    kept = (tmp_path / "out.txt").read_text(encoding="utf-8").splitlines()
    assert set(kept) == set(ranked[: round(len(ranked) / 4)])


def test_a_percentile_is_not_resumed_on_other_data(language_model, texts, tmp_path):
    ranked = [texts[row] for row in np.argsort(perplexities(language_model, texts))]
    (inputs := tmp_path / "in").mkdir()
    (inputs / "a.txt").write_text("\n".join(ranked[len(ranked) // 2 :]), encoding="utf-8")
    job = inputs, f"{language_model}:perplexity<30%", tmp_path / "out"
    tg.filter_files(*job)
    assert tg.filter_files(*job).files_resumed == 1
    (inputs / "b.txt").write_text("\n".join(ranked[: len(ranked) // 2]), encoding="utf-8")
    with pytest.raises(tg.InputError, match="The inputs have changed"):
        tg.filter_files(*job)


def test_a_sampled_percentile_sees_all_of_a_sorted_file(language_model, tmp_path, monkeypatch):
    monkeypatch.setattr(filtering, "SAMPLE_BYTES", 4 << 20)
    lines = (f"my {'parcel ' * (n // 500)}order{' ' * 900}\n" for n in range(8000))
    (tmp_path / "in.txt").write_text("".join(lines))
    keep = f"{language_model}:perplexity<50%"
    report = tg.filter_files(tmp_path / "in.txt", keep, tmp_path / "out.txt")
    assert 0.35 < report.rows_written / report.rows < 0.65


@pytest.fixture(scope="module")
def unknown_loving(tmp_path_factory):
    """A model that finds `<unk>` likely, and a larger one that lacks `mat`."""
    folder = tmp_path_factory.mktemp("models")
    inside = ["the <unk> sat", "<unk> <unk> <unk>", "the cat sat", "<unk> on a mat"] * 5 + ["a yak"]
    tg.LanguageModel(order=2).fit(inside).save(folder / "inside")
    outside = [f"the w{n} sat on a cat" for n in range(500)]
    tg.LanguageModel(order=2).fit(outside).save(folder / "outside")
    return folder


@given(
    words=st.lists(st.sampled_from(["the", "cat", "sat", "a", "mat", "zz", "w1"]), max_size=9),
    difference=st.booleans(),
)
def test_unknown_words_never_help(unknown_loving, tmp_path, words, difference):
    measure = f"difference({unknown_loving / 'outside'})" if difference else "perplexity"
    unknown = {"zz", "w1", "mat"} if difference else {"zz", "w1"}
    text, known = " ".join(words), " ".join(word for word in words if word not in unknown)
    scores = scores_of(tmp_path, f"{unknown_loving / 'inside'}:{measure}<1e30", [text, known])
    assert scores[text] >= scores[known] - 1e-5 if known else not scores


def test_only_unknown_words_are_surcharged(unknown_loving, tmp_path):
    texts = ["the yak sat", "the zz sat"]
    model = tg.load(unknown_loving / "inside")
    scores = scores_of(tmp_path, f"{unknown_loving / 'inside'}:perplexity<1e30", texts)
    assert scores["the zz sat"] > 1.5 * model.perplexity(texts[1:])
    assert scores["the yak sat"] == pytest.approx(model.perplexity(texts[:1]))


def test_text_that_a_classifier_cannot_read_never_passes(model, tmp_path):
    for condition in ("billing>=0", "billing<=1"):
        assert list(scores_of(tmp_path, f"{model}:{condition}", ["żż", "refund"])) == ["refund"]


def test_the_difference_is_of_cross_entropies(tmp_path):
    models = [tg.LanguageModel(order=2).fit(lines) for lines in (["a b c", "a b"], ["c b a", "b"])]
    for name, trained in zip("xy", models, strict=True):
        trained.save(tmp_path / name)
    texts = ["a b", "c b a"]
    expected = (models[1].score(texts) - models[0].score(texts)) / [3, 4]
    scores = scores_of(tmp_path, f"{tmp_path / 'x'}:difference({tmp_path / 'y'})<9", texts)
    assert list(scores.values()) == pytest.approx(expected, abs=1e-6)
    assert list(scores_of(tmp_path, f"{tmp_path / 'x'}:difference({tmp_path / 'y'})<0", texts)) == [
        "a b"
    ]


def test_mistaken_conditions(cli, model, language_model, tmp_path):
    (tmp_path / "in.txt").write_text("a\n")
    for condition, message in [
        (f"{model}:billing", "in quotes"),
        (f"{model}:biling>0.5", "has no label 'biling'"),
        (f"{model}:billing>80", "from 0 to 1"),
        (f"{language_model}:perplexity>5", "use <"),
        (f"{language_model}:en<5", "is a language model"),
        (f"{language_model}:difference({model})<0", "not a language model"),
        ("missing.tgm:en>0.5", "missing.tgm"),
    ]:
        assert message in cli("filter", tmp_path / "in.txt", "--keep", condition, status=2).err


def test_bad_records_are_dropped_and_listed(cli, model, tmp_path):
    (tmp_path / "in.csv").write_bytes(b"id,text\n1,refund\n2,too,many\n3,\xff refund\n4,parcel\n")
    outcome = cli(
        "filter", tmp_path / "in.csv", "--keep", f"{model}:billing>=0", "--on-error", "skip"
    )
    assert outcome.out == "id,text\n1,refund\n4,parcel\n"
    assert "line 3: it has 3 cells" in outcome.err and "line 4: " in outcome.err
