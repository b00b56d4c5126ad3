"""The `tallygram` command: its subcommands, and how every one of them ends."""

import logging
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from tallygram import __version__
from tallygram.cli.help import GroupedHelp
from tallygram.runtime.errors import InputError, MissingExtraError
from tallygram.runtime.notes import logger, printable

# Each command's module in `cli`, and its function there or its group of commands.
_COMMANDS = {
    "train": "train.train",
    "suggest": "suggest.suggest",
    "predict": "predict.predict",
    "evaluate": "evaluate.evaluate",
    "cv": "cv.cv",
    "compare": "compare.compare",
    "explain": "explain.explain",
    "audit": "audit.audit",
    "filter": "filter.filter_command",
    "info": "info.info",
    "serve": "serve.serve",
    "warm": "warm.warm",
    "lm": "lm.app",
    "compat": "compat.app",
}
_WITH_MODEL_FLAGS = "train", "cv", "compare", "audit"


def make_app(arguments: Sequence[str] = ()) -> typer.Typer:
    """With only the command that the arguments name, if any: the others take time to load."""
    app = typer.Typer(rich_markup_mode=None, pretty_exceptions_enable=False, no_args_is_help=True)
    app.callback()(_root)
    for name in [name for name in arguments[:1] if name in _COMMANDS] or _COMMANDS:
        module, _, attribute = _COMMANDS[name].partition(".")
        command = getattr(import_module(f"tallygram.cli.{module}"), attribute)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name, cls=GroupedHelp if name in _WITH_MODEL_FLAGS else None)(command)
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"tallygram {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Train and run text classifiers and n-gram language models."""


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # sys.stderr is looked up each time, since a progress bar swaps it.
        print(*map(printable, record.getMessage().split("\n")), sep="\n", file=sys.stderr)


def run(arguments: list[str] | None = None) -> int:
    """Run one command and return its exit status."""
    handler, level = _Notes(), logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        try:
            make_app(sys.argv[1:] if arguments is None else arguments)(
                arguments, prog_name="tallygram"
            )
        finally:
            sys.stdout.flush()
    except SystemExit as exit:
        return int(exit.code or 0)
    except BrokenPipeError:
        return 1
    except (InputError, MissingExtraError) as error:
        logger.error("Error: %s", error)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        logger.error("Error: %s%s", place, error.strerror or error)
    except MemoryError:
        logger.error("Error: out of memory. `train` and `lm train` take a limit with --memory.")
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
    return 2
