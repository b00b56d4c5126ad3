"""Several models on the same rows: which is best, whether that is luck, and what each costs."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import InitVar, asdict, dataclass, fields, replace
from typing import Any

from sklearn.base import clone

from tallygram.classify.analyse.cross_validate import checked_split, evaluate_folds, training_rows
from tallygram.classify.analyse.evaluate import aligned_rows, evaluate
from tallygram.classify.analyse.options import QUICK_FOLDS
from tallygram.classify.analyse.results import Evaluation
from tallygram.classify.catalogue import make_learner
from tallygram.classify.data.dataset import Dataset, Source
from tallygram.classify.data.from_files import Paths, read
from tallygram.classify.learner import Learner
from tallygram.classify.metrics.measures import paired_p_value
from tallygram.classify.predictor import Predictor
from tallygram.io.container import stored_size
from tallygram.io.frames import to_batch
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import inform
from tallygram.runtime.tabular import Columns, Tabular

_TIMED_ROWS = 20_000
_TIMED_SECONDS = 0.2


@dataclass
class Standing:
    """One model's line in a comparison.

    Attributes
    ----------
    name : str
        The model's kind, or the name that it was given.
    accuracy, accuracy_interval, macro_f1
        As in `evaluation`.
    p_value : float or None
        Of McNemar's exact test against the best model, which has none.
    train_seconds : float or None
        The time of one fit on all the rows. A model that came fitted has none.
    rows_per_second : float
        The speed of prediction.
    size_bytes : int
        The size of its `.tgm` file.
    evaluation : Evaluation
        All its other measures.

    Examples
    --------
    >>> best, other = tg.compare(["maxent", "naive-bayes"], files="examples/tickets.csv")
    >>> best.accuracy >= other.accuracy, best.p_value
    (True, None)
    """

    name: str
    accuracy: float
    accuracy_interval: tuple[float, float]
    macro_f1: float
    p_value: float | None
    train_seconds: float | None
    rows_per_second: float
    size_bytes: int
    measured: InitVar[Evaluation]  # Not a field, since pandas and Polars make a column of each.

    def __post_init__(self, measured: Evaluation) -> None:
        self.evaluation = measured

    def to_json(self) -> dict[str, Any]:
        """The line as `tallygram compare --json` prints it.

        Returns
        -------
        dict
            Every attribute but `evaluation`.

        Examples
        --------
        >>> ranked = tg.compare(["maxent", "naive-bayes"], files="examples/tickets.csv")
        >>> list(ranked[0].to_json())[:2]
        ['name', 'accuracy']
        """
        return asdict(self)


class Comparison(list[Standing], Tabular):
    """A list of each model's `Standing`, the best first. `to_frame` gives a row for each.

    Examples
    --------
    >>> ranked = tg.compare(["maxent", "naive-bayes"], files="examples/tickets.csv")
    >>> ranked.to_frame()["name"].tolist() == [standing.name for standing in ranked]
    True
    """

    def _columns(self) -> Columns:
        return {f.name: [getattr(standing, f.name) for standing in self] for f in fields(Standing)}

    def _caption(self) -> str:
        return "Where p_value is above 0.05, the gap to the best model may be luck."


def compare(
    models: Iterable[str | Predictor] | Mapping[str, Predictor],
    X: Any = None,
    y: Any = None,
    *,
    files: Paths | None = None,
    folds: int = QUICK_FOLDS,
    groups: Any = None,
    dev: Any = None,
    **reading: Any,
) -> Comparison:
    """Rank models by accuracy, the best first.

    Parameters
    ----------
    models : list, or dict by name
        Unfitted learners and names such as `"maxent"`, which are cross-validated on the same
        folds; or fitted models, which are evaluated as they are.
    X : texts, table or Dataset, optional
        The rows to compare them on.
    y : labels, optional
        One for each row, or a list for each. A `Dataset` brings its own.
    files : path or list of paths, optional
        Labelled files, in place of `X` and `y`. Each fitted model reads them by its own columns.
    folds, groups, dev
        As in `cross_validate`, but with five folds by default.
    **reading
        Options of `read`, for `files`.

    Returns
    -------
    Comparison
        A list with a `Standing` for each model.

    Examples
    --------
    >>> train = tg.read("examples/tickets.csv")
    >>> ranked = tg.compare(["maxent", tg.NaiveBayes(alpha=100)], train)
    >>> [standing.name for standing in ranked]
    ['maxent', 'naive-bayes']
    """
    named = _named(models)
    fitted = [hasattr(model, "scorer_") for model in named.values()]
    if any(fitted) and not all(fitted):
        raise InputError(
            "Compare either saved models on a test file, or kinds of model on folds; not both."
        )
    if (X is None) == (files is None) or (reading and files is None):
        raise InputError("Give either rows and labels, or `files` and the options of `read`.")
    if not isinstance(X, Dataset | None):  # An iterator could be read only once.
        X, y = to_batch(X), list(y) if hasattr(y, "__next__") else y
    if all(fitted):
        found = [
            _test(name, model, X if files is None else read(files, like=model, **reading), y)
            for name, model in named.items()
        ]
    else:
        X = X if files is None else read(files, **reading)
        rows = {name: training_rows(learner, X, y, groups) for name, learner in named.items()}
        first = next(iter(named))
        numbers = checked_split(rows[first], folds, named[first].seed)
        found = [_train(name, named[name], data, numbers, dev) for name, data in rows.items()]
    best, *others = sorted(found, key=lambda standing: -standing.accuracy)
    if any(other.evaluation.rows != best.evaluation.rows for other in others):
        raise InputError(
            "The models read different rows of the file. Name the labels with --label."
        )
    right = best.evaluation.correct
    for other in others:
        other.p_value = paired_p_value(right, other.evaluation.correct)
    return Comparison([best, *others])


def _named(models: Iterable[str | Predictor] | Mapping[str, Predictor]) -> dict[str, Any]:
    if isinstance(models, Mapping):
        named = dict(models)
    else:
        named = {}
        for given in [models] if isinstance(models, str | Predictor) else models:
            model = make_learner(given) if isinstance(given, str) else given
            name = getattr(model, "name", "model")
            named[f"{name} {len(named) + 1}" if name in named else name] = model
    if len(named) < 2:
        raise InputError("A comparison needs two models or more.")
    for name, model in named.items():
        if not isinstance(model, Predictor):
            raise InputError(f"{name} is not a Tallygram classifier: {type(model).__name__}.")
    return named


def _test(name: str, model: Predictor, X: Any, y: Any) -> Standing:
    inform(f"Testing {name}.")
    data = aligned_rows(model.classes_, model.scorer_.roles, X, y)
    return _standing(name, evaluate(model, data), None, model, data)


def _train(name: str, learner: Learner, data: Dataset, folds: Any, dev: Any) -> Standing:
    inform(f"Cross-validating {name}.")
    result = evaluate_folds(learner, data, folds, dev)
    # Timed after the folds, which compiled the kernels, and without the tokens that they shared.
    fresh = replace(data, source=Source(data.source.batch, data.source.groups))
    start = time.perf_counter()
    model = clone(learner).fit(fresh, dev=dev)
    return _standing(name, result, time.perf_counter() - start, model, data)


def _standing(
    name: str, result: Evaluation, seconds: float | None, model: Predictor, data: Dataset
) -> Standing:
    figures = result.accuracy, result.accuracy_interval, result.macro_f1
    size = stored_size(model.stored())
    return Standing(name, *figures, None, seconds, _speed(model, data), size, result)


def _speed(model: Predictor, data: Dataset) -> float:
    """Rows a second, in the best of a few runs."""
    rows, times = data.batch.slice(0, _TIMED_ROWS), list[float]()
    while len(times) < 5 and sum(times) < _TIMED_SECONDS:
        start = time.perf_counter()
        model.decide(rows, top_k=1)
        times.append(time.perf_counter() - start)
    return len(rows) / min(times)
