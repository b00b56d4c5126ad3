"""The `tallygram` command: its subcommands, and how every one of them ends."""

import logging
import sys
from typing import Annotated

import typer

from tallygram import __version__
from tallygram.cli import audit, compare, cv, evaluate, explain, info, lm, predict, serve, train
from tallygram.cli.compat import app as compat_app
from tallygram.cli.filter import filter_command
from tallygram.cli.help import GroupedHelp
from tallygram.runtime.errors import InputError, MissingExtraError
from tallygram.runtime.notes import logger, printable

app = typer.Typer(rich_markup_mode=None, pretty_exceptions_enable=False, no_args_is_help=True)
app.command(cls=GroupedHelp)(train.train)
app.command()(predict.predict)
app.command()(evaluate.evaluate)
app.command(cls=GroupedHelp)(cv.cv)
app.command(cls=GroupedHelp)(compare.compare)
app.command()(explain.explain)
app.command()(audit.audit)
app.command("filter")(filter_command)
app.command()(info.info)
app.command()(serve.serve)
app.add_typer(lm.app, name="lm")
app.add_typer(compat_app, name="compat")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"tallygram {__version__}")
        raise typer.Exit


@app.callback()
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
            app(arguments, prog_name="tallygram")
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
