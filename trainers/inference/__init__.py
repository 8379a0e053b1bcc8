"""What `evaluate`, `predict` and `export` need for any task: models, photos and outputs."""
