"""Small random encoders of any family, and what Transformers computes with them."""

import json
import shutil

import torch
from transformers import AutoConfig, AutoModel

VOCABULARY = 25
_SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 48,
    "hidden_dim": 48,
    "num_hidden_layers": 4,
    "num_attention_heads": 2,
    "max_position_embeddings": 300,
    "pad_token_id": 0,
}


def save_random(tiny_encoder, folder, family, kind=AutoModel, **settings):
    """With the tiny encoder's tokeniser. No weight is left at 0 or 1, so each one counts."""
    shutil.copytree(tiny_encoder, folder, dirs_exist_ok=True)
    torch.manual_seed(0)
    model = kind.from_config(AutoConfig.for_model(family, **_SIZES | settings)).eval()
    for tensor in model.parameters():
        tensor.detach().add_(torch.randn_like(tensor) * 0.8 / tensor.shape[-1] ** 0.5)
    model.save_pretrained(folder)
    return model


def save_place_encoder(tiny_encoder, folder, width=128):
    """Its weights are large enough for a word's place to show in a text's embedding."""
    sizes = {"hidden_size": width, "intermediate_size": 256, "max_position_embeddings": 32}
    model = save_random(tiny_encoder, folder, "bert", num_hidden_layers=1, **sizes)
    model.encoder.layer[0].intermediate.dense.weight.detach().mul_(8)
    model.save_pretrained(folder)
    return str(folder)


def their_states(model, ids, layers):
    ids = torch.from_numpy(ids)
    with torch.no_grad():
        found = model(input_ids=ids, attention_mask=torch.ones_like(ids), output_hidden_states=True)
    return [found.hidden_states[layer].numpy() for layer in layers]


def write_json(path, settings):
    """Add these settings to the file's own."""
    path.parent.mkdir(exist_ok=True)
    if path.exists():
        settings = json.loads(path.read_text()) | settings
    path.write_text(json.dumps(settings))
