"""The commands, which `python -m trainers` lists, and `trainers.api`, which is them in Python."""

__version__ = "0.1.0"
