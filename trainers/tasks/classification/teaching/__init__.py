"""Learning from a teacher, which labels the photos that have no labels."""
