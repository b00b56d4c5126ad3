"""A multi-layer perceptron over sparse features."""

from tallygram.runtime.errors import require_extra

require_extra("neural", "torch")
