"""Readers of tables that list photos with their classes."""
