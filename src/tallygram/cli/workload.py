"""What `tallygram warm` runs: each kind of job on a little made-up data, to compile its kernels.

Given the paths of models, it only uses those.
"""

import csv
import random
import sys
import tempfile
from pathlib import Path

import tallygram as tg
from tallygram.cli.main import run
from tallygram.compat import kenlm
from tallygram.compat.fasttext import load_model
from tallygram.runtime.jit.cache import KernelCache

_CLASSIFIERS = (
    "--label topic",
    "--label topic --max-size 30kB",
    "--label tags --label-separator ; --feature amount --feature place",
    "--label topic --model maxent --shape",
    "--label topic --model maxent --memory 4GB",
    "--label topic --model naive-bayes",
    "--label topic --model nbsvm",
)
_LANGUAGE_MODELS = (
    "--order 5",
    "--order 3 --tokenise --prune 0,1 --min-count 2",
    "--order 3 --unit characters --smoothing katz --memory 4GB",
    "--order 3 --quantise 8",
)


def compile_everything(folder: Path) -> None:
    rows, lines, model = folder / "rows.csv", folder / "lines.txt", folder / "model.tgm"
    texts = _write_data(rows, lines)
    for flags in _CLASSIFIERS:
        _run("train", rows, "-o", model, "--text", "text", *flags.split())
        _run("evaluate", model, rows, *flags.split()[:2])
        use_model(model, folder)
    tg.Features(char_ngrams=2).fit(texts).transform(texts)
    for flags in _LANGUAGE_MODELS:
        _run("lm", "train", lines, "-o", model, *flags.split())
        use_model(model, folder)
    tg.LanguageModel(order=3).fit(texts).save(model)
    for name, flags in [("a.arpa", ""), ("a.bin", "--layout probing"), ("b.bin", "--quantise 8")]:
        _run("lm", "convert", model, "-o", folder / name, *flags.split())
        use_model(folder / name, folder)
    _run("lm", "prune", model, "-o", folder / "pruned.tgm", "--ngrams", "2000")
    _run("lm", "mix", model, folder / "pruned.tgm", "-o", folder / "mixed.tgm", "--dev", lines)


def use_model(path: Path, folder: Path) -> None:
    """Through the command line, the library and the drop-in: on several texts, and on one."""
    model, texts, rows = tg.load(path), ["one text", "Another, café!"], folder / "input.csv"
    if isinstance(model, tg.NgramModel):
        _write_rows(rows, [{"text": text} for text in texts])
        _run("lm", "score", path, rows, "-o", folder / "output.csv")
        model.score(texts), model.score(texts[0]), model.score_tokens(texts[0])
        peer, before, after = kenlm.Model(str(path)), kenlm.State(), kenlm.State()
        peer.score(texts[0]), list(peer.full_scores(texts[0])), "one" in peer
        peer.BeginSentenceWrite(before)
        peer.BaseScore(before, "one", after), peer.BaseFullScore(before, "one", after)
        if hasattr(model.lexicon, "arrays"):  # It has spellings.
            model.complete("one"), model.sample()
        return
    roles = model.scorer_.roles
    if "vector" in roles.features.values():
        from scipy.sparse import eye_array

        model.predict(eye_array(2, model.n_features_in_))
        return
    table = [dict.fromkeys(roles.text, text) | dict.fromkeys(roles.features) for text in texts]
    _write_rows(rows, table)
    _run("predict", path, rows, "-o", folder / "output.csv")
    model.predict(table), model.explain(table[0])
    if roles.only_text:
        model.predict(texts), model.predict(texts[:1])
        load_model(str(path)).predict(texts), load_model(str(path)).predict(texts[0])


def _write_data(rows: Path, lines: Path) -> list[str]:
    draw, table = random.Random(0), []
    for number in range(300):
        topic = "abc"[number % 3]
        words = [f"{draw.choice(['w', topic])}{int(draw.paretovariate(0.5))}" for _ in range(9)]
        columns = {"tags": f"{topic};{draw.choice('xy')}", "amount": str(draw.random())}
        table.append({"text": " ".join(words) + ".", "topic": topic, "place": topic} | columns)
    _write_rows(rows, table)
    lines.write_text("".join(f"{row['text']}\n" for row in table), "utf-8")
    return [row["text"] for row in table]


def _write_rows(path: Path, table: list[dict]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(table[0]))
        writer.writeheader()
        writer.writerows(table)


def _run(*arguments: object) -> None:
    if status := run(list(map(str, arguments))):
        sys.exit(status)


def main(models: list[str]) -> None:
    KernelCache.takes_generic_code = False
    with tempfile.TemporaryDirectory() as folder:
        if not models:
            compile_everything(Path(folder))
        for model in models:
            use_model(Path(model), Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
