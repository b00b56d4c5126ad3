"""The errors that a user can put right."""

from importlib.util import find_spec


class InputError(ValueError):
    """Bad data, a bad file or a bad setting. The command line prints it and exits with status 2.

    Examples
    --------
    >>> try:
    ...     tg.MaxEnt(epochs=0).fit(["good", "bad"], [1, 0])
    ... except tg.InputError as error:
    ...     print(error)
    epochs must be a whole number, at least 1; got 0
    """


class MissingExtraError(ImportError):
    """An optional part of the package is not installed."""


def require_extra(extra: str, *modules: str) -> None:
    """Refuse with the install command unless every module can be imported."""
    for module in modules:
        if find_spec(module) is None:
            raise MissingExtraError(
                f"This needs {module}, which is not installed. "
                f"In Tallygram's folder, run: pip install '.[{extra}]'"
            )
