"""Folds, metrics, calibration and thresholds: arrays in, arrays out."""
