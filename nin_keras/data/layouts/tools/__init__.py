"""Readers of the files of labelling tools, which may hold classes or boxes."""
