"""What each command takes, and the recipes that options override. It imports no TensorFlow."""
