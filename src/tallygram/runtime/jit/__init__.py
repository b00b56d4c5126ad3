"""Compiling kernels. The only package that imports Numba and llvmlite."""
