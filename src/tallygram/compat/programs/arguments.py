"""What the programs' parsers share."""

import argparse
from typing import NoReturn

from tallygram.runtime.errors import InputError


class ProgramParser(argparse.ArgumentParser):
    """Raises where argparse would exit with a status of its own."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}\n{self.format_usage().rstrip()}")

    def ignore(self, *flags: str, takes_value: bool = True) -> None:
        """Accept flags that do not bear on the result."""
        for flag in flags:
            action = "store" if takes_value else "store_true"
            self.add_argument(flag, action=action, help="Accepted, with no effect.")


def unsupported(flag: str, advice: str = "") -> InputError:
    return InputError(
        f"{flag} would change the result, and Tallygram cannot honour it. "
        f"{advice or 'Leave it out, or use the real program.'}"
    )
