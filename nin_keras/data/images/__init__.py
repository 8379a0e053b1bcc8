"""Decodes and validates image files, and caches what that finds."""
