"""Asks a person for labels: which photos to ask about, and the page on which to answer."""
