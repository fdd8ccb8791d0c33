"""CIFAR-10 with ResNet-18. For development; it is not scored."""
