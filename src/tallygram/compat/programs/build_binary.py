"""`build_binary`: an ARPA file to one of KenLM's binaries."""

import sys
from argparse import Namespace

import numpy as np

from tallygram.compat.programs.arguments import ProgramParser, unsupported
from tallygram.compat.programs.streams import load_language_model
from tallygram.io.atomic import check_output
from tallygram.lm.formats import FEWEST_BITS, LAYOUTS, MOST_BITS, FileFormat
from tallygram.lm.tables.base import NO_BOUNDARY
from tallygram.lm.vocabulary import UNK
from tallygram.runtime.errors import InputError

_MISSING_UNK = -100.0


def _parser() -> ProgramParser:
    parser = ProgramParser(
        "build_binary",
        usage="%(prog)s [-q 8] [-b 8] [-a 255] [-p 1.5] [-v] [probing|trie] input.arpa output",
        description="Tallygram, with the flags of KenLM's build_binary.",
    )
    add = parser.add_argument
    add("words", nargs="+", metavar="[probing|trie] input.arpa output")
    add("-q", type=int, help="Bits for a probability, in a trie.")
    add("-b", type=int, help="Bits for a back-off. By default, as -q.")
    add("-a", type=int, help="Compress a trie's pointers by at most this many bits.")
    add("-p", type=float, default=1.5, help="Slots of a probing table for each entry.")
    add("-v", action="store_true", help="Leave out the words.")
    add("-u", type=float, default=_MISSING_UNK, help="Only -100, if the model lacks <unk>.")
    add("-r", help="Refused.")
    parser.ignore("-T", "-t", "-S", "-m", "-w")
    parser.ignore("-s", "-i", takes_value=False)
    return parser


def main(arguments: list[str]) -> None:
    given = (parser := _parser()).parse_intermixed_args(arguments)
    if len(given.words) not in (2, 3):
        parser.error("name the ARPA file and the output")
    layout, source, output = ["probing", *given.words][-3:]
    if layout not in LAYOUTS:
        parser.error(f"the type is probing or trie; got {layout!r}")
    if given.r:
        raise unsupported("-r")
    form = _format(layout, given)
    check_output(output, [source], overwrite=True)
    model = load_language_model(source)
    unknown = model.tables.find(np.array([UNK], np.uint32), 1, NO_BOUNDARY).log_prob[0]
    if unknown == _MISSING_UNK != given.u:
        raise unsupported("-u", "Add <unk> to the ARPA file instead.")
    model.save_as(output, form)
    sys.stderr.write("SUCCESS\n")


def _format(layout: str, given: Namespace) -> FileFormat:
    if given.q is None and given.b is not None:
        raise InputError("-b quantises the back-offs only together with -q.")
    if given.q is not None and layout == "probing":
        raise InputError("-q applies only to the type trie.")
    backoff_bits = given.q if given.b is None else given.b
    if given.q is not None and not (0 < given.q <= MOST_BITS >= backoff_bits >= FEWEST_BITS):
        raise InputError(f"-q takes 1 to {MOST_BITS} bits, and -b {FEWEST_BITS} to {MOST_BITS}.")
    if given.a is not None and not 0 <= given.a <= 255:
        raise InputError("-a takes 0 to 255 bits.")
    if not 1 < given.p < 100:
        raise InputError("-p must be above 1, and below 100.")
    pointer_bits = given.a if layout == "trie" else None
    bits = given.q or 0, backoff_bits or 0, pointer_bits
    return FileFormat("kenlm", layout, *bits, multiplier=given.p, with_words=not given.v)
