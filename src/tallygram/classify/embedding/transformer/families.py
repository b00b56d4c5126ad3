"""The known families of encoders: from Hugging Face's settings and weight names to Tallygram's.

To add a family, give `FAMILIES` a function of its `config.json`, and `_NAMES` its weights' names.
A setting that would change the result and is not implemented must raise `ValueError`.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tallygram.classify.embedding.transformer.architecture import Architecture

Config = Mapping[str, Any]
Weights = dict[str, np.ndarray]

_ACTIVATIONS = {"gelu_new": "gelu-tanh", "gelu_pytorch_tanh": "gelu-tanh", "swish": "silu"}

# Regular expressions for the published names of each part, outside the layers and within one.
_NAMES = {
    "words": r"embeddings\.(word|tok)_embeddings",
    "positions": r"embeddings\.position_embeddings",
    "segment": r"embeddings\.token_type_embeddings",
    "embedding_norm": r"embeddings\.(LayerNorm|norm)",
    "projection": r"embeddings_project|encoder\.embedding_hidden_mapping_in",
    "relative_positions": r"encoder\.(relative_attention_bias|rel_embeddings)",
    "relative_norm": r"encoder\.LayerNorm",
    "convolution": r"encoder\.conv\.conv",
    "convolution_norm": r"encoder\.conv\.LayerNorm",
    "final_norm": r"final_norm",
}
_LAYER = re.compile(
    r"(?:(?:encoder|transformer)\.layer|layers|encoder\.albert_layer_groups\.0\.albert_layers)"
    r"\.(\d+)\.(.+)"
)
_LAYER_NAMES = {
    "query": r"attention\.(self\.query(_proj)?|attn\.q|q_lin|query)",
    "key": r"attention\.(self\.key(_proj)?|attn\.k|k_lin|key)",
    "value": r"attention\.(self\.value(_proj)?|attn\.v|v_lin|value)",
    "query+key+value": r"attn\.Wqkv|attention\.self\.in_proj",
    "position_query": r"attention\.self\.pos_(query|q)_proj",
    "position_key": r"attention\.self\.pos_(key_)?proj",
    "attention_output": r"attention\.(output\.dense|attn\.o|out_lin|dense)|attn\.Wo",
    "attention_norm": r"attention\.(output\.)?LayerNorm|sa_layer_norm|attn_norm",
    "expand": r"intermediate\.dense|ffn\.lin1|ffn",
    "expand+gate": r"mlp\.Wi",
    "contract": r"output\.dense|ffn\.lin2|ffn_output|mlp\.Wo",
    "feed_forward_norm": r"output\.LayerNorm|output_layer_norm|full_layer_layer_norm|mlp_norm",
}
# Endings in older checkpoints, and the first DeBERTa's two loose biases.
_ENDINGS = {
    ".gamma": ".weight",
    ".beta": ".bias",
    ".q_bias": ".query.bias",
    ".v_bias": ".value.bias",
}


def architecture_of(config: Config) -> Architecture:
    """The architecture that the `config.json` of one of the `FAMILIES` describes."""
    _expect(config, is_decoder=False, position_embedding_type="absolute")
    sizes = FAMILIES[config["model_type"]](config)
    sizes.setdefault("embedding_width", sizes["width"])
    return Architecture(family=config["model_type"], **sizes)


def weights_of(published: Weights, config: Config, model: Architecture) -> Weights:
    """The weights that the architecture names, in float32. Poolers and task heads are dropped."""
    # A checkpoint with a task head puts the encoder's weights under a prefix, such as `bert.`.
    words = re.compile(rf"(.*?){_NAMES['words']}\.weight")
    prefix = min((m[1] for m in map(words.fullmatch, published) if m), key=len, default="")
    found: Weights = {}
    for name, array in published.items():
        if name.startswith(prefix):
            found |= _renamed(name.removeprefix(prefix), array, model)
    if "segment.weight" in found:
        found["segment.weight"] = found["segment.weight"][:1]
    weights = {}
    for name, shape in model.shapes().items():
        if name not in found and not _may_lack(config, name):
            raise ValueError(f"its weights lack {name}")
        weights[name] = np.asarray(found[name] if name in found else np.zeros(shape), np.float32)
        if weights[name].shape != shape:
            raise ValueError(f"its {name} does not have the shape that its settings give")
    return weights


def _renamed(published: str, array: np.ndarray, model: Architecture) -> Weights:
    for old, new in _ENDINGS.items():
        if published.endswith(old):
            published = published.removesuffix(old) + new
    part, _, ending = published.rpartition(".")
    names, layer = _NAMES, ""
    if within := _LAYER.fullmatch(part):
        names, layer, part = _LAYER_NAMES, f"layers.{within[1]}.", within[2]
    for joined, pattern in names.items():
        if re.fullmatch(pattern, part):
            ours = joined.split("+")
            # The first DeBERTa keeps each head's query, key and value together.
            groups = model.heads if model.family == "deberta" and len(ours) > 1 else 1
            pieces = array.reshape(groups, len(ours), -1, *array.shape[1:])
            return {
                f"{layer}{name}.{ending}": pieces[:, number].reshape(-1, *array.shape[1:])
                for number, name in enumerate(ours)
            }
    return {}


def _may_lack(config: Config, name: str) -> bool:
    """Whether the family does without this weight, so that zeros stand for it."""
    family = config["model_type"]
    if name == "segment.weight":
        return family in ("distilbert", "mpnet", "modernbert") or (
            family.startswith("deberta") and not config.get("type_vocab_size")
        )
    if family == "deberta":
        return name.endswith("key.bias")
    if family == "modernbert" and name.endswith(".bias"):
        inner = name.split(".")[-2] in ("expand", "gate", "contract")
        block = "norm" if "norm" in name else "mlp" if inner else "attention"
        return not config.get(f"{block}_bias")
    return False


def _expect(config: Config, **only: Any) -> None:
    """Settings of which one value is implemented. It is also their default."""
    for name, value in only.items():
        if config.get(name) not in (None, value):
            raise ValueError(f"its setting {name}={config[name]!r:.40} is not supported")


def _activation(name: str) -> str:
    return _ACTIVATIONS.get(name, name)


def _sizes(config: Config) -> dict[str, Any]:
    return {
        "vocabulary": config["vocab_size"],
        "width": config["hidden_size"],
        "inner_width": config["intermediate_size"],
        "depth": config["num_hidden_layers"],
        "heads": config["num_attention_heads"],
        "places": config["max_position_embeddings"],
    }


def _bert(config: Config, epsilon: float = 1e-12) -> dict[str, Any]:
    return _sizes(config) | {
        "epsilon": config.get("layer_norm_eps", epsilon),
        "activation": _activation(config["hidden_act"]),
    }


def _roberta(config: Config) -> dict[str, Any]:
    padding_id = config.get("pad_token_id", 1)
    return _bert(config) | {"positions": "after-padding", "padding_id": padding_id}


def _ernie(config: Config) -> dict[str, Any]:
    _expect(config, use_task_id=False)
    return _bert(config)


def _electra(config: Config) -> dict[str, Any]:
    return _bert(config) | {"embedding_width": config["embedding_size"]}


def _albert(config: Config) -> dict[str, Any]:
    _expect(config, num_hidden_groups=1, inner_group_num=1)
    return _electra(config) | {"shares_layers": True}


def _distilbert(config: Config) -> dict[str, Any]:
    return {
        "vocabulary": config["vocab_size"],
        "width": config["dim"],
        "inner_width": config["hidden_dim"],
        "depth": config["n_layers"],
        "heads": config["n_heads"],
        "places": config["max_position_embeddings"],
        "epsilon": 1e-12,
        "activation": _activation(config["activation"]),
    }


def _mpnet(config: Config) -> dict[str, Any]:
    _expect(config, relative_attention_num_buckets=32)
    buckets = {"relative": "buckets", "relative_span": 16, "relative_reach": 128}
    return _bert(config) | buckets | {"positions": "after-padding", "padding_id": 1}


def _deberta(config: Config) -> dict[str, Any]:
    _expect(config, talking_head=False, embedding_size=config["hidden_size"])
    sizes = _bert(config, epsilon=1e-7)
    if not config.get("position_biased_input", True):
        sizes["positions"] = "none"
    terms = config.get("pos_att_type") or []
    terms = sorted(terms.lower().split("|") if isinstance(terms, str) else terms)
    if terms != (["c2p", "p2c"] if config.get("relative_attention") else []):
        raise ValueError(f"its setting pos_att_type={terms!r:.40} is not supported")
    if terms:
        reach = config.get("max_relative_positions", -1)
        sizes["relative"] = "disentangled"
        sizes["relative_span"] = reach if reach > 0 else sizes["places"]
    return sizes


def _deberta_v2(config: Config) -> dict[str, Any]:
    sizes = _deberta(config)
    _expect(config, conv_groups=1, attention_head_size=sizes["width"] // sizes["heads"])
    sizes["convolution_width"] = config.get("conv_kernel_size", 0)
    sizes["convolution_activation"] = _activation(config.get("conv_act", "tanh"))
    if "relative" in sizes:
        if (buckets := config.get("position_buckets", -1)) > 0:
            sizes |= {"relative_reach": sizes["relative_span"], "relative_span": buckets}
        sizes["relative_norm"] = "layer_norm" in config.get("norm_rel_ebd", "none").lower()
        sizes["shares_position_weights"] = config.get("share_att_key", False)
    return sizes


def _modernbert(config: Config) -> dict[str, Any]:
    """Transformers 4 has a period and two bases where Transformers 5 lists each layer's type."""
    _expect(config, rope_scaling={})
    sizes, period = _sizes(config), config.get("global_attn_every_n_layers", 3)
    depth = min(sizes["depth"], 1000)  # `Architecture` refuses it, but only once it is described.
    types = config.get("layer_types") or [
        "sliding_attention" if number % period else "full_attention" for number in range(depth)
    ]
    everywhere = config.get("global_rope_theta", 160_000.0)
    bases = {
        "full_attention": everywhere,
        "sliding_attention": config.get("local_rope_theta", 10_000.0) or everywhere,
    }
    for kind, rotary in (config.get("rope_parameters") or {}).items():
        _expect(rotary, rope_type="default")
        bases[kind] = rotary.get("rope_theta", bases[kind])
    return sizes | {
        "epsilon": config.get("norm_eps", 1e-5),
        "activation": _activation(config.get("hidden_activation", "gelu")),
        "positions": "none",
        "pre_norm": True,
        "gated": True,
        "final_norm": True,
        "relative": "rotary",
        "rotary_bases": tuple(bases[kind] for kind in types),
        "local_layers": tuple(n for n, kind in enumerate(types) if kind == "sliding_attention"),
        "local_reach": config.get("local_attention", 128) // 2,
    }


FAMILIES: dict[str, Callable[[Config], dict[str, Any]]] = {
    "albert": _albert,
    "bert": _bert,
    "camembert": _roberta,
    "data2vec-text": _roberta,
    "deberta": _deberta,
    "deberta-v2": _deberta_v2,
    "distilbert": _distilbert,
    "electra": _electra,
    "ernie": _ernie,
    "modernbert": _modernbert,
    "mpnet": _mpnet,
    "roberta": _roberta,
    "xlm-roberta": _roberta,
}
