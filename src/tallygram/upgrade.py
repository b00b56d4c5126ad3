"""Converting a pickle or joblib file of Tallygram 0.1: `python -m tallygram.upgrade OLD NEW`.

Such a file names internal classes that have since moved. They are read here as inert records, and
written as what a pickle holds now: the options, and the model as a `.tgm` of version 1 stores it.
So nothing in this file follows the package's internals.
"""

import argparse
import bz2
import gzip
import io
import lzma
import pickle
import sys
import zlib
from pathlib import Path
from typing import Any, NoReturn

import joblib
import numpy as np
from joblib.numpy_pickle import NumpyUnpickler

import tallygram
from tallygram.io.atomic import PathLike, atomic_output, check_output
from tallygram.io.pickling import LEARNED, Picklable
from tallygram.runtime.errors import InputError, MissingExtraError

Arrays = dict[str, np.ndarray]
Parts = tuple[str, dict[str, Any], Arrays]  # A stored model's kind, settings and arrays.

_PUBLIC = {
    *("Classifier", "NaiveBayes", "MaxEnt", "NBSVM", "MLP", "CNN", "Encoder", "Predictor"),
    *("Features", "LanguageModel", "NgramModel", "Corpus"),
}
_FAMILIES = {"Shapes": "shape"}  # Other kinds are their class's name, in lower case.
_COMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ": lzma, b"]\0": lzma}
_COMPRESSORS[b"x"] = zlib  # joblib's default.


def upgrade(old: PathLike, new: PathLike) -> None:
    """Rewrite a pickle or joblib file of Tallygram 0.1, so that this release opens it.

    The estimators may lie anywhere in it: in a dict, a `Pipeline` or a `GridSearchCV`. Like any
    unpickling this runs what the file says, so give it only files that you trust.

    Parameters
    ----------
    old : path
        The file to read. It is not changed.
    new : path
        The file to write, in the same format and compressed in the same way.
    """
    check_output(new, [old])
    data = Path(old).read_bytes()
    compressor = next((own for start, own in _COMPRESSORS.items() if data.startswith(start)), None)
    written = io.BytesIO()
    try:
        data = compressor.decompress(data) if compressor else data
        source = io.BytesIO(data)
        while not written.tell() or source.tell() < len(data):  # A file may hold several pickles.
            reader = _OldUnpickler(str(old), source, ensure_native_byte_order=True)
            content = reader.load()
            (joblib.dump if reader.is_joblib else pickle.dump)(content, written)
    except (InputError, MissingExtraError):
        raise
    except Exception as error:  # Unpickling can raise anything.
        raise InputError(f"{old} is damaged, or not a pickle or joblib file: {error!r}") from error
    with atomic_output(new) as file:
        file.write(compressor.compress(written.getvalue()) if compressor else written.getvalue())


class _OldObject:
    """Stands in for an internal object of 0.1. It keeps the arguments and attributes given."""

    arguments: tuple[Any, ...]

    def __new__(cls, *arguments: Any) -> "_OldObject":
        record = super().__new__(cls)
        record.arguments = arguments
        return record

    def __reduce__(self) -> NoReturn:
        raise InputError(
            f"The file holds an object of type {type(self).__name__} from Tallygram 0.1. Only "
            "estimators and models can be upgraded: compute it again."
        )


class _OldUnpickler(NumpyUnpickler):
    """joblib's unpickler, which also reads plain pickles."""

    dispatch = NumpyUnpickler.dispatch.copy()
    is_joblib = False

    def find_class(self, module: str, name: str) -> Any:
        self.is_joblib |= module == "joblib.numpy_pickle"
        if module.startswith("tallygram.") and not module.startswith("tallygram.compat."):
            return getattr(tallygram, name) if name in _PUBLIC else type(name, (_OldObject,), {})
        try:
            return super().find_class(module, name)
        except (ImportError, AttributeError) as error:
            raise InputError(
                f"The file needs {name} from {module}, which cannot be imported here. Call "
                "tallygram.upgrade.upgrade(OLD, NEW) in a program that has it."
            ) from error

    def load_build(self) -> None:
        """The step that gives an object its state."""
        owner, state = self.stack[-2:]
        if isinstance(owner, Picklable):
            self.stack[-1] = _new_state(dict(state))
        super().load_build()

    dispatch[pickle.BUILD[0]] = load_build


def _new_state(state: dict[str, Any]) -> dict[str, Any]:
    for attribute, convert in _CONVERTERS.items():
        if attribute in state:
            (kind, settings, arrays), unsaved = convert(state)
            stored = {"format": 1, "kind": kind, "settings": settings, "arrays": arrays}
            return state | {LEARNED: stored | {"unsaved": unsaved}}
    return state  # Not fitted, or already upgraded.


def _classifier(state: dict[str, Any]) -> tuple[Parts, Arrays]:
    scorer, decision = state.pop("scorer_"), _attributes(state.pop("decision_"))
    kind, settings, arrays = _scorer(scorer)
    settings |= {
        "classes": state.pop("classes_").tolist(),
        "decision": decision,
        "summary": state.pop("summary_"),
    }
    unsaved = {}
    if (frequencies := getattr(scorer, "frequencies", None)) is not None:
        unsaved["frequencies"] = frequencies
    if (training := state.pop("state_", None)) is not None:
        unsaved |= _training_state(training)
    return (kind, settings, arrays), unsaved


def _scorer(scorer: Any) -> Parts:
    if scorer.arguments:  # fastText models and networks were pickled in their stored form.
        stored = scorer.arguments[0]
        return stored.kind, dict(stored.settings), dict(stored.arrays)
    if type(scorer).__name__ == "BlendedScorer":
        (_, settings, arrays), (_, own_settings, own) = map(
            _scorer, (scorer.linear, scorer.encoder)
        )
        del own_settings["classes"]
        arrays |= {f"encoder.{name}": array for name, array in own.items()}
        return "blended", settings | {"encoder": own_settings}, arrays
    settings, arrays = _featuriser(scorer.featuriser)
    settings |= {"strongest": scorer.named, "log_prior": scorer.log_prior}
    if scorer.quantised is None:
        arrays["weights"] = scorer.weights
    else:
        names = "lengths", "columns", "codes", "levels"
        arrays |= zip(names, scorer.quantised.arguments, strict=True)
    return "linear", settings, arrays | {"bias": scorer.bias}


def _featuriser(featuriser: Any) -> tuple[dict[str, Any], Arrays]:
    blocks, arrays = [], Arrays()
    for number, block in enumerate(featuriser.blocks):
        name = type(block.family).__name__
        family = {"kind": _FAMILIES.get(name, name.lower())} | _attributes(block.family)
        kept = "weighting", "weight", "unknown_idf", "standard"
        blocks.append({"family": family} | {name: getattr(block, name) for name in kept})
        arrays |= {f"keys.{number}": block.keys, f"idf.{number}": block.idf.astype(np.float16)}
    return {"blocks": blocks, "roles": _attributes(featuriser.roles)}, arrays


def _training_state(state: Any) -> Arrays:
    """What `partial_fit` goes on from."""
    memory, arrays = state.memory, {"frequencies": state.frequencies}
    arrays["named_features"] = np.array(list(state.names), np.int64)
    arrays["names"] = np.array(list(state.names.values()), object)
    if type(memory).__name__ == "Descent":
        arrays["squared_gradients"] = memory.squares
    elif memory is not None:  # Naive Bayes.
        arrays["class_feature_counts"], arrays["class_counts"] = memory.features, memory.rows
        arrays["feature_counts"] = memory.all_features
        arrays["row_count"] = np.array([memory.all_rows])
    return arrays


def _features(state: dict[str, Any]) -> tuple[Parts, Arrays]:
    return ("features", *_featuriser(state.pop("featuriser_"))), {}


def _language_model(state: dict[str, Any]) -> tuple[Parts, Arrays]:
    tables, lexicon, splitter = (state.pop(name) for name in ("tables", "lexicon", "splitter"))
    settings, unsaved = {"unit": splitter.unit, "tokenise": splitter.tokenise}, {}
    if splitter.prepare is not None:
        proto = splitter.prepare._processor.serialized_model_proto()
        unsaved["sentencepiece"] = np.frombuffer(proto, np.uint8)
    if not tables.arguments:  # KenLM's tables, whose first array is the whole file.
        return ("kenlm", settings, {"file": tables.arrays.arguments[0]}), unsaved
    names = "unigrams", "routes", "region_entries", "region_starts", "cells"
    arrays = dict(zip(names, tables.arguments, strict=True))
    _, spelling, offsets = lexicon.arrays
    arrays["words"] = spelling[: offsets[lexicon._size[0]]]
    return ("ngram", settings, arrays), unsaved


# An attribute that each kind of fitted object had, and what takes its internals out of its state.
_CONVERTERS = {"scorer_": _classifier, "featuriser_": _features, "tables": _language_model}


def _attributes(record: _OldObject) -> dict[str, Any]:
    return {name: value for name, value in vars(record).items() if name != "arguments"}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "python -m tallygram.upgrade",
        description="Rewrite a pickle or joblib file of Tallygram 0.1, so that this release opens "
        "it. This runs what the file says, as unpickling does: give it only files that you trust.",
    )
    parser.add_argument("old", metavar="OLD", help="the file to read")
    parser.add_argument("new", metavar="NEW", help="the file to write")
    try:
        upgrade(**vars(parser.parse_args(arguments)))
    except (InputError, MissingExtraError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)  # noqa: T201
        sys.exit(2)


if __name__ == "__main__":
    main()
