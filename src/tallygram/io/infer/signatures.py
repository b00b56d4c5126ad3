"""What a file's first bytes show: a binary format, an encoding, its line ends."""

PARQUET_START = b"PAR1\x15"
WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

_MODEL_HEADER = b'\0\0\0\0{"'  # In a .tgm, the end of the header's length and its start.
_MODEL_STARTS = (b"\xba\x16\x4f\x2f", b"mmap lm http")  # fastText's and KenLM's.
_SAMPLE_BYTES = 4096
_UTF16_ZEROS = 0.25  # Half the bytes of Latin text in UTF-16 are zero, and next to none in UTF-8.
_RETURNS_PER_FEED = 4  # A file whose lines end in returns may still have line feeds inside cells.


def why_not_text(start: bytes) -> str | None:
    """What the file is instead, if it is in a known binary format."""
    if start.startswith((PARQUET_START, *WORKBOOK_STARTS)):
        return "this is Parquet, a workbook or a zip archive, where text is expected."
    if start[4:10] == _MODEL_HEADER or start.startswith(_MODEL_STARTS):
        return "this is a model, where data is expected."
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
