"""The default classifier: a blend of members, chosen on held-out folds."""
