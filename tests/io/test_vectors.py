import bz2
import gzip
import io
import lzma
import tracemalloc
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tallygram import InputError
from tallygram.io import vectors as reader
from tallygram.io.vectors import read_vectors

WORDS = ["the", "Été", "слово", "3", "a\u00a0b"]
VECTORS = np.random.default_rng(0).normal(size=(5, 7)).astype(np.float32)


def as_text(words, vectors, header=True, between=" ", end=" \n"):
    lines = [between.join([w, *map(repr, v.tolist())]) for w, v in zip(words, vectors, strict=True)]
    return end.join([f"{len(words)} {vectors.shape[1]}"] * header + lines + [""]).encode()


def as_binary(words, vectors, end=b"\n"):
    records = (w.encode() + b" " + v.tobytes() + end for w, v in zip(words, vectors, strict=True))
    return b"%d %d\n" % vectors.shape + b"".join(records)


def zipped(*members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for number, data in enumerate(members):
            archive.writestr(zipfile.ZipInfo(f"{number}.vec"), data)
    return file.getvalue()


FORMS = {
    "word2vec text": as_text,
    "word2vec binary": as_binary,
    "binary without line feeds": lambda *given: as_binary(*given, end=b""),
    "glove": lambda *given: as_text(*given, header=False, end="\n"),
    "no final newline": lambda *given: as_text(*given, header=False, end="\n")[:-1],
    "windows": lambda *given: b"\xef\xbb\xbf" + as_text(*given, end="\r\n"),
    "tabs": lambda *given: as_text(*given, header=False, between="\t"),
}
PACKINGS = [bytes, gzip.compress, bz2.compress, lzma.compress, zipped]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("vectors") / "vectors"

    def call(data):
        path.write_bytes(data)
        seen = []
        found = read_vectors(path, lambda words: seen.extend(words) or np.arange(len(words)))
        return seen, found

    return call


@pytest.mark.parametrize("pack", PACKINGS)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_vectors(read, form, pack):
    words, found = read(pack(FORMS[form](WORDS, VECTORS)))
    assert words == WORDS
    assert_array_equal(found, VECTORS)


@given(st.sampled_from(list(FORMS)), st.integers(3, 40), st.integers(1, 300), st.integers(0, 99))
def test_records_may_straddle_chunks(read, form, dimensions, count, seed):
    vectors = np.random.default_rng(seed).normal(size=(count, dimensions)).astype(np.float32)
    words = [f"w{number}" for number in range(count)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reader, "_CHUNK_BYTES", 1000 + seed)
        patch.setattr(reader, "_BLOCK_NUMBERS", 200)
        seen, found = read(FORMS[form](words, vectors))
    assert seen == words
    assert_array_equal(found, vectors)


def test_words_may_hold_spaces_or_broken_characters(read):
    words, found = read(b"a 1 2\n. . . 3 4\nat me@x.org 5 6\ncaf\xc3 7 8\n")
    assert words == ["a", ". . .", "at me@x.org", "caf\ufffd"] and found[:, 0].tolist() == [
        1,
        3,
        5,
        7,
    ]


def test_the_head_of_a_text_file_is_read_with_a_note(read, caplog):
    assert read(b"999999999999 2\na 1 2\n")[0] == ["a"]
    assert "promises 999,999,999,999" in caplog.text


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "does not hold word vectors"),
        (b"text,label\nhello there,a\n", "does not hold word vectors"),
        (b"2 2\na 1 2\nb 1\n", "line 3: expected a word and 2 numbers"),
        (b"2 2\na 1 2\n\nb 1", "line 4: expected a word and 2 numbers"),
        (b"a 1 2\nb 1 2 3\n", "line 2: expected"),
        (b"2 2\na 1 x\nb 1 2\n", "line 2: the vector of 'a'"),
        (b"a 1 2\nb nan 2\n", "line 2: the vector of 'b'"),
        (b"a 1 2\nb 1e999 2\n", "line 2"),
        (b"1 999999999999\na 1\n", "dimensions"),
        (b"5 0\n", "dimensions"),
        (b"5 3\n", "holds 0 vectors"),
        (as_binary(WORDS, VECTORS)[:-9], "word 5: the file is cut short"),
        (b"999" + as_binary(WORDS, VECTORS), "holds 5 vectors"),
        (as_binary(WORDS, VECTORS * np.float32("inf")), "word 1: the vector of 'the'"),
        (gzip.compress(as_text(WORDS, VECTORS))[:-20], "cut or damaged"),
        (gzip.compress(b"a 1\n" + b"b" * (4 << 20)), "line 2: it is longer than"),
        (gzip.compress(b"1 3\n" + b"\0" * (4 << 20)), "word 1: it never ends"),
        (zipped(b"a 1", b"a 1 2"), "holds 2 files"),
        ((793712314).to_bytes(4, "little"), "fastText model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_the_cause(read, data, message):
    with pytest.raises(InputError, match=message):
        read(data)


@settings(max_examples=600)
@given(st.sampled_from(list(FORMS)), st.sampled_from(PACKINGS), st.booleans(), st.data())
def test_fuzzed_files_are_read_or_refused(read, form, pack, inside, data):
    def mangled(content):
        for _ in range(data.draw(st.integers(1, 4))):
            at, cut = data.draw(st.integers(0, len(content))), data.draw(st.integers(0, 30))
            telling = st.sampled_from([b" ", b"\n", b"\x0b", b"9" * 12, b"-", b"e99", b"\0", b"_"])
            content = (
                content[:at] + data.draw(telling | st.binary(max_size=6)) + content[at + cut :]
            )
        return content

    content = FORMS[form](WORDS, VECTORS)
    try:
        words, found = read(pack(mangled(content)) if inside else mangled(pack(content)))
    except InputError:
        return
    assert len(words) == len(found) > 0 and np.isfinite(found).all()


@pytest.mark.parametrize("record", [b"w " + b"\1" * 1200, b"w" + b" 0.5" * 300 + b"\n"], ids=len)
def test_only_what_is_kept_is_held(tmp_path, record):
    (tmp_path / "large").write_bytes(b"40000 300\n" + record * 40_000)
    tracemalloc.start()
    try:
        assert read_vectors(tmp_path / "large", lambda words: np.arange(1)).shape[1] == 300
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("word2vec_binary.bin", (2747, 10)),
        ("word2vec_text.txt", (1750, 10)),
        ("fasttext_russian.vec", (291, 5)),
        ("glove.txt", (76, 50)),
    ],
)
def test_published_files(read, data_folder, name, shape):
    words, found = read((data_folder / "vectors" / name).read_bytes())
    assert found.shape == shape and len(set(words)) == len(words) and np.abs(found).max() < 10
    assert "the" in words or "и" in words
