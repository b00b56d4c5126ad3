"""Errors, notes, options, kernels and threads: what every other package needs."""
