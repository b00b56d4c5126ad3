"""What a file's first bytes show: a binary format, an encoding, its line ends."""

import re
import shlex

ARROW_STARTS = (b"ARROW1\0\0", b"\xff\xff\xff\xff")  # As a file, and as a stream.
PARQUET_START = b"PAR1\x15"
WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

_MODEL_HEADER = b'\0\0\0\0{"'  # In a .tgm, the end of the header's length and its start.
_MODEL_STARTS = (b"\xba\x16\x4f\x2f", b"mmap lm http")  # fastText's and KenLM's.
_SAMPLE_BYTES = 4096
_UTF16_ZEROS = 0.25  # Half the bytes of Latin text in UTF-16 are zero, and next to none in UTF-8.
_RETURNS_PER_FEED = 4  # A file whose lines end in returns may still have line feeds inside cells.

_SAVE_AS = "Open it in a spreadsheet, and save it as .xlsx or .csv."
_EXPORT = "Export its rows as CSV, JSON lines or Parquet."
_AS_CATS = "Write each document's `text` and `cats` as a line of JSON."
_FROM_MBOX = (
    "import sys, json, email, email.policy as p, mailbox as b; "
    "[print(json.dumps(dict(subject=m['subject'], "
    "text=(t := m.get_body(('plain', 'html'))) and t.get_content()))) "
    "for m in b.mbox(sys.argv[1], lambda f: email.message_from_binary_file(f, policy=p.default))]"
)
_FROM_RASA = (
    "import sys, json, yaml; [print(json.dumps(dict(text=e['text'] if type(e) is dict else e[2:], "
    "label=i['intent']))) for i in yaml.safe_load(open(sys.argv[1], 'rb'))['nlu'] if 'intent' in i "
    "for e in (i['examples'].splitlines() if type(i['examples']) is str else i['examples']) if e]"
)
_FROM_WARC = (
    "import sys, json, warcio; "
    "[print(json.dumps(dict(text=r.content_stream().read().decode(errors='replace')))) "
    "for r in warcio.ArchiveIterator(open(sys.argv[1], 'rb')) "
    "if r.rec_type in ('conversion', 'response')]"
)


def _python(program: str, package: str = "") -> str:
    install = f"pip install {package}, and then: " if package else ""
    return f'To convert it, run: {install}python -c "{program}" FILE > rows.jsonl'


# Formats that are not read: how each starts, its name, and a way to convert it.
_OTHER_BINARY = (
    (rb"%PDF-\d", "a PDF file", "Take its text out with pdftotext."),
    (rb"SQLite format 3\0", "an SQLite database", _EXPORT),
    (rb"Obj\x01", "an Avro file", _EXPORT),
    (rb"ORC[\x00-\x08\x11\n][^\n]{0,60}[\x00-\x08]", "an ORC file", _EXPORT),
    (rb"\$FL[23]@\(#\)|<stata_dta>|RD[XA][23]\n|X\n\0\0\0", "an SPSS, Stata or R file", _EXPORT),
    (rb"\x80[\x02-\x05][\x95c\](}]|\x93NUMPY", "a pickle or a NumPy file", _EXPORT),
    (
        rb"x\x9c",
        "compressed with zlib, as spaCy's DocBin is",
        _AS_CATS,
    ),
    (rb"(?s:.{257})ustar[\0 ]|7z\xbc\xaf|Rar!\x1a", "an archive", "Unpack it."),
)
_OTHER_TEXT = (
    (
        r"(?i)(\s*+%.*\n)*+\s*@relation\s",
        "Weka's ARFF",
        "Save it as CSV in Weka's Explorer, and empty the cells that hold only `?`.",
    ),
    (r"WARC/\d\.\d+\r?\n", "a web archive (WARC or WET)", _python(_FROM_WARC, "warcio")),
    (r"From \S+ +\w{3} \w{3} +\d.*\d{4}.*\n([\w-]+:|\Z)", "a mailbox (mbox)", _python(_FROM_MBOX)),
    (r"( *(#.*|---|version:.*)?\r?\n)*+nlu:\s*\n", "Rasa's YAML", _python(_FROM_RASA, "pyyaml")),
    (
        r"(?i)(%YAML.*\n)?(---\s*\n)?- +\w+: .*\n +\w+:",
        "YAML",
        "Convert it to JSON, as with: yq -o json",
    ),
    (
        r"(?is)\s*(<\?xml.{0,200}?>\s*)?(<!--.*?-->\s*)?<(!doctype html|html|head|meta|table)[\s>]",
        "HTML",
        _SAVE_AS,
    ),
    (r"(?s)MIME-Version:.{0,300}multipart/related", "a web page in one file (MHTML)", _SAVE_AS),
    (r"(?s)\s*<\?xml.{0,400}(Excel\.Sheet|<Workbook)", "a spreadsheet in XML", _SAVE_AS),
    (r"\s*<\?xml\s", "XML", "Convert it to CSV, as with pandas.read_xml(FILE).to_csv('rows.csv')."),
    (
        r'\s*\[\s*\{\s*"id": *\S+,\s*"paragraphs": *\[\s*\{\s*"(raw|sentences)"',
        "spaCy 2's training format",
        _AS_CATS,
    ),
    (r"\{\\rtf\d", "rich text (RTF)", "Save it as plain text."),
)


def why_not_rows(start: str, path: str) -> str | None:
    """What the text is instead, if it is in a known format that has no row a line."""
    for pattern, name, advice in _OTHER_TEXT:
        if re.match(pattern, start[:_SAMPLE_BYTES]):
            return (
                f"{path} is {name}, which Tallygram does not read. "
                f"{advice.replace('FILE >', shlex.quote(path) + ' >')}\n"
                "If each of its lines is one text after all, add --delimiter none."
            )
    return None


def why_not_text(start: bytes) -> str | None:
    """What the file is instead, if it is in a known binary format."""
    if start.startswith((PARQUET_START, *WORKBOOK_STARTS)):
        return "this is Parquet, a workbook or a zip archive, where text is expected."
    if start[4:10] == _MODEL_HEADER or start.startswith(_MODEL_STARTS):
        return "this is a model, where data is expected."
    if start.startswith(ARROW_STARTS):
        return "this is an Arrow file, where text is expected."
    for pattern, name, advice in _OTHER_BINARY:
        if re.match(pattern, start):
            return f"this is {name}, which Tallygram does not read. {advice}"
    return None


def looks_like_utf16(start: bytes) -> bool:
    sample = start[:_SAMPLE_BYTES]
    return sample.count(0) > max(1, int(len(sample) * _UTF16_ZEROS))


def ends_lines_with_returns(start: bytes) -> bool:
    """Whether a lone carriage return ends a line, as on old Macs."""
    returns = start.count(b"\r", 0, -1)  # A last one may be the first half of a pair.
    return (
        b"\r\n" not in start
        and not start.endswith(b"\n")
        and returns > _RETURNS_PER_FEED * start.count(b"\n")
    )
