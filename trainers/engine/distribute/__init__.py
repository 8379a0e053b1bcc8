"""Strategies, and the messages between workers."""
