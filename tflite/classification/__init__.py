"""Exports and runs classifiers."""
