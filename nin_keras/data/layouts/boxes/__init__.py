"""Readers of photos with boxes. Each adds `Annotation`s to a `Labelling`."""
