"""Every example in a docstring runs, with `tg` imported, in a folder that holds `examples/`.

To run one file's: `pytest tests/test_docstring_examples.py -k predictor`.
"""

import ast
import doctest
import shutil
from pathlib import Path

import pytest

import tallygram as tg

PACKAGE = Path(tg.__file__).parent
EXAMPLES = Path(__file__).parents[1] / "examples"
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def docstrings_with_examples():
    for file in sorted(PACKAGE.rglob("*.py")):
        source = file.read_text("utf-8")
        for node in ast.walk(ast.parse(source)) if ">>>" in source else ():
            documented = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
            if documented and ">>>" in (text := ast.get_docstring(node) or ""):
                name = f"{file.relative_to(PACKAGE).as_posix()}:{getattr(node, 'name', '')}"
                yield pytest.param(text, file, node.body[0].lineno, id=name)


@pytest.mark.parametrize(("text", "file", "line"), list(docstrings_with_examples()))
def test_the_example_runs(text, file, line, tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {"tg": tg, "__name__": "__main__"}
    test = doctest.DocTestParser().get_doctest(text, names, file.name, str(file), line - 1)
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=FLAGS)
    failed = runner.run(test, out=report.append).failed
    if "MissingExtraError" in "".join(report):
        pytest.skip("the example needs an extra that is not installed")
    assert not failed, "".join(report)
