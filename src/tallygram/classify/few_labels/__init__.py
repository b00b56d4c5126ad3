"""From unlabelled texts to a model: label names, chosen rows, corrections and self-training."""
