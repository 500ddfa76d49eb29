"""Conversations with a model that re-run, branch and reproduce like the rest of a notebook."""

__version__ = "0.1.0"
