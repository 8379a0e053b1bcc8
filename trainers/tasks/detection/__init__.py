"""What `python -m trainers.detector` does."""
