"""The same rows must come back from every form that a table is saved in."""

import csv
import io
import json
from functools import partial

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tallygram import InputError
from tallygram.io.lines import Block, read_blocks
from tallygram.io.tables import delimited, opening
from tallygram.io.tables.opening import open_table
from tallygram.io.tables.quoting import Dialect, split_records
from tallygram.io.tables.strict_csv import index_cells
from tallygram.io.tables.table import FileOptions


def read(path, scoring=False, **options):
    with open_table(path, FileOptions(**options), ["text"] * scoring, scoring) as table:
        batches = list(table.batches())
    cells = (zip(*(c.to_pylist() for c in b.columns.values()), strict=True) for b in batches)
    return table.names, [list(row) for rows in cells for row in rows]


@pytest.fixture
def parse(tmp_path):
    def call(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content.encode())
        return read(tmp_path / name, **options)

    return call


AWKWARD = st.text("ab ,;|\t\"'\n\\=é語", max_size=12)
TEXTS = AWKWARD.map(lambda text: f"{text} and a few more words {text}")
LABELS = ["ham", "spam", "NA", "007"]
ROWS = st.lists(st.tuples(TEXTS, st.sampled_from(LABELS)).map(list), max_size=30).map(
    lambda rows: rows + [[f"plain text of row {n}", LABELS[n % 4]] for n in range(8)]
)


@settings(max_examples=300)
@given(
    rows=ROWS,
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    end=st.sampled_from(["\n", "\r\n"]),
    top=st.sampled_from(["", "\ufeff", "sep={d}\n", "Monthly export\n\n", "Report{d}\n{d}\n"]),
    header=st.sampled_from([["text", "label"], [" TEXT", "Label "], ["v1", "v2"], None]),
    label_first=st.booleans(),
    index=st.booleans(),
    trailing=st.booleans(),
    final=st.booleans(),
)
def test_delimited_forms(
    tmp_path, rows, delimiter, quoting, end, top, header, label_first, index, trailing, final
):
    if not header and "{d}\n{d}" in top:
        top = ""  # Without a header, a padded title is a row like any other.
    order = slice(None, None, -1 if label_first else 1)
    rows = [[str(n)] * index + row[order] + [""] * trailing for n, row in enumerate(rows)]
    headings = [[""] * index + header[order] + [""] * trailing] if header else []
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=end).writerows(
        headings + rows
    )
    # A cell whose lines each have a whole row's tabs cannot be told from rows with stray quotes.
    spanning = ("\t".join(row).split("\n") for row in rows if delimiter == "\t")
    assume(
        not any(len(s) > 1 and {x.count("\t") for x in s} == {len(rows[0]) - 1} for s in spanning)
    )
    content = top.format(d=delimiter) + text.getvalue()
    (tmp_path / "t.csv").write_bytes((content if final else content.removesuffix(end)).encode())
    assert read(tmp_path / "t.csv")[1] == rows


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_a_quoted_cell_whose_every_line_has_one_tab(parse, quoting):
    rows = [["\t\nand some more words\t\nend", "ham"]]
    rows += [[f"the text of row {n}", "ham"] for n in range(8)]
    csv.writer(text := io.StringIO(), delimiter="\t", quoting=quoting).writerows(
        [["text", "label"], *rows]
    )
    assert parse(text.getvalue())[1] == rows


@settings(max_examples=150)
@given(rows=ROWS, header=st.booleans(), label_first=st.booleans())
def test_unquoted_tsv_keeps_its_quotes(tmp_path, rows, header, label_first):
    rows = [[" ".join(text.split()), label] for text, label in [['say "hi" to them', "ham"], *rows]]
    lines = [row[:: -1 if label_first else 1] for row in [["text", "label"]] * header + rows]
    (tmp_path / "t.tsv").write_bytes("".join("\t".join(row) + "\n" for row in lines).encode())
    assert read(tmp_path / "t.tsv")[1] == lines[header:]


@given(rows=ROWS, size=st.integers(20, 200), by_kernels=st.booleans())
def test_blocks_may_end_anywhere_and_both_parsers_agree(tmp_path, rows, size, by_kernels):
    rows = [[f"opening row {n}", "ham"] for n in range(45)] + rows
    with open(tmp_path / "t.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["text", "label"], *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(opening, "read_blocks", partial(read_blocks, block_bytes=size))
        if by_kernels:
            patch.setattr(delimited, "_LEAST_KERNEL_BYTES", 0)
        assert read(tmp_path / "t.csv")[1] == rows


CELL = st.text('ab ,"\r\né', max_size=20)


@settings(max_examples=500)
@given(
    rows=st.lists(st.lists(CELL | st.just(""), max_size=4), min_size=1, max_size=4),
    quote=st.sampled_from(['"', '"', None]),
    end=st.sampled_from(["\n", "\r\n"]),
    stray=st.sampled_from(["", "", '"', "\r"]),
    least=st.integers(1, 3),
    data=st.data(),
)
def test_the_kernels_split_as_the_csv_module_does(rows, quote, end, stray, least, data):
    csv.writer(text := io.StringIO(), lineterminator=end).writerows(rows)
    at = data.draw(st.integers(0, len(text.getvalue()) - 1))
    block = Block.of((text.getvalue()[:at] + stray + text.getvalue()[at:]).encode(), 1)
    dialect = Dialect(",", quote, width=3)
    index = index_cells(block, dialect, least)
    if quote and not stray and all(least <= len(row) <= 3 for row in rows):
        assert index is not None
    if index is not None:
        records = list(split_records(block.text_lines(), dialect, final=False))
        assert index.starts.tolist() == [0, *(record.stop for record in records)]
        columns = [index.column(block, n, len(records)).column().to_pylist() for n in range(3)]
        for record, cells in zip(records, zip(*columns, strict=True), strict=True):
            assert [*record.cells, "", "", ""][:3] == list(cells) and not any(record.cells[3:])
            assert len(record.cells) >= least or not any(record.cells)


@given(
    rows=ROWS,
    form=st.sampled_from(["lines", "array", "indented", "series", "wrapped", "columns"]),
    data=st.data(),
)
def test_json_forms(tmp_path, rows, form, data):
    rows = [[text, data.draw(st.sampled_from([label, 7, 1.5]))] for text, label in rows]
    objects = [{"text": text, "label": label} for text, label in rows]
    content = {
        "lines": "\r\n".join(map(json.dumps, objects)),
        "array": json.dumps(objects, ensure_ascii=False),
        "indented": json.dumps(objects, indent=2),
        "wrapped": json.dumps({"version": "1", "data": objects}, indent=2),
        "columns": json.dumps({k: {n: o[k] for n, o in enumerate(objects)} for k in objects[0]}),
        "series": "\n".join(json.dumps(row, indent=1) for row in objects),
    }[form]
    (tmp_path / "t").write_bytes(content.encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(opening, "read_blocks", partial(read_blocks, block_bytes=300))
        assert read(tmp_path / "t") == (["text", "label"], [[t, str(y)] for t, y in rows])


@given(rows=ROWS, titled=st.booleans(), left=st.integers(0, 2))
@settings(max_examples=10)
def test_workbook_and_parquet(tmp_path, rows, titled, left):
    import pyarrow as pa
    import pyarrow.parquet as pq
    import xlsxwriter

    with xlsxwriter.Workbook(tmp_path / "t.xlsx", {"strings_to_formulas": False}) as book:
        sheet = book.add_worksheet()
        for n, row in enumerate([["Export"], []] * titled + [["text", "label"], *rows]):
            sheet.write_row(n, left, row)
    columns = dict(zip(["text", "label"], zip(*rows, strict=True), strict=True))
    pq.write_table(pa.table(columns), tmp_path / "t.data", row_group_size=5)
    assert read(tmp_path / "t.xlsx") == read(tmp_path / "t.data") == (["text", "label"], rows)


def test_line_breaks_in_quotes_beyond_the_first_block(parse):
    rows = [[f"late\nparcel {n} " + "x" * 200, "ab"[n % 2]] for n in range(25_000)]
    assert parse("text,label\n" + "".join(f'"{t}",{y}\n' for t, y in rows))[1] == rows


def test_a_novel_is_an_ordinary_cell(parse):
    novel = 'Call me "Ishmael", or not.\n' * 120_000
    quoted = novel.replace('"', '""')
    rows = [[novel, "a"], ["short", "b"], [novel, "a"]]
    assert parse(f'text,label\n"{quoted}",a\nshort,b\n"{quoted}",a\n')[1] == rows
    assert parse(f'label,text\na,"{quoted}"\nb,short\n')[1] == [["a", novel], ["b", "short"]]
    lines = [json.dumps({"text": text, "label": label}) for text, label in rows]
    assert parse("\n".join(lines), "t.jsonl")[1] == rows


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ('5" disk', '5" disk'),
        ('"unclosed', '"unclosed'),
        ('"Hello" he said', '"Hello" he said'),
        ('"He said "no", twice"', 'He said "no", twice'),
        (r'"a \"b\", c"', 'a "b", c'),
        ("lone\rreturn", "lone\rreturn"),
    ],
)
@pytest.mark.parametrize("least_bytes", [0, 1 << 20])
def test_stray_quotes_merge_no_rows(parse, monkeypatch, least_bytes, line, text):
    monkeypatch.setattr(delimited, "_LEAST_KERNEL_BYTES", least_bytes)
    _, rows = parse(f'text,label\nfirst,a\n{line},b\nmiddle,a\n"x, y",b\n')
    assert rows == [["first", "a"], [text, "b"], ["middle", "a"], ["x, y", "b"]]


@pytest.mark.parametrize("before", [0, 3000])
@pytest.mark.parametrize("delimiter", ",\t")
def test_two_stray_quotes_swallow_no_rows(parse, delimiter, before):
    rows = [["ab"[n % 2], f"row {n}"] for n in range(before)]
    rows += [["a", "one"], ["b", '"two'], ["a", "three"], ["b", 'a 4"'], ["b", "five"]]
    content = "".join(delimiter.join(row) + "\n" for row in [["label", "text"], *rows])
    assert parse(content)[1] == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\nfine,a\nHello, world,b\n", "line 3: it has 3 cells"),
        ("label,text\na,fine\nb,first half\nsecond half\n", "line 4: 'second half' fills 1 of"),
        ('text,label\n"x, y",a\n"open, and, so on,b\nfine,a\n', "line 3: a quote is not closed"),
        ("good,a\nbad,b\n", "--header or --no-header"),
    ],
)
def test_rows_that_do_not_fit_are_refused(parse, content, message):
    with pytest.raises(InputError, match=message):
        parse(content)


@pytest.mark.parametrize(
    "content",
    [
        "text,label\rone,a\rtwo,b\r",
        'text,label\r\r\none,"a"\r\r\ntwo,b\r\r\n',
        "text,label\none,a\r\ntwo,b\n",
        "text,label\none,a,\ntwo,b,,\n",
        'text, label\n"one", a\ntwo, b\n',
        'text, label\none,"a"\ntwo, b\n',
        "Exported by,Finance\nDate,2024-01-31\ntext,label\none,a\ntwo,b\n",
        "Export, date\ntext;label\none;a\ntwo;b\n",
        "# a comment, with a comma\ntext;label\none;a\ntwo;b\n",
        "'text','label'\n'one','a'\n'two','b'\n",
        "\n\ntext|label\none|a\ntwo|b",
    ],
)
def test_untidy_files(parse, content):
    assert parse(content) == (["text", "label"], [["one", "a"], ["two", "b"]])


def test_rows_may_leave_off_a_column_that_is_mostly_empty(parse):
    _, rows = parse("text,label,notes\none,a\ntwo,b,check\nthree,a\n")
    assert rows == [["one", "a", ""], ["two", "b", "check"], ["three", "a", ""]]


def test_row_names_without_a_heading(parse):
    assert parse('"text" "label"\n"1" "a b" "x"\n"2" "c" "y"\n', delimiter=" ") == (
        ["column 1", "text", "label"],
        [["1", "a b", "x"], ["2", "c", "y"]],
    )


def test_empty_rows_are_rows_and_lines_are_counted(tmp_path):
    (tmp_path / "t.csv").write_text('Title\ntext,label\n"a\nb",x\n\n,\nc,y\n')
    with open_table(tmp_path / "t.csv") as table:
        (batch,) = table.batches()
    assert batch.columns["text"].to_pylist() == ["a\nb", "", "", "c"]
    assert batch.rows.tolist() == [3, 5, 6, 7]


@pytest.mark.parametrize(
    "lines",
    [
        ["Hi, there", "Well, no", "Yes, please", "Fine, thanks"],
        ["text", "more text"],
        ["text, call or write", "to us, today"],
        ['"Quoted" and not', "{not json", "[deleted]"],
        ["two\twords here", "and some\tmore here", "and yet\tmore words"],
        ["[1] a footnote", "see __label__ in the manual", "three"],
    ],
)
def test_plain_lines_stay_lines_for_scoring(parse, lines):
    assert parse("\n".join(lines), "t.txt", scoring=True)[1] == [[line] for line in lines]


def test_a_csv_of_one_column(parse):
    rows = [["Hi, there"], ["Well, no"], ["a\nb"], [""], ["plain"]]
    assert parse('Text\nHi, there\nWell, no\n"a\nb"\n\nplain\n', scoring=True) == (["Text"], rows)
    lines = ["Hi, where is my parcel?", "Well, it never came at all."]
    assert parse("\n".join(lines), scoring=True)[1] == [[line] for line in lines]


def test_fasttext_labels_may_stand_anywhere(parse):
    content = "__label__a __label__b one two\nthree __label__a\n__label__c\tfour  five\r\nsix\n"
    rows = [[["a", "b"], "one two"], [["a"], "three"], [["c"], "four  five"], [[], "six"]]
    assert parse(content, "t.txt")[1] == rows


def test_json_cells_keep_their_spelling(parse):
    content = (
        '{"text": "a\\ud83d", "y": 1.10}\n\n{"text": null, "y": true}\n{"text": 5, "y": NaN}\n'
    )
    assert parse(content, "t.jsonl")[1] == [
        ["a?", "1.10"],
        [None, None],
        [None, "true"],
        ["5", None],
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"text": "a"}\n{"text": "b"} {"text": "c"}\n\n', "line 2: it is not valid JSON"),
        ('{"text": "a"}\n[1]\n', "line 2: .* not a JSON object"),
        ('{"text": "a"}\n{"text": ' + "[" * 100_000 + "}\n", "line 2: .* nested more than 500"),
        ("[" * 100_000, "nested more than 500"),
        ('[{"text": "a"},\n{"text": "b"}', "cut short"),
    ],
)
def test_bad_json(parse, content, message):
    with pytest.raises(InputError, match=message):
        parse(content, "t.json")


def test_sheets(tmp_path):
    import xlsxwriter

    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("Empty")
        for name in ("January", "February"):
            sheet = book.add_worksheet(name)
            sheet.write_column(0, 0, ["text", name, "x"])
            sheet.write_column(0, 1, ["label", 1, "-"])
    with pytest.raises(InputError, match=r"'January', 'February'\. Choose one with --sheet"):
        read(tmp_path / "t.xlsx")
    for sheet in ("february", 3):
        assert read(tmp_path / "t.xlsx", sheet=sheet)[1] == [["February", "1"], ["x", "-"]]


def test_notes_beside_the_data_need_no_flag(tmp_path):
    import xlsxwriter

    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("Read me").write_column(
            0, 0, ["Exported in May", "Do not edit", "Thanks"]
        )
        sheet = book.add_worksheet("Data")
        sheet.write_row(0, 0, ["text", "label"])
        sheet.write_row(1, 0, ["one", "a"])
    assert read(tmp_path / "t.xlsx")[1] == [["one", "a"]]


def test_a_stray_cell_in_the_far_corner(tmp_path):
    import xlsxwriter

    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "text")
        sheet.write("XFD900000", "oops")
    with pytest.raises(InputError, match="reaches XFD900000"):
        read(tmp_path / "t.xlsx")


def test_a_label_merged_down_belongs_to_each_row(tmp_path):
    import xlsxwriter

    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("B2", ["text", "one", "two", "three"])
        sheet.write_column("C2", ["label", None, None, "b"])
        sheet.merge_range("C3:C4", "a")
    assert read(tmp_path / "t.xlsx")[1] == [["one", "a"], ["two", "a"], ["three", "b"]]


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet"])
def test_damaged_binary_files(parse, name):
    with pytest.raises(InputError, match=name):
        parse("PK\x03\x04 nonsense" if "xlsx" in name else "PAR1\x15 nonsense", name)


@settings(max_examples=300)
@given(
    content=st.text("a1 ,;\t\"'\n\r{}[]:\\", max_size=40),
    start=st.sampled_from(["", "text,label\n", "sep=;\n", '{"text": "a"}\n', "__label__a "]),
    name=st.sampled_from(["t.csv", "t.txt", "t.json"]),
    scoring=st.booleans(),
)
def test_any_text_is_read_or_refused(tmp_path, content, start, name, scoring):
    (tmp_path / name).write_bytes((start + content).encode())
    try:
        names, rows = read(tmp_path / name, scoring)
    except InputError:
        return
    assert all(len(row) == len(names) for row in rows)
