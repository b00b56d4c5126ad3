"""Write docs/reference.md from the docstrings: `python -m tools.reference`.

With `--gaps`, list instead what the public docstrings lack.
"""

import dataclasses
import enum
import inspect
import re
import sys
import typing
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
MODULES = "tallygram", "tallygram.serve", "tallygram.compat.fasttext", "tallygram.compat.kenlm"

# Methods and fields that only the package uses, by the class that first defines them.
INTERNAL = {
    "Predictor": "of like adjusted_scores restore stored",
    "Learner": "train tune learn_decision filter_bytes twin keep dataset weighted",
    "LinearLearner": "shrink_to_size",
    "IncrementalLearner": "learn resume feature_options bytes_per_weight most_features "
    "soft_feature_limit linear",
    "NgramModel": "match measure measure_tokens entries hash_tables stored save_as",
    "Dataset": "source positions roles times indicator label_separator label_names batch shared "
    "near_duplicates",
    "Evaluation": "outcomes chosen correct likeliest_is_right counts reliability curve",
}
GIVEN = "tg.Dataset", "tg.NgramModel", "tg.Predictor"  # Classes that users get, but never call.
UNNAMED = ("tallygram.compat.fasttext.FastText._FastText",)  # Results that no signature names.
FIRST = "Predictor", "NgramModel", "Classifier"  # These hold the methods that they share.

_SECTION = re.compile(r"^([A-Z][A-Za-z ]+)\n-{3,}\n", re.MULTILINE)
_OPENING = """# API reference

Generated from the docstrings by `python -m tools.reference`. The examples follow
`import tallygram as tg`, and run in a folder that holds `examples/`. A method that several classes
share is given once, and the others link to it.
"""


class Entry(NamedTuple):
    """A public class, function, method or property."""

    name: str
    value: Any
    members: list["Entry"]
    inherited: dict[str, list[str]]  # The names of members given elsewhere, by their class.


def _is_ours(value: Any) -> bool:
    return getattr(value, "__module__", "").partition(".")[0] == "tallygram"


def _function(member: Any) -> Any:
    """What lies behind a property or a static method."""
    for wrapped in ("fget", "func", "__func__"):
        member = getattr(member, wrapped, member)
    return member


def _members(cls: type) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for base in filter(_is_ours, cls.__mro__):
        for name, member in vars(base).items():
            if inspect.isfunction(_function(member)) and _is_ours(_function(member)):
                found.setdefault(name, member)
    hidden = _internal(cls) + ["fit"] * (cls.__name__ == "Predictor")  # That one only refuses.
    return {n: m for n, m in found.items() if not n.startswith("_") and n not in hidden}


def _internal(value: Any) -> list[str]:
    bases = getattr(value, "__mro__", ())
    return [name for base in bases for name in INTERNAL.get(base.__name__, "").split()]


def _classes_in(hint: Any) -> Iterator[type]:
    if inspect.isclass(hint) and _is_ours(hint) and hint.__name__ != "Learner":
        yield hint
    for part in typing.get_args(hint):
        yield from _classes_in(part)


def _results_of(value: Any) -> Iterator[type]:
    """Our classes that a function returns, or that a class documents among its attributes."""
    hints = getattr(_function(value), "__annotations__", {})
    wanted = _names(sections(value).get("Attributes", "")) if inspect.isclass(value) else ["return"]
    for name in wanted:
        yield from _classes_in(hints.get(name))


def public() -> dict[str, list[Entry]]:
    """The entries under each heading of the page."""
    homes: dict[Any, str] = {}

    def entry(name: str, value: Any) -> Entry:
        members, inherited = [], dict[str, list[str]]()
        for own, member in _members(value).items() if inspect.isclass(value) else ():
            if (home := homes.setdefault(_function(member), name)) == name:
                members.append(Entry(f"{name}.{own}", member, [], {}))
            else:
                inherited.setdefault(home, []).append(own)
        return Entry(name, value, members, inherited)

    groups = {}
    for module in map(import_module, MODULES):
        own = [n for n, v in vars(module).items() if getattr(v, "__module__", 0) == module.__name__]
        names = getattr(module, "__all__", [name for name in own if not name.startswith("_")])
        values = {name: getattr(module, name) for name in names if callable(getattr(module, name))}
        values = {name: own for name, own in values.items() if own.__name__ == name}  # No aliases.
        prefix = "tg" if module.__name__ == "tallygram" else module.__name__.rpartition(".")[2]
        order = sorted(values, key=lambda name: (*FIRST, name).index(name))
        entries = [entry(f"{prefix}.{name}", values[name]) for name in order]
        groups[f"`{module.__name__}`"] = sorted(entries, key=lambda own: own.name.lower())

    waiting = [own for entries in groups.values() for own in entries]
    seen, results = {own.value for own in waiting}, []
    found = [getattr(import_module(m), n) for m, _, n in (path.rpartition(".") for path in UNNAMED)]
    while waiting or found:
        if found:
            if (cls := found.pop()) not in seen:
                seen.add(cls)
                results.append(entry(cls.__name__, cls))
                waiting.append(results[-1])
        else:
            own = waiting.pop()
            found += [cls for part in (own, *own.members) for cls in _results_of(part.value)]
    return groups | {"Results": sorted(results, key=lambda own: own.name)}


def sections(value: Any) -> dict[str, str]:
    """The parts of a NumPy-style docstring by their headings. The opening has the heading ''."""
    parts = _SECTION.split(inspect.cleandoc(_function(value).__doc__ or "") + "\n")
    return dict(zip(["", *parts[1::2]], (part.strip("\n") for part in parts[::2]), strict=True))


def _items(section: str) -> list[tuple[str, str]]:
    """Each unindented line, and the indented text below it."""
    items = re.findall(r"^(\S.*)\n?((?:(?: +.*)?\n?)*)", section, re.MULTILINE)
    return [(head, " ".join(body.split())) for head, body in items]


def _names(section: str) -> list[str]:
    heads = (head.partition(" :")[0] for head, _ in _items(section))
    return [name.strip().lstrip("*") for head in heads for name in head.split(",")]


def _is_property(value: Any) -> bool:
    return isinstance(value, property | cached_property)


def _parameters(value: Any) -> list[inspect.Parameter]:
    if _is_property(value) or (inspect.isclass(value) and issubclass(value, Exception | enum.Enum)):
        return []
    parameters = inspect.signature(_function(value)).parameters.values()
    return [own for own in parameters if own.name not in ("self", "cls")]


def _gaps_in(entry: Entry, made_by_users: bool) -> Iterator[str]:
    value, parts = entry.value, sections(entry.value)
    if not parts[""]:
        yield "has no docstring"
        return
    if _is_property(value) or isinstance(value, enum.EnumType):
        return
    named = _names(parts.get("Parameters", "")) + _names(parts.get("Other Parameters", ""))
    if inspect.isclass(value):
        named += _names(parts.get("Attributes", ""))
    has_fields = dataclasses.is_dataclass(value) or hasattr(value, "_fields")
    if made_by_users or has_fields or not inspect.isclass(value):
        wanted = [own.name for own in _parameters(value) if not own.name.startswith("_")]
        if missing := [name for name in wanted if name not in named + _internal(value)]:
            yield f"does not describe {', '.join(missing)}"
    returns = not inspect.isclass(value) and _function(value).__annotations__.get("return")
    if returns and returns is not typing.NoReturn and not {"Returns", "Yields"} & set(parts):
        yield "has no Returns"
    if ">>>" not in parts.get("Examples", ""):
        yield "has no example"


def gaps() -> list[str]:
    return [
        f"{own.name} {gap}"
        for title, entries in public().items()
        for entry in entries
        for own in (entry, *entry.members)
        for gap in _gaps_in(own, made_by_users=title != "Results" and own.name not in GIVEN)
    ]


def _call(entry: Entry) -> str:
    """The signature without its annotations, which the table below it gives in words."""
    bare = [own.replace(annotation=own.empty) for own in _parameters(entry.value)]
    return f"{entry.name}{inspect.Signature(bare)}"


def _cell(text: str) -> str:
    return text.replace("|", "\\|")


def _prose(text: str) -> str:
    """Markdown would take `<s>` outside code for a tag."""
    return re.sub(r"(`[^`]*`)|<", lambda found: found[1] or "&lt;", text)


def _markdown(entry: Entry, level: int, callable_by_users: bool) -> Iterator[str]:
    yield f"{'#' * level} `{entry.name}`"
    if callable_by_users and not _is_property(entry.value):
        yield f"`{_call(entry)}`"
    for title, text in sections(entry.value).items():
        if title in ("Parameters", "Other Parameters", "Attributes"):
            rows = [(*head.partition(" : ")[::2], body) for head, body in _items(text)]
            lines = [
                f"| `{n}` | {_cell(_prose(kind))} | {_cell(_prose(b))} |" for n, kind, b in rows
            ]
            yield "\n".join([f"| {title} | Type | |", "|---|---|---|", *lines])
        elif title in ("Returns", "Yields", "Raises"):
            items = (_prose(f"{head}. {body}" if body else head) for head, body in _items(text))
            yield f"**{title}** " + " ".join(items)
        elif title == "Examples":
            yield f"```pycon\n{text}\n```"
        elif text:
            yield _prose(f"**{title}** {text}" if title else text)
    for home, names in entry.inherited.items():
        anchor = re.sub(r"[^\w-]", "", home.lower())
        yield f"Also, as [`{home}`](#{anchor}): {', '.join(f'`{name}`' for name in names)}."
    for member in entry.members:
        yield from _markdown(member, level + 1, True)


def page() -> str:
    blocks = [_OPENING.strip()]
    for title, entries in public().items():
        blocks.append(f"## {title}")
        for entry in entries:
            blocks += _markdown(entry, 3, title != "Results" and entry.name not in GIVEN)
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    if sys.argv[1:] == ["--gaps"]:
        print(*gaps(), sep="\n")
    else:
        PAGE.write_text(page(), "utf-8")
