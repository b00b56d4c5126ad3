"""The flags that commands share, and flags made from option dataclasses."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import Field, fields
from functools import wraps
from types import NoneType, UnionType
from typing import Annotated, Any, get_args, get_origin

import typer

from tallygram.runtime.errors import InputError

Threads = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Threads. [default: the usable cores]")
]
Device = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Where a neural model runs: cuda, mps. [default: cpu]"),
]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="Seed of every random choice.")]
Encoding = Annotated[str, typer.Option(metavar="NAME", help="Encoding of text files.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
SentencePiece = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Split text with this SentencePiece model before scoring."),
]

_METAVARS = {int: "N", float: "X"}
Command = Callable[..., None]


def flag_name(option: str) -> str:
    return "--" + option.replace("_", "-")


def with_flags(
    flags: Mapping[str, Any],
    into: str = "reading",
    parse: Callable[[str, Any], Any] = lambda name, given: given,
) -> Callable[[Command], Command]:
    """Add flags to a command. Its parameter `into` receives a dict of those that the user gave."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def wrapper(**arguments: Any) -> None:
            given = {name: parse(name, arguments.pop(name)) for name in flags}
            command(**arguments, **{into: {k: v for k, v in given.items() if v not in (None, [])}})

        keyword = inspect.Parameter.KEYWORD_ONLY
        own = [p for p in inspect.signature(command).parameters.values() if p.name != into]
        own += [inspect.Parameter(n, keyword, default=None, annotation=a) for n, a in flags.items()]
        wrapper.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in own}
        return wrapper

    return decorate


def with_options(
    classes: Mapping[str, type],
    into: str = "options",
    group: Callable[[set[str]], str | None] = lambda owners: None,
) -> Callable[[Command], Command]:
    """`with_flags`, with a flag for each option of the named dataclasses.

    `group` gives a flag's heading in `--help`, from the names of the classes that have it.
    """
    owners: dict[str, dict[str, Field[Any]]] = {}
    for name, options in classes.items():
        for spec in fields(options):
            if spec.metadata["rule"].flag:
                owners.setdefault(spec.name, {})[name] = spec

    flags = {
        name: _annotation(specs, len(classes), group(set(specs))) for name, specs in owners.items()
    }
    return with_flags(flags, into, lambda name, given: _value(given, owners[name]))


def refuse_foreign(given: Iterable[str], options: type, name: str) -> None:
    """Refuse a flag that would have no effect on the chosen model."""
    known = {spec.name for spec in fields(options)}
    for option in given:
        if option not in known:
            raise InputError(f"{flag_name(option)} does not apply to {name}.")


def _kind(specs: Mapping[str, Field[Any]]) -> Any:
    kind = next(iter(specs.values())).type
    return next(k for k in get_args(kind) if k is not NoneType) if type(kind) is UnionType else kind


def _value(given: Any, specs: Mapping[str, Field[Any]]) -> Any:
    """A tuple of numbers is typed with commas: `3,4,5`."""
    if given is None or get_origin(_kind(specs)) is not tuple:
        return given
    try:
        return tuple(get_args(_kind(specs))[0](part) for part in given.split(",") if part.strip())
    except ValueError:
        flag = flag_name(next(iter(specs.values())).name)
        raise InputError(f"{flag} takes numbers with commas between them; got {given!r}") from None


def _annotation(specs: Mapping[str, Field[Any]], models: int, group: str | None) -> Any:
    kind, rules = _kind(specs), [spec.metadata["rule"] for spec in specs.values()]
    text = rules[0].help
    if choices := dict.fromkeys(choice for rule in rules for choice in rule.choices):
        text += f" One of: {', '.join(choices)}."
    by_default: dict[str, list[str]] = {}
    for owner, spec in specs.items():
        shown = ",".join(map(str, spec.default)) if type(spec.default) is tuple else spec.default
        by_default.setdefault("" if shown is None else str(shown), []).append(owner)
    defaults = [
        ": ".join(filter(None, ["default" if len(names) == models else ", ".join(names), shown]))
        for shown, names in by_default.items()
    ]
    if defaults != ["default"]:
        text += f" [{'; '.join(defaults)}]"
    metavar = "N,N" if get_origin(kind) is tuple else "NAME" if choices else _METAVARS.get(kind)
    typed = str if get_origin(kind) is tuple else kind
    return Annotated[
        typed | None,
        typer.Option(help=text, show_default=False, rich_help_panel=group, metavar=metavar),
    ]
