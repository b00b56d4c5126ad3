"""Neural classifiers. Only `options` and `learners` can be imported without PyTorch."""
