"""Defaults that Python and the command line share. Standard library only."""

MISTAKES = 20  # Quoted in a report.
FOLDS = 10
QUICK_FOLDS = 5  # For `compare` and `audit`.
AUDIT_MODEL = "maxent"
