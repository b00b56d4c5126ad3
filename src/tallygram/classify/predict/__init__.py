"""Fitted classifiers. Nothing here imports scikit-learn."""
