"""An encoder that only Transformers implements: opening it there, and exporting it to ONNX."""

import io
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES
from transformers.utils import logging

from tallygram.classify.embedding.transformer.foreign import ForeignTransformer
from tallygram.classify.embedding.transformer.model import pooled_layers

# Settings that name a path, or code for Transformers to fetch or run.
_LEFT_OUT = re.compile(
    "^_|name_or_path|implementation|auto_map|quantization|kernel_config|use_kernels"
)
_FETCH_KERNELS = ("mra", "yoso")


class ExportableModel(nn.Module):
    """From ids and a mask to the states of the pooled layers."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder, written = folder, json.loads((folder / "config.json").read_bytes())
        family = written.get("model_type")
        # A model within a model can name yet another to download.
        nested = any(type(value) is dict and "model_type" in value for value in written.values())
        if family not in MODEL_FOR_MASKED_LM_MAPPING_NAMES or family in _FETCH_KERNELS or nested:
            raise ValueError(
                f"it is a {family} model with no ONNX file, not an encoder such as BERT"
            )
        config = AutoConfig.for_model(
            **{k: v for k, v in written.items() if not _LEFT_OUT.search(k)}
        )
        if config.is_encoder_decoder:
            raise ValueError(f"it is a {family} model, not an encoder such as BERT")
        with _quietly():
            model, report = AutoModel.from_pretrained(
                folder,
                config=config,
                attn_implementation="eager",
                output_loading_info=True,
                trust_remote_code=False,
            )
        # Transformers would fill them with random numbers.
        if missing := [key for key in report["missing_keys"] if "pooler" not in key]:
            raise ValueError(f"its weights lack {min(missing)}")
        self.model, self.layers = model.float().eval(), pooled_layers(config.num_hidden_layers)

    def train(self, mode: bool = True) -> "ExportableModel":
        """Its dropout stays off: it draws from a generator that threads share."""
        return self

    def forward(self, ids: Tensor, mask: Tensor) -> list[Tensor]:
        found = self.model(input_ids=ids, attention_mask=mask, output_hidden_states=True)
        return [found.hidden_states[layer] for layer in self.layers]

    def exported(self) -> ForeignTransformer:
        """Exporting records one run, so the graph is checked on texts of other lengths."""
        config, file = self.model.config, io.BytesIO()
        inputs, ids = ["input_ids", "attention_mask"], torch.arange(3, 10)[None]
        with _quietly():
            torch.onnx.export(
                self,
                (ids, torch.ones_like(ids)),
                file,  # type: ignore[arg-type]
                input_names=inputs,
                dynamic_axes={name: {1: "places"} for name in inputs},
                opset_version=17,
                dynamo=False,
            )
        settings = config.to_dict() | {"hidden_size": config.hidden_size}
        graph = ForeignTransformer.of(file.getvalue(), settings, self.folder)
        for length in (3, min(graph.longest_window, 200)):
            ids = torch.arange(length)[None] * 7 % (config.vocab_size - 3) + 3
            with torch.no_grad():
                expected = torch.stack(self(ids, torch.ones_like(ids))).numpy()
            if abs(np.stack(graph.states(ids.numpy())) - expected).max() > 0.01 * expected.std():
                raise ValueError(f"a {config.model_type} model cannot be exported to ONNX")
        return graph


@contextmanager
def _quietly() -> Iterator[None]:
    """Without progress bars, reports on a head's unused weights, or the exporter's warnings."""
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
