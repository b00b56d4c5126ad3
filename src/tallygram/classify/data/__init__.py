"""Labelled rows, from Python objects or from files."""
