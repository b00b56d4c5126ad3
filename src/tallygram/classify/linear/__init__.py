"""Linear classifiers: Naive Bayes, MaxEnt and NBSVM, and the scorer that they share."""
