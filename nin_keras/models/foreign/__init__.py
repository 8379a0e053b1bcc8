"""Reads the graphs of other people's models, whose parts are not known from a blueprint."""
