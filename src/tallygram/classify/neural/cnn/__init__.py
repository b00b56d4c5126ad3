"""Kim's convolutional network."""

from tallygram.runtime.errors import require_extra

require_extra("neural", "torch")
