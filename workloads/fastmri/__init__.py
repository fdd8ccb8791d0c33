"""Reconstruction of undersampled MRI slices with a U-Net."""
