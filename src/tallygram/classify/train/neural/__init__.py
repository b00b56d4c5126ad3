"""Training the neural classifiers. Only `learners` can be imported without PyTorch."""
