"""Linear interpolation of models: `merge` makes the one model, and `tuning` its weights."""
