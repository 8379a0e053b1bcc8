"""What the classifier's commands do."""
