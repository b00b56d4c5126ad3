"""The Python interfaces and the programs of fastText and KenLM, over Tallygram's models."""

import sys
from importlib import import_module
from pathlib import Path

from tallygram.runtime.notes import note

# On `sys.path`, this folder makes `import fasttext` and `import kenlm` call `install`. It also
# has the records of their distributions, which datatrove looks for before it imports them.
MODULES = str(Path(__file__).parent / "modules")


def install() -> None:
    """Make `import fasttext` and `import kenlm` give Tallygram's modules.

    Call it before importing the library that uses them. It holds for this process, and for the
    workers that `multiprocessing` and its like start from it, since they inherit `sys.path`.

    Examples
    --------
    >>> import subprocess, sys
    >>> program = "from tallygram import compat; compat.install(); import kenlm; print(kenlm)"
    >>> subprocess.check_output([sys.executable, "-c", program], text=True)
    "<module 'tallygram.compat.kenlm' ..."
    """
    from tallygram.compat.word_lists import supply_to_pyctcdecode

    for name in ("fasttext", "fasttext.FastText", "kenlm"):
        ours = import_module(f"{__name__}.{name}")
        if sys.modules.get(name) not in (None, ours) and "." not in name:
            note(f"{name} was imported before compat.install(). Code that has it keeps using it.")
        sys.modules[name] = ours
    if MODULES not in sys.path:
        sys.path.insert(1, MODULES)  # The first place is the running script's.
    supply_to_pyctcdecode()
