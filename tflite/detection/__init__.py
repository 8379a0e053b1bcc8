"""Exports and runs detectors."""
