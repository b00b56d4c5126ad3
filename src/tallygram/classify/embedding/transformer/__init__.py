"""Pretrained transformers: their architectures, their weights, and running them on ONNX Runtime."""

from tallygram.runtime.errors import require_extra

require_extra("encoder", "onnxruntime", "tokenizers", "huggingface_hub", "safetensors")
