"""A model's facts as the lines that `info`, `train` and the `lm` commands print."""

from typing import Any

from tallygram.cli.output import print_table

_MOST_LABELS = 12
_NOT_SHOWN = ("classes", "curves", "indicator", "label_names", "multilabel", "priors")


def print_summary(facts: dict[str, Any]) -> None:
    facts = {key: facts[key] for key in ("model", "rows") if key in facts} | facts
    if "model" in facts:
        facts.pop("kind", None)
    elif "classes" in facts:
        facts["labels"] = dict.fromkeys(facts["classes"], 0)
    lines = [
        (key.replace("_", " ") if not number else "", line)
        for key, value in facts.items()
        if key not in _NOT_SHOWN and value not in (None, [], {}) and value is not False
        for number, line in enumerate(_LINES.get(key, _plain)(value))
    ]
    print_table([], lines, left=2)


def _plain(value: Any) -> list[str]:
    if isinstance(value, dict):
        return [", ".join(f"{key.replace('_', ' ')} {_plain(v)[0]}" for key, v in value.items())]
    if isinstance(value, list | tuple):
        return [", ".join(_plain(item)[0] for item in value)]
    return [
        f"{value:,}"
        if type(value) is int
        else f"{value:.4g}"
        if type(value) is float
        else str(value)
    ]


def _labels(counts: dict[str, int]) -> list[str]:
    common = sorted(counts.items(), key=lambda item: -item[1])[:_MOST_LABELS]
    shown = ", ".join(f"{label} ({count:,})" if count else str(label) for label, count in common)
    return [shown + f" and {len(counts) - len(common):,} more" * (len(counts) > len(common))]


def _columns(roles: dict[str, Any]) -> list[str]:
    text = [f"{name} (text{f', weight {w:g}' * (w != 1)})" for name, w in roles["text"].items()]
    features = [f"{name} ({kind})" for name, kind in roles["features"].items()]
    return [", ".join(text + features + [" & ".join(pair) for pair in roles["crosses"]])]


def _blocks(blocks: list[dict[str, Any]]) -> list[str]:
    def line(block: dict[str, Any]) -> str:
        lengths = f" 1-{block['longest']}" if "longest" in block else ""
        skip = f", skipping up to {block['skip']}" if block.get("skip") else ""
        columns = " & ".join(filter(None, [block["column"], block.get("other")]))
        size = f"{block['size']:,}, {block['weighting']}"
        return f"{block['family']}{lengths}{skip} of {columns}: {size}"

    return list(map(line, blocks))


def _blend(shares: dict[str, float]) -> list[str]:
    return [f"{share:4.0%}  {name}" for name, share in sorted(shares.items(), key=lambda i: -i[1])]


def _estimate(estimate: dict[str, Any]) -> list[str]:
    return [
        f"accuracy {estimate['accuracy']:.1%}, macro-F1 {estimate['macro_f1']:.3f} "
        f"on new data, going by {estimate['held_out_rows']:,} held-out rows"
    ]


def _cost(cost: dict[str, float]) -> list[str]:
    return [f"accuracy {-100 * cost['accuracy']:+.2f} points, macro-F1 {-cost['macro_f1']:+.3f}"]


_LINES = {
    "blend": _blend,
    "encoder_share": lambda share: [f"{share:.0%} of the held-out rows went on to the encoder"],
    "estimate": _estimate,
    "shrinking_cost": _cost,
    "rarely_right": lambda labels: _labels(dict.fromkeys(labels, 0)),
    "labels": _labels,
    "columns": _columns,
    "blocks": _blocks,
}
