"""The process around a command: its signals, its output's encoding and its exit."""

import gc
import io
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

from tallygram.runtime import process


def main(program: str | None = None) -> NoReturn:
    """Run `tallygram`, or one of the programs that `compat shims` writes."""
    process.is_command = True
    gc.set_threshold(700, 100, 100)  # Or the collector walks every module, again and again.
    for name in ("SIGTERM", "SIGHUP"):  # Like Ctrl-C, so that temporary files are removed.
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:  # As it is under nohup.
            signal.signal(number, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Windows would pick a code page for a pipe.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        status = _run(program)
    except KeyboardInterrupt:  # Before Typer was there to catch it.
        status = 130
    if status:  # Do not wait for kernels that threads are still running.
        from tallygram.io.temporary import remove_own

        remove_own()
        with suppress(OSError):  # The terminal may have gone.
            sys.stderr.flush()
        os._exit(status)
    gc.freeze()  # A last collection on the way out would take a tenth of a second.
    sys.exit()


def _run(program: str | None) -> int:
    if program:
        from tallygram.compat import programs

        return programs.run(program, sys.argv[1:])
    from tallygram.cli.main import run

    return run()


if __name__ == "__main__":
    main()
