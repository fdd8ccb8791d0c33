"""ImageNet classification with ViT-S/16."""
