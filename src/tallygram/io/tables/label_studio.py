"""The labels inside Label Studio's tasks, as a column for each control of the labelling form."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from tallygram.io.labels import CHOICE_KEYS, labels_in


def controls(tasks: Iterable[dict[str, Any]]) -> list[str]:
    """The names of those that label a whole text."""
    results = (
        r for task in tasks for annotation in _annotations(task) for r in _results(annotation)
    )
    return list(dict.fromkeys(str(result.get("from_name")) for result in results))


def task_labels(task: dict[str, Any], control: str) -> list[str] | None:
    """The labels that most of the task's annotators chose. None where they agree on none."""
    annotations = _annotations(task)
    annotations = [a for a in annotations if a.get("ground_truth") is True] or annotations
    votes, voters = Counter[str](), 0
    for annotation in annotations:
        values = [r["value"] for r in _results(annotation) if str(r.get("from_name")) == control]
        if labels := labels_in(values):
            votes.update(dict.fromkeys(labels, 1))
            voters += 1
    return [label for label, count in votes.items() if 2 * count > voters] or None


def _annotations(task: dict[str, Any]) -> list[dict[str, Any]]:
    """Those that people submitted: never a skipped task, a draft or a model's prediction."""
    found = _objects(task.get("annotations") or task.get("completions"))
    return [a for a in found if not (a.get("was_cancelled") or a.get("skipped"))]


def _results(annotation: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for result in _objects(annotation.get("result")):
        value = result.get("value")
        if (
            type(value) is dict
            and "start" not in value
            and not value.keys().isdisjoint(CHOICE_KEYS)
        ):
            yield result


def _objects(items: Any) -> list[dict[str, Any]]:
    return [item for item in items if type(item) is dict] if type(items) is list else []
