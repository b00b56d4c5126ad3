"""Pretrained transformers: their architectures, their weights, and running them on ONNX Runtime."""
