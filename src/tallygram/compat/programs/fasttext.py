"""`fasttext`: its commands for classifiers."""

import math
import sys
from collections.abc import Callable
from functools import partial

import numpy as np

from tallygram.compat.fasttext.FastText import _FastText, load_model, train_supervised
from tallygram.compat.fasttext.files import line_blocks
from tallygram.compat.fasttext.testing import count_labels
from tallygram.compat.fasttext.training import DEFAULTS
from tallygram.compat.programs.arguments import ProgramParser, unsupported
from tallygram.compat.programs.numbers import (
    LONGEST_NUMBER,
    write_byte,
    write_bytes,
    write_probability,
)
from tallygram.compat.programs.streams import print_answers
from tallygram.io.atomic import atomic_output, check_output
from tallygram.io.lines import Block
from tallygram.runtime.errors import InputError
from tallygram.runtime.jit.kernel import kernel

_WORD_VECTORS = ("skipgram", "cbow", "nn", "analogies", "print-word-vectors", "print-ngrams")
_AUTOTUNE_FLAGS = {
    "autotuneValidationFile": "autotune-validation",
    "autotuneMetric": "autotune-metric",
    "autotunePredictions": "autotune-predictions",
    "autotuneDuration": "autotune-duration",
    "autotuneModelSize": "autotune-modelsize",
}
_SPACE, _LINE_FEED = b" \n"


def main(arguments: list[str]) -> None:
    command = arguments[0] if arguments else ""
    if command in _WORD_VECTORS:
        raise InputError(f"{command} is for word vectors, which Tallygram does not have.")
    if command not in _COMMANDS:
        problem = f"{command} is not offered. " if command else ""
        raise InputError(f"{problem}This is Tallygram, with fastText's {', '.join(_COMMANDS)}.")
    _COMMANDS[command](command, arguments[1:])


def _training_parser(command: str) -> ProgramParser:
    """As in fastText, `supervised` and `quantize` take the same flags."""
    parser = ProgramParser(f"fasttext {command}", allow_abbrev=False)
    parser.add_argument("-output", required=True, help="The model's name, without .bin or .ftz.")
    for name, default in DEFAULTS.items():
        kind = str if default is None else type(default)
        needed = name == "input" and command == "supervised"
        flag = f"-{_AUTOTUNE_FLAGS.get(name, name)}"
        parser.add_argument(flag, dest=name, type=kind, required=needed)
    parser.add_argument("-cutoff", type=int, default=0)
    parser.add_argument("-retrain", action="store_true")
    parser.add_argument("-saveOutput", action="store_true", help="Refused.")
    parser.ignore("-dsub")
    parser.ignore("-qnorm", "-qout", takes_value=False)
    return parser


def _supervised(command: str, arguments: list[str]) -> None:
    given = _training_parser(command).parse_args(arguments)
    if given.saveOutput:
        raise unsupported("-saveOutput")
    if given.pretrainedVectors:
        advice = "Leave it out, or use `tallygram train --model cnn --vectors`."
        raise unsupported("-pretrainedVectors", advice)
    if given.autotuneMetric not in (None, "f1"):
        raise unsupported("-autotune-metric")
    given.loss = "ova" if given.loss == "one-vs-all" else given.loss
    output = given.output + (".ftz" if given.autotuneModelSize else ".bin")
    for path in (output, f"{given.output}.vec"):
        check_output(path, filter(None, [given.input, given.autotuneValidationFile]))
    model = train_supervised(**{name: getattr(given, name) for name in DEFAULTS})
    model.save_model(output)
    _save_vectors(model, f"{given.output}.vec")


def _save_vectors(model: _FastText, path: str) -> None:
    """A word's vector is its score for each label."""
    words = [word for word in model.words if word.isalnum()]
    vectors = model.predictor.scores(words).values.tolist() if words else []
    with atomic_output(path) as file:
        file.write(f"{len(words)} {model.get_dimension()}\n".encode())
        for word, vector in zip(words, vectors, strict=True):
            file.write(f"{word} {''.join(f'{value:.5g} ' for value in vector)}\n".encode())


def _quantize(command: str, arguments: list[str]) -> None:
    given = _training_parser(command).parse_args(arguments)
    check_output(f"{given.output}.ftz")
    model = load_model(f"{given.output}.bin")
    if given.retrain and given.cutoff and model.predictor.scorer_.kind == "fasttext":
        raise unsupported("-retrain", "Leave it out, or train the model again with `supervised`.")
    model.quantize(cutoff=given.cutoff)
    model.save_model(f"{given.output}.ftz")


def _scoring_arguments(command: str, arguments: list[str]) -> tuple[_FastText, str, int, float]:
    parser = ProgramParser(f"fasttext {command}")
    parser.add_argument("model")
    parser.add_argument("data", help="A file, or - for standard input.")
    parser.add_argument("k", type=int, nargs="?", default=1, help="The most labels; -1 for all.")
    parser.add_argument("threshold", type=float, nargs="?", default=0.0)
    given = parser.parse_args(arguments)
    return load_model(given.model), given.data, given.k, given.threshold


def _test(command: str, arguments: list[str]) -> None:
    model, path, k, threshold = _scoring_arguments(command, arguments)
    counts, write = count_labels(model.ranker, path, k, threshold), sys.stdout.buffer.write
    if command == "test-label":
        for label, scores in zip(model.ranker.spellings, counts.by_label(), strict=True):
            numbers = (scores[name] for name in ("f1score", "precision", "recall"))
            shown = (b"--------" if math.isnan(number) else b"%f" % number for number in numbers)
            write(b"F1-Score : %s  Precision : %s  Recall : %s   %s\n" % (*shown, label))
    lines, precision, recall = counts.overall()
    form = ".3f" if command == "test-label" else ".3g"
    write(f"N\t{lines}\nP@{k}\t{precision:{form}}\nR@{k}\t{recall:{form}}\n".encode())


def _predict(command: str, arguments: list[str]) -> None:
    model, path, k, threshold = _scoring_arguments(command, arguments)
    ranker, k = model.ranker, model.ranker.checked(k)
    spellings = np.frombuffer(b"".join(ranker.spellings), np.uint8)
    offsets = np.cumsum([0, *map(len, ranker.spellings)])
    per_label = int(np.diff(offsets).max()) + LONGEST_NUMBER + 2
    print_lines = partial(_print_lines, spellings, offsets, k, command == "predict-prob")

    def answer(block: Block) -> tuple[bytes, None]:
        parts = []
        for probabilities, labels, _ in ranker.block(block, k, threshold):
            out = np.empty(len(labels) * k * per_label, np.uint8)
            parts.append(out[: print_lines(probabilities, labels, out)].data)
        return b"".join(parts), None

    # The lists of many labels are long, so fewer lines are in hand at a time.
    for _ in print_answers(answer, line_blocks(path, live=True, block_bytes=(1 << 20) // k + 4096)):
        pass


@kernel
def _print_lines(
    spellings: np.ndarray,
    offsets: np.ndarray,
    k: int,
    with_probabilities: bool,
    probabilities: np.ndarray,
    labels: np.ndarray,
    out: np.ndarray,
) -> np.int64:
    """A line for each row, such as `__label__a 0.9 __label__b 0.1`. Returns the bytes printed."""
    at = np.int64(0)
    for row in range(len(labels)):
        for rank in range(k):
            label = labels[row, rank]
            if label < 0:
                break
            if rank:
                at = write_byte(out, at, _SPACE)
            at = write_bytes(out, at, spellings, offsets[label], offsets[label + 1])
            if with_probabilities:
                at = write_probability(out, write_byte(out, at, _SPACE), probabilities[row, rank])
        at = write_byte(out, at, _LINE_FEED)
    return at


_COMMANDS: dict[str, Callable[[str, list[str]], None]] = {
    "supervised": _supervised,
    "quantize": _quantize,
    "test": _test,
    "test-label": _test,
    "predict": _predict,
    "predict-prob": _predict,
}
