"""Fitted neural classifiers."""

from tallygram.runtime.errors import require_extra

require_extra("neural", "torch")
