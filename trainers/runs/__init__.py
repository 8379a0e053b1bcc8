"""What every kind of training run shares, from its options to its files."""
