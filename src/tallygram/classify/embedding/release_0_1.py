"""Encoders in files of Tallygram 0.1, which hold the settings and weight names of Transformers.

They are read as known architectures. Transformers is not imported, so its version is of no account.
"""

from dataclasses import replace

from tallygram.classify.embedding.embedder import Embedder, stored_subwords
from tallygram.classify.embedding.pooling import Pooling
from tallygram.classify.embedding.transformer.families import FAMILIES, architecture_of, weights_of
from tallygram.classify.embedding.transformer.model import KnownTransformer, stored_floats
from tallygram.io.container import DamageError, Stored, require
from tallygram.runtime.errors import InputError

_PREFIX = "encoder.transformer."
# ModernBERT's last hidden state has had its final norm since the first of these versions of
# Transformers. The second is the newest whose source was checked for that.
_NORMED_SINCE, _LAST_CHECKED = (5, 1), (5, 27)


def restore_embedder(stored: Stored) -> Embedder:
    config = stored.settings["transformer"]
    family, version = config["model_type"], config["transformers_version"]
    try:
        if family not in FAMILIES:
            raise ValueError(f"its architecture, {family!r:.40}, is not one that can be read")
        architecture = architecture_of(config)
        if architecture.final_norm:
            release = tuple(map(int, version.split(".")[:2]))
            if release > _LAST_CHECKED:
                raise ValueError("it is not known which states that version gave for ModernBERT")
            architecture = replace(architecture, final_norm=release >= _NORMED_SINCE)
    except (ValueError, DamageError) as error:
        raise InputError(
            f"This encoder was saved by Tallygram 0.1 with Transformers {version!s:.20}, and "
            f"{error}. Use it with those versions, or train it again."
        ) from None
    published = {
        name.removeprefix(_PREFIX): stored_floats(stored, name, *array.shape)
        for name, array in stored.arrays.items()
        if name.startswith(_PREFIX) and name.endswith(("weight", "bias"))
    }
    require(published, "it has no weights")
    weights = weights_of(published, config, architecture)
    transformer = KnownTransformer(architecture, weights, stored.settings["layers"])
    embedder = Embedder(transformer, stored_subwords(stored), Pooling(stored.settings["window"]))
    embedder.checked_embeddings(["a trial"])
    return embedder
