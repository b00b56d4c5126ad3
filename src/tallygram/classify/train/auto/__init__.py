"""The default classifier: a blend of linear models, chosen on held-out folds."""
