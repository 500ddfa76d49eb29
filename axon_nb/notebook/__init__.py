"""Magics, cell position, recordings and the report runner."""
