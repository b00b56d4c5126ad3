import json
import shutil

import pytest

import tallygram as tg
from tests.classify.tickets import TEST, TRAIN


def test_train_says_what_it_took_and_chose(cli, tmp_path):
    outcome = cli("train", TRAIN, "-o", tmp_path / "m.tgm")
    assert "'text'" in outcome.err
    assert all(word in outcome.out for word in ("auto", "blend", "macro-F1", "billing"))
    assert cli("info", tmp_path / "m.tgm").out in outcome.out.replace("seconds", "\0") + "\n"


def test_several_files_and_json(cli, tmp_path):
    arguments = "-o", tmp_path / "m.tgm", "--model", "naive-bayes", "--word-ngrams", "1", "--json"
    result = json.loads(cli("train", TRAIN, TEST, *arguments).out)
    assert result["rows"] == sum(result["labels"].values()) == len(tg.read([TRAIN, TEST]))
    assert json.loads(cli("info", tmp_path / "m.tgm", "--json").out)["blocks"][0]["longest"] == 1


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--model", "forest"], "Choose from"),
        (["--model", "naive-bayes", "--l2", "1"], "--l2 does not apply"),
        (["--model", "maxent", "--learning-rate", "1e6"], "learning_rate"),
        (["--model", "naive-bayes", "--alpha", "nan"], "alpha"),
        (["--model", "maxent", "--class-weight", "equal"], "balanced"),
        (["--max-size", "small"], "not a size"),
        (["--temp-dir", "."], "only with --memory"),
        (["--dev", "missing.csv"], "missing.csv"),
    ],
)
def test_mistakes_leave_the_previous_model_whole(cli, tmp_path, flags, cause):
    (saved := tmp_path / "m.tgm").write_text("previous")
    assert cause in cli("train", TRAIN, "-o", saved, *flags, status=2).err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["previous"]


def test_the_output_is_never_an_input(cli, tmp_path):
    rows = shutil.copy(TRAIN, tmp_path)
    assert "is an input" in cli("train", rows, "-o", rows, status=2).err
    assert "looks like data" in cli("train", TEST, "-o", rows, status=2).err
    assert "looks like data" in cli("lm", "train", TEST, "-o", rows, status=2).err
    assert "no folder" in cli("train", rows, "-o", tmp_path / "absent" / "m.tgm", status=2).err


def test_help_is_in_groups_with_the_everyday_flags_first(cli):
    groups = cli("train", "--help").out.split("\n\n")[3:]
    assert groups[0].startswith("Everyday options:")
    assert "--label COL" in groups[0] and "--pretrained" in groups[0]
    assert max(group.count("\n  -") for group in groups) < 25
    assert [group.split(":")[0] for group in groups if "--filters" in group] == [
        "Only for --model cnn"
    ]
