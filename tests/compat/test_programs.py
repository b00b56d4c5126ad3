"""Shell scripts, run once with the real programs on the PATH and once with ours."""

import os
import random
import re
import select
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tallygram.compat import programs
from tallygram.compat.programs.numbers import LONGEST_NUMBER, write_probability, write_shortest
from tests.compat.fasttext_models import MODELS
from tests.compat.kenlm_models import ARPA, FOLDER, read_arpa
from tests.compat.test_fasttext import write_examples

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs a shell")

NUMBER = re.compile(rb"-?\d+(?:\.\d+)?(?:e-?\d+)?")
KENLM_SCRIPT = """
lmplz -o 3 -S 10% -T . --discount_fallback --skip_symbols --prune 0 1 2 \
    --limit_vocab_file words <train.txt >model.arpa
build_binary -a 255 trie model.arpa model.trie
query model.trie <test.txt
lmplz --order=4 -S 200M --text train.txt --skip_symbols --discount_fallback 0.5 1 1.5 |
    build_binary /dev/stdin model.binary
cat test.txt | query -v sentence -v summary model.binary
"""
FASTTEXT_SCRIPT = """
fasttext supervised -input train.txt -output model -lr 0.5 -epoch 25 -wordNgrams 2 -dim 10 \
    -bucket 1000 -thread 10 -verbose 0
test -s model.vec
fasttext test model.bin test.txt
fasttext quantize -input train.txt -output model -qnorm -retrain -epoch 1 -cutoff 1000 -thread 10
test $(wc -c <model.ftz) -lt $(wc -c <model.bin)
cat test.txt | fasttext predict-prob model.ftz - 1
"""


@pytest.fixture(scope="module")
def shims(tmp_path_factory):
    return programs.write_shims(tmp_path_factory.mktemp("our bin"))[0].parent


def require(*names):
    if not all(map(shutil.which, names)):
        pytest.skip(f"needs {', '.join(names)} on the PATH")


def run_script(script, folder, shims=None):
    path = os.pathsep.join([*[str(shims)] * bool(shims), os.environ["PATH"]])
    command = ["bash", "-eo", "pipefail", "-c", script]
    done = subprocess.run(command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


@pytest.fixture
def ours(capfdbinary, monkeypatch, tmp_path):
    """Run one of our programs in this process. Gives its output, or its message if it fails."""

    def run(program, *arguments, text=b"", status=0):
        (tmp_path / "stdin").write_bytes(text)
        with open(tmp_path / "stdin") as stdin:
            monkeypatch.setattr(sys, "stdin", stdin)
            found = programs.run(program, list(map(str, arguments)))
        out, err = capfdbinary.readouterr()
        assert found == status, err
        return err.decode() if status else out

    return run


def theirs(*command, text=b""):
    require(command[0])
    return subprocess.run(
        list(map(str, command)), input=text, capture_output=True, check=True
    ).stdout


def assert_same_but_for_rounding(found, expected, tolerance):
    assert NUMBER.sub(b"0", found) == NUMBER.sub(b"0", expected)
    numbers = ([float(n) for n in NUMBER.findall(text)] for text in (found, expected))
    np.testing.assert_allclose(*numbers, rtol=tolerance, atol=tolerance)


def zipf_lines(count, seed):
    draw = random.Random(seed)
    words = [
        b"caf\xe9",
        b"<s>a",
        b"<unk>",
        *(b"w%c%c" % (97 + n % 26, 97 + n // 26) for n in range(600)),
    ]
    weights = [1 / (rank + 2) ** 1.3 for rank in range(len(words))]
    return b"".join(
        b" ".join(draw.choices(words, weights, k=draw.randrange(9))) + b"\n" for _ in range(count)
    )


def test_a_kenlm_script(shims, tmp_path):
    require("lmplz", "build_binary", "query")
    results = []
    for name, path in (("real", None), ("ours", shims)):
        (folder := tmp_path / name).mkdir()
        (folder / "train.txt").write_bytes(zipf_lines(2000, 0))
        (folder / "test.txt").write_bytes(zipf_lines(50, 1))
        (folder / "words").write_bytes(zipf_lines(60, 2))
        results.append(run_script(KENLM_SCRIPT, folder, path))
    assert_same_but_for_rounding(*results, 1e-4)
    # And KenLM reads what we wrote.
    reading = "query model.trie <test.txt; query -v sentence -v summary model.binary <test.txt"
    assert_same_but_for_rounding(run_script(reading, tmp_path / "ours"), results[0], 1e-4)


def test_lmplz_prunes_unigrams_as_kenlm_does(ours, tmp_path):
    text = zipf_lines(500, 0).replace(b"<unk>", b"").replace(b"\xe9", b"e")
    flags = "-o", 3, "-S", "100M", "--prune", 1, 1, 2, "--discount_fallback"
    (tmp_path / "real.arpa").write_bytes(theirs("lmplz", *flags, text=text))
    ours("lmplz", *flags, "--arpa", tmp_path / "ours.any", text=text)
    found, expected = (read_arpa(tmp_path / name) for name in ("ours.any", "real.arpa"))
    assert found.keys() == expected.keys()
    np.testing.assert_allclose([found[key] for key in expected], [*expected.values()], atol=1e-5)


@pytest.mark.parametrize("flags", ["", "-n", "-v word", "-v 1 -b -l lazy", "-n -v summary"])
@pytest.mark.parametrize("name", ["tiny.arpa", "probing.bin", "trie-both.bin", "trie-wordless.bin"])
def test_query_prints_what_kenlm_prints(ours, name, flags):
    text = (
        b"the cat sat\n\n  zebra\tthe \xff <s> the </s> a <unk>\r\nthe " + b"a cat " * 200 + b"\n"
    )
    arguments = *flags.split(), FOLDER / name
    found, expected = ours("query", *arguments, text=text), theirs("query", *arguments, text=text)
    assert_same_but_for_rounding(found, expected, 1e-6)
    expected = expected.replace(b" -0\t", b" 0\t")  # KenLM's sign bit can be a flag.
    found = found.replace(b" -0\t", b" 0\t")
    assert found.partition(b"Perplexity")[0] == expected.partition(b"Perplexity")[0]


def test_query_of_nothing(ours):
    assert ours("query", ARPA) == theirs("query", ARPA)


def test_a_fasttext_script(shims, tmp_path):
    require("fasttext")
    write_examples(tmp_path / "train.txt", 900)
    write_examples(tmp_path / "test.txt", 30, seed=1)
    real, found = (run_script(FASTTEXT_SCRIPT, tmp_path, path) for path in (None, shims))
    assert real.startswith(b"N\t30\nP@1\t1\nR@1\t1\n__label__c0 ")
    assert_same_but_for_rounding(found, real, 0.1)


@pytest.mark.parametrize(
    "command",
    ["predict", "predict-prob -1", "predict-prob 2 0.3", "test", "test 2 0.999", "test-label 2"],
)
@pytest.mark.parametrize("name", ["words", "pruned"])
def test_fasttext_prints_what_fasttext_prints(ours, tmp_path, name, command):
    text = b"__label__1 not good\n\n__label__0 __label__1 a caf\xe9 bad\r\n__label__9 good\nbad\n"
    command, *rest = command.split()
    start = "fasttext", command, MODELS[name].write(tmp_path / "m")
    found = ours(*start, "-", *rest, text=text)
    expected = theirs(*start, tmp_path / "stdin", *rest)  # Its `test` cannot read a pipe.
    assert_same_but_for_rounding(found, expected, 2e-5)
    assert found == expected or command == "predict-prob"


def test_each_line_is_answered_before_the_next_is_sent(shims):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([shims / "query", "-v", "sentence", ARPA], 0, **pipes) as process:
        for _ in range(2):
            process.stdin.write(b"the cat\n")
            assert select.select([process.stdout], [], [], 120)[0], "no answer"
            assert process.stdout.readline().startswith(b"Total: -")
        process.stdout.close()
        process.stdin.write(b"nobody is listening\n")
        process.stdin.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("lmplz -o 3 --interpolate_unigrams 0", "--interpolate_unigrams would change"),
        ("lmplz -o 3 --discount_fallback 1 1 1", "--discount_fallback with other values"),
        ("lmplz -o 3 --vocab_pad 9", "--vocab_pad would change"),
        ("lmplz -o 3 --collapse_values", "--collapse_values would change"),
        ("lmplz -o 3 -S lots", "-S takes"),
        ("lmplz", "--order"),
        ("build_binary -r lower a b", "-r would change"),
        ("build_binary -q 8 a b", "only to the type trie"),
        ("build_binary -q 30 trie a b", "-q takes"),
        ("query absent.arpa", "absent.arpa"),
        ("fasttext skipgram -input a -output b", "word vectors"),
        ("fasttext dump a args", "dump is not offered"),
        ("fasttext supervised -input a -output b -pretrainedVectors v", "-pretrainedVectors would"),
        ("fasttext supervised -input a -output b -epochs 3", "-epochs"),
    ],
)
def test_refusals_name_their_cause(ours, command, message):
    assert message in ours(*command.split(), status=1)


def test_the_shims_replace_only_themselves(cli, tmp_path):
    (real := tmp_path / "real").write_text("a real program")
    (folder := tmp_path / "bin").mkdir()
    (folder / "query").symlink_to(real)
    assert "--overwrite" in cli("compat", "shims", folder, status=2).err
    assert os.listdir(folder) == ["query"]
    cli("compat", "shims", folder, "--overwrite")
    cli("compat", "shims", folder)
    assert real.read_text() == "a real program"
    assert all(shutil.which(name, path=folder) for name in programs.PROGRAMS)


def printed(write, value):
    out = np.zeros(LONGEST_NUMBER, np.uint8)
    return out[: write(out, 0, value)].tobytes().decode()


@given(st.lists(st.floats(width=32, allow_nan=False, allow_subnormal=False), min_size=20))
@example([0.0, -0.0, 1e-6, 9.999999e-7, 1e-4, 0.99999994, 100, 1e20, 1e21, 123456.7, 999999.9])
def test_numbers_are_spelled_as_in_c(values):
    for value in np.array(values, np.float32):
        if 1e-6 <= abs(value) < 1e21 or not value:
            expected = np.format_float_positional(value, trim="-")
        else:
            expected = np.format_float_scientific(value, trim="-", exp_digits=1).replace("+", "")
        found = printed(write_shortest, value)
        assert np.float32(found) == value and (found == expected or abs(value) > 1e7)
        if 0 <= value < np.inf:
            assert printed(write_probability, float(value)) == f"{abs(float(value)):g}"
