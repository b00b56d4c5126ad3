"""Reading `--keep` and `--sort-by`."""

import math
import os
import re
from collections import Counter
from hashlib import sha256
from itertools import accumulate, pairwise
from pathlib import Path

from tallygram.bulk.conditions import Buckets, Condition
from tallygram.bulk.job import LazyModel
from tallygram.bulk.measures import (
    Difference,
    LikeliestLabel,
    Measure,
    PerplexityMeasure,
    Probability,
)
from tallygram.io.atomic import PathLike
from tallygram.io.labels import LABEL_PREFIX, label_key
from tallygram.io.names import listed
from tallygram.runtime.errors import InputError

_KEEP_FORMS = (
    "MODEL:LABEL>0.8, MODEL:LABEL|LABEL<0.2, MODEL:LABEL in highest 10%, MODEL:perplexity<500, "
    "MODEL:perplexity in lowest 30% or MODEL:difference(OTHER)<0"
)
_SORT_FORMS = (
    "MODEL, MODEL:perplexity in head,middle,tail, MODEL:LABEL in low=90%,high=10% "
    "or MODEL:LABEL in low<0.5,high"
)
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_COMPARISON = re.compile(rf"(.+?) *([<>]=?) *({_NUMBER}) *(%?)")
_SHARE = re.compile(rf"(.+?) +in +(lowest|highest) +({_NUMBER}) *%")
_BUCKET = re.compile(rf" *([^<>=%]+?) *(?:< *({_NUMBER})|= *({_NUMBER}) *%)? *")
# Not in a folder's name on some system. A leading _ is ours, and a leading dot would hide it.
_UNSAFE = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*%=]|^[._ ]|[. ]$')
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_LONGEST_NAME = 60


class RuleParser:
    """Opens each model once, however many rules name it."""

    def __init__(self, sentencepiece: PathLike | None) -> None:
        self._sentencepiece, self._models = sentencepiece, dict[str, LazyModel]()

    def condition(self, spelling: str) -> Condition:
        path, rest = _split(spelling)
        if path and (match := _SHARE.fullmatch(rest)):
            subject, comparison = match[1], "<=" if match[2] == "lowest" else ">="
            return _share(spelling, self._measure(path, subject), comparison, float(match[3]))
        if not (path and (match := _COMPARISON.fullmatch(rest))):
            raise InputError(
                f"Cannot read --keep {spelling!r}. Write, in quotes, one of {_KEEP_FORMS}."
            )
        subject, comparison, limit, percent = match[1], match[2], float(match[3]), match[4]
        measure = self._measure(path, subject)
        if isinstance(measure, Probability):
            if percent or not 0 <= limit <= 1:
                raise InputError(
                    f"In {spelling!r}, the limit is a probability, from 0 to 1. For a share of "
                    f"the records, write '{path}:{subject} in highest 10%'."
                )
        elif comparison[0] != "<":
            raise InputError(
                f"In {spelling!r}, use <: a lower limit would keep unknown words. To see the "
                f"worst records, write '{path}:{subject} in highest 10%'."
            )
        elif percent:
            return _share(spelling, measure, "<=", limit)
        return Condition(spelling, measure, comparison, limits=[limit])

    def buckets(self, spelling: str) -> Buckets:
        path, rest = _split(spelling)
        if not rest and (model := self._model(path)).is_classifier:
            folders = _folder_names(list(map(str, model.loaded.classes_)))
            measure = LikeliestLabel(model, f"{_stem(path)}_label")
            return Buckets(spelling, measure, folders, limits=[*range(1, len(folders))])
        subject, _, names = rest.rpartition(" in ")
        parts = [match for name in names.split(",") if (match := _BUCKET.fullmatch(name))]
        if not subject or not 2 <= len(parts) == names.count(",") + 1:
            raise InputError(
                f"Cannot read --sort-by {spelling!r}. Write, in quotes, one of {_SORT_FORMS}."
            )
        limits, shares = ([float(part[n]) for part in parts if part[n]] for n in (2, 3))
        folders = _folder_names([part[1] for part in parts])
        buckets = Buckets(spelling, self._measure(path, subject.strip()), folders)
        if not (limits or shares):
            shares = [100 / len(parts)] * len(parts)
        if len(set(folders)) < len(folders):
            raise InputError(f"In {spelling!r}, give each bucket a name of its own.")
        if len(shares) == len(parts) and min(shares) > 0 and math.isclose(sum(shares), 100):
            buckets.percentiles = list(accumulate(shares[:-1]))
        elif len(limits) == len(parts) - 1 and not (parts[-1][2] or shares) and _rises(limits):
            buckets.limits = limits
        else:
            raise InputError(
                f"In {spelling!r}, give shares that add up to 100%, or rising limits for all "
                "buckets but the last, or names alone."
            )
        if isinstance(buckets.measure, Probability) and not _rises([0, *limits, 1]):
            raise InputError(f"In {spelling!r}, the limits are probabilities, between 0 and 1.")
        return buckets

    def _model(self, path: str) -> LazyModel:
        if path not in self._models:
            self._models[path] = LazyModel(os.path.expanduser(path), self._sentencepiece)
        return self._models[path]

    def _measure(self, path: str, subject: str) -> Measure:
        model, stem = self._model(path), _stem(path)
        if model.is_classifier:
            labels = _label_numbers(model, subject)
            return Probability(model, f"{stem}_{subject if labels else 'probability'}", labels)
        if subject == "perplexity":
            return PerplexityMeasure(model, f"{stem}_perplexity")
        if not (match := re.fullmatch(r"difference\((.+)\)", subject)):
            raise InputError(
                f"{model.name} is a language model, so it has perplexity or difference(OTHER), "
                f"not {subject!r}."
            )
        other = self._model(match[1])
        splits = model.loaded.splitter.to_json()
        if other.is_classifier or other.loaded.splitter.to_json() != splits:
            raise InputError(
                f"{other.name} is not a language model that splits as {model.name} does."
            )
        return Difference(model, f"{stem}_difference", other)


def _split(spelling: str) -> tuple[str, str]:
    """A model's path, and what follows it. Paths and labels may hold colons too."""
    cuts = [*(match.start() for match in re.finditer(":", spelling)), len(spelling)]
    found = (at for at in cuts if os.path.isfile(os.path.expanduser(spelling[:at])))
    # For a mistyped name, pass over the colon of a drive or an address.
    likely = (at for at in cuts if not re.match(r":[\\/]", spelling[at:]))
    cut = next(found, None) or next(likely)
    return spelling[:cut], spelling[cut + 1 :].strip()


def _stem(path: str) -> str:
    return Path(path).name.split(".")[0]


def _rises(limits: list[float]) -> bool:
    return all(low < high for low, high in pairwise(limits))


def _share(spelling: str, measure: Measure, comparison: str, percent: float) -> Condition:
    if not 0 < percent <= 100:
        raise InputError(f"In {spelling!r}, a percentile is above 0 and at most 100.")
    return Condition(spelling, measure, comparison, percentiles=[percent])


def _label_numbers(model: LazyModel, subject: str) -> list[int]:
    """Of the labels between bars; none for `*`. A label that is spelled so comes first."""
    names = [str(name) for name in model.loaded.classes_]
    keys = [label_key(name.removeprefix(LABEL_PREFIX)) for name in names]

    def number(label: str) -> int | None:
        key = label_key(label.removeprefix(LABEL_PREFIX))
        return names.index(label) if label in names else keys.index(key) if key in keys else None

    if (whole := number(subject)) is not None:
        return [whole]
    if subject == "*":
        return []
    if subject.startswith(("perplexity", "difference(")):
        raise InputError(f"{model.name} is a classifier. Only a language model has a {subject}.")
    numbers = set()
    for label in map(str.strip, subject.split("|")):
        if (found := number(label)) is None:
            hint = " Put | between several labels." * bool(re.search(", *| or ", label))
            raise InputError(f"{model.name} has no label {label!r}. It has {listed(names)}.{hint}")
        numbers.add(found)
    return sorted(numbers)


def _folder_names(labels: list[str]) -> list[str]:
    """Each label as one harmless folder name, distinct even where case is ignored."""
    names = [_UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", label) for label in labels]
    uses = Counter(name.casefold() for name in names)
    return [
        name
        if 0 < len(name) <= _LONGEST_NAME and uses[name.casefold()] == 1 and not _DEVICE.match(name)
        else f"{name[:_LONGEST_NAME].replace('.', '%2E')}-{sha256(name.encode()).hexdigest()[:8]}"
        for name in names
    ]
