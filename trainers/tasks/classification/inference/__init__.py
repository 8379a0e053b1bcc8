"""What `evaluate`, `predict` and `export` do with a classifier."""
