"""Token sequences and dense embeddings of texts, without PyTorch."""
