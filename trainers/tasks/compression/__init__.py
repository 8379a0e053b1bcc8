"""Pruning, clustering and quantisation-aware training, with tensorflow-model-optimization."""
