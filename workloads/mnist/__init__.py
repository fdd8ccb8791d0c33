"""Digits with a two-layer perceptron. For development; it is not scored."""
