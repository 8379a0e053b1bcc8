"""What each command takes, as flags, as keywords or from a YAML file. It imports no TensorFlow."""
