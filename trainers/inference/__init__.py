"""What `evaluate`, `predict` and `export` do with saved models."""
