"""Finds out from the training images which augmentations would change their class."""
