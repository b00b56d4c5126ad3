"""`lmplz`: text to an ARPA file."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import psutil

from tallygram.compat.programs.arguments import ProgramParser, unsupported
from tallygram.io.atomic import atomic_output, check_output
from tallygram.io.corpus import Blocks
from tallygram.io.lines import STDIN, Block, read_blocks
from tallygram.io.utf8 import Utf8
from tallygram.lm.estimator import LanguageModel
from tallygram.lm.vocabulary import Vocabulary
from tallygram.runtime.errors import InputError
from tallygram.runtime.memory import usable_memory

_FALLBACK_DISCOUNTS = [0.5, 1.0, 1.5]
_LEAST_MEMORY = 500_000_000  # -S limits KenLM's buffers alone, and our limit is on the process.
_UNKNOWN_WORD = re.compile(rb"<unk>(?<![^ \t\r\n\0]<unk>)(?![^ \t\r\n\0])")


def _parser() -> ProgramParser:
    parser = ProgramParser("lmplz", description="Tallygram, with the flags of KenLM's lmplz.")
    add = parser.add_argument
    add("-o", "--order", type=int, required=True)
    add("--text", default=STDIN, help="Read this file, not standard input.")
    add("--arpa", help="Write this file, not standard output.")
    add("-S", "--memory", help="Such as 80%% or 8G. A bare number is KiB.")
    add("-T", "--temp_prefix", default=tempfile.gettempdir())
    add("--prune", type=int, nargs="+", help="Drop n-grams seen at most this often, by order.")
    add("--limit_vocab_file", help="Drop n-grams with a word that is not in this file.")
    add("--skip_symbols", action="store_true", help="Leave out <s>, </s> and <unk>.")
    add("--discount_fallback", type=float, nargs="*", help="Always on, with 0.5 1 1.5.")
    add("--interpolate_unigrams", nargs="?", default="1", const="1", help="Only 1.")
    add("--vocab_pad", type=int, default=0, help="Only 0.")
    add("--intermediate", help="Refused.")
    add("--collapse_values", action="store_true", help="Refused.")
    parser.ignore("--vocab_estimate", "--minimum_block", "--sort_block", "--block_count")
    parser.ignore("--verbose_header", "--renumber", takes_value=False)
    return parser


def main(arguments: list[str]) -> None:
    given = _parser().parse_args(arguments)
    for flag, changes_result in {
        "--interpolate_unigrams": given.interpolate_unigrams.lower()
        not in ("1", "true", "yes", "on"),
        "--discount_fallback": given.discount_fallback not in (None, [], _FALLBACK_DISCOUNTS),
        "--vocab_pad": given.vocab_pad,
        "--intermediate": given.intermediate,
        "--collapse_values": given.collapse_values,
    }.items():
        if changes_result:
            raise unsupported(
                flag if flag != "--discount_fallback" else f"{flag} with other values"
            )
    prefix = given.temp_prefix
    model = LanguageModel(
        given.order,
        prune=given.prune and tuple(given.prune),
        prune_to_words=_words_in(given.limit_vocab_file) if given.limit_vocab_file else None,
        unit="words",
        verbatim=True,
        memory=given.memory and max(_LEAST_MEMORY, min(_bytes_of(given.memory), usable_memory())),
        temp_dir=prefix if os.path.isdir(prefix) else os.path.dirname(prefix) or ".",
    )
    with ExitStack() as stack:
        descriptor = 1
        if given.arpa:  # Whatever its name, as a shell's redirection would write it.
            check_output(given.arpa, filter(None, [given.text, given.limit_vocab_file]), True)
            descriptor = stack.enter_context(atomic_output(given.arpa)).fileno()
        model.fit_to_file(Blocks(_lines(given.text, given.skip_symbols)), f"/dev/fd/{descriptor}")


def _words_in(path: str) -> Any:
    """As a `Vocabulary`, since they need not be UTF-8."""
    words = Vocabulary()
    words.add(Path(path).read_bytes())
    return words


def _lines(path: str, skip_symbols: bool) -> Iterator[Utf8]:
    """Words are bytes to KenLM. The estimator itself leaves out `<s>` and `</s>`."""
    for block in read_blocks(path, raw=True):
        if skip_symbols and b"<unk>" in block.data:
            block = Block.of(_UNKNOWN_WORD.sub(b"", block.data), block.first_line)
        yield block.lines()


def _bytes_of(size: str) -> int:
    """A size as GNU sort spells it."""
    if not (match := re.fullmatch(r"(\d+\.?\d*)([%bKMGTPEZY]?)", size, re.IGNORECASE)):
        raise InputError(f"-S takes a size such as 80% or 8G; got {size!r}.")
    number, unit = float(match[1]), match[2].upper() or "K"
    if unit == "%":
        return int(psutil.virtual_memory().total * number / 100)
    return int(number * 1024 ** "BKMGTPEZY".index(unit))
