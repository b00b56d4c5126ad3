"""Options as dataclass fields: Python and the command line share defaults, help and ranges."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, TypeVar, get_args

from tallygram.runtime.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class Rule:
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
    return field(default=default, metadata={"rule": Rule(help, low, high, choices, flag, check)})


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


def _check_number(name: str, value: Any, rule: Rule, whole: bool) -> None:
    low = -1e300 if rule.low is None else rule.low
    high = 1e300 if rule.high is None else rule.high
    if not (isinstance(value, Integral if whole else Real) and low <= float(value) <= high):
        bounds = [("at least", rule.low), ("at most", rule.high)]
        limits = " and ".join(f"{word} {bound:g}" for word, bound in bounds if bound is not None)
        raise InputError(f"{name} must be a {'whole ' * whole}number, {limits}; got {value!r}")


def parse_size(size: str | int) -> int:
    """Bytes in a size such as `2MB` or `500M` (powers of 1000) or `4GiB` (powers of 1024)."""
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) *(?:([kmgt])(i?))?b?", str(size).strip().lower())
    if not match:
        raise InputError(f"{size!r} is not a size. Write it like 2MB, 500M or 4GiB.")
    power = "kmgt".index(match[2]) + 1 if match[2] else 0
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)
