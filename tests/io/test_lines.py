import pytest
from hypothesis import given
from hypothesis import strategies as st
from xopen import xopen

from tallygram import InputError
from tallygram.io import lines
from tallygram.io.lines import read_blocks


def read(path, *arguments, **options):
    blocks = list(read_blocks(path, *arguments, **options))
    found = [line for block in blocks for line in block.bare_lines().column().to_pylist()]
    assert [n for block in blocks for n in block.line_numbers()] == list(range(1, len(found) + 1))
    return found


@given(
    texts=st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\n\ufeff"))),
    end=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32-be", "gb18030"]),
    size=st.integers(4, 50),
    final=st.booleans(),
)
def test_lines_come_back_however_they_are_cut(tmp_path, texts, end, encoding, size, final):
    texts = [*texts, "last"]
    (tmp_path / "t").write_bytes((end.join(texts) + end * final).encode(encoding))
    assert read(tmp_path / "t", encoding, size) == texts


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"a\rb\rc\r", ["a", "b", "c"]),
        (b"a\rb", ["a", "b"]),
        (b"a\r", ["a"]),
        (b"a\rb\nc\n", ["a\rb", "c"]),
        (b"a\r\nb\n\nc", ["a", "b", "", "c"]),
        ("a\u2028b\x85c\vd\n".encode(), ["a\u2028b\x85c\vd"]),
        (b"", []),
    ],
)
def test_line_ends(tmp_path, content, expected):
    (tmp_path / "t").write_bytes(content)
    assert read(tmp_path / "t") == expected


@pytest.mark.parametrize("suffix", ["gz", "xz", "bz2", "zst"])
def test_compression_is_known_by_content_and_a_cut_file_is_refused(tmp_path, suffix):
    texts = [f"line {n * n}" for n in range(5000)]
    with xopen(tmp_path / f"t.{suffix}", "w", threads=0) as file:
        file.write("\n".join(texts))
    packed = (tmp_path / f"t.{suffix}").read_bytes()
    (tmp_path / "renamed.txt").write_bytes(packed)
    assert read(tmp_path / "renamed.txt") == texts
    (tmp_path / "cut").write_bytes(packed[: len(packed) // 2])
    with pytest.raises(InputError, match="cut or damaged"):
        read(tmp_path / "cut")


def test_another_encoding_is_refused_by_line_and_read_when_named(tmp_path):
    (tmp_path / "t").write_bytes(b"fine\ncaf\xe9 ouvert")
    with pytest.raises(InputError, match=r"line 2: .*--encoding"):
        read(tmp_path / "t")
    assert read(tmp_path / "t", "latin-1") == ["fine", "café ouvert"]
    (tmp_path / "t").write_bytes(b"fine\n\x81")
    with pytest.raises(InputError, match=r"line 2: .*cp1252"):
        read(tmp_path / "t", "cp1252")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf16_is_never_taken_for_utf8(tmp_path, encoding):
    (tmp_path / "t").write_bytes("text,label\nfine,a\n".encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        read(tmp_path / "t")


@pytest.mark.parametrize("name", ["klingon", "zip", "rot13"])
def test_unknown_encoding(tmp_path, name):
    (tmp_path / "t").write_text("a")
    with pytest.raises(InputError, match="not an encoding"):
        read(tmp_path / "t", name)


def test_line_limit_applies_after_decompression(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 1 << 20)
    with xopen(tmp_path / "t.gz", "w", threads=0) as file:
        file.write("ok\n" + "a" * (3 << 20) + "\nnext\n")
    with pytest.raises(InputError, match="line 2: it is longer than the limit of 1 MiB"):
        read(tmp_path / "t.gz")
    assert read(tmp_path / "t.gz", tolerant=True) == ["ok", "", "next"]
