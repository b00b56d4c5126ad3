"""Options as dataclass fields: Python and the command line share defaults, help and ranges."""

import inspect
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from types import UnionType
from typing import Any, TypeVar, get_args

from tallygram.runtime.errors import InputError

T = TypeVar("T")
C = TypeVar("C", bound=type)


@dataclass(frozen=True)
class OptionRule:
    """What an option means and which values it takes."""

    help: str
    low: float | None = None
    high: float | None = None
    choices: Sequence[str] = ()
    flag: bool = True
    check: Callable[[Any], object] | None = None


def option(
    default: T,
    help: str,
    *,
    low: float | None = None,
    high: float | None = None,
    choices: Sequence[str] = (),
    flag: bool = True,
    check: Callable[[Any], object] | None = None,
) -> T:
    """A dataclass field with inclusive bounds. `flag=False` keeps it off the generated flags."""
    return field(
        default=default, metadata={"rule": OptionRule(help, low, high, choices, flag, check)}
    )


def lists_options(documented: C) -> C:
    """Give a dataclass of options a Parameters section, written from their help and ranges."""
    lines = ["Parameters", "----------"]
    for spec in fields(documented):
        rule = spec.metadata["rule"]
        default = "optional" if spec.default is None else f"default {spec.default!r}"
        lines.append(f"{spec.name} : {_type_in_words(spec.type, rule)}, {default}")
        text = rule.help + (f" {limits.capitalize()}." if (limits := _limits(rule)) else "")
        lines += textwrap.wrap(text, 96, initial_indent="    ", subsequent_indent="    ")
    opening, *sections = re.split(
        r"\n\n(?=.+\n-{3,}\n)", inspect.cleandoc(documented.__doc__ or "")
    )
    documented.__doc__ = "\n\n".join([opening, "\n".join(lines), *sections])
    return documented


def _type_in_words(kind: Any, rule: OptionRule) -> str:
    if rule.choices:
        return "{" + ", ".join(map(repr, rule.choices)) + "}"
    kinds = get_args(kind) if isinstance(kind, UnionType) else (kind,)
    names = [own.__name__.replace("PathLike", "path") for own in kinds if own is not type(None)]
    return " or ".join(names)


def _limits(rule: OptionRule) -> str:
    bounds = [("at least", rule.low), ("at most", rule.high)]
    return " and ".join(f"{word} {bound:.10g}" for word, bound in bounds if bound is not None)


def check_options(options: Any) -> None:
    """Refuse the first option that is out of its range, by name."""
    for spec in fields(options):
        rule, value = spec.metadata["rule"], getattr(options, spec.name)
        kinds = get_args(spec.type) or (spec.type,)
        if value is None and type(None) in kinds:
            continue
        if rule.check:
            rule.check(value)
        if rule.choices and value not in rule.choices:
            raise InputError(f"{spec.name} must be one of {', '.join(rule.choices)}; got {value!r}")
        if rule.low is not None or rule.high is not None:
            for number in value if isinstance(value, list | tuple) else [value]:
                _check_number(spec.name, number, rule, whole=float not in kinds and int in kinds)


def _check_number(name: str, value: Any, rule: OptionRule, whole: bool) -> None:
    low = -1e300 if rule.low is None else rule.low
    high = 1e300 if rule.high is None else rule.high
    if not (isinstance(value, Integral if whole else Real) and low <= float(value) <= high):
        kind = "whole number" if whole else "number"
        raise InputError(f"{name} must be a {kind}, {_limits(rule)}; got {value!r}")


def parse_size(size: str | int) -> int:
    """Bytes in a size such as `2MB` or `500M` (powers of 1000) or `4GiB` (powers of 1024)."""
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) *(?:([kmgt])(i?))?b?", str(size).strip().lower())
    if not match:
        raise InputError(f"{size!r} is not a size. Write it like 2MB, 500M or 4GiB.")
    power = "kmgt".index(match[2]) + 1 if match[2] else 0
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)
