"""Imports go one way, and the quick paths stay free of the slow libraries."""

import ast
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import tallygram as tg
from tests.classify.tickets import TRAIN, read_tickets

PACKAGE = Path(tg.__file__).parent
LAYERS = [
    ["runtime"],
    ["io"],
    ["text"],
    ["lm"],
    ["classify.options", "classify.neural.options"],
    ["classify.catalogue"],
    ["classify.early_stopping", "classify.estimator_base", "classify.losses"],
    ["classify.scorer", "classify.explanation", "classify.sketch"],
    ["classify.familiarity.word_filter", "classify.familiarity.rule"],
    ["classify.decision"],
    ["classify.predictor", "classify.drift"],
    ["classify.metrics"],
    ["classify.data"],
    ["classify.familiarity"],
    ["classify.accuracy", "classify.validation", "classify.tuning", "classify.learner"],
    ["classify.linear", "classify.fasttext"],
    ["classify.embedding"],
    ["classify.neural"],
    ["classify.ensemble"],
    ["classify.streaming", "classify.few_labels"],
    ["classify.analyse"],
    ["loading"],
    ["bulk"],
    ["compat", "serve"],
    ["cli", "__main__", "upgrade"],
]


def layer(module):
    within = module.removeprefix("tallygram.") + "."
    numbers = [
        n
        for n, names in enumerate(LAYERS)
        if within.startswith(tuple(f"{name}." for name in names))
    ]
    return numbers[0] if numbers else None


def imported(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_modules_import_only_from_their_own_layer_and_earlier_ones():
    upward = []
    for file in PACKAGE.rglob("*.py"):
        module = ".".join(file.relative_to(PACKAGE).with_suffix("").parts)
        if module not in ("__init__", "classify.__init__"):
            assert layer(module) is not None, f"{module} is in no layer"
            ours = [name for name in imported(file) if name.startswith("tallygram.")]
            upward += [(module, name) for name in ours if (layer(name) or 0) > layer(module)]
    assert upward == []


def loaded_by(code):
    report = "import sys; print(*{name.split('.')[0] for name in sys.modules}, file=sys.stderr)"
    done = subprocess.run(
        [sys.executable, "-c", f"{code}\n{report}"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return set(done.stderr.split())


def test_help_needs_no_numerical_library():
    code = "from tallygram.cli.main import run; run(['train', '--help'])"
    assert not loaded_by(code) & {"numpy", "numba", "pyarrow", "pandas"}


def test_prediction_needs_no_training_library(tmp_path):
    model = tg.Classifier().fit(*read_tickets())
    model.predict(["compiled", "now"])
    model.save(tmp_path / "m.tgm")
    code = f"import tallygram as tg; tg.load({str(tmp_path / 'm.tgm')!r}).predict(['a', 'b'])"
    assert not loaded_by(code) & {"sklearn", "pandas", "torch"}


def test_the_train_command_needs_no_scikit_learn_and_makes_the_same_model(tmp_path):
    arguments = ["train", str(TRAIN), "--max-size", "40kB", "-o", str(tmp_path / "a.tgm")]
    code = f"import contextlib, sys, tallygram.__main__ as m; sys.argv[1:] = {arguments}"
    code += "\nwith contextlib.suppress(SystemExit): m.main()"
    assert not loaded_by(code) & {"sklearn"}
    model = tg.Classifier(max_size="40kB").fit(tg.read(TRAIN))
    texts = read_tickets()[0]
    assert (tg.load(tmp_path / "a.tgm").predict_proba(texts) == model.predict_proba(texts)).all()


@pytest.mark.parametrize("name", tg.__all__)
def test_public_names_exist_and_are_documented(name):
    assert getattr(tg, name).__doc__


def test_ctrl_c_during_the_imports_prints_nothing():
    hook = "lambda _, about: about[:1] == ('typer',) and signal.raise_signal(signal.SIGINT)"
    code = f"import signal, sys, tallygram.__main__ as m; sys.addaudithook({hook}); m.main()"
    done = subprocess.run([sys.executable, "-c", code, "--help"], capture_output=True)
    assert (done.returncode, done.stderr) == (130, b"")


def test_only_one_package_imports_numba():
    users = {
        file.parent.relative_to(PACKAGE).as_posix()
        for file in PACKAGE.rglob("*.py")
        if any(name.partition(".")[0] in ("numba", "llvmlite") for name in imported(file))
    }
    assert users == {"runtime/jit"}


def test_no_class_name_is_used_twice():
    """The drop-ins aside, which take their names from the libraries that they imitate."""
    names = Counter(
        node.name.lstrip("_")
        for file in PACKAGE.rglob("*.py")
        if "compat" not in file.relative_to(PACKAGE).parts
        for node in ast.walk(ast.parse(file.read_text("utf-8")))
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, times in names.items() if times > 1] == []
