"""A pretrained transformer with a linear head, and its scorer."""

import json
import re
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tallygram.classify.embedding.ragged import Ragged, by_length, offsets_of
from tallygram.classify.embedding.subwords import Subwords
from tallygram.classify.embedding.texts import joined, placed
from tallygram.classify.neural.backend import find_device, project, torch_threads
from tallygram.classify.neural.network import (
    Dense,
    Network,
    NeuralScorer,
    load_weights,
    stored_sizes,
    weights_of,
)
from tallygram.classify.scorer import Contributions
from tallygram.io.batch import Batch
from tallygram.io.container import DamageError, Stored, require
from tallygram.io.roles import Roles
from tallygram.runtime.errors import require_extra
from tallygram.text.tokeniser import words

MAX_WINDOW = 512

_CPU_TOKENS, _GPU_TOKENS = 1024, 32768
_MOST_LAYERS = 256
# Settings that name a path, or code for Transformers to fetch or run; and those of no use here.
_LEFT_OUT = re.compile(
    "^_|name_or_path|implementation|auto_map|quantization|kernel_config|use_kernels"
    "|label|dtype|chunk_size_feed_forward"
)


class _Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            return super().forward(input)
        return project(input, self.weight, self.bias)


class TextEncoder(nn.Module):
    """A text's embedding: the mean over its tokens of some layers' states, side by side.

    A text longer than the window is cut into windows of nearly equal length.
    """

    def __init__(
        self, transformer: Any, subwords: Subwords, layers: list[int], window: int
    ) -> None:
        super().__init__()
        self.transformer, self.subwords = transformer.eval(), subwords
        self.layers, self.window = layers, window
        self.size = len(layers) * transformer.config.hidden_size
        for part in transformer.modules():
            if type(part) is nn.Linear:
                part.__class__ = _Linear

    def train(self, mode: bool = True) -> "TextEncoder":
        """The transformer's own dropout stays off: it draws from a generator that threads share."""
        return self

    def forward(self, rows: Ragged) -> Tensor:
        windows, owners = self.windows(rows)
        device, lengths = self.transformer.device, windows.lengths
        groups = list(by_length(lengths, _CPU_TOKENS if device.type == "cpu" else _GPU_TOKENS))
        totals = torch.zeros(len(rows), self.size)
        for group in groups:  # Added up on the CPU, where the order of the sums is fixed.
            sums = self.states(windows.take(group)).sum(1).cpu()
            totals.index_add_(0, torch.from_numpy(owners[group]), sums)
        counts = np.bincount(owners, lengths, len(rows)).clip(1).astype(np.float32)
        return (totals / torch.from_numpy(counts)[:, None]).to(device)

    def windows(self, rows: Ragged) -> tuple[Ragged, np.ndarray]:
        """The windows, each between the tokeniser's markers, and the row that each is from."""
        before, after = self.subwords.before, self.subwords.after
        counts = np.maximum(-(-rows.lengths // (self.window - len(before) - len(after))), 1)
        owners = np.repeat(np.arange(len(rows)), counts)
        number = np.arange(len(owners)) - offsets_of(counts)[owners]
        whole, spare = np.divmod(rows.lengths[owners], counts[owners])
        offsets = offsets_of(whole + (number < spare) + len(before) + len(after))
        ids = np.full(offsets[-1], -1)
        ids[offsets[:-1, None] + np.arange(len(before))] = before
        ids[offsets[1:, None] + np.arange(-len(after), 0)] = after
        ids[ids < 0] = rows.ids
        return Ragged(ids, offsets), owners

    def states(self, windows: Ragged) -> Tensor:
        """Windows by places by `size`, with zeros in the padding."""
        ids = torch.from_numpy(windows.padded())
        mask = torch.from_numpy(np.arange(ids.shape[1]) < windows.lengths[:, None])
        ids, mask = ids.to(self.transformer.device), mask.to(self.transformer.device)
        hidden = self.transformer(
            input_ids=ids, attention_mask=mask.long(), output_hidden_states=True, return_dict=True
        ).hidden_states
        return torch.cat([hidden[layer] for layer in self.layers], 2) * mask[:, :, None]


class EncoderNetwork(Network):
    """The head reads standardised embeddings, so that one learning rate suits any encoder."""

    token_budget = _CPU_TOKENS
    centre: Tensor
    scale: Tensor

    def __init__(self, encoder: TextEncoder, classes: int) -> None:
        super().__init__()
        self.encoder, self.output = encoder, Dense(encoder.size, classes)
        self.register_buffer("centre", torch.zeros(encoder.size))
        self.register_buffer("scale", torch.ones(encoder.size))

    def forward(self, rows: Ragged) -> Tensor:
        return self.head(self.encoder(rows))

    def head(self, embeddings: Tensor) -> Tensor:
        return self.output(self.dropped((embeddings - self.centre) * self.scale))


class EncoderScorer(NeuralScorer):
    kind = "encoder"
    has_own_threads = True

    def __init__(self, module: EncoderNetwork, roles: Roles) -> None:
        self.module, self.roles, self.width = module.eval(), roles, len(module.output.bias)
        self.subwords = module.encoder.subwords

    def encode(self, batch: Batch) -> Ragged:
        return self.subwords.encode(joined(batch, self.roles))

    def known(self, rows: Ragged) -> np.ndarray:
        return self.subwords.known(rows)

    def contributions(self, row: Batch, label: int) -> Contributions:
        """The score is a mean over tokens. Each token's state reflects its context, too."""
        text = joined(row, self.roles).column()[0].as_py()
        ids, spans = self.subwords.with_spans(text)
        encoder, shares = self.module.encoder, []
        windows, _ = encoder.windows(Ragged(ids, np.array([0, len(ids)])))
        bias, markers = self.module.output.bias[label].item(), 0.0
        with torch_threads(1), torch.no_grad():
            for number, length in enumerate(windows.lengths.tolist()):
                states = encoder.states(windows.take(np.array([number])))[0, :length]
                each = (self.module.head(states)[:, label] - bias).cpu().numpy() / len(windows.ids)
                shares.append(each[len(self.subwords.before) : length - len(self.subwords.after)])
                markers += float(each.sum() - shares[-1].sum())
        found = words(text)
        # A subword belongs to the last word that starts before its end.
        owners = np.searchsorted([word.start for word in found], spans[:, 1])
        rest, *by_word = np.bincount(owners, np.concatenate(shares), len(found) + 1).tolist()
        return Contributions(bias + markers + rest, placed(row, self.roles, found, by_word))

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        encoder = self.module.encoder
        settings = {"layers": encoder.layers, "window": encoder.window}
        settings["transformer"] = plain_config(encoder.transformer.config)
        tokeniser = np.frombuffer(self.subwords.to_json().encode(), np.uint8)
        return settings, weights_of(self.module) | {"tokeniser": tokeniser}

    def describe(self) -> dict[str, Any]:
        encoder = self.module.encoder
        return {
            "architecture": encoder.transformer.config.model_type,
            "parameters": sum(tensor.numel() for tensor in self.module.parameters()),
            "window": encoder.window,
        }


def plain_config(config: Any) -> dict[str, Any]:
    return _plain(json.loads(config.to_json_string(use_diff=False)))


def _plain(config: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in config.items() if not _LEFT_OUT.search(name)}


def is_text_encoder(model_type: str) -> bool:
    """Whether Transformers itself implements this architecture as a masked language model."""
    from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

    return model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES


def without_pooler(transformer: Any) -> Any:
    """Nothing reads it, and where a checkpoint lacks it, it is random."""
    if getattr(transformer, "pooler", None) is not None:
        transformer.pooler = None
    return transformer


def restore(stored: Stored) -> EncoderScorer:
    require_extra("neural", "transformers")
    from transformers import AutoConfig, AutoModel

    settings, roles = stored.settings, Roles.from_json(stored.settings["roles"])
    described = _plain(settings["transformer"])
    require(roles.text and is_text_encoder(described["model_type"]), "it is no text encoder")
    # Building takes time and memory for each layer, and some lists are made per layer.
    depths = [v for k, v in described.items() if type(v) is int and ("layer" in k or "group" in k)]
    require(max(depths, default=0) <= _MOST_LAYERS, "its encoder is too deep")
    (window,) = stored_sizes([settings["window"]], "window's tokens", MAX_WINDOW)
    layers = list(stored_sizes(settings["layers"], "layers", _MOST_LAYERS))
    try:
        subwords = Subwords.from_json(stored.array("tokeniser", np.uint8, None).tobytes().decode())
        with torch.device("meta"):
            transformer = without_pooler(AutoModel.from_config(AutoConfig.for_model(**described)))
            encoder = TextEncoder(transformer, subwords, layers, window)
            module = EncoderNetwork(encoder, len(settings["classes"]))
        load_weights(module, stored)
        check_fit(encoder)
    except DamageError:
        raise
    except Exception as error:  # Transformers and Tokenizers raise all kinds.
        raise DamageError(f"its encoder cannot be built ({error!s:.200})") from error
    return EncoderScorer(module.to(find_device(None)), roles)


def check_fit(encoder: TextEncoder) -> None:
    """Raise unless the transformer takes every subword and a full window."""
    subwords = encoder.subwords
    room = encoder.window - len(subwords.before) - len(subwords.after)
    require(room > 0, "its window is too short")
    with torch_threads(1), torch.no_grad():
        rows = Ragged(np.full(min(room, 2), subwords.largest_id), np.array([0, min(room, 2)]))
        require(encoder(rows).isfinite().all(), "its encoder gives NaN")
    require(encoder.window <= longest_window(encoder.transformer), "its window is too long")


def longest_window(transformer: Any) -> int:
    """RoBERTa and its kin number places from after their padding id."""
    skipped = getattr(getattr(transformer, "embeddings", None), "padding_idx", -1) + 1
    return getattr(transformer.config, "max_position_embeddings", MAX_WINDOW + skipped) - skipped
