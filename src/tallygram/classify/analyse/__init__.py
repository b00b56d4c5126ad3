"""Evaluating, comparing and auditing classifiers."""
