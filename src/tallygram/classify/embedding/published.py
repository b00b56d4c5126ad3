"""Opening a published encoder, from a folder or the Hugging Face Hub, as it asks to be used.

Only settings, a tokeniser and weights are read. No code of the model's own is ever run.
"""

import json
import os
import re
from pathlib import Path
from typing import Any

from tallygram.classify.embedding.embedder import Embedder
from tallygram.classify.embedding.pooling import MAX_WINDOW, MODES, Pooling
from tallygram.classify.embedding.subwords import Subwords
from tallygram.classify.embedding.transformer.checkpoint import (
    ONNX_FILES,
    WEIGHT_FILES,
    read_weights,
)
from tallygram.classify.embedding.transformer.families import FAMILIES, architecture_of, weights_of
from tallygram.classify.embedding.transformer.foreign import ForeignTransformer
from tallygram.classify.embedding.transformer.model import (
    KnownTransformer,
    Transformer,
    pooled_layers,
)
from tallygram.io.atomic import PathLike
from tallygram.io.container import DamageError
from tallygram.runtime.errors import InputError, MissingExtraError, require_extra

# Each is fixed at a revision, so that a name gives the same model next year.
NAMED_ENCODERS = {
    "english": ("intfloat/e5-small-v2", "ffb93f3bd4047442299a41ebb6fa998a38507c52"),
    "multilingual": (
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    ),
}

_SETTINGS_FILES = ["*config*.json", "modules.json", "tokenizer.json", "README.md"]
_OLDER_TOKENISER_FILES = ["vocab.*", "merges.txt", "*.model", "*tokens*.json"]
# The e5 models state their prompt only in their model card.
_PROMPT_IN_CARD = re.compile(r'input text should start with "(\w+: )"')
# sentence-transformers once had a switch for each mode.
_SWITCHES = (
    "cls_token",
    "max_tokens",
    "mean_tokens",
    "mean_sqrt_len_tokens",
    "weightedmean_tokens",
    "lasttoken",
)


def open_published(name: PathLike) -> Embedder:
    """In full precision. `name` is one of `NAMED_ENCODERS`, a folder, or a Hugging Face name."""
    name = os.fspath(name)
    # A folder of texts called `english` does not hide the encoder of that name.
    is_folder = (
        os.path.isfile(Path(name, "config.json")) if name in NAMED_ENCODERS else os.path.isdir(name)
    )
    try:
        folder = Path(name) if is_folder else _downloaded(*NAMED_ENCODERS.get(name, (name, None)))
        embedder = _embedder(folder)
        embedder.checked_embeddings(["a trial"])
    except MissingExtraError:
        raise
    except Exception as error:  # The Hub's client and the readers of weights raise all kinds.
        cause = f"its settings lack {error}" if type(error) is KeyError else str(error).strip()
        what = "The folder" if is_folder else "There is no such folder, and the name"
        what = "The name" if name in NAMED_ENCODERS and not is_folder else what
        first_line = cause.partition("\n")[0]
        raise InputError(f"{what} {name!r} cannot be used as an encoder: {first_line}") from error
    return embedder


def _downloaded(repository: str, revision: str | None) -> Path:
    """The folder in the Hub's cache, with the settings and one form of the weights."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache
    from huggingface_hub.utils import tqdm

    cached = isinstance(try_to_load_from_cache(repository, "config.json", revision=revision), str)

    class Bar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"disable": cached or None})

    def fetch(patterns: list[str]) -> Path:
        return Path(
            snapshot_download(
                repository, revision=revision, allow_patterns=patterns, tqdm_class=Bar
            )
        )

    known = _is_known(_settings(fetch(_SETTINGS_FILES) / "config.json"))
    for pattern in WEIGHT_FILES if known else (*ONNX_FILES, *WEIGHT_FILES):
        folder = fetch([*_SETTINGS_FILES, pattern])
        if any(folder.glob(pattern)):
            break
    return folder if (folder / "tokenizer.json").exists() else fetch(_OLDER_TOKENISER_FILES)


def _is_known(config: dict[str, Any]) -> bool:
    """Some models bear a known family's name, but have settings that only their own code reads."""
    try:
        return bool(architecture_of(config))
    except (LookupError, ValueError, DamageError):
        return False


def _embedder(folder: Path) -> Embedder:
    if not (config := _settings(folder / "config.json")):
        raise ValueError("it has no config.json")
    transformer, declared = (
        _transformer(folder, config),
        _settings(folder / "sentence_bert_config.json"),
    )
    tokeniser = _tokeniser(folder, declared.get("do_lower_case", False))
    if tokeniser.get_vocab_size() < config["vocab_size"] / 2:  # Transformers makes up an empty one.
        raise ValueError("its tokeniser's files are missing")
    subwords = Subwords(tokeniser, _prompt(folder))
    length = declared.get("max_seq_length") or _settings(folder / "tokenizer_config.json").get(
        "model_max_length", MAX_WINDOW
    )
    modes, pools_prompt = _pooling(folder)
    skipped = len(subwords.before) if subwords.prompt and not pools_prompt else 0
    window = int(min(length, MAX_WINDOW, transformer.longest_window))
    return Embedder(transformer, subwords, Pooling(window, modes, skipped))


def _transformer(folder: Path, config: dict[str, Any]) -> Transformer:
    """A known architecture is the fastest, and needs the least. Else there must be a graph."""
    graphs = [folder / name for name in ONNX_FILES if (folder / name).exists()]
    if config.get("model_type") in FAMILIES:
        try:
            architecture = architecture_of(config)
            weights = weights_of(read_weights(folder), config, architecture)
            return KnownTransformer(architecture, weights, pooled_layers(architecture.depth))
        except (ValueError, DamageError):
            if not graphs:
                raise
    if graphs:
        return ForeignTransformer.of(graphs[0].read_bytes(), config)
    require_extra("neural", "torch", "transformers", "onnx")
    from tallygram.classify.embedding.transformer.export import ExportableModel

    return ExportableModel(folder).exported()


def _settings(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}


def _tokeniser(folder: Path, lower_case: bool) -> Any:
    from tokenizers import Tokenizer, normalizers

    if (folder / "tokenizer.json").exists():
        tokeniser = Tokenizer.from_file(str(folder / "tokenizer.json"))
    else:
        if not any(any(folder.glob(pattern)) for pattern in ("vocab.*", "*.model")):
            raise ValueError("its tokeniser's files are missing")
        require_extra("neural", "transformers")
        from transformers import AutoTokenizer

        tokeniser = AutoTokenizer.from_pretrained(folder, trust_remote_code=False).backend_tokenizer
    if lower_case:
        others = [] if tokeniser.normalizer is None else [tokeniser.normalizer]
        tokeniser.normalizer = normalizers.Sequence([normalizers.Lowercase(), *others])
    return tokeniser


def _pooling(folder: Path) -> tuple[tuple[str, ...], bool]:
    """The modes, and whether the prompt is pooled too."""
    paths = [
        m["path"] for m in _settings(folder / "modules.json") if m["type"].endswith(".Pooling")
    ]
    declared = _settings(folder / paths[0] / "config.json") if paths else {}
    switched = zip(MODES, _SWITCHES, strict=True)
    modes = declared.get("pooling_mode") or [
        m for m, s in switched if declared.get(f"pooling_mode_{s}")
    ]
    modes = [modes] if isinstance(modes, str) else modes or ["mean"]
    return tuple(modes), declared.get("include_prompt", True)


def _prompt(folder: Path) -> str:
    """The prompt for classification, else the default one, else the one that every text needs."""
    declared = _settings(folder / "config_sentence_transformers.json")
    prompts = {name.lower(): text for name, text in (declared.get("prompts") or {}).items() if text}
    names = ["classification", (declared.get("default_prompt_name") or "").lower()]
    if prompts.keys() & {"document", "passage"}:  # Where only queries have one, it is for search.
        names.append("query")
    for name in names:
        if name in prompts:
            return prompts[name]
    card = folder / "README.md"
    found = card.exists() and _PROMPT_IN_CARD.search(card.read_text("utf-8", "replace"))
    return found[1] if found else ""
