"""A pretrained transformer with a linear head. Only fine-tuning and GPUs need PyTorch."""
