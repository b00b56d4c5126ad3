"""What Hugging Face's `datasets` stores beside its rows: label names, and which split a file is."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tallygram.io.atomic import PathLike

METADATA_KEY = b"huggingface"  # In the schema of a Parquet or Arrow file.
NO_LABEL = "-1"  # As in a test split whose labels are withheld.

_DESCRIPTIONS = ("dataset_info.json", "dataset_infos.json", "dataset_dict.json")
_SHARD = re.compile(r"(?:.+-)?(\w+)-\d{5}-of-\d{5}\b.*")


def is_bookkeeping(file: Path) -> bool:
    """Whether a file describes a data set, or is a copy that `Dataset.map` cached."""
    if file.name == "state.json" or file.match("cache-*.arrow"):
        return (file.parent / _DESCRIPTIONS[0]).exists()
    return file.name in _DESCRIPTIONS


def split_of(file: Path) -> str | None:
    """`train`, for `train-00000-of-00001.parquet` or for a file that was saved in `train/`."""
    if (file.parent.parent / "dataset_dict.json").exists():
        return file.parent.name
    return shard[1] if (shard := _SHARD.fullmatch(file.name)) else None


def label_names(path: PathLike, metadata: Mapping[bytes, bytes] | None) -> dict[str, list[str]]:
    """For each `ClassLabel` column, the names of its numbers: from the file, or from beside it."""
    folder = Path(path).parent
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        if metadata and METADATA_KEY in metadata:
            info = json.loads(metadata[METADATA_KEY])["info"]
        elif (folder / "dataset_info.json").exists():
            info = json.loads((folder / "dataset_info.json").read_bytes())
        else:  # The older form, which has an entry for each configuration.
            folder = folder.parent if folder.name == "data" else folder
            (info,) = json.loads((folder / "dataset_infos.json").read_bytes()).values()
        found = {column: _names(feature) for column, feature in info["features"].items()}
        return {column: list(map(str, names)) for column, names in found.items() if names}
    return {}


def _names(feature: Any) -> Sequence[str]:
    """A list of labels is spelled `[feature]`, or as a `Sequence` or `List` of one."""
    if isinstance(feature, list):
        return _names(feature[0])
    if not isinstance(feature, dict):
        return ()
    return (
        feature.get("names") or ()
        if feature.get("_type") == "ClassLabel"
        else _names(feature.get("feature"))
    )
