"""fastText's supervised interface: `from tallygram.compat import fasttext`."""

from tallygram.compat.fasttext.FastText import EOS, load_model, tokenize, train_supervised

__all__ = ["EOS", "load_model", "tokenize", "train_supervised"]
