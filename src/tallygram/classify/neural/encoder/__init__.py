"""A pretrained transformer with a linear head."""

from tallygram.runtime.errors import require_extra

require_extra("neural", "torch")
