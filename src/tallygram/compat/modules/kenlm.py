"""Puts Tallygram's module in its own place, in a process that has this folder on its path."""

import sys

from tallygram.compat import install

if __name__ == "kenlm":
    del sys.modules[__name__]
    install()
