"""Readers of photos with their classes. Each gives a `Collection`."""
