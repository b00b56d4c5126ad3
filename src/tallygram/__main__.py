"""The process around a command: its signals, its output's encoding and its exit."""

import io
import os
import signal
import sys
from typing import NoReturn


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So temporary files are removed.
    if isinstance(sys.stdout, io.TextIOWrapper):  # Windows would pick a code page for a pipe.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        from tallygram.cli.main import run

        status = run()
    except KeyboardInterrupt:  # Before Typer was there to catch it.
        status = 130
    if status:  # Do not wait for kernels that threads are still running.
        sys.stderr.flush()
        os._exit(status)
    sys.exit()


if __name__ == "__main__":
    main()
