"""The one training loop, for all our strategies and tasks."""
